"""A method call written for PyTorch gives PyTorch's result, or an error with a suggestion."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import autograd as ag

X = np.random.default_rng(0).normal(size=(3, 3))


@pytest.mark.parametrize(
    "f",
    [
        lambda t: t.where(t > 0, 9.0),
        lambda t: t.where(t > t.T, 2 * t[0]),
        lambda t: t.transpose(1, 0),
        lambda t: t.transpose(-1, -2),
        lambda t: t.norm(),
        lambda t: t.norm(1, -1, True),
        lambda t: t[0].norm(3),
        lambda t: t.sum(1, True),
        lambda t: t.logsumexp(0, True),
        lambda t: t.diagonal(1, 1, 0),
        lambda t: t.clip(-0.5, 0.5).softmax(0).cumsum(1).flatten(),
    ],
)
def test_same_spelling_gives_the_same_value_and_gradient(f):
    leaf = torch.tensor(X, requires_grad=True)
    expected = f(leaf)
    expected.sin().sum().backward()

    def compute_value_and_gradient(x):
        return ag.vjp(f, x)[0], ag.grad(lambda t: f(t).sin().sum())(x)

    program = ag.compile(compute_value_and_gradient, -X)
    for value, gradient in compute_value_and_gradient(X), program(X):
        assert_allclose(value, expected.detach().numpy(), 1e-12)
        assert_allclose(gradient, leaf.grad.numpy(), 1e-12, 1e-15)


def test_where_selects_the_receiver():
    t = ag.Tensor([-1, 0, 2])
    assert t.where(t > 0, 9.0).data.tolist() == [9, 9, 2]
    assert ag.Value(-1).where(False, 9.0).data == 9


@pytest.mark.parametrize(
    ("f", "suggestion"),
    [
        (lambda t: t.transpose(-2, -1), r"swapaxes\(-2, -1\)"),
        (lambda t: ag.transpose(t, 0, 1), r"swapaxes\(0, 1\)"),
        (lambda t: t[None].transpose(1, 0), r"swapaxes\(1, 0\)"),
        (lambda t: t.repeat(2, 1), "np.tile"),
        (lambda t: t[0].repeat(2), "np.tile"),
        (lambda t: t.norm(1), r"ravel\(\).norm\(1\)"),
        (lambda t: t.norm(np.inf, (0, 1)), "ord=inf"),
        (lambda t: t.std(False), "ddof="),
        (lambda t: t.var(True), "ddof="),
    ],
)
def test_ambiguous_spelling_is_an_error(f, suggestion):
    with pytest.raises((TypeError, ValueError), match=suggestion):
        f(ag.Tensor(X))
    with pytest.raises((TypeError, ValueError), match=suggestion):
        ag.compile(f, ag.Tensor(X))


def test_unambiguous_spellings_follow_numpy():
    t = ag.Tensor(X)
    assert_allclose(t.transpose((-2, -1)).data, X)
    assert_allclose(t.repeat(2, axis=1).data, X.repeat(2, 1))
    assert_allclose(t.norm(ord=1).data, np.linalg.norm(X, 1))
    assert_allclose(ag.compile(lambda x: x.repeat(2, 1), X)(X), X.repeat(2, 1))
