"""Run-time checks of values. A check is an operation, so compiled programs perform it too."""

from collections.abc import Callable

import numpy as np

from autograd.core.array_type import WEAK_BOOL
from autograd.core.arrays import Numeric
from autograd.core.batching import BatchedCall
from autograd.core.operation import define
from autograd.core.traits import Category, Function
from autograd.ops.shapes import align_ranks, broadcast_batch


def _check_all(is_valid: Numeric, *values: Numeric, explain: Function) -> bool:
    if np.count_nonzero(is_valid) != np.size(is_valid):
        raise explain(np.asarray(is_valid), *values)
    return True


def _batch_check(call: BatchedCall, explain: Function) -> Numeric:
    """Check all examples at once. `explain` reads `values` at the elements that are invalid."""
    (is_valid, *values), is_batched = align_ranks(call), call.is_batched[0]
    return call.op(
        is_valid if is_batched else broadcast_batch(is_valid, call.size), *values, explain=explain
    )


require_operation = define(
    "require",
    _check_all,
    category=Category.CHECK,
    infer_type=lambda *types, explain: WEAK_BOOL,
    batch=_batch_check,
    accepts_masks=True,
)


def require(is_valid: Numeric, explain: Callable[..., Exception], *values: Numeric) -> None:
    """Raise an exception unless every element of `is_valid` is true.

    Args:
        is_valid: A bool or a mask, which may be traced.
        explain: `explain(is_valid, *values)` returns the exception. It gets arrays, never tracers.
        *values: The operands that the message needs.
    """
    if type(is_valid) is np.ndarray:
        _check_all(is_valid, *values, explain=explain)
    else:
        require_operation(is_valid, *values, explain=explain)
