"""Operations that move or convert elements without computing new ones."""

from autograd.ops.shapes.assembly import (
    concatenate,
    concatenate_operation,
    index_axis,
    stack,
    stack_operation,
)
from autograd.ops.shapes.batching import align_ranks, batch_all, broadcast_batch
from autograd.ops.shapes.casts import (
    astype,
    astype_operation,
    identity,
    stop_gradient,
    to_weak_scalar,
)
from autograd.ops.shapes.views import (
    broadcast_like,
    broadcast_operation,
    broadcast_to,
    expand_dims,
    move_axis,
    pad_rank,
    ravel,
    reshape,
    reshape_operation,
    squeeze,
    swapaxes,
    transpose,
    transpose_operation,
)

# fmt: off
__all__ = [
    "align_ranks", "astype", "astype_operation", "batch_all", "broadcast_batch", "broadcast_like",
    "broadcast_operation", "broadcast_to", "concatenate", "concatenate_operation", "expand_dims",
    "identity", "index_axis", "move_axis", "pad_rank", "ravel", "reshape", "reshape_operation",
    "squeeze", "stack", "stack_operation", "stop_gradient", "swapaxes", "to_weak_scalar",
    "transpose", "transpose_operation",
]
# fmt: on
