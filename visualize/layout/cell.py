"""The unit of a layered layout. `columns` defines the main and cross axes."""

from dataclasses import dataclass


@dataclass(slots=True)
class Cell:
    """A slot in a column, for a box, for an edge's labels, or for an edge that passes through."""

    column: int
    length: float  # On the main axis.
    breadth: float  # On the cross axis.
    offset: float = 0.0  # From the cell's centre to that of its box or edge, on the cross axis.
    main: float = 0.0
    cross: float = 0.0

    @property
    def cross_start(self) -> float:
        """The lowest cross coordinate that the cell covers."""
        return self.cross - self.offset - self.breadth / 2
