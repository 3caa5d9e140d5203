"""Builders of example graphs. Each returns its output after the backward pass."""

from contextlib import nullcontext

import numpy as np

import autograd as ag
import nn
import nn.scalar
from autograd import Tensor, Value


def label_and_backpropagate(node, label):
    node.named(label).backward()
    return node


def build_apple():
    return label_and_backpropagate(
        Value(100, "apple") * Value(2, "count") * Value(1.1, "tax"), "price"
    )


def build_apple_and_orange():
    apples = Value(100, "apple") * Value(2, "apple count")
    oranges = Value(150, "orange") * Value(3, "orange count")
    return label_and_backpropagate((apples + oranges) * Value(1.1, "tax"), "price")


def build_fork():
    x = Value(3, "x")
    return label_and_backpropagate(x * x + x, "y")


def build_decomposed_sigmoid():
    return label_and_backpropagate(1 / (1 + (-Value(0.5, "x")).exp()), "y")


def build_neuron():
    model = nn.scalar.Neuron(2, activation="tanh", seed=1)
    return label_and_backpropagate(
        (model([Value(2, "x1"), Value(-1, "x2")]).named("y") - 1) ** 2, "loss"
    )


def build_blocked_gradient():
    a, b = Value(-2, "사과"), Value(3, "みかん")
    return label_and_backpropagate((a * b).relu() + (b - a).named("차이") / 4, "合計")


def build_nan_graph():
    x, w = Value(1, "x"), Value(-3, "w")
    return label_and_backpropagate((x + w).log() * x, "loss")


XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def build_scalar_xor():
    model = nn.scalar.MLP(2, [2, 1], "tanh", seed=0)
    return label_and_backpropagate(
        sum((model(x) - y) ** 2 for x, y in zip(*XOR, strict=True)) / 4, "loss"
    )


def build_tensor_xor():
    model = nn.MLP(2, [2, 1], "tanh", seed=0)
    return label_and_backpropagate(
        nn.mse_loss(model(Tensor(XOR[0], "X", requires_grad=False)), XOR[1]), "loss"
    )


def build_broadcast():
    x, w = Tensor([[1, 2], [3, 4], [5, 6]], "X"), Tensor([[1, -1], [0.5, 2]], "W")
    return label_and_backpropagate((x @ w + Tensor([1, -8], "b")).relu().sum(), "loss")


def build_moons(point_count=100):
    model = nn.scalar.MLP(2, [16, 16, 1], seed=0)
    X, y = nn.datasets.moons(point_count, seed=0)
    losses = [
        (1 - (2.0 * t - 1) * model(x)).relu() for x, t in zip(X.tolist(), y.tolist(), strict=True)
    ]
    return label_and_backpropagate(sum(losses) / point_count, "loss")


def build_unscoped_moons(point_count=100):
    """Build the loss of `build_moons` from + and × without scopes: 640 nodes for each point."""
    rng = np.random.default_rng(0)
    sizes = (2, 16), (16, 16), (16, 1)
    layers = [[[Value(w) for w in row] for row in rng.uniform(-1, 1, (m, n + 1))] for n, m in sizes]
    X, y = nn.datasets.moons(point_count, seed=0)
    losses = []
    for x, t in zip(X.tolist(), y.tolist(), strict=True):
        x = [Value(entry) for entry in x]
        for layer in layers:
            x = [sum((w * v for w, v in zip(row, x, strict=False)), row[-1]) for row in layer]
            x = [v.relu() for v in x] if len(x) > 1 else x
        losses.append((1 - (2.0 * t - 1) * x[0]).relu())
    return label_and_backpropagate(sum(losses) / point_count, "loss")


def build_digits():
    rng = np.random.default_rng(0)
    batch = Tensor(rng.random((32, 64)), "X", requires_grad=False)
    logits = nn.MLP(64, [32, 10], seed=0)(batch)
    return label_and_backpropagate(nn.cross_entropy(logits, rng.integers(10, size=32)), "loss")


def build_chain(step_count=1500):
    y = Value(0.5, "x")
    for step in range(step_count):
        y = y * 1.01 if step % 2 else ag.sin(y)
    return label_and_backpropagate(y, "y")


def build_deep_mlp():
    model = nn.MLP(8, [8] * 20 + [1], "tanh", seed=0)
    return label_and_backpropagate(
        model(np.random.default_rng(0).normal(size=(16, 8))).mean(), "loss"
    )


GRAPH_BUILDERS = [
    build_apple,
    build_apple_and_orange,
    build_fork,
    build_decomposed_sigmoid,
    build_neuron,
    build_blocked_gradient,
    build_nan_graph,
    build_scalar_xor,
    build_tensor_xor,
    build_broadcast,
    build_moons,
    build_unscoped_moons,
    build_digits,
    build_chain,
    build_deep_mlp,
]


def build_random_graph(seed, operation_count):
    """Apply `operation_count` random operations to random earlier nodes, some inside scopes."""
    rng = np.random.default_rng(seed)
    nodes = [Value(rng.normal(), name) for name in "abc"]
    for step in range(operation_count):
        a, b = nodes[-1], nodes[rng.integers(len(nodes))]
        with ag.scope(f"block {step % 2}") if rng.random() < 0.3 else nullcontext():
            nodes.append([a + b, b * a, (a - b).tanh(), ag.sin(a) / 2][rng.integers(4)])
    return label_and_backpropagate(nodes[-1], "y")


def build_wide_dot(term_count):
    return label_and_backpropagate(
        ag.dot([Value(i + 1) for i in range(term_count)], [Value(2) for _ in range(term_count)]),
        "y",
    )


def build_shared_weight(term_count):
    w = Value(2, "w")
    return label_and_backpropagate(sum(w * (i + 1) for i in range(term_count)), "y")


def compile_training_step():
    model = nn.MLP(2, [4, 1], seed=0)
    optimizer = nn.SGD(model.parameters(), lr=0.1)

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return ag.compile(step, np.ones((8, 2)), np.ones(8))
