"""Render every plot, and check the bounding boxes of its text and the styles in its legend."""

from itertools import combinations

import matplotlib.pyplot as plt
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tests.visualize.plots.gallery import GALLERY
from tests.visualize.plots.legibility import find_legibility_defects
from visualize.plots import plot_activation, plot_loss, style


@pytest.mark.filterwarnings("ignore:Glyph")  # The machine may have no Korean font.
@pytest.mark.parametrize("name", GALLERY)
def test_gallery_has_no_legibility_defects(name):
    figure = GALLERY[name]().figure
    FigureCanvasAgg(figure)
    assert find_legibility_defects(figure) == []


def test_check_detects_each_kind_of_defect():
    figure, ax = plt.subplots()
    ax.text(0.5, 0.5, "one")
    ax.text(0.51, 0.5, "two")
    figure.text(0.98, 0.5, "off the edge")
    ax.plot([0, 1], label="blue")
    ax.plot([1, 0], label="orange")
    ax.legend(loc="upper left")
    assert sorted(find_legibility_defects(figure)) == [
        "'blue' and 'orange' differ only in colour",
        "'off the edge' is clipped",
        "'one' overlaps 'two'",
    ]


def test_max_series_differ_by_more_than_color():
    properties = [style.get_line_properties(n, style.MAX_SERIES) for n in range(style.MAX_SERIES)]
    for a, b in combinations(properties, 2):
        assert (a["linestyle"], a["marker"]) != (b["linestyle"], b["marker"])
    with pytest.raises(ValueError, match="from 1 to 30 curves"):
        plot_loss({n: [1, 2] for n in range(31)})


def test_labels_are_rendered_literally():
    ax = plot_activation({"_private": "relu", "$\\nope{$": "tanh"}, derivatives=0, title="a\x00$b$")
    ax.figure.canvas.draw()  # As mathtext, the second name would raise here.
    assert [t.get_text() for t in ax.get_legend().get_texts()] == ["_private", "$\\nope{$"]
    assert ax.get_title() == "a$b$"
