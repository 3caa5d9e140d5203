"""The lowest layer: `Operation`, array types, modes and pytrees."""
