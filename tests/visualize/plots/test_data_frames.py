"""The plots read pandas, polars and Arrow tables alike."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nn
from tests.visualize.plots.artists import (
    get_boundary,
    get_curve,
    get_legend_labels,
    get_scatter_points,
)
from visualize import plot_decision_boundary, plot_fit, plot_loss

X, Y = nn.datasets.blobs(30)
NAMES = np.array(["pear", "apple"])[Y].tolist()
parametrize_libraries = pytest.mark.parametrize(
    "create_frame", [pd.DataFrame, pl.DataFrame, pa.table]
)


@parametrize_libraries
def test_loss_columns(create_frame):
    ax = plot_loss(create_frame({"a": [3.0, 2.0, 1.0], "b": [5, 4, None]}))
    assert get_legend_labels(ax) == ["a", "b", "nan at epoch 3"]
    assert get_curve(ax, "a")[:, 1].tolist() == [3, 2, 1]


@pytest.mark.filterwarnings("error::UserWarning")  # Such as one about missing feature names.
@parametrize_libraries
def test_decision_boundary(create_frame):
    estimator = LogisticRegression().fit(pl.DataFrame({"a": X[:, 0], "b": X[:, 1]}), NAMES)
    frame, labels = create_frame({"b": X[:, 1], "a": X[:, 0]}), create_frame({"fruit": NAMES})
    for y in labels, labels["fruit"]:
        ax = plot_decision_boundary(estimator, frame, y, resolution=20)
        assert (get_legend_labels(ax), ax.get_xlabel()) == (["apple", "pear"], "a")
        np.testing.assert_array_equal(get_scatter_points(ax)[1], X[Y == 0])
        np.testing.assert_allclose(get_boundary(ax) @ estimator.coef_[0], -estimator.intercept_[0])


@parametrize_libraries
def test_missing_label_is_rejected(create_frame):
    labels = create_frame({"fruit": [*NAMES[1:], None]})["fruit"]
    with pytest.raises(ValueError, match="pass one label per row"):
        plot_decision_boundary(lambda rows: rows, X, labels)


@parametrize_libraries
def test_fit_axis_labels(create_frame):
    inputs, targets = create_frame({"dose": X[:, 0]}), create_frame({"effect": X[:, 1]})
    ax = plot_fit(LinearRegression().fit(inputs, X[:, 1]), inputs, targets)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "effect")


def test_estimator_receives_a_frame_from_the_library_of_the_data():
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    select_column = FunctionTransformer(lambda table: table.select(pl.col("a")))
    pipeline = make_pipeline(select_column, LogisticRegression()).fit(frame, Y)
    ax = plot_decision_boundary(pipeline, frame, Y, resolution=20)
    expected = -pipeline[-1].intercept_.item() / pipeline[-1].coef_.item()
    np.testing.assert_allclose(get_boundary(ax)[:, 0], expected)
