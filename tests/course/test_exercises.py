"""Every exercise accepts a correct answer and rejects a plausible incorrect one."""

import re

import nbformat
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import autograd as ag
import nn
from notebooks.exercises import EXERCISES, check
from tests.course.refresh import NOTEBOOKS


def fit_circles(unit_count):
    model = nn.MLP(2, [unit_count, 1], "tanh", seed=0)
    nn.fit(
        model, *nn.datasets.circles(), loss=nn.binary_cross_entropy_with_logits, epochs=1000, seed=0
    )
    return model


def fit_digits(unit_count):
    X, t = load_digits(return_X_y=True)
    X, _, t, _ = train_test_split(X / 16, t, test_size=0.25, stratify=t, random_state=0)
    model = nn.MLP(64, [unit_count, 10], seed=0)
    schedule = nn.CosineAnnealingLR(nn.SGD(model.parameters(), lr=0.5, weight_decay=0.001), 60)
    nn.fit(model, X, t, loss=nn.cross_entropy, schedule=schedule, epochs=60, batch_size=50, seed=0)
    return model


def make_plateau(steepness):
    return lambda x: 1.5 * (ag.tanh(steepness * (x - 1)) - ag.tanh(steepness * (x - 2)))


def make_cube_root(vjp):
    return ag.primitive("cbrt", np.cbrt, vjp)


def build_sigmoid_network(init):
    return nn.MLP(2, [16] * 10 + [1], "sigmoid", init=init, seed=0)


# Each function returns (correct, incorrect).
ANSWERS = {
    "coupon": lambda: (-1.1, 1.1),
    "two routes": lambda: (2.25, 3.75),
    "tanh from parts": lambda: (lambda x: 2 / (1 + ag.exp(-2 * x)) - 1, ag.tanh),
    "four logits": lambda: ([0.25, 0.25, -0.75, 0.25], [0, 0, -1, 0]),
    "bouncing": lambda: (0.5, 0.25),
    "four of five": lambda: ([2, 2, 2, 2, 2, -7], [1, 1, 1, 1, 1, -4]),
    "opposite of xor": lambda: ([-1, 2, 1], [-1, 2, 0]),
    "three units": lambda: (fit_circles(3), fit_circles(2)),
    "relu delta": lambda: (lambda d, W, a: W.T @ d * (a > 0), lambda d, W, a: W.T @ d * a),
    "forward passes": lambda: (40, 28),
    "plateau": lambda: (make_plateau(20), make_plateau(3)),
    "twins": lambda: (384, 3840),
    "five sigmoids": lambda: (0.000977, 1 / 20),
    "rescue": lambda: (build_sigmoid_network(2.0), build_sigmoid_network(0.5)),
    "count the parameters": lambda: (4810, 4736),
    "small reader": lambda: (fit_digits(13), fit_digits(14)),
    "third derivative": lambda: (3, 2),
    "cube root": lambda: (
        make_cube_root(lambda g, out, x: g / (3 * out**2)),
        make_cube_root(lambda g, out, x: 1 / (3 * out**2)),
    ),
}


@pytest.mark.parametrize("name", EXERCISES)
def test_correct_incorrect_blank_and_invalid_answers(name, capsys):
    correct, incorrect = ANSWERS[name]()
    for answer, expected_prefix in (
        (correct, "✓"),
        (incorrect, "✗ Not yet"),
        (..., "Not answered"),
        (None, "✗"),
    ):
        check(name, answer)
        assert capsys.readouterr().out.startswith(expected_prefix)


def test_notebooks_contain_every_exercise():
    sources = "\n".join(cell.source for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells)
    assert re.findall(r'^check\("(.+?)"', sources, re.MULTILINE) == list(EXERCISES)
