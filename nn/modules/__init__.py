"""`Module`, its layers and containers."""
