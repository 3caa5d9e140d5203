"""`fit`, its loop and its callbacks."""
