"""Seeded random expressions, with shared nodes, broadcasting and special values.

`random_graph(seed).function` is a plain function of floats and arrays that returns one number.
`check` compares a value and gradients, however they were computed, with PyTorch's.
"""

import os
import random
from dataclasses import dataclass
from math import inf, nan

import numpy as np
import torch
import torch.nn.functional as F

import autograd as ag

COUNT = int(os.environ.get("RANDOM_GRAPHS", "300"))

SHAPES = [(), (), (3,), (1,), (2, 3), (2, 1), (3, 3), (2, 1, 3)]
ROUND = [0.0, 0.0, 1.0, -1.0, 2.0, 0.5]
EXTREME = [inf, -inf, nan, 800.0, -800.0]


def _both(f):
    return f, f


def _named(*names):
    return {name: (getattr(ag, name), getattr(torch, name)) for name in names}


# Name: (ours, PyTorch's).
UNARY = _named("exp", "log", "log1p", "sqrt", "sin", "cos", "arctan", "tanh", "sigmoid") | {
    "relu": (ag.relu, lambda x: x.relu() + 0.0),  # PyTorch keeps the sign of -0.0.
    "neg": _both(lambda x: -x),
    "square": _both(lambda x: x**2),
    "cube": _both(lambda x: x**3),
    "scale": _both(lambda x: x * 0.5),
    "shift": _both(lambda x: 1 - x),
    # PyTorch takes the sign of NaN to be 0, and NumPy takes it to be NaN.
    "abs": (ag.abs, lambda x: x * torch.where(x.isnan(), nan, x.sign()).detach() + 0.0),
    "softplus": (ag.softplus, lambda x: F.softplus(x, threshold=40)),
    "leaky_relu": (ag.leaky_relu, F.leaky_relu),
    # The slope at a bound is 1 here and in PyTorch 2.13, but 0 in PyTorch 2.16.
    "clip": (lambda x: ag.clip(x, -1.0, 1.0), lambda x: x.where(x.abs() == 1, x.clip(-1.0, 1.0))),
}
BINARY = _named("maximum", "minimum") | {
    "add": _both(lambda a, b: a + b),
    "sub": _both(lambda a, b: a - b),
    "mul": _both(lambda a, b: a * b),
    "div": _both(lambda a, b: a / b),
    "where": (lambda a, b: ag.where(a > 0.25, a, b), lambda a, b: torch.where(a > 0.25, a, b)),
}
ALONG_AXES = {
    "sum": _both(lambda x: x.sum(0)),
    "mean": (lambda x: x.mean(-1, keepdims=True), lambda x: x.mean(-1, keepdim=True)),
    "max": (lambda x: x.max(-1), lambda x: x.amax(-1)),
    "cumsum": _both(lambda x: x.cumsum(-1)),
    "softmax": (ag.softmax, lambda x: x.softmax(-1)),
    "log_softmax": (lambda x: ag.log_softmax(x, 0), lambda x: x.log_softmax(0)),
    "row": _both(lambda x: x[-1]),
    "gather": _both(lambda x: x[..., [0, 0, -1]]),
    "swap": _both(lambda x: x.swapaxes(0, -1)),
}
STEPS = UNARY | BINARY | ALONG_AXES | {"matmul": _both(lambda a, b: a @ b)}
# The steps that two libraries may round differently.
INEXACT = {"exp", "log", "log1p", "sqrt", "sin", "cos", "arctan", "tanh", "sigmoid", "softplus"}
INEXACT |= {"cube", "sum", "mean", "cumsum", "softmax", "log_softmax", "matmul"}


@dataclass
class Graph:
    inputs: list
    steps: list  # Each is a name and the positions of its operands among inputs and earlier steps.
    weights: dict  # The result is a weighted sum of the values at these positions.

    def function(self, *inputs):
        values = list(inputs)
        with np.errstate(all="ignore"):
            for name, operands in self.steps:
                values.append(STEPS[name][0](*[values[i] for i in operands]))
            terms = [values[i] * weight for i, weight in self.weights.items()]
            return sum(term.sum() if np.ndim(term) else term for term in terms)


def random_graph(seed, stretch=1):
    """`stretch` multiplies each length that is not 1."""
    rng = random.Random(seed)
    special = rng.choice([[], ROUND, ROUND, ROUND + EXTREME])

    def numbers(shape, special):
        drawn = [
            rng.choice(special) if special and rng.random() < 0.3 else rng.gauss(0, 1)
            for _ in np.ndindex(shape)
        ]
        return np.reshape(drawn, shape) if shape else drawn[0]

    choices = [()] if seed % 4 == 0 else SHAPES  # A quarter of the graphs hold floats alone.
    choices = [tuple(n * stretch if n > 1 else n for n in shape) for shape in choices]
    inputs = [numbers(rng.choice(choices), special) for _ in range(rng.randint(1, 4))]
    samples = [np.ones(np.shape(x)) for x in inputs]
    steps, length = [], rng.randint(3, 14)
    while len(steps) < length:
        kinds = rng.choices([UNARY, BINARY, ALONG_AXES, ["matmul"]], [4, 6, 3, 1])[0]
        name = rng.choice(list(kinds))
        arity = 1 if kinds in (UNARY, ALONG_AXES) else 2
        operands = [int(len(samples) * rng.random() ** 0.6) for _ in range(arity)]
        if kinds not in (UNARY, BINARY) and not all(samples[i].ndim for i in operands):
            continue
        try:
            with np.errstate(all="ignore"):
                shape = np.shape(STEPS[name][0](*[samples[i] for i in operands]))
        except ValueError:  # The shapes do not fit.
            continue
        samples.append(np.ones(shape))
        steps.append((name, operands))
    ends = [len(samples) - 1, rng.randrange(len(samples))]
    return Graph(inputs, steps, {i: numbers(samples[i].shape, []) for i in ends})


def _in_pytorch(graph, noise):
    """The value and all the gradients, in one row. `noise` stands in for rounding errors."""
    rng = np.random.default_rng(0)

    def shaken(x):
        return x * torch.tensor(1 + noise * rng.uniform(-1, 1, x.shape)) if noise else x

    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in graph.inputs]
    values = list(leaves)
    for name, operands in graph.steps:
        args = [values[i] for i in operands]
        if name in UNARY or name in BINARY:
            args = [x.clone() for x in torch.broadcast_tensors(*args)]
            for x in args:
                x.register_hook(shaken)
        result = STEPS[name][1](*args)
        values.append(shaken(result) if name in INEXACT else result)
    weights = {i: torch.tensor(w, dtype=torch.float64) for i, w in graph.weights.items()}
    total = sum((values[i] * weight).sum() for i, weight in weights.items())
    gradients = torch.autograd.grad(total, leaves, materialize_grads=True)
    return torch.cat([x.detach().ravel() for x in (total, *gradients)]).numpy()


def check(graph, value, gradients):
    """Assert agreement with PyTorch. Return how many numbers were compared, and how many exist.

    Left out are numbers that rounding decides, and gradients that PyTorch cannot define (NaN).
    """
    assert [np.shape(g) for g in gradients] == [np.shape(x) for x in graph.inputs]
    ours = np.concatenate([np.ravel(x) for x in (value, *gradients)])
    theirs = _in_pytorch(graph, 0.0)
    compared = ~np.isnan(theirs)
    compared[0] = True
    agree = np.isclose(ours, theirs, 1e-7, 1e-9, equal_nan=True)
    if not agree[compared].all():
        for noise in (1e-14, -1e-14):
            shaken = _in_pytorch(graph, noise)
            compared &= np.isclose(shaken, theirs, 1e-7, 1e-9, equal_nan=True)
    assert agree[compared].all(), f"{graph}\nours:    {ours}\nPyTorch: {theirs}"
    return compared.sum(), compared.size
