"""Axes show the user's units, with enough digits to distinguish their ends."""

from itertools import pairwise

import numpy as np
import pytest

import nn
from visualize import playground, plot_decision_boundary, plot_fit, plot_loss_surface

X, Y = nn.datasets.blobs(30)
parametrize_scales = pytest.mark.parametrize(
    ("center", "scale"),
    [(2020, 0.3), (2020, 3), (1.7e9, 100), (-33.8688, 1e-3), (5e4, 1e4)],
    ids=["months", "years", "timestamps", "latitudes", "incomes"],
)


def parse_number(text):
    return float(text.replace("−", "-"))


@parametrize_scales
def test_playground_labels(center, scale):
    widget = playground(center + scale * X, Y)
    labels = [
        [parse_number(text) for text in pair] for pair in widget._configuration["limit_labels"]
    ]
    np.testing.assert_allclose(labels, widget._configuration["limits"], rtol=0, atol=0.03 * scale)
    widget._handle_custom_msg({"inspect": 3}, [])
    point = widget._inspection["title"].split("(")[1].split(")")[0].split(", ")
    np.testing.assert_allclose([*map(parse_number, point)], widget.data[0][3], 0, 0.03 * scale)


@parametrize_scales
def test_tick_labels_equal_their_positions_and_do_not_overlap(center, scale):
    points, limits = center + scale * X, [(center - scale, center + scale)] * 2
    for ax in (
        plot_decision_boundary(lambda rows: rows[:, 0] - center, points, Y, threshold=0),
        plot_fit(lambda x: x, points[:, 0], points[:, 1]),
        plot_loss_surface(lambda a, b: a - b, limits=limits, resolution=4),
    ):
        ax.figure.draw_without_rendering()
        for axis in ax.xaxis, ax.yaxis:
            labels = [parse_number(label.get_text()) for label in axis.get_ticklabels()]
            np.testing.assert_allclose(labels, axis.get_ticklocs(), rtol=0, atol=1e-3 * scale)
        low, high = ax.get_xlim()
        visible = [t for t in ax.get_xticklabels() if low <= t.get_position()[0] <= high]
        assert len(visible) >= 2
        boxes = [label.get_window_extent() for label in visible]
        assert not any(left.overlaps(right) for left, right in pairwise(boxes))
