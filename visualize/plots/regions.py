"""Decision regions and scatter markers for classes on a plane."""

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import to_rgb
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patches import Patch

from autograd.core.arrays import Array
from visualize.plots import style
from visualize.plots.labels import Labels, compute_margins

_HATCHES = ("//", "\\\\", "||", "--", "xx", "++", "..", "oo", "/|", "\\-", "*", "O")
_MARKER_SCALES = {"o": 1.0, "s": 0.9, "D": 0.85, "*": 1.7}  # These equalise the markers' areas.
_OPACITIES = (0.13, 0.2, 0.27, 0.34)  # From the smallest margin to the largest.


def draw_regions(
    ax: Axes, xs: Array, ys: Array, scores: Array, threshold: float | None
) -> list[Patch]:
    """Fill, hatch and outline each class's decision region, and return a legend handle for each.

    Args:
        ax: The axes to draw on.
        xs: The grid's x coordinates.
        ys: The grid's y coordinates.
        scores: The model's outputs, with one row per grid point.
        threshold: The score that separates two classes, if `scores` has one column.
    """
    are_probabilities = threshold == 0.5 or (scores.min() >= 0 and scores.max() <= 1)
    if scores.shape[1] == 1:
        # A tie goes to the first class, as in `nn.accuracy`, so rounding errors draw no boundary.
        offsets = scores - np.float64(threshold)
        offsets[abs(offsets) <= 1e-12 * abs(scores)] = -1e-12
        margins = np.hstack([-offsets, offsets]) * (2 if are_probabilities else 1)
    else:
        margins = compute_margins(scores - 1e-12 * np.arange(scores.shape[1]))
    levels = [*np.arange(len(_OPACITIES)) * (0.25 if are_probabilities else 1.0), np.inf]
    handles = []
    for index, margin in enumerate(margins.T.reshape(-1, len(ys), len(xs))):
        rgb = np.array(to_rgb(style.get_class_color(index)))
        colors = [1 - opacity * (1 - rgb) for opacity in _OPACITIES]
        repeat_count, hatch_index = divmod(index - 1, len(_HATCHES))
        hatch = _HATCHES[hatch_index] * (repeat_count + 1) or None  # None for class 0.
        handles.append(Patch(facecolor=tuple(colors[-1]), hatch=hatch, edgecolor="white"))
        if margin.max() <= 0:
            continue
        region = ax.contourf(xs, ys, margin, levels, colors=colors, hatches=[hatch], zorder=0)
        region.set(edgecolor=(1, 1, 1, 0.75), linewidth=0, gid=f"region {index}")
        if margin.min() < 0 and (index or margins.shape[1] > 2):  # Two classes share one outline.
            outline = ax.contour(xs, ys, margin, [0], colors=style.FOREGROUND_COLOR, linewidths=1.3)
            outline.set_gid("boundary")
    return handles


def draw_points(ax: Axes, points: Array, labels: Labels | None) -> list[Line2D]:
    """Scatter `points` on `ax`, and return one artist for each class in `labels`."""
    size = float(np.clip(20 / len(points) ** 0.25, 2, 10))
    properties = style.LineProperties(
        linestyle="", zorder=3, markeredgecolor="white", markeredgewidth=size / 12
    )
    if labels is None:
        properties |= {"marker": "o", "color": style.FOREGROUND_COLOR, "markersize": size}
        return ax.plot(*points.T, **properties)
    artists = []
    for index in range(len(labels.classes)):
        marker = style.get_marker(index)
        properties |= {"marker": marker, "color": style.get_class_color(index)}
        properties["markersize"] = size * _MARKER_SCALES.get(marker, 1.2)
        artists += ax.plot(*points[labels.codes == index].T, **properties)
    return artists
