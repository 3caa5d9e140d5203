"""The methods of `Value` and `Tensor` that need the modules above node.py.

They are dispatch by mode, in-place operators, copying and pickling.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, overload

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.mode import get_current_mode
from autograd.core.operands import ArrayLike, Params
from autograd.core.operation import Operation
from autograd.graph import pickling
from autograd.graph.active_transforms import is_being_differentiated, reject_if_differentiated
from autograd.graph.backward import run_backward
from autograd.graph.dispatch import propagate, record
from autograd.graph.node import Node
from autograd.ops import elementwise as ew
from autograd.ops.shapes import identity


class UnaryOperator[Result](Protocol):
    """The type of a bound method that takes no arguments."""

    def __call__(self) -> Result: ...


class BinaryOperator[Result](Protocol):
    """The type of a bound operator: `Value + float` is a `Value`, but `Value + array` is not."""

    @overload
    def __call__(self, other: float | Result, /) -> Result: ...
    @overload
    def __call__(self, other: ArrayLike, /) -> Numeric: ...


def _make_in_place_operator(op: Operation, symbol: str) -> Callable[[Node, ArrayLike], Numeric]:
    def assign(self: Node, other: ArrayLike) -> Numeric:
        if self.operation is None and self.requires_grad and not get_current_mode().grad_enabled:
            self.data = op(self, other).data
            return self
        if self.is_parameter:
            if not self.requires_grad:
                reject_if_differentiated(other, f"`{symbol}=`", f"write `p = p {symbol} x`")
                self.data = op(self.detach(), other).data
                return self
            raise RuntimeError(
                f"`{symbol}=` would replace this parameter with a new node that no optimiser "
                f"updates. Update it inside `with no_grad():`, or write `p.data {symbol}= ...`"
            )
        return NotImplemented  # Python then creates a node and rebinds the name, as for a float.

    return assign


class NodeMixin[Data, Result](Node[Data]):
    """Completes `Node`. `Result` is the class of the nodes that its operators return."""

    __slots__ = ()

    if TYPE_CHECKING:
        __add__: BinaryOperator[Result]
        __radd__: BinaryOperator[Result]
        __sub__: BinaryOperator[Result]
        __rsub__: BinaryOperator[Result]
        __mul__: BinaryOperator[Result]
        __rmul__: BinaryOperator[Result]
        __truediv__: BinaryOperator[Result]
        __rtruediv__: BinaryOperator[Result]
        __pow__: BinaryOperator[Result]
        __rpow__: BinaryOperator[Result]
        __neg__: UnaryOperator[Result]
        exp: UnaryOperator[Result]
        log: UnaryOperator[Result]
        relu: UnaryOperator[Result]
        sigmoid: UnaryOperator[Result]
        tanh: UnaryOperator[Result]

    def apply_operation(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """Return the node for `op(*args, **params)`, where `args` contains `self`."""
        return record(op, args, params)

    @np.errstate(all="ignore")
    def _run_backward(self, seed: Numeric) -> None:
        run_backward(self, seed, propagate)

    __iadd__ = _make_in_place_operator(ew.add, "+")
    __isub__ = _make_in_place_operator(ew.sub, "-")
    __imul__ = _make_in_place_operator(ew.mul, "*")
    __itruediv__ = _make_in_place_operator(ew.div, "/")
    __ipow__ = _make_in_place_operator(ew.power, "**")

    def __reduce__(self) -> tuple[object, ...]:
        reject_if_differentiated(self, "pickling", "pickle its .detach() or its .data")
        return pickling.reduce_node(self)

    def __copy__(self) -> Numeric:
        if is_being_differentiated(self):  # A new leaf would make the derivative 0.
            return identity(self)
        return pickling.copy_node(self, self.parents)

    def __deepcopy__(self, memo: dict[int, object]) -> Numeric:
        return identity(self) if is_being_differentiated(self) else pickling.copy_graph(self, memo)
