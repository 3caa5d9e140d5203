"""The nodes, and the backward pass over them. Read node.py, value.py and backward.py first."""

from autograd.graph.fast_paths import install_fast_paths

install_fast_paths()
