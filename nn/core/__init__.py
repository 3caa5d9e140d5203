"""The lowest layer of `nn`: argument validation, atomic state updates and shared types."""
