"""The entry points `draw`, `explore` and `explain`."""
