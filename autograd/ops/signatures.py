"""Static types for the functions that map a tensor to a tensor.

This layer cannot name `Tensor`, so the result's type is expressed through the operand's type.
"""

from collections.abc import Callable, Sequence
from typing import Concatenate, Protocol, Self, cast, overload

from autograd.core.arrays import Numeric
from autograd.core.operands import ArrayLike

type Axes = int | Sequence[int] | None


class ArrayOperand(Protocol):
    """A `Tensor` or a tracer: an operand that has axes, unlike a `Value`."""

    @property
    def is_weak_scalar(self) -> bool: ...

    def __len__(self) -> int: ...


class ArrayFunction[**P](Protocol):
    """A function of `x` and `P`, which is also a method. It returns a `Tensor` for a `Tensor`."""

    @overload
    def __call__[T: ArrayOperand](self, x: T, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, x: ArrayLike, *args: P.args, **kwargs: P.kwargs) -> Numeric: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__[T: ArrayOperand](self, instance: T, owner: type, /) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: object, owner: type, /) -> Callable[P, Numeric]: ...


def preserve_operand_type[**P](
    function: Callable[Concatenate[ArrayLike, P], Numeric],
) -> ArrayFunction[P]:
    """Return `function` unchanged, with the overloads of `ArrayFunction` for type checkers."""
    return cast("ArrayFunction[P]", function)
