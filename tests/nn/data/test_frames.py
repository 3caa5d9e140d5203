"""pandas, polars and Arrow tables give the same results and the same errors."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nn
from nn.data.tabular import read_table
from tests.nn.helpers import X, assert_close, assert_equal, make_mlp, train_model, y

LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
}
each_library = pytest.mark.parametrize("make_frame", LIBRARIES.values(), ids=LIBRARIES)
FEATURES, REORDERED = {"a": X[:, 0], "b": X[:, 1]}, {"b": X[:, 1], "a": X[:, 0]}
TARGETS = np.stack([X.sum(1), 5 * X[:, 0]], 1)
REGRESSION = {"loss": nn.mse_loss, "compile": False}


@each_library
def test_frame_trains_like_an_array_and_is_matched_by_name(make_frame, tmp_path):
    model, expected, loaded = make_mlp(), make_mlp(), make_mlp(1)
    labels = make_frame({"label": y})["label"]
    history = train_model(model, (make_frame(FEATURES), labels), compile=False)
    assert history == train_model(expected, compile=False)
    nn.save(model, tmp_path / "model.safetensors")
    nn.load(loaded, tmp_path / "model.safetensors")
    assert loaded._feature_names == ("a", "b")
    assert_equal(loaded.predict(make_frame(REORDERED)), expected.predict(X))
    assert_equal(loaded(make_frame(REORDERED)).data, expected.predict(X))
    with pytest.raises(ValueError, match=r"trained on columns \['a', 'b'\], but X has \['a'\]"):
        loaded.predict(make_frame({"a": [1.0]}))


CELLS = st.sampled_from(
    [
        st.booleans(),
        st.integers(-(2**40), 2**40),
        st.floats(-1e6, 1e6),
        st.integers(-999, 999).map(lambda n: Decimal(n) / 4),
    ]
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(CELLS.flatmap(lambda s: st.lists(s, min_size=3, max_size=3)), min_size=1))
def test_mixed_columns_equal_their_floats(columns):
    for make_frame in LIBRARIES.values():
        frame = make_frame({f"c{index}": column for index, column in enumerate(columns)})
        assert_close(read_table(frame, "X", np.dtype(float)), np.array(columns, float).T, 1e-14)


INVALID_COLUMNS = [
    ([datetime.date(2020, 1, 1)] * 2, "column 'b' of X holds a date or time at row 0"),
    ([None, datetime.datetime(2020, 1, 1)], "column 'b' of X holds a date or time at row 1"),
    ([datetime.timedelta(1)] * 2, "column 'b' of X holds a date or time at row 0"),
    ([datetime.time(1)] * 2, "column 'b' of X holds a date or time at row 0"),
    (["1", "?"], "column 'b' of X holds '?' at row 1"),
    ([[1, 2], [3, 4]], "column 'b' of X holds [1, 2] at row 0"),
    ([1, None], "X has NaN at row 1, column 'b'"),
    ([True, None], "X has NaN at row 1, column 'b'"),
    ([Decimal(1), None], "X has NaN at row 1, column 'b'"),
    ([None, None], "X has NaN at row 0, column 'b'"),
]


@pytest.mark.parametrize(("column", "expected"), INVALID_COLUMNS)
def test_invalid_column_raises_one_error_for_every_library(column, expected):
    errors = set()
    for make_frame in LIBRARIES.values():
        with pytest.raises((TypeError, ValueError)) as error:
            train_model(make_mlp(), (make_frame({"a": [1.0, 2.0], "b": column}), [0, 1]))
        errors.add((error.type, str(error.value)))
    ((_, message),) = errors
    assert message.startswith(expected)


@each_library
@pytest.mark.parametrize(
    ("labels", "message"), [(["cat", "dog"], "'cat'"), ([datetime.date(2020, 1, 1)] * 2, "date")]
)
def test_labels_that_are_not_numbers_are_rejected(make_frame, labels, message):
    with pytest.raises(TypeError, match=message):
        train_model(make_mlp(), (X[:2], make_frame({"label": labels})["label"]))


@each_library
def test_layer_rejects_dates(make_frame):
    with pytest.raises(TypeError, match="date or time"):
        make_mlp()(make_frame({"a": [1.0], "b": [datetime.date(2020, 1, 1)]}))


def test_stored_pandas_index_is_not_a_feature():
    table = pa.Table.from_pandas(pd.DataFrame(FEATURES, index=np.arange(len(X)) ** 2))
    for frame in table, pl.from_arrow(table):
        assert_equal(make_mlp().predict(frame), make_mlp().predict(X))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pl.LazyFrame(FEATURES), "collect"),
        (pd.DataFrame(X, columns=["a", "a"]), "duplicate column names"),
        (pa.table(list(X.T), names=["a", "a"]), "duplicate column names"),
    ],
)
def test_unsupported_frame_reports_the_cause(frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train_model(make_mlp(), (frame, y))


@each_library
@pytest.mark.parametrize("wrap", [lambda m: m, nn.Sequential, lambda m: m[:]])
def test_target_columns_are_matched_by_name_in_later_calls(make_frame, wrap):
    targets = make_frame({"sum": TARGETS[:, 0], "scaled": TARGETS[:, 1]})
    reordered = make_frame({"scaled": TARGETS[:, 1], "sum": TARGETS[:, 0]})
    histories = []
    for later_targets in targets, reordered:
        model = make_mlp()
        train_model(model, (X, targets), **REGRESSION)
        train_model(model, (X, TARGETS), **REGRESSION)
        histories.append(
            train_model(
                wrap(model), (X, later_targets), validation=(X, later_targets), **REGRESSION
            )
        )
    assert histories[0] == histories[1]


def test_other_target_names_are_rejected_unless_the_output_layer_changed():
    model = make_mlp()
    train_model(model, (X, pd.DataFrame(TARGETS, columns=["a", "b"])), **REGRESSION)
    with pytest.raises(ValueError, match=r"\['a', 'b'\], but y has \['b', 'c'\]"):
        train_model(model, (X, pd.DataFrame(TARGETS, columns=["b", "c"])), **REGRESSION)
    model[2] = nn.Linear(5, 1)
    train_model(model, (X, pd.DataFrame({"c": y})), **REGRESSION)
    assert model._target_names == ("c",)


def test_arrays_import_no_dataframe_library():
    program = """
import sys, nn
model = nn.MLP(2, [2])
nn.fit(model, *nn.datasets.xor(), loss=nn.cross_entropy, epochs=1, compile=False)
model.predict([1.0, 2.0]), model([[1, 2]])
assert not {"narwhals", "pandas", "polars", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
