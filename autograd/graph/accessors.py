"""Reads and writes one node: `.data`, `.grad`, conversions and formatting.

Nothing here follows the graph's edges. `Node` inherits all of it.
"""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import Array, Numeric, make_read_only
from autograd.core.mode import NodeState, Origin, Scope, get_current_mode
from autograd.core.operands import ArrayLike, Operand, Params, ones_like, zeros_like
from autograd.core.operation import Operation
from autograd.graph.cotangents import apply_vjp, sum_to_shape
from autograd.numpy_api.operators import Operators
from autograd.ops.indexing import to_dense
from autograd.ops.shapes import stop_gradient

# The tracked values that `value_and_grad` returned for plain arguments, by `id`.
_TRACKED_OBJECTIVES: WeakValueDictionary[int, Operand] = WeakValueDictionary()


class NodeAccessors[Data](Operators):
    """The base of `Node`, which holds the slots. `Data` is the type of `.data` and `.grad`."""

    __slots__ = ()
    is_node = True
    level = 1 << 62
    is_parameter: ClassVar[bool] = False

    payload: Numeric
    grad_payload: Numeric
    requires_grad: bool
    operation: Operation | None
    params: Params
    saved_output: Numeric
    saved_inputs: tuple[Numeric, ...]
    sequence_number: int
    label: str | None
    creation_scope: Scope | None
    trace_level: int

    def to_payload(self, data: object) -> Numeric:
        """Validate a user's `data`, and return a copy with this node's shape and dtype."""
        raise NotImplementedError

    @staticmethod
    def _reject_node(data: object) -> None:
        if isinstance(data, NodeAccessors):
            raise TypeError(
                f"expected numbers, got a {type(data).__name__}: use it as it is, or take its .data"
            )

    def get_state(self) -> NodeState:
        """Return the holder of the payload and gradient: this node, or a trace's private copy."""
        trace = get_current_mode().trace
        return self if trace is None else trace.capture_node(self)

    def _get_detached_payload(self) -> Numeric:
        trace = get_current_mode().trace
        payload = (self if trace is None else trace.capture_node(self)).payload
        # Under `vmap` or `scan`, a payload may hold nodes from outside, which are detached too.
        return stop_gradient(payload) if self.trace_level else payload

    @property
    def data(self) -> Data:
        """The float, or a read-only view of the array. Assigning leaves recorded graphs intact."""
        data: Data = make_read_only(self._get_detached_payload())
        return data

    @data.setter
    def data(self, data: ArrayLike) -> None:
        self.get_state().payload = self.to_payload(data)

    @property
    def grad(self) -> Data:
        """The gradient, of the same type as `data`. It is zero at first, or if assigned None."""
        gradient: Data = make_read_only(self.get_grad_payload())
        return gradient

    @grad.setter
    def grad(self, gradient: ArrayLike | None) -> None:
        state = self if get_current_mode().trace is None else self.get_state()
        state.grad_payload = None if gradient is None else self.to_payload(gradient)

    def get_grad_payload(self) -> Numeric:
        """Return the gradient without a read-only view, or zeros if there is none."""
        gradient = self.get_state().grad_payload
        return zeros_like(self) if gradient is None else gradient

    @property
    def has_grad(self) -> bool:
        """Whether a gradient has been stored since this node was created or last zeroed."""
        trace = get_current_mode().trace
        return self.grad_payload is not None if trace is None else trace.has_grad(self)

    @property
    def op(self) -> str | None:
        """The name of the operation that computed this node, or None for a leaf."""
        return None if self.operation is None else self.operation.name

    @property
    def scope(self) -> Scope | None:
        """The innermost `scope` block that this node was created in, or None."""
        scope = self.creation_scope
        return scope.parent if isinstance(scope, Origin) else scope

    def named(self, text: str) -> Self:
        """Set `label` to `text`, and return this node."""
        self.label = str(text)  # type: ignore[misc]  # The slot is in `Node`.
        return self

    @property
    def local_derivatives(self) -> tuple[Callable[[ArrayLike], float | Array], ...]:
        """For each parent, a function from this node's cotangent to that parent's."""
        return tuple(partial(self._compute_cotangent, i) for i in range(len(self.saved_inputs)))

    def _compute_cotangent(self, index: int, upstream: ArrayLike) -> Numeric:
        assert self.operation is not None
        g, inputs = self.to_payload(upstream), self.saved_inputs
        with np.errstate(all="ignore"):
            cotangent = apply_vjp(self.operation, index, g, self.saved_output, inputs, self.params)
            dense = 0.0 if cotangent is None else to_dense(cotangent, inputs[index])
            return make_read_only(sum_to_shape(dense, inputs[index]))

    def _make_seed(self, grad: ArrayLike | None) -> Numeric:
        """Validate a call of `backward(grad)`, and return the cotangent that it starts from."""
        if self.trace_level:
            raise RuntimeError(
                "backward() on a node that was created inside vmap or a traced scan, where .grad "
                "cannot hold a gradient for each example or step: use autograd.grad, as in "
                "vmap(grad(f)), or return the node and call backward() outside"
            )
        if not self.requires_grad:
            raise RuntimeError(
                "backward() on a node that is not tracked: it was created inside no_grad(), or "
                "from constants and detached nodes alone"
            )
        if grad is not None:
            return self.to_payload(grad)
        if self.size != 1:
            raise ValueError(
                f"backward() on a tensor of shape {self.shape} needs the upstream gradient: pass "
                "grad=, or reduce to one number first with .sum() or .mean()"
            )
        return ones_like(self)

    def item(self) -> float:
        """Return the only element as a float. Raise `ValueError` if `size` is not 1."""
        if self.size != 1:
            raise ValueError(f"item() needs a single number, not shape {self.shape}: use .data")
        payload = self._get_detached_payload()
        return payload if type(payload) is float else float(payload.item())

    def get_untracked_payload(self, conversion: str) -> Numeric:
        """Return the payload. If `requires_grad`, raise an error that names the `conversion`."""
        if not self.requires_grad:
            return self.get_state().payload
        if id(self) in _TRACKED_OBJECTIVES:
            # SciPy's optimisers replace the message of a TypeError or ValueError with their own.
            raise RuntimeError(
                "value_and_grad returned tracked nodes, because its function reads tracked nodes "
                f"such as a model's parameters, and {conversion} would cut them out of the graph. "
                "For plain numbers, call it inside `with no_grad():`. To stay in the graph, use "
                "stack"
            )
        raise TypeError(
            f"{conversion} would silently cut this node out of the graph. Use autograd's functions "
            "(exp, stack, ...) to stay in it, or .item() or .data to leave it, or compute it "
            "inside `with no_grad():`"
        )

    def __float__(self) -> float:
        self.get_untracked_payload("converting to float, as float() and the math module do,")
        return self.item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        payload = self.get_untracked_payload("converting to a NumPy array")
        if copy is False:
            raise ValueError("a node cannot be converted with copy=False: for a view, use .data")
        return np.array(payload, dtype)

    def __bool__(self) -> bool:
        return bool(self.get_state().payload)

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if self.size == 1:
            return format(self.item(), spec)
        array = self._get_detached_payload()
        return np.array2string(array, formatter={"float_kind": lambda x: format(x, spec)})


def register_tracked_objective(node: Operand) -> None:
    """Mark `node` as a result of `value_and_grad`, for a more specific conversion error."""
    _TRACKED_OBJECTIVES[id(node)] = node
