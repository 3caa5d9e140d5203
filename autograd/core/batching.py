"""The argument of an operation's batching rule, which `vmap` calls."""

from collections.abc import Sequence
from typing import NamedTuple

from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.core.operation import Operation


class BatchedCall(NamedTuple):
    """A call of `op` in which each batched argument has `size` examples along its axis 0."""

    op: Operation
    args: Sequence[Numeric]
    is_batched: Sequence[bool]
    size: int

    def get_example_shape(self, index: int) -> Shape:
        """Return the shape of one example of `args[index]`."""
        return get_shape(self.args[index])[self.is_batched[index] :]
