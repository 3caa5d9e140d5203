"""Functions of large arrays match outside oracles, and keep their results once compiled."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import autograd as ag
import nn
from autograd import compiler
from autograd.compiler.eager.functions import StagedFunction
from autograd.core import eager_jit
from autograd.core.operation import OPERATIONS

SHAPE = (131, 129)
SPECIAL_VALUES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    np.inf,
    -np.inf,
    np.nan,
    1e-40,
    -1e-20,
    800.0,
    -800.0,
]
DTYPES = ["float32", "float64"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_array(dtype, seed, shape=SHAPE, has_special_values=True):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) * 10.0 ** rng.integers(-3, 2, shape)
    return np.where(
        has_special_values & (rng.random(shape) < 0.2), rng.choice(SPECIAL_VALUES, shape), x
    ).astype(dtype)


@pytest.fixture
def compare_cold_and_hot(monkeypatch):
    """Compare a workload's results before and after warm-up, and count the new native calls."""
    calls, original = [], StagedFunction.__call__
    monkeypatch.setattr(StagedFunction, "__call__", lambda *a: calls.append(1) or original(*a))

    def compare(workload):
        results, counts = [], []
        for is_hot in False, True:
            eager_jit._get_specialization.cache_clear()
            monkeypatch.setattr(
                eager_jit._Specialization,
                "is_hot",
                property(lambda f, h=is_hot: h and f.call_count),
            )
            workload()
            calls.clear()
            results.append(workload())
            counts.append(len(calls))
        for cold, native in zip(*results, strict=True):
            np.testing.assert_array_equal(np.asarray(native), np.asarray(cold), strict=True)
        return counts[1] - counts[0]

    yield compare
    eager_jit._get_specialization.cache_clear()


def compute_value_and_gradients(f, *arrays, cotangent=None):
    leaves = [ag.Tensor(x) for x in arrays]
    y = f(*leaves)
    y.sum().backward() if cotangent is None else y.backward(cotangent)
    return [y.data, *[leaf.grad for leaf in leaves]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_elementwise_operation_gives_the_same_values_natively(compare_cold_and_hot, dtype):
    ops = [op for op in OPERATIONS.values() if op.is_elementwise and op.vjps]

    def workload():
        results = []
        for op in ops:
            arrays = [make_array(dtype, seed) for seed in range(len(op.vjps))]
            results += compute_value_and_gradients(op, *arrays, cotangent=make_array(dtype, 9))
        return results

    assert compare_cold_and_hot(workload) > len(ops) / 2


@pytest.mark.parametrize("other", [(), (1,), (129,), (1, 129), (131, 1), (2, 131, 129)])
def test_broadcast_operands_give_the_same_values_natively(compare_cold_and_hot, other):
    arrays = make_array("f", 0), make_array("f", 1, other, has_special_values=False)
    assert compare_cold_and_hot(lambda: compute_value_and_gradients(ag.leaky_relu, *arrays))


@pytest.mark.parametrize("other", [(), (129, 1), (131,)])
def test_sums_of_transposed_arrays_round_identically_after_warmup(compare_cold_and_hot, other):
    x, b = (
        make_array("f", 0, has_special_values=False),
        make_array("f", 1, other, has_special_values=False),
    )
    functions = [lambda x, b: x.T * b, lambda x, b: x.T.relu() / b]
    compare_cold_and_hot(
        lambda: [r for f in functions for r in compute_value_and_gradients(f, x, b)]
    )


def test_operands_that_broadcast_against_each_other(compare_cold_and_hot):
    mask, b = make_array("f", 0, (2, 1, eager_jit.MIN_NATIVE_SIZE)) > 0, make_array("f", 1, (3, 1))
    compare_cold_and_hot(lambda: [ag.where(mask, 1.0, b)])
    np.testing.assert_array_equal(ag.where(mask, 1.0, b), np.where(mask, 1.0, b), strict=True)


def test_constants_strides_and_mixed_dtypes_get_separate_specializations(compare_cold_and_hot):
    x, g = make_array("f", 0), make_array("f", 1)
    functions = [lambda t, c=c: t / c for c in (0.0, -0.0, 0.1, np.nan)]
    functions += [lambda t, c=c: t**c for c in (2, 3, 0.5, 1.7)]
    functions += [lambda t: ag.softplus(t.T).T, lambda t: ag.leaky_relu(t, np.array([0.1]))]
    assert compare_cold_and_hot(
        lambda: [r for f in functions for r in compute_value_and_gradients(f, x, cotangent=g)]
    )


@pytest.mark.parametrize("name", ["LayerNorm", "BatchNorm1d", "ELU", "GELU", "Softplus", "Softmax"])
@pytest.mark.parametrize("shape", [SHAPE, (3000, 7), (9000, 2), (3, 6001)])
def test_large_layers_match_pytorch(compare_cold_and_hot, name, shape):
    x, g = (make_array("d", seed, shape, has_special_values=False) for seed in (0, 1))
    args = {"LayerNorm": shape[1:], "BatchNorm1d": shape[1:], "Softmax": [1]}.get(name, [])
    compare_cold_and_hot(
        lambda: compute_value_and_gradients(getattr(nn, name)(*args), x, cotangent=g)
    )
    results = compute_value_and_gradients(getattr(nn, name)(*args), x, cotangent=g)
    leaf = torch.tensor(x, requires_grad=True)
    y = getattr(torch.nn, name)(*args).double()(leaf)
    y.backward(torch.tensor(g))
    np.testing.assert_allclose(results, [y.detach().numpy(), leaf.grad.numpy()], 1e-9, 1e-10)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "expm1", "tanh"])
def test_large_arrays_are_accurate_to_four_ulps(name, dtype):
    x = make_array(dtype, 0)
    expected = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
    result = getattr(ag, name)(x)
    np.testing.assert_allclose(result, expected, 4 * np.finfo(dtype).eps, strict=True)
    assert getattr(ag, name)(np.asfortranarray(x)).tobytes() == result.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [(SHAPE, 0), (SHAPE, 1), ((20_000,), 0), ((6000, 3), 1), ((30, 31, 33), 1), ((30, 31, 33), 2)],
)
def test_large_softmax_matches_pytorch(name, dtype, shape, axis):
    x = make_array(dtype, 0, shape, has_special_values=False)
    x.flat[::7] = -np.inf
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = getattr(torch, name)(leaf, axis)
    g = make_array(dtype, 1, tuple(y.shape), has_special_values=False)
    y.backward(torch.tensor(g, dtype=torch.float64))
    results = compute_value_and_gradients(lambda t: getattr(ag, name)(t, axis), x, cotangent=g)
    for actual, expected in zip(results, (y.detach(), leaf.grad), strict=True):
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual, expected.numpy(), *[2000 * np.finfo(dtype).eps] * 2)


@pytest.mark.parametrize("scalar", [0.0, 1.0])
def test_a_kernel_reads_a_scalar_mask(scalar):
    def f(x, number):
        return [ag.where((number > 0.5) == 0.0, x, -x)]

    arrays = [make_array("f", 0, has_special_values=False), np.array(scalar)]
    np.testing.assert_array_equal(StagedFunction(f, arrays, SHAPE)(arrays), f(*arrays))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [(3,), (8,), (5, 7)])
def test_a_large_scatter_matches_numpy(dtype, width):
    rows = np.random.default_rng(0).integers(-50, 50, (2, 3000))
    table, g = np.zeros((50, *width), dtype), make_array(dtype, 0, (*rows.shape, *width))
    gradient = compute_value_and_gradients(lambda t: t[rows], table, cotangent=g)[1]
    np.add.at(table, rows, g)
    np.testing.assert_array_equal(np.asarray(gradient), table, strict=True)


def test_a_nan_affects_only_its_own_row():
    x = make_array("f", 0, has_special_values=False)
    x[3, -1] = x[5, 0] = np.nan
    assert np.flatnonzero(np.isnan(ag.softmax(x)).all(1)).tolist() == [3, 5]
    assert np.isnan(ag.softmax(x)).sum() == 2 * SHAPE[1]


def test_threads_change_no_bits(monkeypatch):
    x, results, parallel_calls = make_array("d", 0, (701, 503), has_special_values=False), [], []
    run = compiler.runtime.driver.run_in_thread_group
    monkeypatch.setattr(compiler.eager.array_kernel, "_MIN_PARALLEL_CYCLES", 0)
    monkeypatch.setattr(
        compiler.runtime.driver, "run_in_thread_group", lambda *a: parallel_calls.append(run(*a))
    )
    for threads in 1, 3:
        monkeypatch.setattr(compiler.codegen.target, "get_thread_count", lambda: threads)  # noqa: B023
        results.append([ag.tanh(x), ag.softmax(x), ag.softmax(x, 0)])
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[1][0], np.tanh(x), 1e-15)
    assert parallel_calls


def test_a_large_constant_in_a_compiled_function():
    x = make_array("d", 0, has_special_values=False)
    np.testing.assert_allclose(
        ag.compile(lambda a: a * ag.tanh(x), 1.0)(2.0), 2 * np.tanh(x), 1e-15
    )


@pytest.mark.parametrize("b", [make_array("f", 2), make_array("d", 2, (129,)), -0.0])
def test_where_on_large_arrays_matches_numpy(b):
    mask, a = make_array("f", 0) > 0, make_array("f", 1)
    assert ag.where(mask, a, b).tobytes() == np.where(mask, a, b).tobytes()


@pytest.mark.parametrize("name", ["sum", "max", "min", "prod"])
@pytest.mark.parametrize("keepdims", [False, True])
def test_reducing_many_short_rows_matches_numpy(name, keepdims):
    x = make_array("d", 0, (4000, 5))
    results, expected = (getattr(library, name)(x, 1, keepdims=keepdims) for library in (ag, np))
    np.testing.assert_allclose(results, expected, 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("has_llvm", [True, False])
def test_plain_arithmetic_is_compiled_only_after_warmup(has_llvm):
    code = f"""
import sys, numpy as np, autograd as ag
x = np.linspace(-3, 3, 1_000_000)
first = ag.grad(lambda x: ag.leaky_relu(x).sum())(x), ag.leaky_relu(x)
assert "autograd.compiler" not in sys.modules
if not {has_llvm}:
    sys.modules["llvmlite"] = None
while "autograd.compiler" not in sys.modules:
    last = ag.leaky_relu(x)
assert (last == first[1]).all() and ("llvmlite.binding" in sys.modules) == {has_llvm}
assert np.allclose(ag.tanh(x), np.tanh(x), 1e-15, 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
