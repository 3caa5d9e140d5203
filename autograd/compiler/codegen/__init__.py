"""Kernels as LLVM IR, and their compilation to machine code."""
