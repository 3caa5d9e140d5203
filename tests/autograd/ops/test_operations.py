"""Every operation against PyTorch: values, gradients, and second derivatives in both modes."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose

import autograd as ag
from autograd import Tensor, Value
from tests.autograd.table import CASES, ELEMENTWISE, TABLE, Case, make_named_case

dtypes, seeds = st.sampled_from(["float32", "float64"]), st.integers(0, 2**32)


def assert_close(actual, expected, tolerance=1e-9):
    expected = expected.detach().numpy()
    assert np.shape(actual) == expected.shape
    assert_allclose(actual, expected, tolerance, tolerance)


def compute_torch_gradients(output, leaves, **options):
    if not output.requires_grad:
        return [torch.zeros_like(x) for x in leaves]
    return torch.autograd.grad(output, leaves, materialize_grads=True, **options)


def check_backward(case, arrays, seed=0, node_class=Tensor):
    nodes = [node_class(x) for x in arrays]
    leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
    result, expected = case.function(*nodes), case.reference(*leaves)
    tolerance = 1e-9 if all(x.dtype == np.float64 for x in arrays) else 2e-4
    assert_close(result.data, expected, tolerance)
    cotangent = np.asarray(np.random.default_rng(seed).normal(size=result.shape))
    result.backward(cotangent)
    gradients = compute_torch_gradients((expected * torch.tensor(cotangent)).sum(), leaves)
    for node, gradient in zip(nodes, gradients, strict=True):
        assert_close(node.grad, gradient, tolerance)
        assert type(node.grad) is float if node_class is Value else node.grad.dtype == node.dtype
    return result


def test_every_operation_has_an_entry():
    # A new interpreter, since other packages add their own operations when they are imported.
    code = (
        "from autograd.core.operation import OPERATIONS\n"
        "print(*[name for name, op in OPERATIONS.items() if op.vjps or op.variadic_vjp])"
    )
    loop_operations = {"scan", "get_result"}  # Only traces create them.
    names = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert names - loop_operations == {*TABLE}


@pytest.mark.parametrize("name", TABLE)
def test_an_entry_uses_its_operation(name):
    case = TABLE[name][0]
    assert name in [
        node.op for node in ag.topological_order(case.function(*map(Tensor, case.make_inputs())))
    ]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name, dtype):
    result = check_backward(CASES[name], CASES[name].make_inputs(dtype))
    assert result.dtype == ("float64" if name.startswith(("astype", "dot-", "to_n")) else dtype)


def check_second_order(case, arrays, as_floats=False):
    rng = np.random.default_rng(1)
    leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
    output = case.reference(*leaves)
    weights = np.asarray(rng.normal(size=output.shape))
    v = [np.asarray(rng.normal(size=x.shape)) for x in arrays]
    # The sine makes the cotangent depend on the inputs, which tests linear operations too.
    first = compute_torch_gradients(
        (output.sin() * torch.tensor(weights)).sum(), leaves, create_graph=True
    )
    slope = sum((g * torch.tensor(u)).sum() for g, u in zip(first, v, strict=True))
    second = compute_torch_gradients(slope, leaves)
    curvature = sum((h * torch.tensor(u)).sum() for h, u in zip(second, v, strict=True))

    if as_floats:
        arrays, v, weights = [*map(float, arrays)], [*map(float, v)], float(weights)
    x, v, argnums = tuple(arrays), tuple(v), range(len(arrays))

    def f(*xs):
        y = ag.sin(case.function(*xs)) * weights
        return y if as_floats else y.sum()

    def compute_forward_slope(*xs):
        return ag.jvp(f, xs, v)[1]

    def compute_reverse_slope(*xs):
        return sum(ag.sum(g * u) for g, u in zip(ag.grad(f, argnums)(*xs), v, strict=True))

    assert_close(compute_forward_slope(*x), slope)
    assert_close(compute_reverse_slope(*x), slope)
    assert_close(ag.jvp(compute_forward_slope, x, v)[1], curvature)
    for products in (
        ag.grad(compute_reverse_slope, argnums)(*x),
        ag.grad(compute_forward_slope, argnums)(*x),
        ag.jvp(ag.grad(f, argnums), x, v)[1],
    ):
        for actual, expected in zip(products, second, strict=True):
            assert_close(actual, expected)
    for row, expected in zip(ag.hessian(f, argnums)(*x), second, strict=True):
        assert_close(
            sum(np.tensordot(h, u, np.ndim(u)) for h, u in zip(row, v, strict=True)), expected
        )


@pytest.mark.parametrize("name", CASES)
def test_second_order_in_both_modes(name):
    check_second_order(CASES[name], CASES[name].make_inputs())


@pytest.mark.parametrize("name", CASES)
def test_jacobian(name):
    case = CASES[name]
    arrays = case.make_inputs()
    actual = ag.jacobian(case.function, range(len(arrays)))(*arrays)
    if np.size(actual[0]):
        expected = torch.autograd.functional.jacobian(
            case.reference, tuple(map(torch.tensor, arrays))
        )
        for block, expected_block in zip(actual, expected, strict=True):
            assert_close(block, expected_block)
    else:
        assert actual[0].shape == np.shape(case.function(*arrays)) + arrays[0].shape


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_on_values(name):
    for case in ELEMENTWISE[name]:
        for seed in range(6):
            arrays = case.make_inputs(seed=seed, shapes=[()] * len(case.shapes))
            assert type(check_backward(case, arrays, seed, Value)) is Value
            check_second_order(case, arrays, as_floats=True)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_on_large_arrays(name):
    """Some kernels select their algorithm by size."""
    case = ELEMENTWISE[name][0]
    for dtype in ("float32", "float64"):
        check_backward(
            case, case.make_inputs(dtype, shapes=[(150, 130), (130,), ()][: len(case.shapes)])
        )


@pytest.mark.parametrize("name", ELEMENTWISE)
@settings(max_examples=12)
@given(data=st.data(), dtype=dtypes, seed=seeds)
def test_any_broadcast(name, data, dtype, seed):
    case = ELEMENTWISE[name][0]
    shapes = hnp.mutually_broadcastable_shapes(num_shapes=len(case.shapes), min_side=0, max_side=3)
    arrays = case.make_inputs(dtype, seed, data.draw(shapes).input_shapes)
    assert check_backward(case, arrays, seed).dtype == dtype


@given(shapes=hnp.mutually_broadcastable_shapes(num_shapes=2, min_dims=1), seed=seeds)
def test_mixed_precision(shapes, seed):
    case = ELEMENTWISE["mul"][0]
    a, b = case.make_inputs(seed=seed, shapes=shapes.input_shapes)
    assert check_backward(case, [a.astype("float32"), b], seed).dtype == "float64"


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "var", "std", "logsumexp"])
@given(data=st.data(), keepdims=st.booleans(), dtype=dtypes, seed=seeds)
def test_any_axes(name, data, keepdims, dtype, seed):
    shape = data.draw(hnp.array_shapes(min_side=2, max_side=4, max_dims=4))
    axis = data.draw(hnp.valid_tuple_axes(len(shape), min_size=1))
    options = {"ddof": 0} if name in ("var", "std") else {}
    case = make_named_case(name, shape, axis=axis, keepdims=keepdims, **options)
    assert check_backward(case, case.make_inputs(dtype, seed), seed).dtype == dtype


@given(hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_side=3), dtypes, seeds)
def test_any_matrix_product(shapes, dtype, seed):
    case = Case(ag.matmul, torch.matmul, shapes.input_shapes)
    check_backward(case, case.make_inputs(dtype, seed), seed)


@settings(max_examples=100)
@given(data=st.data(), shape=hnp.array_shapes(max_side=4))
def test_any_index(data, shape):
    key = data.draw(
        hnp.basic_indices(shape, allow_newaxis=True)
        | hnp.integer_array_indices(shape)
        | hnp.arrays(bool, shape[:1])
    )
    flat_indices = np.arange(np.prod(shape)).reshape(shape)
    t, selected = Tensor(flat_indices), np.asarray(flat_indices[key])
    cotangent = np.random.default_rng(0).normal(size=selected.shape)
    t[key].backward(cotangent)
    assert np.array_equal(t[key].data, selected)
    assert_allclose(t.grad.ravel(), np.bincount(selected.ravel(), np.ravel(cotangent), t.size))


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "norm", "logsumexp"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1,)])
def test_reductions_of_0d_and_empty_arrays(name, shape):
    x = np.full(shape, 2.0)
    numpy = {"norm": np.linalg.norm, "logsumexp": lambda x: np.logaddexp.reduce(x, None)}
    t = Tensor(x)
    result = getattr(ag, name)(t)
    assert_allclose(result.data, (numpy.get(name) or getattr(np, name))(x), strict=True)
    result.sum().backward()
    assert_allclose(t.grad, np.ones(shape), strict=True)


def test_normal_cdf_is_accurate_in_the_tails():
    points = np.linspace(-30, 8, 39)
    assert_allclose(ag.normal_cdf(points), [float(mpmath.ncdf(x)) for x in points], 1e-8)
