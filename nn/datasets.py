"""Small synthetic classification data sets of points in the plane.

Each function returns `(X, y)`: float coordinates of shape `(n, 2)`, and integer class indices of
shape `(n,)`. The class sizes are as equal as `n` allows.
"""

import numpy as np

from autograd.core.arrays import Array
from nn.core.arguments import Seed, check_non_negative, check_positive_integer

__all__ = ["blobs", "circles", "moons", "spirals", "xor"]


def xor(n: int = 4, noise: float = 0.0, *, seed: Seed = 0) -> tuple[Array, Array]:
    """Generate the corners of the unit square, in class 1 where the two coordinates differ.

    Args:
        n: The number of points. They cycle through the truth table, so `xor()` is that table.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        seed: The random seed. None gives different points on each call.

    Returns:
        The points `X`, of shape `(n, 2)`, and their class indices `y`.
    """
    first, second = np.divmod(np.arange(check_positive_integer(n, "n")) % 4, 2)
    points = np.column_stack([first, second])
    return _add_noise(points, noise, np.random.default_rng(seed)), first ^ second


def moons(n: int = 100, noise: float = 0.1, *, seed: Seed = 0) -> tuple[Array, Array]:
    """Generate two interleaving half circles, in random order.

    Args:
        n: The number of points.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        seed: The random seed. None gives different points on each call.

    Returns:
        The points `X`, of shape `(n, 2)`, and their class indices `y`.
    """
    y, position = _assign_classes(n, 2)
    upper = _polar_to_cartesian(1.0, np.pi * position)
    return _shuffle_with_noise(np.where(y[:, None], (1.0, 0.5) - upper, upper), y, noise, seed)


def circles(
    n: int = 100, noise: float = 0.1, *, factor: float = 0.5, seed: Seed = 0
) -> tuple[Array, Array]:
    """Generate the unit circle (class 0) and a concentric circle (class 1), in random order.

    Args:
        n: The number of points.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        factor: The radius of the inner circle, in [0, 1).
        seed: The random seed. None gives different points on each call.

    Returns:
        The points `X`, of shape `(n, 2)`, and their class indices `y`.
    """
    y, position = _assign_classes(n, 2)
    radius = np.where(y, check_non_negative(factor, "factor", below=1), 1.0)
    return _shuffle_with_noise(_polar_to_cartesian(radius, 2 * np.pi * position), y, noise, seed)


def spirals(
    n: int = 200, noise: float = 0.03, *, classes: int = 2, turns: float = 1.0, seed: Seed = 0
) -> tuple[Array, Array]:
    """Generate a spiral for each class, from radius 0.15 to 1, in random order.

    Args:
        n: The number of points.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        classes: The number of spirals.
        turns: The number of revolutions of each spiral.
        seed: The random seed. None gives different points on each call.

    Returns:
        The points `X`, of shape `(n, 2)`, and their class indices `y`.
    """
    y, position = _assign_classes(n, classes)
    angle = 2 * np.pi * (check_non_negative(turns, "turns") * position + y / classes)
    return _shuffle_with_noise(_polar_to_cartesian(0.15 + 0.85 * position, angle), y, noise, seed)


def blobs(
    n: int = 100, noise: float = 0.25, *, classes: int = 2, seed: Seed = 0
) -> tuple[Array, Array]:
    """Generate Gaussian clusters with centres spaced evenly on the unit circle, in random order.

    Args:
        n: The number of points.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        classes: The number of clusters.
        seed: The random seed. None gives different points on each call.

    Returns:
        The points `X`, of shape `(n, 2)`, and their class indices `y`.
    """
    y, _ = _assign_classes(n, classes)
    centers = _polar_to_cartesian(1.0, 2 * np.pi * (y / classes + 1 / 8))
    return _shuffle_with_noise(centers, y, noise, seed)


def _assign_classes(n: int, classes: int) -> tuple[Array, Array]:
    """Return each point's class, and its position in (0, 1) along the curve of that class."""
    indices = np.arange(check_positive_integer(n, "n"))
    index_in_class, y = np.divmod(indices, check_positive_integer(classes, "classes"))
    return y, (index_in_class + 0.5) / np.bincount(y)[y]


def _polar_to_cartesian(radius: Array | float, angle: Array) -> Array:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _add_noise(points: Array, noise: float, rng: np.random.Generator) -> Array:
    return points + rng.normal(0.0, check_non_negative(noise, "noise"), points.shape)


def _shuffle_with_noise(points: Array, y: Array, noise: float, seed: Seed) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    permutation = rng.permutation(len(y))
    return _add_noise(points[permutation], noise, rng), y[permutation]
