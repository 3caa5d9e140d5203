"""DataFrames from pandas, polars and Arrow give the estimators the same results as arrays."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nn.estimators.mlp import MLPClassifier, MLPRegressor
from tests.nn.helpers import assert_equal

pytestmark = [
    pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.parametrize(
        "make_frame",
        [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch],
        ids=["pandas", "polars", "arrow", "arrow-batch"],
    ),
]
COLUMNS = {
    "float": [0.5, -1.0, 2.0, 0.25, -0.75, 1.5],
    "integer": [3, 0, -2, 1, 4, 1],
    "boolean": [True, False, False, True, True, False],
    "decimal": [Decimal(n) / 4 for n in range(6)],
}
X = np.array(list(COLUMNS.values()), float).T
LABELS = ["b", "a", "c", "a", "b", "c"]
TARGETS = {"first": [1, 0, 0, 1, 1, 0], "second": [0, 0, 1, 1, 0, 1]}


def make_estimator(estimator_class=MLPClassifier):
    return estimator_class(3, max_iter=2, random_state=0, shuffle=False)


@pytest.mark.parametrize("labels", [LABELS, COLUMNS["boolean"], COLUMNS["integer"]])
def test_mixed_columns_and_labels(make_frame, labels):
    frame = make_frame(COLUMNS)
    actual = make_estimator().fit(frame, make_frame({"y": labels})["y"])
    expected = make_estimator().fit(X, labels)
    assert actual.feature_names_in_.tolist() == list(COLUMNS)
    assert actual.n_features_in_ == 4
    assert actual.predict(frame).tolist() == expected.predict(X).tolist()
    assert_equal(actual.predict_proba(frame), expected.predict_proba(X))
    assert_equal(actual.predict_proba(pd.DataFrame(COLUMNS)), expected.predict_proba(X))
    with pytest.raises(ValueError, match="same order"):
        actual.predict(make_frame(dict(reversed(COLUMNS.items()))))


def test_single_column_of_text_labels(make_frame):
    with pytest.warns(UserWarning, match="column-vector"):
        model = make_estimator().fit(X, make_frame({"y": LABELS}))
    assert model.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("estimator_class", [MLPClassifier, MLPRegressor])
def test_reordered_target_columns_are_matched_by_name(make_frame, estimator_class):
    y = np.array(list(TARGETS.values())).T
    actual, expected = (
        make_estimator(estimator_class).fit(X, make_frame(TARGETS)),
        make_estimator(estimator_class).fit(X, y),
    )
    actual.partial_fit(X, make_frame(dict(reversed(TARGETS.items()))))
    assert actual.loss_curve_ == expected.partial_fit(X, y).loss_curve_
    with pytest.raises(ValueError, match="third"):
        actual.partial_fit(X, make_frame({"first": TARGETS["first"], "third": TARGETS["second"]}))


@pytest.mark.parametrize("cells", [[date(2020, 1, day + 1) for day in range(6)], LABELS])
def test_dates_and_text_are_not_numbers(make_frame, cells):
    frame = make_frame({"float": COLUMNS["float"], "invalid": cells})
    with pytest.raises(TypeError, match="column 'invalid' of X"):
        make_estimator().fit(frame, LABELS)
    if make_frame is not pa.record_batch:  # Its columns are plain arrays.
        with pytest.raises(TypeError, match="y holds"):
            make_estimator(MLPRegressor).fit(X, frame["invalid"])


@pytest.mark.parametrize("column", COLUMNS)
def test_missing_feature_is_an_error(make_frame, column):
    with pytest.raises(ValueError, match="NaN"):
        make_estimator().fit(make_frame(COLUMNS | {column: [*COLUMNS[column][1:], None]}), LABELS)


@pytest.mark.parametrize("labels", [LABELS, COLUMNS["integer"]])
def test_missing_label_is_an_error(make_frame, labels):
    with pytest.raises(ValueError, match="NaN"):
        make_estimator().fit(X, make_frame({"y": [*labels[1:], None]})["y"])
