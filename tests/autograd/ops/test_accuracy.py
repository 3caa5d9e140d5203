"""Values and two derivatives against mpmath, including where intermediates overflow or cancel."""

import itertools
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd.ops import elementwise as ew

DTYPES = ["float32", "float64"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compute_exact_derivatives(f, point):
    """Return the value, gradient and Hessian of `f(*point)`, by differences at 900 digits."""
    with mp.workdps(900):
        point = [mp.mpf(float(x)) for x in point]
        steps = [mp.mpf(10) ** -60 * (min(abs(x), 1) or 1) for x in point]

        @cache
        def evaluate(*offsets):
            shifted = list(point)
            for index, sign in offsets:
                shifted[index] += sign * steps[index]
            return f(*shifted)

        def differentiate(*indices):
            total = sum(
                mp.fprod(signs) * evaluate(*sorted(zip(indices, signs, strict=True)))
                for signs in itertools.product((1, -1), repeat=len(indices))
            )
            return float(total / mp.fprod(2 * steps[index] for index in indices))

        indices = range(len(point))
        gradient = [differentiate(i) for i in indices]
        return differentiate(), gradient, [[differentiate(i, j) for j in indices] for i in indices]


def assert_accurate(actual, expected, dtype, scale=0.0):
    """Compare to 64 ulps of each element or of `scale`. Subnormal results may be flushed."""
    info = np.finfo(dtype)
    tolerance = 64 * float(info.eps)
    expected = np.asarray(expected).astype(dtype)
    assert_allclose(actual, expected, tolerance, tolerance * scale + float(info.tiny))


def generate_magnitudes(dtype):
    """Return positive numbers whose squares, cubes or fourth powers overflow or underflow."""
    largest = float(np.finfo(dtype).max)
    return [0.3, 1.7, 1e-5, 1e5, *(largest**p for p in (-0.9, -0.55, -0.3, 0.3, 0.55, 0.9))]


def generate_reals(dtype):
    return [sign * x for x in generate_magnitudes(dtype) for sign in (1, -1)]


def generate_unit_interval(dtype):
    eps = float(np.finfo(dtype).eps)
    return [s * x for x in (1e-20, 1e-5, 0.3, 0.5, 0.9, 1 - eps**0.5, 1 - eps) for s in (1, -1)]


def generate_exponents(dtype):
    limit = 0.9 * float(np.log(np.finfo(dtype).max))
    return [s * x for x in (1e-20, 1e-5, 0.3, 1.7, 18.0, 40.0, limit) for s in (1, -1)]


UNARY = {
    **{
        name: (getattr(ag, name), getattr(mp, name), generate_exponents)
        for name in ("exp", "expm1", "sinh", "cosh", "tanh", "sigmoid", "sin", "cos", "tan")
    },
    **{
        name: (getattr(ew, name), getattr(mp, name), generate_magnitudes)
        for name in ("log", "log10", "log1p", "sqrt")
    },
    "log2": (ew.log2, lambda x: mp.log(x, 2), generate_magnitudes),
    "arcsin": (ag.arcsin, mp.asin, generate_unit_interval),
    "arccos": (ag.arccos, mp.acos, generate_unit_interval),
    "arctanh": (ew.arctanh, mp.atanh, generate_unit_interval),
    "arctan": (ag.arctan, mp.atan, generate_reals),
    "reciprocal": (np.reciprocal, lambda x: 1 / x, generate_reals),
    "square": (np.square, lambda x: x * x, generate_reals),
    "power": (lambda x: x**1.5, lambda x: x**1.5, generate_magnitudes),
    "exp2": (np.exp2, lambda x: 2**x, generate_exponents),
    "softplus": (ag.softplus, lambda x: mp.log1p(mp.exp(x)), generate_exponents),
    "normal_cdf": (ag.normal_cdf, mp.ncdf, lambda dtype: [-10, -5, -1.7, -1e-5, 0.3, 5, 10]),
    "elu": (nn.ELU(), lambda x: x if x > 0 else mp.expm1(x), generate_exponents),
}
# As in PyTorch, these derivatives are computed from a saturating output, so the error is absolute.
ORDERS_WITH_ABSOLUTE_ERROR = {"tanh": (1, 2), "sigmoid": (1, 2), "softplus": (2,)}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary_function(name, dtype):
    f, exact, generate_points = UNARY[name]
    x = np.array(generate_points(dtype), dtype)
    rows = [compute_exact_derivatives(exact, [point]) for point in x]
    expected = np.array([[value, first[0], second[0][0]] for value, first, second in rows]).T
    first_derivative = ag.grad(lambda x: ag.sum(f(x)))

    def compute_derivatives(x):
        return f(x), first_derivative(x), ag.grad(lambda x: ag.sum(first_derivative(x)))(x)

    def compute_tangent(x):
        return ag.jvp(f, (x,), (np.ones_like(x),))[1]

    results = [
        compute_derivatives(x),
        ag.compile(compute_derivatives, x)(x),
        (f(x), compute_tangent(x), ag.jvp(compute_tangent, (x,), (np.ones_like(x),))[1]),
    ]
    if dtype == "float64":
        functions = (lambda x: f(ag.Value(x)).data), ag.grad(f), ag.grad(ag.grad(f))
        results.append([[function(point) for point in x.tolist()] for function in functions])
    for result, order in itertools.product(results, range(3)):
        scale = float(order in ORDERS_WITH_ABSOLUTE_ERROR.get(name, ()))
        assert_accurate(result[order], expected[order], dtype, scale)


def compute_exact_variance(*xs):
    mean = sum(xs) / len(xs)
    return sum((x - mean) ** 2 for x in xs) / len(xs)


def make_exact_norm(order):
    return lambda *xs: sum(abs(x) ** order for x in xs) ** (mp.mpf(1) / order)


def compute_exact_logsumexp(*xs):
    return mp.log(sum(map(mp.exp, xs)))


SCALE_FREE = {
    "hypot": (lambda x: ew.hypot(x[0], x[1]), lambda a, b, _: mp.hypot(a, b)),
    "arctan2": (lambda x: ag.arctan2(x[0], x[1]), lambda a, b, _: mp.atan2(a, b)),
    "div": (lambda x: x[0] / x[1], lambda a, b, _: a / b),
    "sum": (ag.sum, lambda *xs: sum(xs)),
    "mean": (ag.mean, lambda *xs: sum(xs) / 3),
    "max": (ag.max, max),
    "min": (ag.min, min),
    "prod": (ag.prod, lambda *xs: mp.fprod(xs)),
    "var": (ag.var, compute_exact_variance),
    "std": (ag.std, lambda *xs: mp.sqrt(compute_exact_variance(*xs))),
    "norm": (ag.norm, make_exact_norm(2)),
    **{f"{p}-norm": (lambda x, p=p: ag.norm(x, p), make_exact_norm(p)) for p in (3, 20, -2)},
}
EXPONENTIAL = {
    "logaddexp": (
        lambda x: ew.logaddexp(x[0], x[1]),
        lambda a, b, _: compute_exact_logsumexp(a, b),
    ),
    "logsumexp": (ag.logsumexp, compute_exact_logsumexp),
    "softmax": (lambda x: ag.softmax(x)[1], lambda *xs: mp.exp(xs[1]) / sum(map(mp.exp, xs))),
    "log_softmax": (lambda x: ag.log_softmax(x)[1], lambda *x: x[1] - compute_exact_logsumexp(*x)),
}


def check_vector_function(f, exact, points, dtype, min_scale=0.0):
    def compute_derivatives(x):
        return *ag.value_and_grad(f)(x), ag.hessian(f)(x)

    program = ag.compile(compute_derivatives, np.ones(3, dtype))
    for x in np.array(points, dtype):
        expected = compute_exact_derivatives(exact, x)
        for result, order in itertools.product([compute_derivatives(x), program(x)], range(3)):
            scale = max(np.abs(expected[order]).max(), min_scale)
            if order == 0 or scale < np.finfo(dtype).max:
                assert_accurate(result[order], expected[order], dtype, min(scale, 1e308))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SCALE_FREE)
def test_vector_function_at_every_magnitude(name, dtype):
    points = np.outer(generate_magnitudes(dtype), [3, -4, 3.5])
    check_vector_function(*SCALE_FREE[name], points, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXPONENTIAL)
def test_exponential_reduction(name, dtype):
    points = [[1, 2, 3], [2, 2, 2], [1000, 1001, 999], [-1000, -1001, -999], [-800, 0, 800]]
    check_vector_function(*EXPONENTIAL[name], points, dtype, min_scale=1.0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["var", "std"])
def test_variance_with_a_large_offset(name, dtype):
    offset = 1 / np.finfo(dtype).eps
    check_vector_function(*SCALE_FREE[name], [offset + np.array([0, 1, 3])], dtype)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_compiled", [False, True])
def test_float32_norm_scales_each_row_separately(is_compiled):
    x = np.float32([[3e19, 4e19], [3, 4], [3e-30, 4e-30], [0, 0]])

    def f(x):
        return ag.norm(x, axis=1), ag.grad(lambda x: ag.norm(x, axis=1).sum())(x)

    norms, gradient = (ag.compile(f, x) if is_compiled else f)(x)
    assert_allclose(norms, np.float32([5e19, 5, 5e-30, 0]), 1e-6, strict=True)
    assert_allclose(gradient, [[0.6, 0.8]] * 3 + [[0, 0]], 1e-6)


def test_std_of_equal_elements_is_zero_despite_rounding_in_the_mean():
    value, gradient = ag.value_and_grad(ag.std)(np.full(3, 0.1))
    assert value == 0 and not gradient.any()


@pytest.mark.parametrize(
    ("log", "base", "dtype", "exponents"),
    [
        (np.log10, 10, "float64", range(23)),
        (np.log10, 10, "float32", range(11)),
        (np.log2, 2, "float64", range(-1074, 1024)),
        (np.log2, 2, "float32", range(-126, 128)),
    ],
)
def test_logarithm_of_a_power_of_its_base_is_exact(log, base, dtype, exponents):
    x = np.array([float(base) ** n for n in exponents], dtype)
    assert_array_equal(np.floor(log(ag.Tensor(x))).data, exponents)
    assert_array_equal(ag.compile(log, x)(x), exponents)
    assert_array_equal([log(ag.Value(power)).data for power in x], exponents)
    assert_array_equal(log(ag.Tensor(np.tile(x, (2000, 1)))).data[-1], exponents)


@pytest.mark.parametrize("layer", [nn.LayerNorm, nn.BatchNorm1d])
def test_variance_overflow_in_a_norm_layer_gives_nan_not_zero(layer):
    assert np.isnan(
        layer(2, dtype="float32")(np.float32([[3e19, -3e19], [-3e19, 3e19]])).data
    ).all()
