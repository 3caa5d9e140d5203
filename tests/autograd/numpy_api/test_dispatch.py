"""Ordinary NumPy code gives NumPy's results on nodes, and derivatives that pass `gradcheck`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd import Tensor, Value
from autograd.numpy_api.tables import FUNCTIONS, UFUNCS

X = np.random.default_rng(0).uniform(0.1, 0.9, (3, 3)).astype("float32")
ROW = np.float32([1, 2, 3])

# For each function, calls of it as `f`.
CALLS = {
    "sum mean prod max amax min amin": [
        lambda f, x: f(x),
        lambda f, x: f(a=x, axis=(0, -1), out=None, keepdims=True),
        lambda f, x: f(x, np.int64(1), None),
    ],
    "var std": [lambda f, x: f(x, 0, None, None, 1, True), lambda f, x: f(x, ddof=1)],
    "cumsum flip argmax argmin argsort sort size": [lambda f, x: f(x), lambda f, x: f(x, 0)],
    "average": [lambda f, x: f(x), lambda f, x: f(x, 0, ROW), lambda f, x: f(ROW, weights=x[0])],
    "norm": [lambda f, x: f(x), lambda f, x: f(x, "fro"), lambda f, x: f(x, ord=1, axis=0)],
    "where": [lambda f, x: f(x > 0.5, x, 0), lambda f, x: f([1, 0, 1], 2.0, x)],
    "clip": [lambda f, x: f(x, 0.3, None), lambda f, x: f(x, a_min=0.3, a_max=0.6)],
    "polyval": [lambda f, x: f(ROW, x), lambda f, x: f(x[0], ROW)],
    "dot inner outer matmul append isclose allclose": [
        lambda f, x: f(x[0], ROW),
        lambda f, x: f(X, x),
        lambda f, x: f(x, np.stack([x, 2 * x])),
    ],
    "vdot solve": [lambda f, x: f(x, x.T)],
    "tensordot": [lambda f, x: f(x, X), lambda f, x: f(x, x, 0), lambda f, x: f(x, x, ([0], [1]))],
    "einsum": [lambda f, x: f("ij,kj", x, X, optimize=True)],
    "trace diag diagonal tril triu diff": [lambda f, x: f(x), lambda f, x: f(x, 1)],
    "diag atleast_2d": [lambda f, x: f(x[0])],
    "slogdet": [lambda f, x: f(x).logabsdet * f(x).sign],
    "inv transpose matrix_transpose copy ravel shape ndim zeros_like ones_like": [
        lambda f, x: f(x)
    ],
    "reshape": [lambda f, x: f(x, (9, -1), order="C"), lambda f, x: f(x, 9, "C")],
    "swapaxes moveaxis": [lambda f, x: f(x[None], 0, -1)],
    "squeeze": [lambda f, x: f(x[None, :1], axis=0)],
    "expand_dims tile repeat roll pad take full_like": [lambda f, x: f(x, 2)],
    "broadcast_to": [lambda f, x: f(x, shape=(2, 3, 3))],
    "astype": [lambda f, x: f(x, np.float64)],
    "concatenate stack": [lambda f, x: f([x, X], -1), lambda f, x: f((X, x), axis=0)],
    "hstack vstack column_stack": [lambda f, x: f([x, X]), lambda f, x: f([x[0], ROW])],
    "atleast_1d": [lambda f, x: f(x[0, 0])],
    "take": [lambda f, x: f(x, (True, False), axis=1)],
    "take_along_axis": [lambda f, x: f(x, np.array([[2], [0], [0]]), 1)],
    "pad": [lambda f, x: f(x, (1, 2), "reflect")],
    "repeat roll": [lambda f, x: f(x, 2, axis=1)],
    "split array_split": [lambda f, x: f(x, 3, axis=1)[1]],
}


def check_against_numpy(f):
    expected, result = f(X), f(Tensor(X))
    if isinstance(result, Tensor):
        assert ag.gradcheck(f, X)
        result = result.data
    assert_allclose(result, expected, 1e-4, 1e-6, strict=True)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)
def test_functions(function):
    calls = [
        c for names, group in CALLS.items() if function.__name__ in names.split() for c in group
    ]
    assert calls
    for call in calls:
        check_against_numpy(lambda x, call=call: call(function, x))


@pytest.mark.parametrize(
    "ufunc", [u for u in UFUNCS if "bitwise" not in u.__name__], ids=lambda u: u.__name__
)
def test_ufuncs(ufunc):
    if ufunc.nin == 1:
        check_against_numpy(ufunc)
        result = ufunc(Value(0.3))
        assert_allclose(result.data if isinstance(result, Value) else result, ufunc(0.3))
        return
    check_against_numpy(lambda x: ufunc(ROW, x))
    if ufunc is not np.matmul:
        check_against_numpy(lambda x: ufunc(x, 0.5))
        check_against_numpy(lambda x: ufunc.outer(x, ROW))


@pytest.mark.parametrize(
    "f",
    [
        np.add.reduce,
        lambda x: np.logaddexp.reduce(x, axis=1, keepdims=True),
        lambda x: X @ x - ROW / x,
        lambda x: x.copy().trace() + x.diagonal().repeat(2, axis=0).take([0, 3]).dot(ROW[:2]),
        lambda x: x[x.argmax(0), np.arange(3)] + x[x > 0.5].mean(),
    ],
)
def test_methods_and_operators(f):
    check_against_numpy(f)


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (np.linalg.eigh, "numpy.linalg.eigh"),
        (np.median, "numpy.median"),
        (np.cbrt, "cbrt"),
        (np.add.accumulate, "add.accumulate"),
        (lambda x: np.sum(x, where=X > 0), "where="),
        (lambda x: np.sum(x, 0, np.float64), "dtype="),
        (lambda x: np.max(x, initial=0), "initial="),
        (lambda x: np.reshape(x, 9, "F"), "order="),
        (lambda x: np.exp(x, dtype=float), "dtype="),
        (lambda x: np.exp(x, out=np.empty((3, 3))), "out="),
        (lambda x: np.ones((3, 3)).__iadd__(x), "a = a \\+ t"),
        (lambda x: np.einsum("ij->i", x, order="F"), "order="),
        (lambda x: np.pad(x, 1, constant_values=3), "constant_values="),
        (lambda x: np.pad(x, 1, "mean"), "mean"),
        (lambda x: np.linalg.norm(x, 2), "ord=2"),
        (np.where, "numpy.where"),
        (lambda x: np.atleast_1d(x, x), "atleast_1d"),
    ],
)
def test_error_names_the_unsupported_feature(f, name):
    with pytest.raises(TypeError, match=name):
        f(Tensor(X))


def test_dispatch_defers_to_another_librarys_array():
    class ForeignArray:
        def __array_function__(self, *call):
            return "foreign result"

    assert np.concatenate([Tensor(X), ForeignArray()]) == "foreign result"
