"""The geometry of a plotted plane: axis limits, sampling grids and principal axes."""

import math

import numpy as np

from autograd.core.arrays import Array
from visualize.plots.protocols import Limits

_MAX_FULL_SVD_SIZE = 300  # The time of a full SVD is cubic in the size.


def compute_principal_axes(points: Array) -> tuple[Array, Array]:
    """Return the two principal axes of centred `points`, and their explained variance ratios."""
    total_variance = np.vdot(points, points)
    if min(points.shape) > _MAX_FULL_SVD_SIZE:
        points = _project_to_low_rank(points)
    _, singular_values, directions = np.linalg.svd(points, full_matrices=False)
    directions = directions[:2]
    # Signs are arbitrary in an SVD. Normalising them makes the plot the same on every machine.
    largest = np.take_along_axis(directions, abs(directions).argmax(1)[:, None], 1)
    return directions * np.sign(largest), singular_values[:2] ** 2 / (total_variance or 1.0)


def _project_to_low_rank(points: Array) -> Array:
    """Return 24 rows with the leading principal axes of `points`, by randomised power iteration."""
    basis = np.random.default_rng(0).standard_normal((len(points), 24))
    for _ in range(8):
        basis = np.linalg.qr(points @ (points.T @ basis)).Q
    return np.asarray(basis.T @ points)


def compute_limits(values: Array, margin: float = 0.1) -> tuple[float, float]:
    """Return the range of `values`, extended on each side by the fraction `margin`."""
    low, high = float(values.min()), float(values.max())
    has_extent = high - low > 1e-12 * abs(high)
    padding = margin * (high - low) if has_extent else max(0.5, margin * abs(high))
    return low - padding, high + padding


def format_coordinate(value: float, span: float) -> str:
    """Format `value` with at least three significant digits, and enough for 1% of `span`."""
    exponent = math.floor(math.log10(abs(value))) if value else 0
    digits = max(3, 3 + exponent - math.floor(math.log10(span)))
    if exponent < 12:  # Write 25000 rather than 2.5e+04.
        digits = max(digits, exponent + 1)
    return f"{value:.{min(digits, 17)}g}".replace("-", "−")


def make_grid(limits: Limits, resolution: int) -> tuple[Array, Array, Array]:
    """Sample the rectangle `limits` at `resolution` points per axis.

    Returns:
        The x coordinates, the y coordinates, and every (x, y) point, with x varying fastest.
    """
    if not isinstance(resolution, int | np.integer) or not 2 <= resolution <= 1000:
        raise ValueError(f"resolution must be an integer from 2 to 1,000, got {resolution!r}")
    bounds = np.asarray(limits, float)
    is_rectangle = bounds.shape == (2, 2) and (bounds[:, 0] < bounds[:, 1]).all()
    if not is_rectangle or not np.isfinite(bounds).all():
        raise ValueError(
            "limits must be ((left, right), (bottom, top)), finite and increasing, "
            f"got {limits!r:.60}"
        )
    xs, ys = (np.linspace(low, high, resolution) for low, high in bounds)
    return xs, ys, np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2)
