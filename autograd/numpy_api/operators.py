"""The operators and methods that nodes and tracers share. Each applies an operation."""

import math
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import NoReturn, Self

import numpy as np

from autograd.core.arrays import NUMBERS, Numeric
from autograd.core.operands import ArrayLike, Operand, Params
from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.numpy_api import array_manipulation, dispatch, functions
from autograd.ops import elementwise as ew
from autograd.ops import indexing, linalg, reductions, shapes, sorting


def _make_operator[T: Operand](op: Operation) -> Callable[[T, ArrayLike], T]:
    return lambda self, other: op(self, other)


def _make_reflected_operator[T: Operand](op: Operation) -> Callable[[T, ArrayLike], T]:
    return lambda self, other: op(other, self)


def _make_comparison(
    op: Operation, is_reflected: bool = False
) -> Callable[[Operand, ArrayLike], Numeric]:
    """Return an ordering operator. Its result is a bool, a boolean array or a traced mask."""
    return _make_reflected_operator(op) if is_reflected else _make_operator(op)


def _is_foreign_array(x: object) -> bool:
    return hasattr(type(x), "__array__") and not isinstance(x, np.generic)


def _make_equality(op: Operation) -> Callable[[object, object], Numeric]:
    comparable = (Operand, np.ndarray, list, tuple, range, *NUMBERS)

    def compare(self: object, other: object) -> object:
        if isinstance(other, comparable) or _is_foreign_array(other):
            return op(self, other)
        return NotImplemented  # Comparing with None or text is False, as for a float.

    return compare


class _UfuncOverride:
    """An `__array_ufunc__` method that reads as None on a node.

    NumPy looks it up on the class. `np.ma` looks on the instance, and leaves `masked * node` to
    the node's reflected operator only if it finds None.
    """

    def __init__(self, method: Function) -> None:
        self._method = method

    def __get__(self, instance: Operand | None, owner: type | None = None) -> Function | None:
        if instance is None:
            return self._method
        return None if instance.is_node else MethodType(self._method, instance)


class Operators(Operand):
    """Arithmetic operators, NumPy's dispatch protocols, and `autograd`'s functions as methods."""

    __slots__ = ()

    __add__ = _make_operator(ew.add)
    __radd__ = _make_reflected_operator(ew.add)
    __sub__ = _make_operator(ew.sub)
    __rsub__ = _make_reflected_operator(ew.sub)
    __mul__ = _make_operator(ew.mul)
    __rmul__ = _make_reflected_operator(ew.mul)
    __truediv__ = _make_operator(ew.div)
    __rtruediv__ = _make_reflected_operator(ew.div)
    __pow__ = _make_operator(ew.power)
    __rpow__ = _make_reflected_operator(ew.power)
    __matmul__ = _make_operator(linalg.matmul)
    __rmatmul__ = _make_reflected_operator(linalg.matmul)
    __neg__, __abs__ = ew.neg, ew.absolute

    __lt__ = _make_comparison(ew.less)
    __gt__ = _make_comparison(ew.less, is_reflected=True)
    __le__ = _make_comparison(ew.less_equal)
    __ge__ = _make_comparison(ew.less_equal, is_reflected=True)
    __eq__, __ne__ = _make_equality(ew.equal), _make_equality(ew.not_equal)
    # `==` compares numbers, but sets and dicts compare nodes by identity.
    __hash__ = object.__hash__

    exp, expm1, log, log1p, sqrt = ew.exp, ew.expm1, ew.log, ew.log1p, ew.sqrt
    sin, cos, tan, sinh, cosh, tanh = ew.sin, ew.cos, ew.tan, ew.sinh, ew.cosh, ew.tanh
    arcsin, arccos, arctan, arctan2 = ew.arcsin, ew.arccos, ew.arctan, ew.arctan2
    sigmoid, softplus, relu, leaky_relu = ew.sigmoid, ew.softplus, ew.relu, ew.leaky_relu
    abs, sign, floor, normal_cdf = ew.absolute, ew.sign, ew.floor, ew.normal_cdf
    clip, maximum, minimum = ew.clip, ew.maximum, ew.minimum

    sum, mean, prod, cumsum = reductions.sum, reductions.mean, reductions.prod, reductions.cumsum
    max, min, var, std = reductions.max, reductions.min, reductions.var, reductions.std
    softmax, log_softmax = reductions.softmax, reductions.log_softmax
    logsumexp = reductions.logsumexp
    matmul, dot, outer = linalg.matmul, linalg.dot, linalg.outer
    inv, solve, slogdet = linalg.inv, linalg.solve, linalg.slogdet
    reshape, transpose, swapaxes = shapes.reshape, shapes.transpose, shapes.swapaxes
    squeeze, expand_dims, broadcast_to = shapes.squeeze, shapes.expand_dims, shapes.broadcast_to
    ravel, flatten, astype = shapes.ravel, shapes.ravel, shapes.astype
    trace, diagonal = functions.trace, array_manipulation.diagonal
    take, copy = array_manipulation.take, shapes.identity

    def __pos__(self) -> Self:
        return self

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Numeric:
        """Return the index of the first maximum, as a NumPy integer or an integer array.

        Args:
            axis: The axis to search along. None searches the flattened elements.
            keepdims: Whether to keep the searched axes, with size 1.
        """
        return sorting.argmax(self, axis=axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Numeric:
        """Return the index of the first minimum, as a NumPy integer or an integer array.

        Args:
            axis: The axis to search along. None searches the flattened elements.
            keepdims: Whether to keep the searched axes, with size 1.
        """
        return sorting.argmin(self, axis=axis, keepdims=keepdims)

    def where(self, condition: ArrayLike, other: ArrayLike) -> Numeric:
        """Return `self` where `condition` is true and `other` elsewhere, as PyTorch does.

        Args:
            condition: A mask that broadcasts with `self` and `other`.
            other: The values where `condition` is false.
        """
        return ew.where(condition, self, other)

    def norm(self, *args: Numeric, **params: Numeric) -> Numeric:
        """Return `autograd.norm(self, ord=None, axis=None, keepdims=False)`.

        Args:
            *args, **params: `ord`, `axis` and `keepdims`.

        Raises:
            TypeError: If the order of a matrix norm is positional, which PyTorch and NumPy
                interpret differently. Pass it by name, as in `ord=1`.
        """
        if args and isinstance(args[0], NUMBERS):
            axis = args[1] if len(args) > 1 else params.get("axis")
            if (self.ndim if axis is None else np.size(axis)) > 1:
                raise TypeError(
                    f"norm({args[0]}) over several axes is entrywise in PyTorch, and a matrix norm "
                    f"in NumPy: use ravel().norm({args[0]}) or norm(ord={args[0]})"
                )
        return reductions.norm(self, *args, **params)

    def repeat(self, *args: Numeric, **params: Numeric) -> Numeric:
        """Return `np.repeat(self, repeats, axis=None)`.

        Args:
            *args, **params: `repeats`, the count for each element, and `axis`.

        Raises:
            TypeError: If a node gets only positional arguments, which PyTorch and NumPy interpret
                differently. Pass `axis=` or `repeats=` by name.
        """
        if self.is_node and not params:  # A tracer stands for an array, so it follows NumPy.
            raise TypeError(
                "repeat with positional arguments tiles the tensor in PyTorch, and repeats each "
                "element in NumPy: use np.tile(t, reps) or t.repeat(repeats, axis=axis)"
            )
        return array_manipulation.repeat(self, *args, **params)

    @property
    def T(self) -> Self:
        """The operand with its axes reversed."""
        result: Self = shapes.transpose(self)
        return result

    @property
    def mT(self) -> Self:
        """The operand with its last two axes exchanged."""
        result: Self = shapes.swapaxes(self, -1, -2)
        return result

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    # In `frame * t`, pandas defers to an operand with a higher priority than its own.
    __pandas_priority__ = 5000

    @_UfuncOverride
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: ArrayLike, **params: object
    ) -> Numeric:
        return dispatch.call_ufunc(ufunc, method, inputs, params)

    def __array_function__(
        self, function: Function, types: Sequence[type], args: Sequence[object], params: Params
    ) -> Numeric:
        if not all(issubclass(kind, (Operand, np.ndarray)) for kind in types):
            return NotImplemented  # Defer to the array of another library.
        return dispatch.call_function(function, args, params)


def _make_getitem[T: Operand]() -> Callable[[T, object], T]:
    return indexing.index  # It is the method itself, because a wrapper would slow every `x[i]`.


class Indexable(Operand):
    """Indexing, `len` and iteration, for operands that have axes."""

    __slots__ = ()

    __getitem__ = _make_getitem()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (indexing.index(self, row) for row in range(len(self)))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError(
            "a tensor cannot be changed in place: build a new one with stack(parts), "
            "or with where(mask, new, old)"
        )
