"""Integer inputs work as indices, and give the same arithmetic as floats."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import autograd as ag
import nn
from tests.nn.helpers import assert_close, assert_equal, train_model

TOKENS = np.arange(12) % 4
NEXT_TOKENS = (TOKENS + 1) % 4


class Lookup(nn.Module):
    def __init__(self, select_rows, dtype="float64"):
        self.table = nn.Parameter(np.zeros((4, 4)), dtype=dtype)
        self.select_rows = select_rows

    def forward(self, x):
        return self.select_rows(self.table, x)


LOOKUPS = {
    "flat": (lambda table, x: table[x], TOKENS),
    "flat as a column": (lambda table, x: table[x[:, 0]], TOKENS),
    "column": (lambda table, x: table[x[:, 0]], TOKENS[:, None]),
    "list": (lambda table, x: table[x], TOKENS.tolist()),
    "uint8": (lambda table, x: table[(x - 4) + 4], TOKENS.astype(np.uint8)),
    "pandas": (lambda table, x: table[x[:, 0]], pd.DataFrame({"token": TOKENS})),
    "polars": (lambda table, x: table[x], pl.Series(TOKENS)),
    "plain array": (lambda table, x: np.eye(4)[x] @ table, TOKENS),
    "bitwise": (lambda table, x: table[x & 3], TOKENS + 8),
    "above 2**24": (lambda table, x: table[x % 4], TOKENS + 2**30),
    "above 2**53": (lambda table, x: table[x[:, 0] % 4], TOKENS + 2**60),
    "mask": (lambda table, x: (1.0 - ~x) @ table, np.eye(4, dtype=bool)[TOKENS]),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("select_rows", "X"), LOOKUPS.values(), ids=LOOKUPS)
def test_indexing_module_trains_like_an_embedding(select_rows, X, dtype):
    model, reference = Lookup(select_rows, dtype), nn.Embedding(4, 4, dtype=dtype)
    reference.weight.data = np.zeros((4, 4))
    options = {"batch_size": 5, "compile": False}
    history = train_model(model, (X, NEXT_TOKENS), validation=(X, NEXT_TOKENS), **options)
    expected = train_model(
        reference, (TOKENS, NEXT_TOKENS), validation=(TOKENS, NEXT_TOKENS), **options
    )
    assert_close(history.val_loss, expected.val_loss, 1e-5)
    assert_close(model.predict(X), reference.predict(TOKENS), 1e-5)


def divide_in_place(x):
    x /= 2
    return x


@pytest.mark.parametrize("function", [lambda x: x**8 / 1e26, lambda x: x**-1, divide_in_place])
def test_arithmetic_on_integer_inputs_equals_that_on_floats(function):
    years, results = np.arange(2000, 2012), []
    for X in years, years.astype(float):
        model = nn.Sequential(nn.Lambda(function), nn.Linear(1, 4, seed=0))
        train_model(model, (X, TOKENS), compile=False)
        results.append(model.predict(X))
        assert_equal(X, np.arange(2000, 2012))
    assert_equal(*results)


def test_scalar_module_indexes_a_list():
    class ScalarLookup(nn.Module):
        def __init__(self):
            self.weights = [ag.Value(0.0) for _ in range(4)]

        def forward(self, row):
            return self.weights[row[0]]

    model = ScalarLookup()
    optimizer = nn.SGD(model.parameters(), 2.0)
    options = {"loss": nn.mse_loss, "epochs": 1, "compile": False}
    train_model(model, (TOKENS, NEXT_TOKENS), optimizer=optimizer, **options)
    assert_close(model.predict(TOKENS)[:, 0], NEXT_TOKENS)


def test_rejected_float_batch_does_not_update_buffers():
    class NormalizedLookup(nn.Module):
        def __init__(self):
            self.norm, self.table = nn.BatchNorm1d(1), nn.Parameter(np.zeros((4, 4)))

        def forward(self, x):
            return self.norm(x) + self.table[x[:, 0]]

    model = NormalizedLookup()
    train_model(model, (TOKENS[:, None], NEXT_TOKENS), epochs=3, compile=False)
    assert model.state_dict()["norm.num_batches_tracked"] == 3


def test_index_out_of_range_is_reported_as_such():
    with pytest.raises(IndexError, match="out of bounds"):
        Lookup(lambda table, x: table[x]).predict([1, 9])
