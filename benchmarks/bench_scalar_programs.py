"""A compiled scalar network against a CasADi SX function.

The work is the value and gradient of the hinge loss of a 2-16-16-1 ReLU network on 100 moons
points, written once with bare operators and run on `Value`s and on CasADi's SX. Building is
everything up to a callable, with no cached plan. CasADi is called through its buffer interface,
which is its fastest.
"""

from functools import partial

import casadi
import numpy as np

import autograd as ag
import nn
from autograd.compiler.planning.plan import make_plan
from benchmarks.casadi_functions import build_casadi_function
from benchmarks.harness import compare_speed

X, Y = nn.datasets.moons(100, seed=0)
POINTS = list(zip(X.tolist(), (2.0 * Y - 1).tolist(), strict=True))
WEIGHTS = np.random.default_rng(0).uniform(-1, 1, 337)


def compute_moons_loss(weights, relu):
    total = 0.0
    for inputs, target in POINTS:
        remaining = iter(weights)
        for size in (16, 16, 1):
            preactivations = [
                sum((next(remaining) * x for x in inputs), next(remaining)) for _ in range(size)
            ]
            inputs = [relu(z) for z in preactivations] if size > 1 else preactivations
        total = total + relu(1.0 + -target * inputs[0])
    return total * 0.01


def build_program():
    weights = [ag.Value(w) for w in WEIGHTS]

    def step():
        for weight in weights:
            weight.grad = None
        loss = compute_moons_loss(weights, ag.Value.relu)
        loss.backward()
        return loss, ag.stack([weight.grad for weight in weights])

    make_plan.cache_clear()  # No public name clears the plan cache.
    return ag.compile(step)


def build_casadi():
    loss = partial(compute_moons_loss, relu=lambda z: casadi.fmax(z, 0))
    return build_casadi_function(loss, WEIGHTS)


def measure_rows():
    yield compare_speed(
        "Scalar moons loss and gradient, a call",
        build_program(),
        {"CasADi": build_casadi()},
        target=2,
    )
    yield compare_speed(
        "Scalar moons loss and gradient, building", build_program, {"CasADi": build_casadi},
        target=1, tolerance=None, round_count=3,
    )  # fmt: skip
