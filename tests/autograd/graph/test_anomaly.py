"""`detect_anomaly` accepts an infinity that the user wrote, and reports those that arise."""

from math import inf

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import autograd as ag
import nn
from autograd import Tensor, Value

SCORES = np.arange(9.0).reshape(3, 3) / 4
IS_FUTURE = np.triu(np.ones((3, 3), bool), 1)
ADDITIVE_MASK = np.where(IS_FUTURE, -inf, 0.0)


@pytest.mark.parametrize(
    "apply_mask",
    [
        lambda scores: ag.where(IS_FUTURE, -inf, scores),
        lambda scores: scores + ADDITIVE_MASK,
        lambda scores: scores + Tensor(ADDITIVE_MASK),
        lambda scores: ((2 * scores + ADDITIVE_MASK).T / 2).reshape(9).reshape(3, 3).T,
        lambda scores: ag.minimum(scores, np.where(IS_FUTURE, -inf, inf)),
        lambda scores: (scores + ADDITIVE_MASK).log_softmax(-1),
        lambda scores: ag.concatenate([scores, np.full((3, 1), -inf)], 1)[:, :3] + ADDITIVE_MASK,
    ],
)
@pytest.mark.parametrize("is_masked_outside", [False, True])
def test_a_masked_softmax_does_not_raise(apply_mask, is_masked_outside):
    scores = Tensor(SCORES)
    masked = apply_mask(scores) if is_masked_outside else None
    with ag.detect_anomaly():
        masked = apply_mask(scores) if masked is None else masked
        ((masked * 1.0).softmax(-1) * SCORES).sum().backward()
    expected = torch.tensor(SCORES, requires_grad=True)
    probabilities = (expected + torch.tensor(ADDITIVE_MASK)).softmax(-1)
    (probabilities * torch.tensor(SCORES)).sum().backward()
    assert_allclose(scores.grad, expected.grad, atol=1e-12)


def test_infinite_bounds_and_masked_logits_do_not_raise():
    with ag.detect_anomaly():
        assert ag.grad(lambda x: ag.maximum(x + -inf, x))(2.0) == 1
        assert ag.grad(lambda x: ag.sqrt(x * x) + 0 * ag.sqrt(x - 2))(2.0) == 1
        assert ag.hessian(lambda x: ag.where(x > 0, ag.sqrt(x), x * x))(0.0) == 2
        gradient = ag.grad(lambda z: nn.cross_entropy(z + ADDITIVE_MASK, [0, 1, 2]))(SCORES)
    assert (gradient[IS_FUTURE] == 0).all()


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: (Tensor([-inf, 1000.0])).exp(), r"exp.*inf at index \[1\]"),
        (lambda: Tensor([[-inf, 0.0], [1e308, 1e308]]).sum(1), r"sum.*inf at index \[1\]"),
        (lambda: (Tensor(SCORES) + ADDITIVE_MASK).softmax(-1).log(), "log.*-inf"),
        (lambda: (Tensor(SCORES) + -inf).softmax(-1), "softmax.*nan"),
        (lambda: (Tensor(SCORES) + ADDITIVE_MASK) * 0, "mul.*nan"),
        (lambda: nn.Parameter([inf]) + 1, "add.*inf"),
        (lambda: Value(1.0) / 0, "div.*inf"),
        (lambda: ag.grad(lambda x: ag.cos(ag.sqrt(x)))(0.0), "gradient of sqrt.*nan"),
    ],
)
def test_overflow_and_nan_raise(compute, message):
    with ag.detect_anomaly(), pytest.raises(FloatingPointError, match=message):
        compute()


def test_an_overflow_from_before_the_block_raises():
    overflowed = Value(1000.0).exp() * 2
    with ag.detect_anomaly(), pytest.raises(FloatingPointError, match=r"add.*inf"):
        overflowed + 1
