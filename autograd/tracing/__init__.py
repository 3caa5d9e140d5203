"""Turns one call of a Python function into a graph of operations, or explains why it cannot."""
