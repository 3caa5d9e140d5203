"""Validators for sizes and hyperparameters.

Each takes the value and the argument's name, and raises ValueError if the value is invalid. It
returns a built-in Python type, because a NumPy scalar would promote a float32 network to float64.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core.arrays import NUMBERS

# What `np.random.default_rng` accepts. None draws entropy from the operating system.
type Seed = (
    int
    | np.integer
    | Sequence[int]
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.Generator
    | None
)


def check_integer(value: object, name: str, minimum: int = 0) -> int:
    """Return `value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r:.60}")
    return int(value)


def check_positive_integer(value: object, name: str) -> int:
    """Return `value` as an int of at least 1."""
    return check_integer(value, name, minimum=1)


def check_number(value: object, name: str) -> float:
    """Return `value` as a float other than NaN."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if not isinstance(value, NUMBERS) or value != value:
        raise ValueError(f"{name} must be a number, not {value!r:.60}")
    return float(value)


def check_non_negative(value: object, name: str, below: float = math.inf) -> float:
    """Return `value` as a float in [0, `below`)."""
    if not 0 <= (result := check_number(value, name)) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be at least 0 and {limit}, not {result}")
    return result


def check_positive(value: object, name: str) -> float:
    """Return `value` as a float greater than 0."""
    if not (result := check_number(value, name)) > 0:
        raise ValueError(f"{name} must be positive, not {result}")
    return result


def check_fraction(value: object, name: str) -> float:
    """Return `value` as a float in [0, 1]."""
    if not 0 <= (result := check_number(value, name)) <= 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {result}")
    return result


def check_bool(value: object, name: str) -> bool:
    """Return `value` as a bool. It must equal True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


class Setting[T]:
    """A descriptor for a hyperparameter that is validated on assignment, printed and saved.

    Args:
        check: `check(value, name)` returns the value to store, or raises an error. The default
            accepts any number other than NaN, and stores it as a float.
    """

    def __init__(self, check: Callable[[Any, str], T] | None = None) -> None:
        self.check = check or check_number

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self.name] = self.check(value, self.name)

    if TYPE_CHECKING:  # Without `__get__`, a read is an ordinary instance attribute lookup.

        def __get__(self, instance: object, owner: type) -> T: ...


@lru_cache(256)
def get_declared_settings(cls: type) -> dict[str, Setting[object]]:
    """Return each `Setting` of `cls` and its bases by name, base classes first."""
    members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, Setting)}


def get_settings(owner: object) -> dict[str, object]:
    """Return the current value of each `Setting` of `owner`, by name."""
    cls: type = owner.__class__
    return {name: getattr(owner, name) for name in get_declared_settings(cls)}


def format_settings(owner: object) -> str:
    """Return the settings of `owner` as keyword arguments, for its `repr`."""
    return ", ".join(f"{name}={value!r}" for name, value in get_settings(owner).items())
