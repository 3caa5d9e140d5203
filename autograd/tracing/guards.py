"""Guards: the conditions on Python state under which a trace is still valid."""

import operator
from collections.abc import Callable, Collection, Sequence

import numpy as np

from autograd.core.arrays import Array

_MAX_UNROLLED_ITEMS = 16
_MAX_BYTES_TO_COPY = 1 << 14  # Above this, comparing in place is faster than `tobytes`.
_PLAIN_TYPES = frozenset({bool, bytes, complex, float, int, str, range, type(None)})


def is_plain_value(value: object) -> bool:
    """Return whether `value` is immutable, so that an equal object can replace it."""
    if type(value) is tuple:
        return all(map(is_plain_value, value))
    return type(value) in _PLAIN_TYPES or isinstance(value, np.number | np.bool_ | np.dtype)


def is_same_value(first: object, second: object) -> bool:
    """Return whether no program can tell the two apart, other than with `is`."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if type(first) is tuple and type(second) is tuple:
        return has_same_items(first, second)
    if isinstance(first, float | np.floating):
        return repr(first) == repr(second)  # Tells 0.0 from -0.0, and lets NaN equal itself.
    return is_plain_value(first) and bool(first == second)


def has_same_items(first: Collection[object], second: Collection[object]) -> bool:
    return len(first) == len(second) and (
        all(map(operator.is_, first, second, strict=True))
        or all(map(is_same_value, first, second, strict=True))
    )


def has_same_bytes(array: Array, saved: Array) -> bool:
    if array.shape != saved.shape or array.dtype != saved.dtype:
        return False
    if array.nbytes <= _MAX_BYTES_TO_COPY or array.dtype.kind not in "fiub" or array.itemsize > 8:
        return array.tobytes() == saved.tobytes()
    bits = f"u{array.itemsize}"
    return bool((array.view(bits) == saved.view(bits)).all())


class Guards:
    """Collects conditions, and compiles them into one function.

    A program checks them on every call. As generated source each costs about 5 ns; a list of
    closures would take ten times as long.
    """

    def __init__(self) -> None:
        self._conditions: dict[str, None] = {}  # An ordered set.
        self._namespace: dict[str, object] = {}

    def bind(self, value: object) -> str:
        """Return a variable name for `value`. No value is ever written into the source."""
        name = f"v{id(value):x}"
        self._namespace[name] = value
        return name

    def require(self, template: str, *values: object) -> None:
        """Add a condition: `template`, with a variable for each of `values` in its `{}` fields."""
        self._conditions[template.format(*map(self.bind, values))] = None

    def require_same(self, expression: str, expected: object) -> None:
        if is_plain_value(expected) and type(expected) not in (bool, type(None)):
            template = f"({expression} is {{0}} or {{1}}({expression}, {{0}}))"
            self.require(template, expected, is_same_value)
        else:
            self.require(f"{expression} is {{}}", expected)

    def require_items(self, sequence: Sequence[object], expected: Sequence[object]) -> None:
        if len(expected) > _MAX_UNROLLED_ITEMS:
            self.require("{}({}, {})", has_same_items, sequence, expected)
            return
        self.require(f"len({{}}) == {len(expected)}", sequence)
        for index, item in enumerate(expected):
            self.require_same(f"{self.bind(sequence)}[{index}]", item)

    def compile(self) -> Callable[[], bool]:
        """Return a function that tells whether every condition holds."""
        if not self._conditions:
            return lambda: True
        checks = "".join(f"        if not ({c}): return False\n" for c in self._conditions)
        source = (
            f"def check_guards():\n    try:\n{checks}        return True\n"
            # The attribute, key or cell contents that a condition reads may be gone.
            "    except AttributeError, LookupError, ValueError:\n        return False\n"
        )
        definitions: dict[str, Callable[[], bool]] = {}
        exec(compile(source, "<guards>", "exec"), self._namespace, definitions)
        return definitions["check_guards"]
