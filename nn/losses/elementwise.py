"""Applies and reduces a loss that pairs each prediction with one target."""

from collections.abc import Callable, Sequence

import numpy as np

import autograd as ag
from autograd import Value
from autograd.core.arrays import Numeric, get_shape
from autograd.core.operands import ArrayLike, as_operand
from autograd.ops.shapes import to_weak_scalar
from nn.losses.targets import Reduction, check_reduction, convert_target, reshape_target

# `kernel(prediction, target)` returns the loss of each element.
type LossKernel = Callable[[Numeric, Numeric], Numeric]


def compute_elementwise_loss(
    name: str, kernel: LossKernel, prediction: ArrayLike, target: ArrayLike, reduction: Reduction
) -> object:
    """Validate the arguments, apply `kernel` in a scope called `name`, and reduce the result."""
    check_reduction(reduction)
    elements = list(prediction) if isinstance(prediction, (list, tuple)) else [prediction]
    with ag.scope(name):
        if elements and all(isinstance(element, Value) for element in elements):
            if isinstance(prediction, Value):
                return _compute_scalar_losses(kernel, elements, target, shape=())[0]
            losses = _compute_scalar_losses(kernel, elements, target, shape=(len(elements),))
            if reduction == "none":
                return losses
            return ag.dot(losses, [1 / len(losses) if reduction == "mean" else 1.0] * len(losses))
        outputs = as_operand(prediction)
        if 0 in (shape := get_shape(outputs)):
            raise ValueError(f"{name} needs at least one prediction, but got shape {shape}")
        loss = kernel(outputs, reshape_target(convert_target(target, outputs), outputs))
        return loss if reduction == "none" else getattr(ag, reduction)(loss)


def _compute_scalar_losses(
    kernel: LossKernel, values: Sequence[ArrayLike], target: ArrayLike, shape: tuple[int, ...]
) -> list[Value]:
    """Apply `kernel` to each `Value` separately, so that a scalar graph stays scalar."""
    targets = reshape_target(convert_target(target, None), np.empty(shape)).ravel()
    return [kernel(value, to_weak_scalar(t)) for value, t in zip(values, targets, strict=True)]
