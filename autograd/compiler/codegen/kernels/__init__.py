"""The kernels of a compiled program. Each is a hashable description that emits its own IR."""
