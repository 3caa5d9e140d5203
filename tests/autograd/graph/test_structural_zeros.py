"""Zero times infinity: a structural zero gives 0, and an arithmetic zero gives NaN."""

from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor, Value
from autograd.core import eager_jit
from autograd.core.operation import OPERATIONS
from autograd.graph.masked_pass import EdgeGradients
from tests.autograd.random_graphs import random_graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

cbrt = ag.primitive("cbrt", np.cbrt, lambda g, out, x: g / (3 * out * out))
opaque_sin = ag.primitive("sin", np.sin, lambda g, out, x: np.asarray(g) * np.cos(x))


def run_backward(f, x):
    node = Value(x) if type(x) is float else Tensor(x)
    f(node).backward()
    return node.grad


def run_compiled_backward(f, x):
    node = Value(x) if type(x) is float else Tensor(x)

    def step():
        node.grad = None
        f(node).backward()
        return node.grad

    return ag.compile(step)()


@ag.no_grad()
def run_forward_mode(f, x):
    if type(x) is float:
        return ag.jvp(f, (x,), (1.0,))[1]
    columns = [ag.jvp(f, (x,), (unit.reshape(x.shape),))[1] for unit in np.eye(x.size)]
    return np.reshape(columns, x.shape)


def run_compiled_forward_mode(f, x):
    program = ag.compile(lambda x, tangent: ag.jvp(f, (x,), (tangent,))[1], x, x)
    if type(x) is float:
        return program(x, 1.0)
    return np.reshape([program(x, unit.reshape(x.shape)) for unit in np.eye(x.size)], x.shape)


def run_grad_as_graph(f, x):
    return ag.grad(f)(Value(x) if type(x) is float else Tensor(x)).data


REVERSE_MODES = {
    "backward": run_backward,
    "grad": ag.no_grad()(lambda f, x: ag.grad(f)(x)),
    "grad as a graph": run_grad_as_graph,
    "compiled backward": run_compiled_backward,
    "compiled grad": lambda f, x: ag.compile(ag.grad(f), x)(x),
}
MODES = REVERSE_MODES | {"jvp": run_forward_mode, "compiled jvp": run_compiled_forward_mode}

ELEMENTWISE_CASES = {
    # Arithmetic zeros. Each true derivative is nonzero, so 0 would be a wrong number.
    "cos of sqrt": (lambda x: np.cos(np.sqrt(x)), 0.0, nan),
    "square of sqrt": (lambda x: ag.sqrt(x) ** 2, 0.0, nan),
    "product of roots": (lambda x: ag.sqrt(x) * ag.sqrt(x), 0.0, nan),
    "sqrt of square": (lambda x: ag.sqrt(x * x), 0.0, nan),
    "exp of log": (lambda x: ag.exp(ag.log(x)), 0.0, nan),
    "cube of primitive": (lambda x: cbrt(x) ** 3, 0.0, nan),
    "square of hypot": (lambda x: np.hypot(ag.sqrt(x), 0.0) ** 2, 0.0, nan),
    "selected branch": (lambda x: ag.where(x >= 0, ag.cos(ag.sqrt(x)), x), 0.0, nan),
    "beside a selection": (lambda x: ag.cos(r := ag.sqrt(x)) + ag.relu(r - 1), 0.0, nan),
    # Structural zeros.
    "where": (lambda x: ag.where(x > 0, ag.sqrt(x), x), -9.0, 1),
    "where over a chain": (lambda x: ag.where(x > 0, -ag.tanh(x * ag.log(x)) / 2, x), -9.0, 1),
    "where over a primitive": (lambda x: ag.where(x != 0, cbrt(x), 2 * x), 0.0, 2),
    "NaN constant": (lambda x: ag.where(x > 0, x * nan, x), -1.0, 1),
    "maximum": (lambda x: ag.maximum(ag.log(x), -100.0) + x, 0.0, 1),
    "minimum": (lambda x: ag.minimum(1 / x, 5.0) + x, 0.0, 1),
    "clip": (lambda x: ag.clip(ag.exp(x), 0, 1) + x, 1000.0, 1),
    "hardtanh": (lambda x: nn.Hardtanh()(ag.sqrt(x) + 2) + x, 0.0, 1),
    "relu after": (lambda x: ag.relu(ag.sqrt(x) - 1) + x, 0.0, 1),
    "relu before": (lambda x: ag.sqrt(ag.relu(x)) + x, -1.0, 1),
    "floor": (lambda x: ag.floor(ag.sqrt(x) + 0.5) + x, 0.0, 1),
    "zero factor after": (lambda x: 0 * ag.sqrt(x) + x, 0.0, 1),
    "zero factor before": (lambda x: ag.sqrt(0 * x) + x, 3.0, 1),
    "zero numerator": (lambda x: 0 / (1 + ag.sqrt(x)) + x, 0.0, 1),
    "zero exponent": (lambda x: ag.sqrt(x) ** 0 + x, 0.0, 1),
    "zero slope": (lambda x: ag.leaky_relu(ag.sqrt(x) - 1, 0.0) + x, 0.0, 1),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", ELEMENTWISE_CASES)
def test_elementwise_chains(mode, case):
    f, x, expected = ELEMENTWISE_CASES[case]
    assert_array_equal(MODES[mode](f, x), expected)
    assert_array_equal(MODES[mode](lambda t: f(t).sum(), np.full(2, x)), [expected] * 2)


@pytest.mark.parametrize("case", ELEMENTWISE_CASES)
def test_large_arrays(case, monkeypatch):
    monkeypatch.setattr(eager_jit._Specialization, "is_hot", True)
    f, x, expected = ELEMENTWISE_CASES[case]
    gradient = run_backward(lambda t: f(t).sum(), np.full(eager_jit.MIN_NATIVE_SIZE, x, "float32"))
    assert gradient.dtype == "float32"
    assert_array_equal(gradient, np.full(eager_jit.MIN_NATIVE_SIZE, expected))


WEIGHT = Tensor([[1.0, 2.0], [3.0, 4.0]])
SWAP = np.array([[0.0, 1.0], [1.0, 0.0]])
SECOND_ROW = np.array([[False], [True]])

# Each function of r = sqrt(x) is independent of r[0, 0].
ARRAY_CASES = {
    "index": lambda r: r[1, 1],
    "integer arrays": lambda r: r[[1, 1], [0, 1]].sum(),
    "boolean index": lambda r: r[np.array([[False, True], [True, True]])].sum(),
    "reshape and transpose": lambda r: r.T.reshape(4)[1:].sum(),
    "sum": lambda r: r.sum(1)[1],
    "mean": lambda r: r.mean(0)[1],
    "cumsum": lambda r: r[::-1].cumsum(0)[0].sum(),
    "stack": lambda r: ag.stack([r[0], r[1]], 1)[:, 1].sum(),
    "concatenate": lambda r: ag.concatenate([r, 2 * r])[3].sum(),
    "max": lambda r: r.max(),
    "min": lambda r: (-r).min(1).sum(),
    "one-hot times log": lambda r: ag.where(SWAP, r, 1.0).log().sum() + (SWAP * r).sum(),
    "tracked matrix": lambda r: (r @ WEIGHT)[1].sum(),
    "constant matrix": lambda r: (SWAP @ r)[0].sum(),
    "constant vector": lambda r: (r @ SWAP[0]).sum(),
    "einsum": lambda r: ag.einsum("ij,jk->ik", r, WEIGHT)[1].sum(),
    "einsum with a constant": lambda r: ag.einsum("ij,ij->", r, SWAP),
    "relu of a product": lambda r: ag.relu(r @ WEIGHT - 9).sum(),
    "linear layer": lambda r: OPERATIONS["affine"](r, WEIGHT, WEIGHT[0]).tanh()[1].sum(),
    "softmax": lambda r: r.softmax(1)[1, 0],
    "logsumexp": lambda r: ag.where(SECOND_ROW, r.logsumexp(1, keepdims=True), 0.0).sum(),
    "norm": lambda r: r.norm(axis=1)[1],
    "solve": lambda r: ag.solve(WEIGHT, r)[:, 1].sum(),
    "dot of Values": lambda r: ag.dot([0.0, 2.0], [ag.ops.shapes.to_weak_scalar(x) for x in r[0]]),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", ARRAY_CASES)
def test_structural_zeros_survive_other_operations(mode, case):
    def f(x):
        return ARRAY_CASES[case](ag.sqrt(x))

    with ag.no_grad():
        expected = ag.numerical_grad(f)(np.array([[0.01, 1.0], [4.0, 9.0]]))
    assert expected[0, 0] == 0
    assert_allclose(MODES[mode](f, np.array([[0.0, 1.0], [4.0, 9.0]])), expected, 1e-6, 1e-9)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "reduce",
    [lambda r: r.norm() ** 2, lambda r: r.var(), lambda r: r.prod(), lambda r: r @ r],
    ids=["norm", "var", "prod", "matmul"],
)
def test_arithmetic_zeros_in_reductions(mode, reduce):
    assert np.isnan(MODES[mode](lambda x: reduce(ag.sqrt(x)), np.zeros(2))).all()


@pytest.mark.parametrize("mode", MODES)
def test_constant_factors_block_infinite_gradients(mode):
    x = np.array([0.0, 4.0])
    assert_array_equal(MODES[mode](lambda x: ag.sqrt(SWAP @ x).sum(), x), [inf, 0.25])
    assert_array_equal(MODES[mode](lambda p: (SWAP[0] * ag.log(p)).sum(), x), [0, 0.25])


@pytest.mark.parametrize("mode", REVERSE_MODES)
def test_where_discards_rows_of_missing_data(mode):
    data = np.array([[1.0, 2.0], [nan, inf], [3.0, -1.0]])
    is_valid = np.isfinite(data).all(1, keepdims=True)

    def predict(rows, w):
        return (rows @ w).tanh() @ w

    w = np.array([[0.1, 0.2], [0.3, -0.4]])
    expected = ag.grad(lambda w: predict(data[[0, 2]], w).sum())(w)
    assert_allclose(
        MODES[mode](lambda w: ag.where(is_valid, predict(data, w), 0).sum(), w), expected
    )


@pytest.mark.parametrize("mode", REVERSE_MODES)
def test_vjps_that_need_real_arrays_keep_structural_zeros(mode):
    x = np.array([0.0, 1.0])
    assert_allclose(MODES[mode](lambda x: opaque_sin(ag.sqrt(x))[1], x), [0, np.cos(1) / 2])
    flat = ag.primitive("cos", np.cos, lambda g, out, x: np.asarray(g) * -np.sin(x))
    assert np.isnan(MODES[mode](lambda x: flat(ag.sqrt(x))[0], x)[0])


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("copy_count", [1, 3], ids=["reverse", "forward"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_zero_seeds_of_a_jacobian(size, copy_count, is_compiled):
    x = np.arange(size) ** 2.0
    differentiate = ag.jacobian(lambda x: ag.stack([ag.sqrt(x)] * copy_count))
    actual = (ag.compile(differentiate, x) if is_compiled else differentiate)(x)
    assert_array_equal(actual, [np.diag(0.5 / np.sqrt(x))] * copy_count)
    expected = np.diag(-np.sin(np.sqrt(x)) * (0.5 / np.sqrt(x)))
    assert_allclose(ag.jacobian(lambda x: ag.cos(ag.sqrt(x)))(x), expected)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_higher_orders(is_compiled):
    def evaluate(f, x):
        return (ag.compile(f, x) if is_compiled else f)(x)

    x = np.array([-1.0, 0.0, 4.0])
    hessian = ag.hessian(lambda x: (ag.where(x > 0, x**1.5, x) ** 2).sum())
    assert_allclose(evaluate(hessian, x), np.diag([2, 2, 24]))
    third = ag.grad(ag.grad(ag.grad(lambda x: ag.where(x > 0, ag.log(x), x**3))))
    assert evaluate(third, 0.0) == 6
    assert np.isnan(evaluate(ag.grad(ag.grad(lambda x: ag.cos(ag.sqrt(x)))), 0.0))
    # A zero that an outer derivative varies is not a constant.
    assert evaluate(ag.grad(lambda a: ag.grad(lambda x: a * ag.sqrt(x))(4.0)), 0.0) == 0.25
    assert evaluate(ag.grad(lambda t: ag.jvp(ag.sqrt, (4.0,), (t,))[1]), 0.0) == 0.25


@pytest.mark.parametrize("node_class", [Value, Tensor])
def test_inner_nodes_and_edges_get_masked_gradients(node_class):
    x = node_class(-1.0)
    rectified = x.relu()
    root = rectified.sqrt()
    result = ag.where(x > 0, root, x)
    result.backward()
    assert (x.grad, rectified.grad, root.grad) == (1, 0, 0)
    order = [node for node in ag.topological_order(result) if node.requires_grad]
    with np.errstate(all="ignore"):
        assert EdgeGradients({result: result.grad}, order).compute_cotangent(root, 0) == 0


def test_a_long_scalar_tape_keeps_both_kinds_of_zero():
    cases = [case for name, case in ELEMENTWISE_CASES.items() if "primitive" not in name]
    leaves = [Value(x) for _, x, _ in cases]

    def step():
        terms = [f(leaf) for (f, _, _), leaf in zip(cases, leaves, strict=True)]
        sum(terms * 4).backward(0.25)
        return [leaf.grad for leaf in leaves]

    program = ag.compile(step)
    assert "tape" in [line.op for line in program.listing()]
    assert_array_equal(program(), [expected for _, _, expected in cases])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.randoms(use_true_random=False))
def test_compiled_equals_eager_at_singular_points(seed, rng):
    graph = random_graph(seed)
    inputs = [
        x if rng.random() < 0.3 else x * 0.0 if type(x) is float else np.where(x > 0, x, 0.0)
        for x in graph.inputs
    ]
    differentiate = ag.grad(graph.function, range(len(inputs)))
    compiled = ag.compile(differentiate, *inputs)(*inputs)
    for actual, expected in zip(compiled, differentiate(*inputs), strict=True):
        assert_array_equal(np.isnan(actual), np.isnan(expected))


def test_compiled_fit_equals_eager_fit_with_a_masked_loss():
    X, y = nn.datasets.moons(40)

    def loss(prediction, target):
        error = prediction[:, 0] - target.reshape(-1)
        return ag.where(error > 0, error**1.5, error * error).mean()

    weights = []
    for is_compiled in (False, True):
        model = nn.MLP(2, [4, 1], seed=0)
        nn.fit(model, X, y, loss=loss, epochs=3, compile=is_compiled, seed=0)
        weights.append(np.concatenate([p.data.ravel() for p in model.parameters()]))
    assert np.isfinite(weights).all()
    assert_allclose(*weights, 1e-4, 1e-6)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_a_compiled_network_computes_no_masks(activation):
    model = nn.Sequential(
        nn.Linear(3, 4), activation(), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2)
    )

    def step(x, one_hot):
        (one_hot * model(x).softmax().log()).sum().backward()

    operations = [line.op for line in ag.compile(step, np.ones((5, 3)), np.ones((5, 2))).listing()]
    # One gate for each relu, and one each for the one-hot product and the logarithm.
    assert operations.count("gate") == 3 + (activation is nn.ReLU)


def test_every_elementwise_operation_with_a_singular_derivative_declares_it():
    points = np.array([-800.0, -2.0, -1.0, 0.0, 1.0, 2.0, 800.0])
    singular_names = {
        name
        for name, op in OPERATIONS.items()
        if op.is_elementwise
        and len(op.vjps) == 1
        and not np.isfinite(op.vjps[0](np.ones(7), op(points), points)).all()
    }
    assert {"sqrt", "log", "exp"} <= singular_names
    assert [name for name in singular_names if not OPERATIONS[name].is_singular] == []
