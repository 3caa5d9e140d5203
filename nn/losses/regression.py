"""Losses for real-valued targets."""

from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.core import eager_jit
from autograd.core.arrays import Numeric
from autograd.core.operands import ArrayLike
from autograd.ops import elementwise as ew
from nn.core.arguments import check_positive
from nn.losses.elementwise import compute_elementwise_loss
from nn.losses.targets import Reduction


def mse_loss(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean"
) -> Tensor | Any:
    """Return the squared error, `(prediction - target) ** 2`.

    Args:
        prediction: A tensor, an array, a `Value` or a list of `Value`s.
        target: The true values, in the shape of `prediction`. `(N,)` matches `(N, 1)`.
        reduction: "mean", "sum", or "none" for the loss of each element.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.
    """
    return compute_elementwise_loss(
        "mse_loss", lambda p, t: (p - t) ** 2.0, prediction, target, reduction
    )


def l1_loss(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean"
) -> Tensor | Any:
    """Return the absolute error, `abs(prediction - target)`.

    Args:
        prediction: A tensor, an array, a `Value` or a list of `Value`s.
        target: The true values, in the shape of `prediction`. `(N,)` matches `(N, 1)`.
        reduction: "mean", "sum", or "none" for the loss of each element.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.
    """
    return compute_elementwise_loss(
        "l1_loss", lambda p, t: abs(p - t), prediction, target, reduction
    )


@eager_jit.compile_after_warmup
def _huber_kernel(error: Numeric, delta: Numeric) -> Numeric:
    clipped = ag.clip(error, -delta, delta)
    return clipped * (error - 0.5 * clipped)


def _huber_vjp(g: Numeric, out: Numeric, error: Numeric, delta: Numeric) -> Numeric:
    return g * ag.clip(error, -delta, delta)


_huber = ew.define_elementwise(
    "huber", _huber_kernel, _huber_kernel, _huber_vjp, None, is_composite=True
)


def huber_loss(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor | Any:
    """Return half the squared error up to `delta`, continued linearly beyond it.

    Args:
        prediction: A tensor, an array, a `Value` or a list of `Value`s.
        target: The true values, in the shape of `prediction`. `(N,)` matches `(N, 1)`.
        reduction: "mean", "sum", or "none" for the loss of each element.
        delta: The positive absolute error at which the loss becomes linear.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.
    """
    delta = check_positive(delta, "delta")
    return compute_elementwise_loss(
        "huber_loss", lambda p, t: _huber(p - t, delta), prediction, target, reduction
    )
