"""Helpers for batching rules, which get each batched argument with its batch axis first."""

from autograd.core.arrays import Numeric, get_shape
from autograd.core.batching import BatchedCall
from autograd.ops.shapes.views import broadcast_operation, pad_rank


def broadcast_batch(x: Numeric, size: int) -> Numeric:
    """Return `size` copies of `x` along a new first axis."""
    return broadcast_operation.bind(x, shape=(size, *get_shape(x)))


def batch_all(call: BatchedCall) -> list[Numeric]:
    """Return the arguments, with the batch axis added to those that lack it."""
    pairs = zip(call.args, call.is_batched, strict=True)
    return [x if is_batched else broadcast_batch(x, call.size) for x, is_batched in pairs]


def align_ranks(call: BatchedCall) -> list[Numeric]:
    """Return the arguments, padded so that they broadcast as their examples would."""
    pairs = list(zip(call.args, call.is_batched, strict=True))
    ndim = max([len(get_shape(x)) - is_batched for x, is_batched in pairs])
    return [pad_rank(x, ndim) if is_batched else x for x, is_batched in pairs]
