"""The options that `draw` and `explore` share, and their validation."""

from dataclasses import dataclass
from numbers import Integral

from autograd.core.stored_names import Picklable
from visualize.core.svg import THEMES


@dataclass(frozen=True)
class Style(Picklable):
    """The options that affect a picture's appearance. `draw` documents them."""

    direction: str = "LR"
    precision: int = 4
    is_compact: bool = False
    theme: str = "auto"
    names_all_nodes: bool = False  # Whether unlabelled operations get a name such as v1.

    def __post_init__(self) -> None:
        check_precision(self.precision)
        if self.direction not in ("LR", "TB"):
            raise ValueError(
                f'direction must be "LR" (left to right) or "TB" (top to bottom), '
                f"got {self.direction!r}"
            )
        if self.theme not in THEMES:
            raise ValueError(f"theme must be one of {THEMES}, got {self.theme!r}")


def check_precision(precision: object) -> None:
    """Raise ValueError unless `precision` is an integer from 1 to 17."""
    if not isinstance(precision, Integral) or not 1 <= int(precision) <= 17:
        raise ValueError(f"precision must be 1 to 17 significant digits, got {precision!r}")


def check_depth(depth: object, fold: bool) -> None:
    """Raise ValueError unless `depth` is None, or is a non-negative integer and `fold` is set."""
    if depth is None:
        return
    if not isinstance(depth, Integral) or int(depth) < 0:
        raise ValueError(f"depth must be a number of scope levels, 0 or more, got {depth!r}")
    if not fold:
        raise ValueError(f"depth={depth!r} folds scopes, which fold=False disables: pass only one")
