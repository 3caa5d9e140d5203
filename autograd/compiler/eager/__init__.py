"""Native kernels that eager code calls on NumPy arrays."""
