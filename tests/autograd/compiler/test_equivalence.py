"""Compiled results equal eager ones, and PyTorch's."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autograd as ag
import nn
from autograd import compiler
from tests.autograd import random_graphs
from tests.autograd.compiler.random_programs import assert_close, random_program
from tests.autograd.table import TABLE


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 10**6))
def test_random_programs_equal_eager(backend, seed):
    f, arrays, tolerance = random_program(seed)
    program = ag.compile(f, *map(np.ones_like, arrays))
    assert_close(program(*arrays), f(*arrays), tolerance)


def test_random_graphs_agree_with_pytorch():
    compared = total = 0
    for seed in range(random_graphs.COUNT if random_graphs.COUNT > 1000 else 100):
        graph = random_graphs.random_graph(seed)
        both = ag.value_and_grad(graph.function, tuple(range(len(graph.inputs))))
        program = ag.compile(both, *[np.ones_like(x) if np.ndim(x) else 1.0 for x in graph.inputs])
        counts = random_graphs.check(graph, *program(*graph.inputs))
        compared, total = compared + counts[0], total + counts[1]
    assert compared > 0.7 * total


@pytest.mark.parametrize("seed", range(0, 240, 4))  # These graphs hold only floats.
def test_the_fast_paths_for_long_scalar_traces_agree_with_pytorch(seed, monkeypatch):
    monkeypatch.setattr(compiler.scalar_trace, "_MAX_INSTRUCTIONS_WITH_SCALAR_CSE", 0)
    monkeypatch.setattr(compiler.passes.tape, "_MIN_TAPE_LENGTH", 2)
    graph = random_graphs.random_graph(seed)
    leaves = [ag.Value(1.0) for _ in graph.inputs]

    def f():
        result = graph.function(*leaves)
        result.backward()
        return result

    program = ag.compile(f)
    for leaf, x in zip(leaves, graph.inputs, strict=True):
        leaf.data = x
    random_graphs.check(graph, program(), [leaf.grad for leaf in leaves])


@pytest.mark.parametrize("through_modules", [False, True])
def test_a_full_size_scalar_network(through_modules, backend):
    model, (X, y) = nn.scalar.MLP(2, [16, 16, 1], seed=0), nn.datasets.moons(12)

    def by_hand(x):
        for layer in model.layers:
            sums = [sum((w * xi for w, xi in zip(n.w, x, strict=True)), n.b) for n in layer.neurons]
            x = [z.relu() for z in sums]
        return sums[0]

    def f():
        model.zero_grad()
        scores = map(model if through_modules else by_hand, X.tolist())
        margins = (1 - (2 * t - 1) * s for s, t in zip(scores, y.tolist(), strict=True))
        loss = sum(margin.relu() for margin in margins) * 0.3
        loss.backward()
        return [loss.data, *[p.grad for p in model.parameters()]]

    np.testing.assert_allclose(ag.compile(f)(), f(), 1e-10, 1e-13)


@pytest.mark.parametrize("name", TABLE)
def test_every_operation_agrees_with_pytorch(name):
    for case in TABLE[name]:
        arrays = case.make_inputs()
        leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
        theirs = case.reference(*leaves)
        upstream = np.random.default_rng(0).normal(size=theirs.shape)
        expected = torch.autograd.grad(
            (theirs * torch.tensor(upstream)).sum(), leaves, materialize_grads=True
        )

        def f(*xs):
            out, pullback = ag.vjp(case.function, *xs)  # noqa: B023
            return out, *pullback(upstream)  # noqa: B023

        results = ag.compile(f, *case.make_inputs(seed=1))(*arrays)
        for ours, reference in zip(results, [theirs.detach(), *expected], strict=True):
            np.testing.assert_allclose(ours, reference, 1e-8, 1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_vector_functions_are_accurate_over_the_whole_range(name, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    edge = float(np.log(info.max))
    sizes = np.exp(rng.uniform(np.log(info.smallest_subnormal), edge, 150))
    x = np.concatenate([sizes, -sizes, rng.normal(size=150), rng.uniform(-1.2 * edge, edge, 150)])
    special = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, edge - 1e-3, edge + 1e-3]
    x = np.concatenate([x, special]).astype(dtype)
    ours = ag.compile(getattr(ag, name), x)(x)
    with np.errstate(all="ignore"):
        numpy = getattr(np, name)(x)
    regular = np.isfinite(numpy) & (abs(x) < 1e4 if name.startswith("exp") else np.isfinite(x))
    regular &= numpy != 0
    np.testing.assert_array_equal(ours[~regular], numpy[~regular])
    np.testing.assert_array_equal(np.signbit(ours[numpy == 0]), np.signbit(numpy[numpy == 0]))
    with mpmath.workdps(40):
        exact = np.array([float(getattr(mpmath, name)(float(v))) for v in x[regular]])
    assert np.max(abs(ours[regular] - exact) / np.spacing(abs(exact).astype(dtype))) <= 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [(100, 784, 50), (53, 301, 210), (300, 7, 301), (2, 999, 3)])
def test_large_matmuls_in_every_layout(sizes, dtype, backend):
    m, k, n = sizes
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=shape).astype(dtype) for shape in [(m, k), (k, n), (n, m)])

    def f(a, at, b, bt, c):
        return a @ b, a @ bt.T + c.T, ag.relu(at.T @ b), at.T @ bt.T, a[:, 1:] @ bt[:, 1:].T

    args = a, a.T.copy(), b, b.T.copy(), c
    assert_close(ag.compile(f, *args)(*args), f(*args), 1e-5 if dtype == "float32" else 1e-13)


def test_a_matmul_that_runs_in_blas():
    a = np.random.default_rng(0).normal(size=(650, 650))
    assert_close([ag.compile(lambda a: ag.tanh(a) @ a.T + 1, a)(a)], [np.tanh(a) @ a.T + 1], 1e-12)


def test_threads_change_no_bits(monkeypatch):
    a = np.random.default_rng(0).normal(size=(301, 301))
    program = ag.compile(lambda a: ag.tanh(a @ a).sum(0), a)
    results = []
    for threads in (1, 2, 3):
        monkeypatch.setattr(compiler.codegen.target, "get_thread_count", lambda: threads)  # noqa: B023
        results.append(program(a))
    np.testing.assert_allclose(results[0], np.tanh(a @ a).sum(0), 1e-9, 1e-9)
    assert (results[0] == results[1]).all() and (results[0] == results[2]).all()


def test_widely_strided_views_stay_inside_the_memory():
    x = np.random.default_rng(0).normal(size=(3, 1_000_000))
    results = ag.compile(lambda x: (x[:, 5] * 2, x[::-1, 7] + 1, x[:, 9].sum()), x)(x)
    assert_close(results, (x[:, 5] * 2, x[::-1, 7] + 1, x[:, 9].sum()), 1e-14)


def test_a_long_float32_sum_does_not_drift():
    x = np.full(4_000_000, 0.1, np.float32)
    assert ag.compile(ag.mean, x)(x) == pytest.approx(0.1, rel=1e-6)


def test_a_scalar_network_runs_from_a_tape(backend):
    weights = [ag.Value(w) for w in np.random.default_rng(0).normal(size=40)]

    def step(x, scale):
        for w in weights:
            w.grad = 0
        h = x[0]
        for a, b in pairwise(weights):
            h = (h * a + b * x[1]).tanh() + ag.maximum(a, 0.1) / (2 + ag.sin(h)) + abs(b) ** 1.5
        loss = (ag.stack([h, h * h]) * scale).sum() * h
        loss.backward()
        return loss, h > 0

    program = ag.compile(step, (0.0, 0.0), np.ones(2))
    assert "tape" in str(program)
    loss, is_positive = program((0.3, -0.7), [2, 3])
    gradients = [w.grad for w in weights]
    expected, expected_sign = step((0.3, -0.7), np.array([2.0, 3.0]))
    assert (loss, is_positive) == (pytest.approx(expected.item(), rel=1e-12), expected_sign)
    np.testing.assert_allclose(gradients, [w.grad for w in weights], 1e-9, 1e-14)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (ag.grad(lambda x: ag.where(x > 0, ag.sqrt(x), x)), -9.0, 1),
        (ag.grad(lambda x: x**0), 0.0, 0),
        (ag.grad(lambda x: x**0.5), 0.0, np.inf),
        (ag.grad(lambda x: x**x), 2.0, 6.772589),
        (ag.grad(ag.grad(lambda x: x**3)), 2.0, 12),
        (ag.grad(ag.norm), [0.0, 0.0], [0, 0]),
        (ag.grad(ag.max), [7.0, 7.0, 1.0], [0.5, 0.5, 0]),
        (ag.grad(lambda x: x[[2, 2, 2, 0]].sum()), [1.0, 2.0, 3.0], [1, 0, 3]),
        (ag.value_and_grad(ag.tanh), 800.0, (1, 0)),
        (ag.value_and_grad(ag.sigmoid), -800.0, (0, 0)),
        (ag.value_and_grad(ag.softplus), 800.0, (800, 1)),
        (ag.value_and_grad(ag.relu), 0.0, (0, 0)),
        (ag.relu, np.nan, np.nan),
        (lambda x: 1 / x.sum(), [-0.0], np.inf),
        (lambda x: 1 / ag.relu(x), [-0.0, 0.0], [np.inf, np.inf]),
        (
            lambda x: (1 / x, ag.log(x), ag.log(x - 1), (x - 4) ** 0.5),
            0.0,
            (np.inf, -np.inf, np.nan, np.nan),
        ),
        (lambda x: x[:0].sum() + x[:0].T @ x[:0], [1.0, 2.0], 0),
    ],
)
def test_edge_cases(f, x, expected, backend):
    np.testing.assert_allclose(
        ag.compile(f, np.ones(len(x)) if np.ndim(x) else 1.0)(x), expected, 1e-6
    )


@pytest.mark.parametrize("size", [1, 7, 8, 1001])
def test_a_fused_pass_handles_any_size(size):
    def f(p, g, rate):
        return [p - 0.5**rate * g / (np.sqrt(abs(g)) + 1.0), 2.0 * g]

    p, g = np.random.default_rng(0).normal(size=(2, size)).astype("float32")
    assert_close(
        compiler.FusedFunction(f, p.dtype, array_count=2, scalar_count=1)(p, g, 3.0),
        f(p, g, 3.0),
        1e-6,
    )
