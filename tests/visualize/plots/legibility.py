from itertools import combinations
from unittest import mock

from matplotlib.lines import Line2D
from matplotlib.text import Text


def find_legibility_defects(figure):
    """List clipped text, overlapping text, and legend entries that differ only in colour."""
    boxes, draw = {}, Text.draw

    def draw_and_measure(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = text.get_window_extent(renderer).padded(-0.5)

    with mock.patch.object(Text, "draw", draw_and_measure):
        figure.draw_without_rendering()
    assert boxes, "the figure has no text"
    defects = [
        f"{text.get_text()!r} is clipped"
        for text, box in boxes.items()
        if not all(figure.bbox.contains(*corner) for corner in box.corners())
    ]
    defects += [
        f"{a.get_text()!r} overlaps {b.get_text()!r}"
        for a, b in combinations(boxes, 2)
        if boxes[a].overlaps(boxes[b])
    ]
    for get_legend_labels in filter(None, (ax.get_legend() for ax in figure.axes)):
        entries = [
            (text.get_text(), _get_non_color_style(handle))
            for text, handle in zip(
                get_legend_labels.get_texts(), get_legend_labels.legend_handles, strict=True
            )
        ]
        defects += [
            f"{a!r} and {b!r} differ only in colour"
            for (a, first), (b, second) in combinations(entries, 2)
            if first == second
        ]
    return defects


def _get_non_color_style(handle):
    if isinstance(handle, Line2D):
        return handle.get_linestyle(), handle.get_marker(), handle.get_linewidth()
    return handle.get_hatch()
