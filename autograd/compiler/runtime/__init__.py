"""Executes a plan: its memory, its call tables and its worker threads."""
