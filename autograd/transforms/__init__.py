"""Functions of functions: `grad`, `jvp`, `jacobian`, `vmap` and `scan`."""
