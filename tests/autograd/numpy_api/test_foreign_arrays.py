"""Arithmetic with another library's array stays in the graph, or raises."""

import operator

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import autograd as ag

ROW = np.array([1.0, 2.0])
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
CONVERTERS = {
    "masked array": np.ma.array,
    "empty mask": lambda x: np.ma.array(x, mask=False),
    "recarray": lambda x: x.view(np.recarray),
    "pandas Series": pd.Series,
    "pandas DataFrame": lambda x: pd.DataFrame([x]),
    "pandas array": pd.array,
    "Arrow array": pa.array,
}


@pytest.mark.parametrize("name", CONVERTERS)
@pytest.mark.parametrize("function", [*ARITHMETIC, np.multiply])
@pytest.mark.parametrize("w", [3.0, np.array([3.0, 4.0])], ids=["Value", "Tensor"])
def test_both_operand_orders_match_a_plain_array(name, function, w):
    def differentiate(other):
        return ag.value_and_grad(lambda w: (function(other, w) + 2 * function(w, other)).sum())(w)

    for actual, expected in zip(
        differentiate(CONVERTERS[name](ROW)), differentiate(ROW), strict=True
    ):
        assert_allclose(actual, expected)


@pytest.mark.parametrize("name", CONVERTERS)
def test_equality_is_elementwise(name):
    other, w = CONVERTERS[name](ROW), ag.Tensor([1, 3])
    assert np.ravel(w == other).tolist() == [True, False]
    assert np.ravel(w != other).tolist() == [False, True]


@pytest.mark.parametrize("function", ARITHMETIC)
def test_masked_entries_are_rejected_in_both_orders(function):
    masked, w = np.ma.array(ROW, mask=[False, True]), ag.Tensor(ROW)
    for operands in (masked, w), (w, masked):
        with pytest.raises(ValueError, match="masked entries"):
            function(*operands)


@pytest.mark.parametrize(
    "f",
    [
        lambda w: np.ma.multiply(ROW, w),
        lambda w: operator.imul(np.ma.array(ROW, copy=True), w),
        np.ma.sum,
        np.ma.masked_invalid,
        lambda w: pd.Series(ROW) @ w,
        lambda w: pl.Series(ROW) * w,
        lambda w: scipy.sparse.eye_array(2) @ w,
    ],
)
def test_a_library_that_converts_the_node_raises(f):
    with pytest.raises(TypeError, match=r"out of the graph|cannot convert"):
        f(ag.Tensor(ROW))


def test_storing_a_tensor_in_an_array_raises_a_conversion_error():
    array, w = np.zeros(2), ag.Tensor(ROW)
    with pytest.raises(TypeError, match="out of the graph"):
        array[:] = w
    # For any indexable object, NumPy raises its own error from the one that `float` raised.
    with pytest.raises(ValueError, check=lambda error: "out of the graph" in str(error.__cause__)):
        array[0] = w[0]
    assert not array.any()


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_star_with_a_matrix_is_rejected_where_numpy_means_a_matrix_product():
    matrix, w = np.matrix([[1.0, 2.0], [3.0, 4.0]]), ag.Tensor(np.eye(2))
    for operands in (matrix, w), (w, matrix):
        with pytest.raises(TypeError, match="use @"):
            operator.mul(*operands)
    with pytest.raises(TypeError, match="use @"):
        ag.compile(lambda x: x * matrix, np.eye(2))
    assert_allclose((matrix @ w * 2).data, (matrix * ag.Value(2)).data)
