"""`fit` and `predict` read every kind of table, and match columns by name."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import autograd as ag
import nn
from tests.nn.helpers import assert_close, assert_equal, each_compile_mode, make_mlp, train_model

X = np.array([[0, 1], [1, 1], [1, 0], [0, 0], [1, 0], [0, 1]], float)
y = np.array([1, 0, 1, 0, 1, 1])
FRAME = pd.DataFrame(X, columns=["height", "너비"])


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


CONVERTERS = {
    "list": lambda a: a.tolist(),
    "tuple of arrays": tuple,
    "bool": lambda a: a.astype(bool),
    "uint8": lambda a: a.astype(np.uint8),
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "object": lambda a: a.astype(object),
    "Fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": make_read_only,
    "Tensor": ag.Tensor,
    "frame": pd.DataFrame,
    "string index": lambda a: pd.DataFrame(a, index=list("fedcba")).squeeze(),
    "nullable": lambda a: pd.DataFrame(a).astype("Int64").squeeze(),
    "boolean": lambda a: pd.DataFrame(a).astype("boolean").squeeze(),
    "category": lambda a: pd.DataFrame(a).astype("category").squeeze(),
    "decimal": lambda a: pd.DataFrame(a).map(lambda x: Decimal(int(x))).squeeze(),
}


@each_compile_mode
@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_every_container_and_dtype_gives_the_same_result(convert, compile):
    model, expected = make_mlp(), make_mlp()
    history = train_model(
        model, (convert(X), convert(y)), validation=(convert(X), convert(y)), compile=compile
    )
    assert history == train_model(expected, (X, y), validation=(X, y), compile=compile)
    assert_equal(model.predict(convert(X)), expected.predict(X))


@each_compile_mode
@pytest.mark.parametrize("model_class", [nn.MLP, nn.scalar.MLP])
def test_vector_is_a_column_for_a_model_with_one_input(model_class, compile):
    model, x = model_class(1, [1], seed=0), np.linspace(-1, 1, 9)
    options = {"optimizer": nn.SGD(model.parameters(), 0.5), "epochs": 60, "compile": compile}
    train_model(model, (pd.Series(x), 2 * x + 1), loss=nn.mse_loss, **options)
    assert_close(model.predict([0, 3]), [[1], [7]], 1e-6)


def test_vector_is_a_column_for_a_model_that_expands_one_input():
    model = nn.Sequential(nn.Lambda(lambda x: x ** np.arange(3)), nn.Linear(3, 1))
    assert_equal(model.predict([1, 2]), model.predict([[1], [2]]))


@each_compile_mode
def test_embedding_receives_integer_inputs(compile):
    model = nn.Sequential(
        nn.Embedding(2, 3, dtype="float32", seed=0),
        nn.Flatten(),
        nn.MLP(6, [8, 2], dtype="float32", seed=0),
    )
    train_model(model, (X.astype(int), y), epochs=100, compile=compile)
    assert nn.accuracy(model.predict(X), y) == 1


@each_compile_mode
def test_columns_are_matched_by_name(compile):
    model, reordered = make_mlp(), FRAME[["너비", "height"]]
    targets = pd.DataFrame(np.eye(2)[y], columns=["no", "yes"])
    validation = reordered, targets[["yes", "no"]]
    history = train_model(model, (FRAME, targets), validation=validation, compile=compile)
    assert_close(history.val_loss[-1], nn.cross_entropy(model.predict(X), y))
    assert_equal(model.predict(reordered), model.predict(X))
    assert_close(model.predict(reordered.iloc[0]), model.predict(X)[0])
    with pytest.raises(ValueError, match=r"trained on columns.*width"):
        model.predict(FRAME.rename(columns={"너비": "width"}))


def test_labelled_row_is_matched_by_name():
    model = make_mlp()
    train_model(model, (FRAME, y), compile=False)
    assert_equal(model.predict(pd.Series(X[0])), model.predict(X[0]))
    with pytest.raises(ValueError, match=r"trained on columns.*weight"):
        model.predict(pd.Series({"weight": 1.0, "height": 0.0}))


def test_column_names_apply_in_callbacks_and_scalar_copies():
    model, reordered, predictions = make_mlp(), FRAME[["너비", "height"]], []
    train_model(
        model, (FRAME, y), callbacks=lambda training: predictions.append(model.predict(reordered))
    )
    scalar = nn.scalar.MLP.from_tensor(model)
    for outputs in (
        predictions[-1],
        scalar.predict(reordered),
        scalar.to_tensor().predict(reordered),
    ):
        assert_close(outputs, model.predict(X))


def test_column_names_apply_when_a_trained_model_is_wrapped():
    model = make_mlp()
    train_model(model, (FRAME, y), compile=False)
    wrapped = nn.Sequential(model, nn.Softmax())
    assert_equal(wrapped.predict(FRAME[["너비", "height"]]), wrapped.predict(X))


def test_fit_that_fails_before_a_step_records_no_column_names():
    model = make_mlp()
    with pytest.raises(ValueError, match="not a class"):
        train_model(model, (FRAME, y + 5), compile=False)
    assert_equal(model.predict(pd.DataFrame(X, columns=["c", "d"])), model.predict(X))


def replace_cell(table, row, column, value):
    table = table.astype(type(value) if isinstance(value, float) else object)
    (table.iloc if hasattr(table, "iloc") else table)[row, column] = value
    return table


def parse_csv(text):
    return pd.read_csv(io.StringIO(text))


@each_compile_mode
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((replace_cell(X, 4, 1, np.nan), y), "X has NaN at row 4, column 1"),
        ((replace_cell(X, 2, 0, -np.inf), y), "-inf at row 2, column 0"),
        ((replace_cell(X, 2, 0, 1e300), y), "row 2, column 0, which is not a finite float32"),
        ((replace_cell(X, 3, 1, None).tolist(), y), "None at row 3, column 1"),
        ((replace_cell(X, 3, 1, "tall").tolist(), y), "'tall' at row 3, column 1"),
        ((replace_cell(FRAME, 5, 1, np.nan), y), "row 5, column '너비'"),
        ((replace_cell(FRAME, 5, 0, pd.NA).astype("Float64"), y), "NaN at row 5, column 'height'"),
        ((FRAME.assign(height="tall"), y), "column 'height' of X holds 'tall'"),
        ((FRAME.assign(height=pd.Timestamp(0)), y), "column 'height'"),
        ((FRAME.assign(height=pd.Timedelta(1)), y), "column 'height'"),
        ((parse_csv("a,b\n1,2\n,3\n?,4"), y[:3]), r"column 'a' of X holds '\?' at row 2"),
        ((X, [*y[:-1], np.nan]), "y has NaN at row 5"),
        ((X, pd.Series(list("ababab"), name="kind")), "'kind'.* holds 'a'"),
        ((X, parse_csv("a,b\n" + "1,\n" * 6)["b"]), r"y \('b'\) has NaN at row 0"),
        ((parse_csv("a;b;c\n1;2;0").iloc[:, :-1], [0]), "no columns.*separator"),
        ((X, y[:-1]), "6 rows, but y has 5"),
        (([], []), "no rows"),
        ((FRAME[:0], y[:0]), "no rows"),
        ((parse_csv("a,b\n"), parse_csv("c\n")["c"]), "no rows"),
        (([[1, 2], [3]], [0, 1]), "X.*same length"),
        ((sparse.csr_array(X), y), "toarray"),
        ((np.ma.masked_equal(X, 0), y), "masked"),
        ((X + 1j, y), "not a number"),
        ((X, None), "y"),
    ],
)
def test_invalid_data_is_rejected_before_the_first_step(data, message, compile):
    model = make_mlp(dtype="float32")
    with pytest.raises((TypeError, ValueError), match=message):
        train_model(model, data, compile=compile)
    assert model.last_history is None


def test_only_a_prefix_slice_keeps_the_column_names():
    X, y = nn.datasets.moons(20)
    frame, model = pd.DataFrame(X, columns=["a", "b"]), nn.MLP(2, [2, 2], seed=0)
    nn.fit(model, frame, y, loss=nn.cross_entropy, epochs=1)
    np.testing.assert_array_equal(model[:2].predict(frame[["b", "a"]]), model[:2].predict(X))
    renamed = frame.set_axis(["c", "d"], axis=1)
    np.testing.assert_array_equal(model[2:].predict(renamed), model[2:].predict(X))
