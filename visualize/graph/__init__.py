"""Snapshots of computation graphs, and the folding of their nodes into groups."""
