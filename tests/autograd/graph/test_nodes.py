"""Recording, backward, assignment and copying, for Value and Tensor alike."""

import copy
import gc
import math
import os
import pickle
import weakref

import micrograd.engine
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor, Value, no_grad, topological_order

DEPTH = int(os.environ.get("GRAPH_DEPTH", "20000"))


def make_vector(x, label=None):
    return Tensor([x], label)


for_each_node_type = pytest.mark.parametrize("make_node", [Value, Tensor, make_vector])


@for_each_node_type
def test_product_graph_has_values_gradients_and_labels(make_node):
    apple, count, tax = make_node(100, "apple"), make_node(2), make_node(1.1)
    price = (apple * count * tax).named("price")
    price.backward()
    assert_allclose(np.ravel([price.data, apple.grad, count.grad, tax.grad]), [220, 2.2, 110, 200])
    assert (price.label, price.op, apple.label, apple.op) == ("price", "mul", "apple", None)
    assert f"{price:.1f}" == "220.0"


def test_a_micrograd_program_gives_the_same_results():
    def run_program(Value):
        a, b = Value(1.5), Value(-3.0)
        c = a * b - b**2
        c += 2 + c * a
        c -= (a - b).relu() / 4 + (-a).relu()
        d = 7.0 / c + sum([a, b, c]) ** 3
        d.backward()
        a.data -= 0.1 * a.grad
        return d.data, a.data, a.grad, b.grad

    assert_allclose(run_program(Value), run_program(micrograd.engine.Value))


@for_each_node_type
def test_leaves_accumulate_and_inner_nodes_hold_the_latest_pass(make_node):
    x = make_node(2)
    inner = 3 * x
    y = inner * 4
    assert x.grad == 0 and not x.has_grad
    y.backward()
    y.backward()
    assert (x.grad, inner.grad) == (24, 4)
    y.zero_grad()
    assert (x.grad, inner.grad, y.grad) == (0, 0, 0)
    (4 * inner).backward()
    (5 * inner).backward()
    assert x.grad == 27


@for_each_node_type
def test_cotangents_are_summed_before_they_propagate(make_node):
    x = make_node(2)
    b = 3 * x
    (b * b + b).backward()
    assert x.grad == 39


@for_each_node_type
def test_local_derivatives(make_node):
    a, b = make_node(3), make_node(5)
    product, total = a * b, a + 1
    a.data = 100
    assert [vjp(2) for vjp in product.local_derivatives] == [10, 6]
    assert [vjp(2) for vjp in total.local_derivatives] == [2, 2]
    assert a.local_derivatives == ()


def test_local_derivatives_have_their_parents_shapes():
    t = Tensor(np.ones((2, 3)))
    assert_array_equal((t + Tensor([1, 2, 3])).local_derivatives[1](np.ones((2, 3))), [2, 2, 2])
    assert_array_equal(t[1].local_derivatives[0]([1, 2, 3]), [[0, 0, 0], [1, 2, 3]])


def build_chain(make_node):
    x = y = make_node(1)
    for _ in range(DEPTH):
        y = -y
    return x, y, 1


def build_long_sum(make_node):
    x = make_node(1)
    return x, sum([x] * DEPTH), DEPTH


@pytest.mark.parametrize("make_node", [Value, Tensor])
@pytest.mark.parametrize("build", [build_chain, build_long_sum])
def test_deep_graphs_need_no_recursion_and_no_collector(make_node, build):
    gc.disable()
    try:
        x, y, slope = build(make_node)
        y.backward()
        assert x.grad == slope
        for duplicate in (copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))):
            y2, x2 = duplicate((y, x))
            y2.backward()
            assert (x.grad, x2.grad) == (slope, 2 * slope)
        leaves = [weakref.ref(x), weakref.ref(x2)]
        del x, y, x2, y2
        assert [leaf() for leaf in leaves] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("step", [1, -1])
def test_pickling_every_node_of_a_chain_takes_linear_space(step):
    def get_pickle_size(count):
        nodes = [Value(1)]
        for _ in range(count):
            nodes.append(-nodes[-1])
        return len(pickle.dumps(nodes[::step]))

    assert get_pickle_size(3000) < 12 * get_pickle_size(300)


class TaggedTensor(Tensor):
    pass


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_everything_and_share_nothing(duplicate):
    w = TaggedTensor([1, 2], "w", dtype="float32")
    w.tags = ["frozen"]
    with ag.scope("layer"):
        y = (w[[1, 1]] * Value(3)).sum()
    y2, w2 = duplicate((y, w))
    y2.backward()
    assert_array_equal(w2.grad, np.float32([0, 6]), strict=True)
    assert (type(w2), w2.label, w2.tags, y2.scope.name) == (TaggedTensor, "w", ["frozen"], "layer")
    assert w2.tags is not w.tags and not w.has_grad


@for_each_node_type
def test_a_shallow_copy_shares_its_parents(make_node):
    x = make_node(3)
    copy.copy(x * x).backward()
    assert x.grad == 6


@for_each_node_type
def test_gradients_are_taken_at_the_forward_values(make_node):
    x = make_node(3)
    square = x * x
    y = square.log()
    x.data, square.data = 10, 1
    square.backward()
    assert x.grad == 6
    y.backward()
    assert_allclose(x.grad, 6 + 2 / 3)


def test_callers_arrays_are_copied():
    numbers, rows, mask = np.array([1.0, 2.0]), np.array([0, 0]), np.array([True, False])
    w = Tensor(numbers)
    y = w * numbers + w[rows] + ag.where(mask, w, 0)
    numbers[:], rows[:], mask[:] = 9, 1, False
    upstream = np.ones(2)
    y.backward(upstream)
    upstream[:] = 9
    assert_array_equal([w.data, w.grad, y.grad], [[1, 2], [4, 2], [1, 1]])


@pytest.mark.parametrize(
    "write",
    [
        lambda a: a.__setitem__(0, 5),
        lambda a: a.reshape(1, 2)[0].__setitem__(0, 5),
        lambda a: a.fill(5),
        lambda a: np.add(a, 1, out=a),
        lambda a: np.asarray(a).__setitem__(0, 5),
        lambda a: np.add.at(a, [0], 1),
    ],
)
def test_writing_into_data_or_grad_is_an_error(write):
    t = Tensor([1, 2])
    (t * t).sum().backward()
    for array in (t.data, t.grad):
        with pytest.raises(ValueError, match="read-only"):
            write(array)
    assert_array_equal([t.data, t.grad], [[1, 2], [2, 4]])


@for_each_node_type
def test_data_and_grad_can_be_assigned(make_node):
    p = make_node(3)
    (p * p).backward()
    p.data -= 0.5 * p.grad
    p.grad *= 2
    assert (p.data, p.grad) == (0, 12)
    p.grad = 0
    assert p.grad == 0 and np.shape(p.grad) == p.shape
    with pytest.raises((TypeError, ValueError)):
        p.data = np.ones(2)


@for_each_node_type
@pytest.mark.parametrize(
    "convert",
    [math.exp, float, int, np.asarray, np.float64, np.fft.fft, lambda x: np.array([x, x])],
)
def test_converting_a_tracked_node_raises(make_node, convert):
    with pytest.raises(TypeError):
        convert(make_node(1) * 2)


@for_each_node_type
def test_detach_item_and_no_grad_stop_gradients(make_node):
    x = make_node(3)
    (x * x.detach() + x.item()).backward()
    assert x.grad == 3 and float(x.detach()) == 3
    with no_grad():
        untracked = x * x
    assert untracked.parents == ()
    with pytest.raises(RuntimeError, match="no_grad"):
        untracked.backward()


def test_values_and_tensors_mix():
    x, t = Value(2), Tensor([1, 2])
    (Tensor([x, x]).sum() + x).backward()
    assert x.grad == 3
    x.grad = 0
    y = x * t + x * np.ones(2) + Tensor([[x, 1], [0, x]]) @ t
    y.sum().backward()
    assert type(y) is Tensor and type(x.grad) is float and x.grad == 8
    assert_array_equal(t.grad, [4, 5])


@for_each_node_type
def test_augmented_assignment_rebinds(make_node):
    x = make_node(2)
    total = start = make_node(0)
    total += x
    total *= x
    total.backward()
    assert (start.data, total.data, x.grad) == (0, 4, 4)


@for_each_node_type
def test_augmented_assignment_updates_a_leaf_inside_no_grad(make_node):
    w = original = make_node(3)
    (w * w).backward()
    with no_grad():
        w -= 0.5 * w.grad
    assert w is original and w.data == 0 and w.requires_grad


@pytest.mark.parametrize("module", [nn.Linear, nn.scalar.Neuron])
def test_augmented_assignment_to_a_parameter_is_an_error_outside_no_grad(module):
    p = module(1, 1).parameters()[0]
    before = p.item()
    with pytest.raises(RuntimeError, match="no_grad"):
        p -= 1
    assert p.item() == before


def test_item_assignment_points_to_stack_and_where():
    with pytest.raises(TypeError, match=r"stack.*where"):
        Tensor([1, 2])[0] = Value(1)


@pytest.mark.parametrize("make_node", [Value, Tensor])
@pytest.mark.parametrize(
    "data", ["3", Value(1), Tensor(1), 1j, None, [[1], [1, 2]], ["1"], [None], np.array([1j])]
)
def test_invalid_data_is_rejected(make_node, data):
    with pytest.raises((TypeError, ValueError)):
        make_node(data)


@pytest.mark.parametrize(
    "data",
    [
        [[1, 0], [1, 1]],
        np.array([[1, 0], [1, 1]], "uint8"),
        np.array([[True, False], [True, True]]),
        np.array([[1, 0], [1, 1]], ">f8", order="F"),
        np.array([[1, 0], [1, 1]], object),
        np.ma.array([[1.0, 0], [1, 1]]),
        pd.DataFrame({"a": [1, 1], "b": [0.0, 1.0]}),
    ],
)
def test_common_array_types_are_accepted(data):
    expected = np.array([[1.0, 0], [1, 1]])
    assert_array_equal(Tensor(data).data, expected, strict=True)
    t = Tensor(np.ones((2, 2)))
    (t * data + ag.mean(data) * t).sum().backward()
    assert_array_equal(t.grad, expected + 0.75)


@for_each_node_type
def test_each_operator_is_one_node(make_node):
    a, b = make_node(49), make_node(49)
    assert (a / b).item() == 1
    assert [node.op for node in topological_order(a - b)] == [None, None, "sub"]
    assert [parent is a for parent in (a * a).parents] == [True, True]
    assert [parent.item() for parent in (2 - a).parents] == [2, 49]


@for_each_node_type
def test_the_same_expression_gives_the_same_bits_and_order(make_node):
    def run():
        xs = [make_node(x) for x in np.random.default_rng(0).normal(size=30)]
        y = sum((a * b).tanh() for a in xs for b in xs[:5])
        y.backward()
        return [(n.op, np.asarray(n.grad).tobytes()) for n in topological_order(y)]

    assert run() == run()


@for_each_node_type
def test_comparisons_and_builtins(make_node):
    a, b = make_node(1), make_node(2)
    assert a < b and b >= 2 and a == 1 and a != b and a != None and not make_node(0)  # noqa: E711
    assert max(a, b) is b and min(a, b) is a and len({a, make_node(1)}) == 2


def test_dot_of_values_is_one_node():
    a, b = [Value(1), Value(2)], [Value(3), 4]
    y = ag.dot(a, b)
    y.backward()
    assert (y.op, y.data, a[0].grad, a[1].grad, b[0].grad) == ("dot", 11, 3, 4, 1)
    with pytest.raises(ValueError, match="2 and 1"):
        ag.dot(a, [1])


def test_backward_on_several_elements_needs_a_gradient():
    t = Tensor([1, 2])
    with pytest.raises(ValueError, match="grad="):
        (t * 2).backward()
    with pytest.raises(ValueError, match="shape"):
        (t * 2).backward([1, 2, 3])
    assert not t.has_grad


@for_each_node_type
def test_a_failed_backward_changes_nothing(make_node):
    broken = ag.primitive("broken", lambda x: x, lambda g, out, x: [][0])
    x = make_node(1)
    x.grad = 5
    with pytest.raises(IndexError):
        (broken(x) + x * 2).backward()
    assert x.grad == 5


def test_reading_rows_fills_one_array(monkeypatch):
    table = Tensor(np.ones((1000, 4)))
    total = sum(table[i] for i in range(0, 1000, 2)).sum()
    zeros, allocated_shapes = np.zeros, []
    monkeypatch.setattr(np, "zeros", lambda *args: allocated_shapes.append(args[0]) or zeros(*args))
    total.backward()
    assert allocated_shapes == [(1000, 4)]
    assert_array_equal(table.grad[:, 0], [1, 0] * 500)


@for_each_node_type
def test_scopes_nest(make_node):
    x = make_node(1)
    with ag.scope("outer"), ag.scope("inner"):
        y = x * 2
    assert (y.scope.name, y.scope.parent.name, x.scope, (y + 1).scope) == (
        "inner",
        "outer",
        None,
        None,
    )


@pytest.mark.parametrize("uses_outer_node", [False, True])
@pytest.mark.parametrize(
    "run_transform",
    [
        lambda f: ag.vmap(f)(np.ones(3)),
        lambda f: ag.compile(lambda xs: ag.scan(lambda c, x: (c, f(x)), 0.0, xs), np.ones(3)),
    ],
    ids=["vmap", "scan"],
)
def test_backward_inside_a_nested_trace_points_to_grad(run_transform, uses_outer_node):
    weight = Tensor(2.0)

    def compute_gradient(x):
        leaf = weight if uses_outer_node else Tensor(2.0)
        (leaf * x).backward()
        return leaf.grad

    with pytest.raises(RuntimeError, match=r"inside vmap or a traced scan.*autograd\.grad"):
        run_transform(compute_gradient)
    assert not weight.has_grad
