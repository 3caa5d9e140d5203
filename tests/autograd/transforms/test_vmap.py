"""`vmap`: its arguments, its errors, and what it shares with the code around it."""

import collections

import numpy as np
import pytest
import scipy.special
import torch
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor, Value
from autograd.compiler import TracingError

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(4, 3, 2)), RNG.normal(size=(2, 4))
Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture(params=["eager", "compiled", "detect_anomaly"])
def run(request):
    def run_function(function, *args, **kwargs):
        if request.param == "detect_anomaly":
            with ag.detect_anomaly():
                return function(*args, **kwargs)
        return (ag.compile(function) if request.param == "compiled" else function)(*args, **kwargs)

    return run_function


@pytest.mark.parametrize("in_axes", [(0, 1), (0, -1), (-3, 1)])
@pytest.mark.parametrize("out_axes", [0, 1, -1])
def test_axes_agree_with_pytorch(in_axes, out_axes, run):
    def function(a, b):
        return (a * b).sum(0)[:, None] * b

    expected = torch.vmap(function, in_axes, out_axes)(torch.tensor(A), torch.tensor(B))
    assert_allclose(run(ag.vmap(function, in_axes, out_axes), A, B), expected)


def test_pytrees_and_keywords(run):
    def function(params, pair, *, scale):
        total = params["w"] @ pair.first + params["b"][0] * pair.second
        return {"total": total * scale, "shared": params["b"][0], "nothing": None}

    in_axes = {"b": None, "w": 0}, Pair(1, None)
    mapped = ag.vmap(function, in_axes, {"total": 1, "shared": None, "nothing": 0})
    result = run(mapped, {"w": A, "b": (2.0,)}, Pair(B, 5.0), scale=[1, 2, 3, 4])
    expected = (np.einsum("nij,jn->in", A, B) + 10) * [1, 2, 3, 4]
    assert_allclose(result["total"], expected)
    assert (result["shared"], result["nothing"]) == (2.0, None)


def test_nested_maps_give_an_outer_product(run):
    outer = ag.vmap(ag.vmap(lambda a, b: a * b, (None, 0)), (0, None))
    assert_allclose(run(outer, B[0], B[1, :3]), np.outer(B[0], B[1, :3]))


def test_a_result_that_ignores_the_batch_is_broadcast_and_owned(run):
    x = np.arange(3.0)
    constant, same = run(ag.vmap(lambda x: (2, x)), x)
    constant += 1
    same += 1
    assert (constant.tolist(), same.tolist(), x.tolist()) == ([3, 3, 3], [1, 2, 3], [0, 1, 2])


def test_integers_stay_integers_and_index(run):
    def function(row, index):
        return row[index], row[(index + 1) % 3], index // 2, np.argmax(row[:, 0])

    indices = np.array([2, 0, 1, 1])
    for actual, column in zip(
        run(ag.vmap(function), A, indices),
        zip(*map(function, A, indices, strict=True), strict=True),
        strict=True,
    ):
        assert_array_equal(actual, np.stack(column), strict=True)


def test_a_batched_index_reads_a_shared_table():
    indices, table = np.array([3, 0, 3]), Tensor(A)
    assert_array_equal(ag.vmap(lambda i: A[i])(indices), A[indices])
    assert_array_equal(ag.vmap(lambda t, i: t[i], (None, 0))(A, indices), A[indices])
    ag.vmap(lambda i: table[i])(indices).sum().backward()
    assert table.grad[:, 0, 0].tolist() == [1, 0, 0, 2]


def test_gradients_reach_arguments_and_closed_over_nodes():
    x, weight, scale = Tensor(A), Tensor(B), Value(2.0)
    (ag.vmap(lambda row: (row @ weight).tanh() * scale)(x) ** 2).sum().backward()
    leaves = [torch.tensor(value, dtype=float, requires_grad=True) for value in (A, B, 2.0)]
    (((leaves[0] @ leaves[1]).tanh() * leaves[2]) ** 2).sum().backward()
    for node, leaf in zip((x, weight, scale), leaves, strict=True):
        assert_allclose(node.grad, leaf.grad)


def cut_with_no_grad(x):
    with ag.no_grad():
        return x * 1


@pytest.mark.parametrize("cut", [Tensor.detach, lambda x: x.data, cut_with_no_grad])
def test_cutting_the_graph_inside_cuts_it_outside(cut, run):
    assert_allclose(run(ag.grad(lambda x: ag.vmap(lambda r: r * cut(r))(x).sum()), B), B)


def test_per_sample_input_gradients_can_be_differentiated_by_the_weights():
    model, X = nn.MLP(2, [3, 1], activation="tanh", seed=0), B.T
    gradient = ag.grad(lambda x: model(x).sum())
    results = []
    for slopes in (lambda: ag.vmap(gradient)(X), lambda: ag.stack([gradient(x) for x in X])):
        model.zero_grad()
        (slopes() ** 2).sum().backward()
        results.append(model[0].weight.grad)
    assert_allclose(*results)
    assert np.all(results[0])


def test_a_batched_value_does_not_promote_float32(run):
    def function(x):
        return ag.grad(lambda w: (w * x).sum())(1.0) * x

    assert run(ag.vmap(function), B.astype(np.float32)).dtype == np.float32


def test_a_primitive_with_an_opaque_vjp_is_mapped_by_a_loop(run):
    gamma = ag.primitive(
        "gamma", scipy.special.gamma, lambda g, out, x: g * out * scipy.special.digamma(x)
    )
    x = np.array([1.5, 2.5, 4.0])
    expected = scipy.special.gamma(x) * scipy.special.digamma(x)
    assert_allclose(run(ag.vmap(ag.grad(gamma)), x), expected)
    assert_allclose(run(ag.grad(lambda x: ag.vmap(gamma)(x).sum()), x), expected)
    assert_allclose(run(ag.jacobian(gamma), x), np.diag(expected))


def test_structural_zeros_hold_for_each_example():
    function = ag.vmap(ag.grad(lambda x: ag.where(x > 0, ag.sqrt(x), x)))
    with np.errstate(invalid="ignore"):
        for variant in function, ag.compile(function):
            assert variant(np.array([-9.0, 4.0])).tolist() == [1, 0.25]


def test_an_empty_batch(run):
    assert run(ag.vmap(lambda x: ag.softmax(x @ B).sum(0)), A[:0]).shape == (0, 4)


def test_a_bad_class_in_one_example_is_the_eager_error(run):
    with pytest.raises(ValueError, match="7 is not a class"):
        run(ag.vmap(nn.cross_entropy), B.T, np.array([0, 1, 7, 0]))


@pytest.mark.parametrize(
    ("in_axes", "args", "error", "message"),
    [
        (0, (A, {"w": B}), ValueError, r"argument 0 has size 4, argument 1\['w'\] has size 2"),
        (0, (A, 1.0), ValueError, r"argument 1 of shape \(\).*None"),
        (3, (A,), ValueError, r"argument 0 of shape \(4, 3, 2\) over axis 3"),
        ((0, 0), (A,), ValueError, "2 entries, but the call has 1"),
        (({"v": 0},), ({"w": A},), ValueError, "structure of argument 0"),
        (None, (A,), ValueError, "at least one argument"),
        ("0", (A,), TypeError, "integer or None"),
        (0, (["a", "b"],), TypeError, r"argument 0.*real numbers"),
    ],
)
def test_bad_arguments(in_axes, args, error, message):
    with pytest.raises(error, match=message):
        ag.vmap(lambda *args: 0.0, in_axes)(*args)


def test_what_differs_between_examples_cannot_be_shared_or_branched_on():
    with pytest.raises(ValueError, match="out_axes is None"):
        ag.vmap(ag.exp, out_axes=None)(B)
    with pytest.raises(TracingError, match=r"under vmap cannot branch.*where"):
        ag.vmap(lambda x: x if x > 0 else -x)(B[0])


@pytest.mark.parametrize("layer", [nn.Dropout(seed=0), nn.BatchNorm1d(2)])
def test_a_layer_with_state_is_refused_in_training_mode(layer):
    before = layer.state_dict()
    with pytest.raises(TracingError, match=r"model\.eval\(\)"):
        ag.vmap(layer.train())(A)
    np.testing.assert_equal(layer.state_dict(), before)
    assert_allclose(ag.vmap(layer.eval())(A).data, [layer(rows).data for rows in A])


def test_a_leaked_tracer_is_refused():
    leaked = []
    ag.vmap(lambda x: leaked.append(x))(B)
    with pytest.raises(TracingError, match="leaked"):
        leaked[0] + 1


@pytest.mark.parametrize(
    "f",
    [
        lambda w, x: (x @ w) ** 2,
        lambda w, x: 2 * (w * x).sum() ** 3,
        lambda w, x: (1 / w * x * 2.0).sum(),
        lambda w, x: (nn.ReLU()(B[:, 0]) * w * x).sum() ** 2,
    ],
)
def test_constants_inside_do_not_turn_an_array_result_into_a_node(f):
    result = ag.vmap(ag.grad(f), in_axes=(None, 0))(B[:, 1], A[:, 0])
    assert type(result) is np.ndarray
    assert_allclose(result, [ag.grad(f)(B[:, 1], x) for x in A[:, 0]])


def test_constants_on_a_value_inside_do_not_turn_the_result_into_a_node():
    result = ag.vmap(lambda x: ag.grad(lambda w: (2 * w * x - 1) ** 2)(3.0))(np.arange(3.0))
    assert type(result) is np.ndarray
    assert_array_equal(result, [0, 20, 88])
