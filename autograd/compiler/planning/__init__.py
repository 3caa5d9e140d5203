"""Turns a graph into kernel calls on views of one block of memory."""
