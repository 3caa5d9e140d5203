"""Pictures of a graph snapshot: labels, level of detail, focus, notes and steps."""
