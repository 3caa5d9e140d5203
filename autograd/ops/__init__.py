"""The operations. Each is declared once, with its kernels, VJPs, type rule and batching rule."""
