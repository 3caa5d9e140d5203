"""Losses for binary and multi-label classification."""

from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import eager_jit
from autograd.core.arrays import Array, Numeric
from autograd.core.operands import ArrayLike
from autograd.ops import elementwise as ew
from autograd.ops.checks import require
from nn.losses.elementwise import compute_elementwise_loss
from nn.losses.targets import Reduction, format_first_invalid, get_payload, require_probabilities


def hinge_loss(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean"
) -> Tensor | Any:
    """Return `max(0, 1 - target * prediction)`.

    Args:
        prediction: Scores, as a tensor, an array, a `Value` or a list of `Value`s.
        target: The classes -1 and 1, in the shape of `prediction`. `(N,)` matches `(N, 1)`.
        reduction: "mean", "sum", or "none" for the loss of each element.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.

    Raises:
        ValueError: The shapes differ, or a target is neither -1 nor 1.
    """
    return compute_elementwise_loss("hinge_loss", _hinge_kernel, prediction, target, reduction)


def _hinge_kernel(score: Numeric, target: Numeric) -> Numeric:
    signs = get_payload(target)
    require(abs(signs) == 1.0, _make_sign_error, signs)
    return ag.relu(1.0 - target * score)


def _make_sign_error(is_valid: Array, target: Array | float) -> Exception:
    return ValueError(
        f"hinge_loss takes targets -1 and 1, not {format_first_invalid(is_valid, target)}: "
        "for classes 0 and 1, pass 2 * y - 1"
    )


def _compute_log_likelihoods(p: Numeric) -> tuple[Numeric, Numeric]:
    # As in PyTorch, the logarithms are clamped at -100, which keeps the loss finite.
    with np.errstate(divide="ignore"):
        return ag.maximum(ag.log(p), -100.0), ag.maximum(ag.log1p(-p), -100.0)


@eager_jit.compile_always
def _probability_kernel(p: Numeric, t: Numeric) -> Numeric:
    log_positive, log_negative = _compute_log_likelihoods(p)
    return (t - 1.0) * log_negative - t * log_positive


@eager_jit.compile_always
def _logit_kernel(x: Numeric, t: Numeric) -> Numeric:
    slope = (x > 0.0) - t  # Where it is 0, the mask gives an infinite logit a loss of 0, not NaN.
    return slope * ew.apply_mask(x, slope != 0.0) + ag.log1p(ag.exp(-abs(x)))


# fmt: off
_binary_cross_entropy = ew.define_elementwise(
    "binary_cross_entropy", _probability_kernel, _probability_kernel,
    lambda g, out, p, t: g * (p - t) / ag.maximum(p * (1.0 - p), 1e-12),
    lambda g, out, p, t: -g * ew.sub(*_compute_log_likelihoods(p)), is_composite=True)
_binary_cross_entropy_with_logits = ew.define_elementwise(
    "binary_cross_entropy_with_logits", _logit_kernel, _logit_kernel,
    lambda g, out, x, t: g * (ag.sigmoid(x) - t),  # y - t
    lambda g, out, x, t: -g * x, is_composite=True)
# fmt: on


def binary_cross_entropy(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean"
) -> Tensor | Any:
    """Return `-target * log(prediction) - (1 - target) * log(1 - prediction)`.

    Args:
        prediction: Probabilities, as a tensor, an array, a `Value` or a list of `Value`s.
        target: Values in [0, 1], in the shape of `prediction`. `(N,)` matches `(N, 1)`.
        reduction: "mean", "sum", or "none" for the loss of each element.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.

    Raises:
        ValueError: The shapes differ, or a prediction or target is outside [0, 1].
    """

    def checked_kernel(p: Numeric, t: Numeric) -> Numeric:
        require_probabilities(t)
        x = get_payload(p)
        require(((x >= 0.0) & (x <= 1.0)) | (x != x), _make_probability_error, x)
        return _binary_cross_entropy(p, t)

    name = "binary_cross_entropy"
    return compute_elementwise_loss(name, checked_kernel, prediction, target, reduction)


def _make_probability_error(is_valid: Array, prediction: Array | float) -> Exception:
    return ValueError(
        "binary_cross_entropy expected predictions between 0 and 1, got "
        f"{format_first_invalid(is_valid, prediction)}: end the model with Sigmoid, or use "
        "binary_cross_entropy_with_logits"
    )


def binary_cross_entropy_with_logits(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean"
) -> Tensor | Any:
    """Return the binary cross-entropy of `sigmoid(prediction)`, stably for any magnitude.

    Args:
        prediction: Logits, as a tensor, an array, a `Value` or a list of `Value`s.
        target: Values in [0, 1], in the shape of `prediction`. `(N,)` matches `(N, 1)`.
        reduction: "mean", "sum", or "none" for the loss of each element.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.

    Raises:
        ValueError: The shapes differ, or a target is outside [0, 1].
    """

    def checked_kernel(x: Numeric, t: Numeric) -> Numeric:
        require_probabilities(t)
        return _binary_cross_entropy_with_logits(x, t)

    name = "binary_cross_entropy_with_logits"
    return compute_elementwise_loss(name, checked_kernel, prediction, target, reduction)
