"""NumPy's functions, operators and methods on nodes and tracers."""
