"""`Tensor`: a NumPy array in the graph."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import (
    FLOAT64,
    Array,
    DType,
    Numeric,
    Shape,
    to_float_array,
    to_float_dtype,
)
from autograd.core.mode import get_current_mode
from autograd.core.operands import ArrayLike, Operand, Params, as_operand
from autograd.graph.mixin import NodeMixin
from autograd.graph.node import Node
from autograd.numpy_api.operators import Indexable
from autograd.ops.shapes import astype, broadcast_like


class _TensorOperator(Protocol):
    def __call__(self, other: ArrayLike, /) -> Tensor: ...


class Tensor(NodeMixin[Array, "Tensor"], Node[Array], Indexable):
    """An array that records how it was computed, so that `backward` can differentiate it.

    Args:
        data: An array, a number or nested lists, which are copied. Nodes in a list are stacked,
            and stay in the graph.
        label: The name that pictures show.
        requires_grad: Whether `backward` computes its gradient. If false, it is a constant.
        dtype: float32 or float64. If None, it is float64 unless `data` is a float32 array.

    Raises:
        TypeError: If `data` is itself a node, or does not hold real numbers.
    """

    __slots__ = {
        "params": "The keyword arguments of `operation`, such as an axis.",
        "parents": "The operands, in order, with repeats and constants.",
        "saved_inputs": "The payloads that `parents` had in the forward pass.",
    }
    is_weak_scalar = False

    if TYPE_CHECKING:  # Unlike a `Value`, a tensor gives its own type with any operand.
        __add__: _TensorOperator
        __radd__: _TensorOperator
        __sub__: _TensorOperator
        __rsub__: _TensorOperator
        __mul__: _TensorOperator
        __rmul__: _TensorOperator
        __truediv__: _TensorOperator
        __rtruediv__: _TensorOperator
        __pow__: _TensorOperator
        __rpow__: _TensorOperator

    def __init__(
        self,
        data: ArrayLike,
        label: str | None = None,
        requires_grad: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._reject_node(data)
        if dtype is not None:
            dtype = to_float_dtype(dtype)
        # If a list holds nodes, `as_operand` stacks them.
        source: Numeric = as_operand(data) if isinstance(data, list | tuple) else data
        if not isinstance(source, Operand):
            self.initialize(to_float_array(source, dtype), label, requires_grad)
            return
        dtype = dtype or (source.dtype if source.dtype.kind == "f" else FLOAT64)
        needs_cast = source.is_weak_scalar or source.dtype != dtype
        x: Numeric = astype(source, dtype) if needs_cast else source
        self.initialize(x.payload if isinstance(x, Node) else x.copy(), label, requires_grad)
        if isinstance(x, Node) and x.requires_grad and get_current_mode().grad_enabled:
            if not requires_grad or self.is_parameter:
                raise TypeError("these nodes would be cut out of their graph: pass their .data")
            self.operation, self.saved_output = x.operation, x.saved_output
            self._set_operands(x.parents, x.saved_inputs, x.params)

    def _set_operands(
        self, parents: tuple[Node, ...], inputs: tuple[Numeric, ...], params: Params
    ) -> None:
        self.parents, self.saved_inputs, self.params = parents, inputs, params

    def to_payload(self, data: Numeric) -> Numeric:
        """Return a copy of `data`, an array or one number, with this tensor's shape and dtype."""
        payload = self.payload
        if type(data) is np.ndarray and data.dtype is payload.dtype and data.shape == payload.shape:
            return data.copy()
        self._reject_node(data)
        is_tracer = isinstance(data, Operand)
        array = data.copy() if is_tracer else to_float_array(data, payload.dtype)
        if array.shape not in (payload.shape, ()):
            raise ValueError(
                f"this tensor has shape {self.shape}, so it cannot take shape {array.shape}: "
                "reshape the array, or create a new Tensor"
            )
        return broadcast_like(array, payload)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        shape: Shape = self.payload.shape
        return shape

    @property
    def size(self) -> int:
        """The number of elements."""
        size: int = self.payload.size
        return size

    @property
    def dtype(self) -> DType:
        """The type of the elements: float64 or float32."""
        dtype: DType = self.payload.dtype
        return dtype

    def __repr__(self) -> str:
        name = type(self).__name__
        if isinstance(self.payload, Operand):
            return f"{name}({self.payload!r})"
        fields = [np.array2string(np.asarray(self.payload), separator=", ", prefix=f"{name}(")]
        fields += [f"label={self.label!r}"] * (self.label is not None)
        fields += [f"op={self.op!r}"] * (self.op is not None)
        fields += [f"dtype={self.dtype}"] * (self.dtype != FLOAT64)
        return f"{name}({', '.join(fields)})"


Node.array_class = Tensor
