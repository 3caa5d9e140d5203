"""Converts tabular data to arrays, and samples batches from them."""
