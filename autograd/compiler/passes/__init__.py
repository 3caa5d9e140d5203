"""Analyses and transformations of a traced graph."""
