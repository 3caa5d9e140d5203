"""`draw(model)` shows only connections that exist, and `draw(model, example)` shows any model."""

import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pygraphviz
import pytest

import autograd as ag
import nn
import nn.scalar
from tests.visualize.svg_text import get_texts, join_texts
from visualize import draw

X = np.random.default_rng(0).normal(size=(2, 3))


class Residual(nn.Linear):
    def forward(self, x):
        return x + super().forward(x)


class ResidualSequential(nn.Sequential):
    def __call__(self, x):
        return x + super().__call__(x)


class ResidualNeuron(nn.scalar.Neuron):
    def forward(self, x):
        return super().forward(x) + x[0]


class Net(nn.Module):
    """Three 3×3 layers, connected by `function`."""

    def __init__(self, function):
        self.a, self.b, self.c = (nn.Linear(3, 3, seed=seed) for seed in range(3))
        self.function = function

    def forward(self, *args):
        return self.function(self, *args)


def compute_attention(net, x):
    return (net.a(x) @ net.b(x).mT).softmax(-1) @ net.c(x)


def make_patched_linear():
    layer = nn.Linear(3, 3)
    layer.forward = lambda x: x + nn.Linear.forward(layer, x)
    return layer


def make_layer_with_a_residual_neuron():
    layer = nn.scalar.Layer(3, 2)
    layer.neurons[1] = ResidualNeuron(3)
    return layer


NON_CHAINS = {
    "attention": lambda: Net(compute_attention),
    "Linear subclass": lambda: Residual(3, 3),
    "nested Linear subclass": lambda: nn.Sequential(nn.Linear(3, 3), Residual(3, 3)),
    "overridden __call__": lambda: ResidualSequential(nn.Linear(3, 3)),
    "patched forward": make_patched_linear,
    "Neuron subclass": make_layer_with_a_residual_neuron,
    "parallel branches": lambda: Net(lambda net, x: net.a(x) * net.b(x)),
    "detached skip": lambda: Net(lambda net, x: net.a(x) + x.detach()),
    "skip through a mask": lambda: Net(lambda net, x: ag.where(x > 0, net.a(x), 0)),
    "branch on a value": lambda: Net(lambda net, x: net.a(x) if x.sum() > 0 else net.b(x)),
    "two outputs": lambda: Net(lambda net, x: (net.a(x), net.b(x))),
    "permutation": lambda: nn.Sequential(
        nn.Linear(3, 3), nn.Lambda(lambda x: x[:, ::-1]), nn.Linear(3, 1)
    ),
    "embedding": lambda: nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(6, 1)),
    "no forward": lambda: type("Empty", (Net,), {"forward": nn.Module.forward})(None),
}


@pytest.mark.parametrize("name", NON_CHAINS)
def test_a_model_that_is_not_a_chain_needs_an_example(name):
    with pytest.raises(ValueError, match=r"example input.*draw\(model, example\)"):
        draw(NON_CHAINS[name]())


def get_edge_labels(diagram):
    graph = pygraphviz.AGraph(string=diagram.to_graphviz().source)
    return sorted((*edge, edge.attr["label"]) for edge in graph.edges())


def test_a_chain_with_its_own_forward_is_drawn_in_forward_order():
    net = Net(lambda net, x: net.a(net.c(x).tanh()).softmax(-1))
    diagram = draw(net)
    assert get_edge_labels(diagram) == get_edge_labels(draw(nn.Sequential(net.c, net.a)))
    assert {"tanh", "softmax"} <= set(get_texts(diagram)) and "Traced from forward" in join_texts(
        diagram
    )


def test_custom_activations_and_subclasses_keep_their_diagram():
    class Classifier(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Linear(2, 7), nn.LayerNorm(7), nn.Dropout(), nn.Linear(7, 1))

    assert draw(Classifier()).description == "network 2-7-1"
    assert "Dropout" in get_texts(draw(Classifier()))
    for activation in (ag.sin, lambda x: ag.where(x > 0, x, 0.1 * x)):
        diagram = draw(nn.MLP(2, [7, 1], activation))
        assert diagram.description == "network 2-7-1" and get_texts(diagram).count("Lambda") == 1


def test_a_layer_with_mixed_activations_says_how_many_units_have_each():
    layer = nn.scalar.Layer(2, 3)
    layer.neurons[0].nonlin = False
    assert "ReLU on 2" in get_texts(draw(layer))


def get_successors(diagram, label):
    graph = pygraphviz.AGraph(string=diagram.to_graphviz().source)
    (node,) = (node for node in graph if node.attr["label"] == label)
    return sorted(x.attr["label"].split("\\n")[-1] for x in graph.successors(node))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_an_example_shows_a_skip_connection(is_frozen):
    model = Residual(3, 3)
    for parameter in model.parameters():
        parameter.requires_grad = not is_frozen
    with ag.no_grad():
        assert get_successors(draw(model, X), "x") == ["+", "affine"]
    assert model.weight.requires_grad != is_frozen


def test_an_example_shows_attention():
    diagram = draw(Net(compute_attention), np.ones((2, 5, 3)), fold=False)
    assert get_successors(diagram, "x") == ["@"] * 3
    assert {"softmax", "2×5×5"} <= set(get_texts(diagram))


def test_every_container_of_an_example_gives_the_same_picture():
    model, integers = Residual(3, 3), np.array([[1, 2, 3], [4, 5, 6]])
    columns = dict(zip("abc", integers.T, strict=True))
    examples = [
        integers, integers.tolist(), np.asfortranarray(integers), ag.Tensor(integers),
        pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns),
    ]  # fmt: skip
    assert {draw(model, x).svg for x in examples} == {draw(model, integers * 1.0).svg}


class Stateful(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
        self.call_count, self.outputs, self.rng = 0, [], np.random.default_rng(0)

    def forward(self, x):
        self.call_count += 1
        self.outputs.append(self.body(x) + self.rng.normal())
        return self.outputs[-1]


def test_drawing_does_not_change_the_model():
    model = Stateful()
    before = pickle.dumps(model)
    assert draw(model, X[:1]).svg == draw(model, X[:1]).svg
    assert draw(model).description == "network 3-3"
    assert pickle.dumps(model) == before


def test_examples_of_indices_scalars_and_several_arguments():
    table = nn.Parameter(np.eye(3), "table")
    assert "table" in get_texts(draw(Net(lambda net, rows: net.a(table[rows])), [0, 2]))
    assert "E" in get_texts(draw(NON_CHAINS["embedding"](), [[0, 1, 4]]))
    assert {"x1", "x2"} <= set(get_texts(draw(nn.scalar.MLP(2, [2], seed=0), [0.5, 1])))
    net = Net(lambda net, x, mask: (ag.where(mask, net.a(x), 0), net.b(x).sum()))
    assert get_successors(draw(net, (X, X > 0), fold=False), "x1") == ["affine"] * 2


def test_graph_options_apply_to_an_example():
    model = nn.MLP(3, [4, 1], seed=0)
    assert "MLP" in get_texts(draw(model, X, depth=0))
    assert "W1" in get_texts(draw(model, X, focus=model[0].weight))
    assert (
        get_texts(draw(model, X[:1], gradients=True), "backward-group")
        and not model[0].weight.has_grad
    )


def test_invalid_examples_are_explained():
    with pytest.raises(TypeError, match=r"nn\.Module"):
        draw(ag.Value(1), "TB")
    with pytest.raises(ValueError, match="3"):
        draw(Residual(3, 3), np.ones((2, 4)))
    with pytest.raises(ValueError, match="no graph"):
        draw(Net(lambda net, x: net.a(x).data), X)
    model = Residual(3, 3)
    model.lock = threading.Lock()
    with pytest.raises(TypeError, match=r"draw\(model\(example\)\)"):
        draw(model, X)


def test_a_model_with_an_attribute_named_modules_is_drawn():
    net = Net(lambda net, x: net.modules[0](x))
    net.modules = [nn.Linear(3, 2, seed=0)]
    assert draw(net).description == "network 3-2"
    assert get_successors(draw(net, X), "x") == ["affine"]
