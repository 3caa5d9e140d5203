"""Compiled integer and mask arithmetic gives NumPy's results, bit for bit."""

import operator

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autograd as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
COMPARISONS = [getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
ARITHMETIC = [
    *[getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")],
    *[getattr(operator, name) for name in ("and_", "or_", "xor", "lshift", "rshift")],
    np.maximum,
    np.minimum,
]
BINARY = [*ARITHMETIC, *COMPARISONS, lambda a, b: np.where(a & 1, a, b)]
UNARY = [
    *[operator.neg, operator.invert, abs, np.sign, np.sum, np.prod, np.max, np.min],
    *[lambda x: x.sum(0), lambda x: x.max(-1), lambda x: x[::-1], lambda x: np.stack([x, x])],
    *[lambda x, dtype=dtype: x.astype(dtype) for dtype in (*DTYPES, bool, "f4", "f8")],
]


def list_extreme_values(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, -1, 2, -3, 7, 8, 31, 32, 63, 64, 65, 2**53 + 1, -(2**53) - 1]
    return [x for x in (*values, low, low + 1, high - 1, high) if low <= x <= high]


def draw_integers(dtype):
    limits = np.iinfo(dtype)
    return st.sampled_from(list_extreme_values(dtype)) | st.integers(limits.min, limits.max)


@st.composite
def draw_arrays(draw, shape):
    dtype = draw(st.sampled_from([*DTYPES, np.dtype(bool)]))
    elements = st.booleans() if dtype.kind == "b" else draw_integers(dtype)
    size = int(np.prod(shape))
    return np.array(draw(st.lists(elements, min_size=size, max_size=size)), dtype).reshape(shape)


def assert_matches_numpy(functions, *args):
    """Compile those of `functions` that NumPy accepts on `args`, and compare the results."""
    expected = {}
    for function in functions:
        try:
            expected[function] = function(*args)
        except TypeError, OverflowError:
            continue
    results = ag.compile(lambda *xs: [function(*xs) for function in expected])(*args)
    for (function, value), result in zip(expected.items(), results, strict=True):
        message = f"{function} of {args}"
        if np.ndim(value):
            np.testing.assert_array_equal(result, value, message, strict=True)
        else:  # A program returns a scalar as a Python number.
            assert repr(result) == repr(value.item()), message


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_all_pairs_of_extreme_values(backend, dtype):
    values = np.array(list_extreme_values(dtype), dtype)
    assert_matches_numpy(BINARY, values[:, None], values)
    assert_matches_numpy(UNARY, np.stack([values, values[::-1]]))


@settings(
    max_examples=25, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(data=st.data(), shape=st.sampled_from([(), (3,), (2, 9)]))
def test_random_expressions_of_mixed_dtypes(backend, data, shape):
    a, b = data.draw(draw_arrays(shape)), data.draw(draw_arrays(shape[-1:]))
    binary, unary = data.draw(st.sampled_from(BINARY)), data.draw(st.sampled_from(UNARY[:8]))
    assert_matches_numpy([*BINARY, lambda a, b: unary(binary(a, b))], a[()], b[()])


@settings(
    max_examples=15, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(x=draw_arrays((5,)), constant=draw_integers(np.int64) | draw_integers(np.int8))
def test_python_integer_operands(backend, x, constant):
    functions = [lambda x, f=f: f(x, constant) for f in ARITHMETIC + COMPARISONS]
    functions += [lambda x, f=f: f(constant, x) for f in ARITHMETIC + COMPARISONS]
    assert_matches_numpy(functions, x)


def test_neighbours_beyond_the_precision_of_a_double_stay_distinct(backend):
    x = np.array([2**53, 2**53 + 1, 2**53 + 2])
    functions = [
        lambda x: x == 2**53 + 1,
        lambda x: x < x[::-1].copy(),
        lambda x: x > np.int64(2**53),
        lambda x: x != np.array([2**53 + 1] * 3),
        lambda x: np.where(x & 1, x, 0),
        lambda x: np.where(x & 1, 2**53 + 3, x),
        lambda x: np.concatenate([x, x]),
        lambda x: x[x % 3],
    ]
    assert_matches_numpy(functions, x)


@pytest.mark.parametrize("float_dtype", ["f4", "f8"])
def test_casting_floats_truncates_and_survives_invalid_values(backend, float_dtype):
    x = np.array([0.0, -0.9, 0.9, 1.5, 100.7, 127.0, np.nan, np.inf, -1e30], float_dtype)
    results = ag.compile(lambda x: [x.astype(dtype) for dtype in DTYPES])(x)
    for result, dtype in zip(results, DTYPES, strict=True):
        np.testing.assert_array_equal(result[:6], x[:6].astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
def test_large_arrays(dtype):
    x = np.arange(-(2**16), 2**16).astype(dtype).reshape(512, 256) * 101
    assert_matches_numpy([lambda x: x * x, lambda x: (x >> 3).sum(0), lambda x: x.T // 5], x)


def test_operations_left_to_numpy_are_exact(backend):
    assert_matches_numpy([operator.pow], np.array([3, -7, 2**31 + 1]), np.array([39, 21, 2]))
    a, b = np.array([7.5, -7.5, 1.0]), np.array([2.0, 2.0, 0.0])
    assert_matches_numpy([operator.floordiv, operator.mod], a, b)


def test_integer_arithmetic_fuses_into_one_kernel():
    x = np.arange(20, dtype=np.int32)
    program = ag.compile(lambda x: ((x * x + 3) // 7 ^ x << 2) % 5, x)
    assert len({line.kernel for line in program.listing()} - {None}) == 1
