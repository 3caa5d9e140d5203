"""The plots' shared style. Each colour is paired with a marker, a line style or a hatch."""

import math
from collections.abc import Sequence
from functools import cache, partial
from types import ModuleType
from typing import TypedDict
from unicodedata import east_asian_width

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.font_manager import fontManager
lazy from matplotlib.text import Text
lazy from matplotlib.ticker import ScalarFormatter
lazy from matplotlib.transforms import ScaledTranslation

from autograd.core.arrays import Array
from visualize.core.text import is_printable

# The first six are Okabe and Ito's, which people with colour blindness can distinguish.
COLORS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#8a8f00", "#7b3294", "#8c510a", "#666666",
)  # fmt: skip
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<", ">", "p")
LINE_STYLES = ("-", "--", "-.", ":")
FOREGROUND_COLOR = "#222222"
MAX_SERIES = 30
MAX_MAGNITUDE = 1e150  # Matplotlib's margins and ticks overflow on much larger numbers.

_MAX_LEGEND_ROWS = 10
_CJK_FONTS = (
    "Noto Sans CJK KR", "Noto Sans CJK JP", "NanumGothic", "Malgun Gothic", "Yu Gothic",
    "Apple SD Gothic Neo", "AppleGothic", "Hiragino Sans", "Microsoft YaHei",
)  # fmt: skip

# Matplotlib overlays the artists of a tuple in one legend entry.
type LegendHandle = Artist | tuple[Artist, ...]
type LegendEntry = tuple[LegendHandle, object]


class LineProperties(TypedDict, total=False):
    """Keyword arguments of `Axes.plot`."""

    color: str
    linestyle: str
    linewidth: float
    marker: str
    markeredgecolor: str
    markeredgewidth: float
    markerfacecolor: str
    markersize: float
    markevery: int | tuple[float, float] | None
    zorder: float


def import_pyplot() -> ModuleType:
    """Return `matplotlib.pyplot`, or raise an ImportError that says how to install it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'plots require Matplotlib: run `pip install ".[plot]"` in the chainrule directory, '
            "or `pip install matplotlib`"
        ) from error
    return plt


def ensure_axes(ax: Axes | None, figsize: tuple[float, float] = (6.0, 3.8)) -> Axes:
    """Return `ax`, or the axes of a new figure of `figsize` inches if it is None."""
    if ax is None:
        _, ax = import_pyplot().subplots(figsize=figsize, layout="constrained")
    elif not hasattr(ax, "plot"):
        raise TypeError(f"ax must be one Matplotlib Axes, such as axes[0], got {ax!r:.60}")
    return ax


def get_color(index: int) -> str:
    """Return the colour of series `index`."""
    return COLORS[index % len(COLORS)]


def get_class_color(index: int) -> str:
    """Return the colour of class `index`. Class 1 is blue, the colour of positive values."""
    return get_color(1 - index if index < 2 else index)


def get_marker(index: int) -> str:
    """Return the marker of series `index`: a shape or, once those are exhausted, its digits."""
    return MARKERS[index] if index < len(MARKERS) else f"${index}$"


def get_line_properties(index: int, series_count: int) -> LineProperties:
    """Return the properties that distinguish curve `index` among `series_count` curves."""
    check_series_count(series_count)
    linestyle = LINE_STYLES[index % len(LINE_STYLES)]
    properties = LineProperties(color=get_color(index), linestyle=linestyle)
    return properties | get_sparse_markers(index) if series_count > len(LINE_STYLES) else properties


def get_sparse_markers(index: int) -> LineProperties:
    """Return a few markers for curve `index`, offset so that coincident curves stay visible."""
    return {"marker": get_marker(index), "markevery": (0.03 * (index % 5), 0.15), "markersize": 5}


def check_series_count(count: int, noun: str = "curves") -> None:
    """Raise ValueError unless one plot can show `count` series, which `noun` describes."""
    if not 0 < count <= MAX_SERIES:
        raise ValueError(f"a plot supports from 1 to {MAX_SERIES} {noun}, got {count:,}")


def mask_out_of_range(values: Array) -> Array:
    """Return `values` with NaN, which Matplotlib skips, for magnitudes over `MAX_MAGNITUDE`."""
    return np.where(abs(values) <= MAX_MAGNITUDE, values, np.nan)


def truncate_label(label: object, max_width: int) -> str:
    """Return the printable characters of `label`, truncated to `max_width` average letters."""
    text = "".join(filter(is_printable, str(label)[: 4 * max_width]))
    if _estimate_width(text) <= max_width:
        return text
    while _estimate_width(text) >= max_width:
        text = text[:-1]
    return text + "…"


def _estimate_width(text: str) -> float:
    """Return the width of `text` in average letters."""
    return sum(1.8 if char in "mwMW" or east_asian_width(char) in "WF" else 1 for char in text)


@cache
def _find_cjk_fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for name in _CJK_FONTS if name in installed]


def _render_literally(text: Text) -> None:
    """Disable mathtext in `text`, and add fallback fonts for Korean and Japanese."""
    text.set_parse_math(False)
    if not text.get_text().isascii():
        text.set_fontfamily([*text.get_fontfamily(), *_find_cjk_fonts()])


def label_axes(ax: Axes, xlabel: object, ylabel: object, title: str | None) -> Axes:
    """Set `xlabel`, `ylabel` and `title` on `ax`, truncated to fit, and return `ax`."""
    _render_literally(ax.set_xlabel(truncate_label(xlabel, 36)))
    _render_literally(ax.set_ylabel(truncate_label(ylabel, 30)))
    if title is not None:
        lines = [truncate_label(line, 48) for line in str(title).splitlines()[:3]]
        _render_literally(ax.set_title("\n".join(lines), fontsize="medium"))
    return ax


def format_data_axes(ax: Axes) -> None:
    """Disable the tick offset of `ax`: Matplotlib would write 2020.5 as 0.5 and "+2.02e3"."""
    for axis in ax.xaxis, ax.yaxis:
        formatter = axis.get_major_formatter()
        if not isinstance(formatter, ScalarFormatter):
            continue
        formatter.set_useOffset(False)
        formatter.set_powerlimits((-5, 12))
        for bin_count in 5, 3, 2:  # Longer labels need fewer ticks along the horizontal axis.
            ax.locator_params("x" if axis is ax.xaxis else "y", nbins=bin_count)
            labels = formatter.format_ticks(list(axis.get_majorticklocs()))
            if axis is ax.yaxis or bin_count * max(map(len, labels), default=0) <= 35:
                break


def add_grid(ax: Axes) -> None:
    """Add a faint grid to `ax`, and hide its top and right spines."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)


def add_legend(ax: Axes, entries: Sequence[LegendEntry]) -> None:
    """Add a legend of (handle, label) `entries`: below `ax` if its figure has a layout engine."""
    handles = [handle for handle, _ in entries]
    labels = [truncate_label(label, 28) for _, label in entries]
    # Matplotlib drops entries whose label starts with "_", so the labels are set afterwards.
    placeholders = [""] * len(labels)
    min_column_count = math.ceil(len(labels) / _MAX_LEGEND_ROWS)
    add = partial(
        ax.legend, handles, placeholders, fontsize="small", columnspacing=1.2, handletextpad=0.5
    )
    figure = ax.figure.figure  # The root figure, if `ax` is in a subfigure.
    if figure.get_layout_engine() is None:
        legend = add(loc="best", ncols=min_column_count)
    else:
        em = float(ax.xaxis.label.get_fontsize()) / 72  # In inches, as are the widths below.
        axes_width = ax.bbox.width / figure.dpi
        if min_column_count > 1:  # Long labels would force more rows, and collapse the axes.
            max_width = max(8, int((axes_width / min_column_count / em - 3.3) / 0.48))
            labels = [truncate_label(label, max_width) for label in labels]
        widths = [em * (3.3 + 0.48 * _estimate_width(label)) for label in labels]
        fits_one_row = sum(widths) < axes_width
        column_count = len(labels) if fits_one_row else max(1, int(axes_width / max(widths)))
        below_axes = ax.transAxes + ScaledTranslation(0, -3.2 * em, figure.dpi_scale_trans)
        legend = add(
            loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below_axes,
            ncols=column_count, frameon=False, borderaxespad=0.1,
        )  # fmt: skip
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
        _render_literally(text)
