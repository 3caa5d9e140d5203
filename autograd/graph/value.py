"""`Value`: one number in the graph."""

from typing import SupportsFloat

import numpy as np

from autograd.core.arrays import FLOAT64, NUMBERS, Numeric
from autograd.core.operands import NO_PARAMS, Operand, Params
from autograd.graph.mixin import NodeMixin
from autograd.graph.node import Node
from autograd.ops.shapes import to_weak_scalar


class Value(NodeMixin[float, "Value"], Node[float]):
    """A float that records how it was computed, so that `backward` can differentiate it.

    Args:
        data: A real number.
        label: The name that pictures show.
        requires_grad: Whether `backward` computes its gradient. If false, it is a constant.
    """

    # The operands have slots of their own, because a tuple for each node would double the garbage
    # collector's work. With more than two operands, each slot holds a tuple of half of them.
    __slots__ = ("_left", "_left_input", "_right", "_right_input")
    _left: Numeric
    _right: Numeric
    _left_input: Numeric
    _right_input: Numeric
    shape, size, dtype, is_weak_scalar, params = (), 1, FLOAT64, True, NO_PARAMS

    def __init__(
        self, data: SupportsFloat, label: str | None = None, requires_grad: bool = True
    ) -> None:
        self.initialize(
            data if type(data) is float else self.to_payload(data), label, requires_grad
        )

    def to_payload(self, data: object) -> Numeric:
        """Convert `data` to a float. Raise `TypeError` unless it is one real number."""
        if isinstance(data, NUMBERS):
            return float(data)
        self._reject_node(data)
        if isinstance(data, Operand) and data.shape == ():
            return data if data.is_weak_scalar else to_weak_scalar(data)
        if isinstance(data, np.ndarray) and data.shape == () and data.dtype.kind in "fiub":
            return float(data)
        raise TypeError(
            f"a Value holds one real number, not {data!r:.60}: convert it to a float, "
            "or use Tensor for an array"
        )

    def _set_operands(
        self, parents: tuple[Node, ...], inputs: tuple[Numeric, ...], params: Params
    ) -> None:
        if not parents:
            self._left = self._right = self._left_input = self._right_input = None
            return
        self._left, self._right = _pack_slots(parents)
        self._left_input, self._right_input = _pack_slots(inputs)

    @property
    def parents(self) -> tuple[Node, ...]:  # type: ignore[override]
        """The operands, in order, with repeats and constants."""
        return _unpack_slots(self._left, self._right)

    @property
    def saved_inputs(self) -> tuple[Numeric, ...]:  # type: ignore[override]
        """The payloads that `parents` had in the forward pass."""
        return _unpack_slots(self._left_input, self._right_input)

    def __repr__(self) -> str:
        label = "" if self.label is None else f", label={self.label!r}"
        return f"Value(data={self.payload}, grad={self.get_grad_payload()}{label})"


Node.scalar_class = Value


def _pack_slots(items: tuple[Numeric, ...]) -> tuple[Numeric, ...]:
    middle = len(items) // 2
    return (*items, None)[:2] if len(items) <= 2 else (items[:middle], items[middle:])


def _unpack_slots(left: Numeric, right: Numeric) -> tuple[Numeric, ...]:
    if type(left) is tuple:
        return (*left, *right)
    return (left, right) if right is not None else () if left is None else (left,)
