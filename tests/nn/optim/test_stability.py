"""Finite gradients never give NaN weights, on any of the paths that run an update."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd as ag
import nn

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")

CASES = [
    ("SGD", {"momentum": 0.9, "dampening": 1.0}),
    ("Adam", {"eps": 0}),
    ("Adam", {"eps": 1e-50, "amsgrad": True}),
    ("AdamW", {"betas": (0, 0)}),
    ("RMSprop", {"eps": 0, "alpha": 0}),
    ("RMSprop", {"centered": True, "alpha": 0.5}),
    ("RMSprop", {"centered": True, "alpha": 0.7, "momentum": 0.9, "eps": 0}),
    ("Adagrad", {"eps": 0}),
]
each_optimizer = pytest.mark.parametrize(("name", "options"), CASES, ids=str)
# Zero, squares that underflow or overflow in float32, and constants whose variance rounds below 0.
GRADIENTS = np.array([0, 1e-30, -1e-21, 1e25, *np.linspace(0.1, 3, 12)])


@each_optimizer
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("backend", ["NumPy", "native loop", "compiled"])
def test_constant_gradients_keep_weights_finite(name, options, dtype, backend):
    gradient = np.tile(GRADIENTS, 1024 if backend == "native loop" else 1).astype(dtype)
    parameter = nn.Parameter(np.ones_like(gradient))
    optimizer = getattr(nn, name)([parameter], **options)

    def take_step(gradient):
        parameter.grad = gradient
        optimizer.step()

    step = ag.compile(take_step, gradient) if backend == "compiled" else take_step
    for _ in range(120):
        step(gradient)
    assert np.isfinite(parameter.data).all()
    assert parameter.dtype == dtype
    assert parameter.data[0] == pytest.approx(1, abs=0.01)  # Only AdamW's decay moves it.


@each_optimizer
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-(2.0**90), 2.0**90, width=32), min_size=1, max_size=8))
def test_gradient_sequences_keep_weights_finite(name, options, gradients):
    parameters = nn.Parameter(np.ones(1, "float32")), ag.Value(1)
    optimizer = getattr(nn, name)(parameters, **options)
    for gradient in gradients * 2:
        for parameter in parameters:
            parameter.grad = gradient
        optimizer.step()
    assert np.isfinite([parameter.item() for parameter in parameters]).all()


@pytest.mark.parametrize(("name", "options"), CASES[1:], ids=str)
def test_nan_gradient_is_not_hidden(name, options):
    parameter = ag.Tensor([1.0])
    parameter.grad = np.nan
    getattr(nn, name)([parameter], **options).step()
    assert np.isnan(parameter.item())


def test_rmsprop_rejects_alpha_that_makes_the_average_negative():
    with pytest.raises(ValueError, match="alpha must lie between 0 and 1"):
        nn.RMSprop([ag.Value(1)], alpha=1.5)
