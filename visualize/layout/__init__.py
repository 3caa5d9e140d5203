"""Scenes, and the positions of their boxes and edges."""
