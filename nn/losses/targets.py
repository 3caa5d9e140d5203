"""Conversion and validation of the arguments that losses and metrics share."""

from typing import Any, Literal

import numpy as np

import autograd as ag
from autograd import Node
from autograd.core.arrays import FLOAT64, Array, Shape, as_real_array, get_shape
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.ops.checks import require

type Reduction = Literal["mean", "sum", "none"]


def check_reduction(reduction: str) -> None:
    """Raise ValueError unless `reduction` is a `Reduction`."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def get_payload(x: object) -> Any:
    """Return the float, array or tracer that a node holds, or `x` itself if it is not a node."""
    return x.get_state().payload if isinstance(x, Node) else x


def convert_target(target: ArrayLike, prediction: object) -> Any:
    """Return `target` as an operand with the dtype of `prediction`, so float32 is not promoted."""
    dtype = getattr(prediction, "dtype", FLOAT64)
    target = as_operand(target) if isinstance(target, (list, tuple)) else target
    if not isinstance(target, Operand):
        # No copy is needed, since a graph makes its own.
        return as_real_array(target).astype(dtype, order="C", copy=False)
    return target if target.is_node or target.dtype == dtype else ag.astype(target, dtype)


def reshape_target[T: (Array, Node)](target: T, prediction: object) -> T:
    """Return `target` in the shape of `prediction`. Only a trailing axis of size 1 may differ."""
    expected: Shape = get_shape(prediction)
    actual: Shape = get_shape(target)
    if expected == actual:
        return target
    if expected == (*actual, 1) or actual == (*expected, 1):
        reshaped: T = target.reshape(expected)
        return reshaped
    raise ValueError(
        f"prediction has shape {expected}, but target has shape {actual}: pass one target for "
        "each output, or use cross_entropy for class indices"
    )


def format_first_invalid(is_valid: Array, values: Array | float) -> str:
    """Format the first of `values` for which `is_valid` is false, for an error message."""
    return f"{np.asarray(values)[~is_valid].flat[0]:.9g}"


def require_probabilities(target: object) -> None:
    """Raise ValueError unless all of `target` is in [0, 1]. Compiled code checks it too."""
    values = get_payload(target)
    require((values >= 0.0) & (values <= 1.0), _make_range_error, values)


def _make_range_error(is_valid: Array, target: Array | float) -> Exception:
    return ValueError(
        f"target must lie between 0 and 1, not {format_first_invalid(is_valid, target)}: "
        "for classes -1 and 1, pass (y + 1) / 2"
    )
