"""`Tracer`: what a traced function gets in place of a number or an array."""

import sys
from collections.abc import Callable, Container, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.array_type import ArrayType, get_type, promote_to_float
from autograd.core.arrays import BOOL, DType, Numeric, Shape
from autograd.core.mode import Mode, get_current_mode
from autograd.core.operands import Operand, Params
from autograd.core.operation import Operation
from autograd.core.traits import Category
from autograd.numpy_api.dispatch import call_ufunc
from autograd.numpy_api.operators import Indexable, Operators
from autograd.ops import elementwise as ew
from autograd.ops import reductions
from autograd.ops.integers import (
    COMPARISONS,
    INTEGER_OPERATIONS,
    apply_exact_ufunc,
    are_integers,
    compare_integers,
    convert,
    select_integers,
)
from autograd.tracing.errors import TracingError, make_leak_error

type Method = Callable[..., Numeric]


class BaseTrace:
    """Handles each operation in which one of its tracers has the highest level."""

    level = 0
    is_open = True
    is_compiling = True
    # Whether the function asked for the value of an integer, as an index into a plain array does.
    has_concrete_index = False
    # For errors: "<subject> cannot branch on a value that <variation>".
    subject: ClassVar[str] = "a compiled function"
    variation: ClassVar[str] = "changes from call to call"

    def process(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """Apply `op` to arguments among which this trace has the highest level."""
        raise NotImplementedError

    def apply(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """As `process`. A differentiable operation first converts integers to floats."""
        if not self.is_open:
            raise make_leak_error()
        if not op.accepts_integers:
            # A loop converts a mask as it reads it, so an instruction for that would be wasted.
            keeps_masks = op.accepts_masks or (op.is_elementwise and not op.is_composite)
            kinds = "iu" if keeps_masks else "iub"
            flags = [type(arg) is Tracer and arg.type.dtype.kind in kinds for arg in args]
            if True in flags:
                dtype = promote_to_float(*map(get_type, args))
                args = [
                    convert(x, dtype) if flag else x for x, flag in zip(args, flags, strict=True)
                ]
        return self.process(op, args, params)

    def apply_binary(self, op: Operation, left: Numeric, right: Numeric) -> Numeric:
        """Return `op(left, right)`. A trace may override it, to treat scalars faster."""
        return op(left, right)

    def read_element(self, vector: Tracer, index: int) -> Numeric:
        """Return `vector[index]`. A trace may override it, to treat repeated reads faster."""
        return Indexable.__getitem__(vector, index)

    def record_scalar(
        self, op: Operation, args: Sequence[Numeric], params: Params, mode: Mode
    ) -> Operand | None:
        """Return None. A trace may override it, to create the nodes of scalars faster."""
        return None

    def propagate_scalars(
        self,
        seeds: dict[Numeric, Numeric],
        order: Sequence[Numeric],
        targets: Container[Numeric] | None,
    ) -> dict[Numeric, Numeric] | None:
        """Return None. A trace may override it, to trace the backward pass of scalars faster."""
        return None

    def owns(self, value: object) -> bool:
        return type(value) is Tracer and value.owning_trace is self

    def get_value(self, value: Numeric) -> Numeric:
        """Return what this trace keeps in `value`, if it is one of its tracers, or else `value`."""
        if not self.owns(value):
            return value
        value.check_not_stale()
        return value.value

    def refuse_update(self) -> NoReturn:
        raise make_leak_error()


class Owner(Enum):
    """Who else holds the memory that a tracer stands for."""

    CALLER = auto()
    NODE = auto()


class View(NamedTuple):
    base: Tracer
    base_value: object  # What the base held when the view was taken.


def _has_float_semantics(ufunc: np.ufunc, inputs: Sequence[Numeric]) -> bool:
    """Return whether the differentiable operation for `ufunc` gives what NumPy would."""
    if any(isinstance(x, Operand) and type(x) is not Tracer for x in inputs):
        return True
    if ufunc not in _DIFFERENTIABLE_UFUNCS:
        return ufunc not in INTEGER_OPERATIONS
    dtypes = [x.dtype if isinstance(x, Tracer) else np.asarray(x).dtype for x in inputs]
    # Python's own bools add up as integers do.
    are_python_scalars = all(
        type(x) in (int, bool) or getattr(x, "is_weak_scalar", 0) for x in inputs
    )
    return are_python_scalars or any(dtype.kind == "f" for dtype in dtypes)


def _make_operators(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """Return the plain, the reflected and the in-place method for a binary operator."""
    op = _DIFFERENTIABLE_UFUNCS.get(ufunc)

    def apply(self: Tracer, other: Numeric) -> Numeric:
        if op is not None and self.type.dtype.kind == "f":
            return self.owning_trace.apply_binary(op, self, other)
        return self.__array_ufunc__(ufunc, "__call__", self, other)

    def apply_reflected(self: Tracer, other: Numeric) -> Numeric:
        if op is not None and self.type.dtype.kind == "f":
            return self.owning_trace.apply_binary(op, other, self)
        return self.__array_ufunc__(ufunc, "__call__", other, self)

    def apply_in_place(self: Tracer, other: Numeric) -> Numeric:
        result = apply(self, other)
        # A scalar is immutable, and `.data` is read-only: Python rebinds the name to the result.
        if not self.type.shape or self.owner is Owner.NODE:
            return result
        return self._overwrite(result)

    return apply, apply_reflected, apply_in_place


def _make_comparison(ufunc: np.ufunc, compare_floats: Method) -> Method:
    def compare(self: Tracer, other: Numeric) -> Numeric:
        if are_integers((self, other)):
            return compare_integers(ufunc, self, other)
        return compare_floats(self, other)

    return compare


# fmt: off
_DIFFERENTIABLE_UFUNCS = frozendict({
    np.add: ew.add, np.subtract: ew.sub, np.multiply: ew.mul, np.divide: ew.div, np.power: ew.power,
    np.negative: ew.neg, np.absolute: ew.absolute, np.sign: ew.sign, np.maximum: ew.maximum,
    np.minimum: ew.minimum,
})
# fmt: on


class Tracer(Operators, Indexable):
    """Stands for an array of the type `type`. Only `trace` knows what `value` means."""

    __slots__ = ("level", "owner", "owning_trace", "type", "value")

    def __init__(
        self, trace: BaseTrace, value: Numeric, type: ArrayType, owner: Owner | View | None = None
    ) -> None:
        self.owning_trace, self.level = trace, trace.level
        self.value, self.type, self.owner = value, type, owner

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def is_weak_scalar(self) -> bool:
        return self.type.is_weak_scalar

    @property  # type: ignore[misc]
    def __class__(self) -> object:  # type: ignore[override]
        """Make the user's `isinstance` checks take the branch that they would take eagerly."""
        frame = sys._getframe(1)
        if frame.f_code.co_name == "__instancecheck__":  # An abstract class, such as `Real`.
            frame = sys._getframe(2)
        is_library = frame.f_globals.get("__name__", "").startswith(("autograd.", "nn.", "numpy."))
        if is_library and frame.f_code.co_name != "isscalar":
            return Tracer
        if self.is_weak_scalar:
            return bool if self.dtype == BOOL else float
        return np.ndarray if self.shape else self.dtype.type

    def apply_operation(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        result = self.owning_trace.apply(op, args, params)
        if type(result) is not Tracer or not result.type.shape:
            return result
        # Equal instructions share a tracer, but each result is an array of its own, or a view.
        owner = None
        if op.category is Category.VIEW and len(args) == 1:
            is_derived = self.owner is Owner.NODE or type(self.owner) is View
            owner = self.owner if is_derived else View(self, self.value)
        return Tracer(result.owning_trace, result.value, result.type, owner)

    def __getitem__(self, key: object) -> Numeric:
        if type(key) is int and len(self.type.shape) == 1:
            return self.owning_trace.read_element(self, key)
        return Indexable.__getitem__(self, key)

    __add__, __radd__, __iadd__ = _make_operators(np.add)
    __sub__, __rsub__, __isub__ = _make_operators(np.subtract)
    __mul__, __rmul__, __imul__ = _make_operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _make_operators(np.divide)
    __pow__, __rpow__, __ipow__ = _make_operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _make_operators(np.matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _make_operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _make_operators(np.remainder)
    __and__, __rand__, __iand__ = _make_operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _make_operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _make_operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _make_operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _make_operators(np.right_shift)

    __lt__ = _make_comparison(np.less, Operators.__lt__)
    __le__ = _make_comparison(np.less_equal, Operators.__le__)
    __gt__ = _make_comparison(np.greater, Operators.__gt__)
    __ge__ = _make_comparison(np.greater_equal, Operators.__ge__)
    __eq__ = _make_comparison(np.equal, Operators.__eq__)
    __ne__ = _make_comparison(np.not_equal, Operators.__ne__)
    __hash__ = Operators.__hash__

    def __neg__(self) -> Numeric:
        return ew.neg(self) if self.type.dtype.kind == "f" else np.negative(self)

    def __abs__(self) -> Numeric:
        return np.absolute(self)

    def __invert__(self) -> Numeric:
        return np.invert(self)

    def __divmod__(self, other: Numeric) -> tuple[Numeric, Numeric]:
        return self // other, self % other

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Numeric, **kwargs: object
    ) -> Numeric:
        if method != "__call__" or kwargs:
            return call_ufunc(ufunc, method, inputs, kwargs)
        if self.type.dtype.kind == "f" and ufunc in _DIFFERENTIABLE_UFUNCS:
            return _DIFFERENTIABLE_UFUNCS[ufunc](*inputs)
        if ufunc in COMPARISONS and are_integers(inputs):
            return compare_integers(ufunc, *inputs)
        if ufunc in INTEGER_OPERATIONS and not _has_float_semantics(ufunc, inputs):
            return apply_exact_ufunc(ufunc, *inputs)
        result = call_ufunc(ufunc, method, inputs, kwargs)
        return _restore_integer_dtype(result, ufunc, inputs, {})

    def __array_function__(
        self, function: Method, types: Sequence[type], args: Numeric, kwargs: Params
    ) -> Numeric:
        if function in (np.any, np.all):
            return getattr(Tracer, function.__name__)(*args, **kwargs)
        if function is np.where and len(args) == 3 and are_integers(args[1:]):
            return select_integers(*args)
        result = super().__array_function__(function, types, args, kwargs)
        return _restore_integer_dtype(result, function, args, kwargs)

    def any(self, axis: int | Shape | None = None, keepdims: bool = False) -> Numeric:
        return reductions.sum(ew.where(self, 1.0, 0.0), axis, keepdims) > 0.0

    def all(self, axis: int | Shape | None = None, keepdims: bool = False) -> Numeric:
        return reductions.sum(ew.where(self, 0.0, 1.0), axis, keepdims) == 0.0

    def clip(self, min: Numeric = None, max: Numeric = None) -> Numeric:
        return np.clip(self, min, max)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Numeric:
        return convert(self, np.dtype(dtype)).copy()

    def copy(self) -> Tracer:
        self.check_not_stale()
        return Tracer(self.owning_trace, self.value, self.type) if self.type.shape else self

    __pos__ = __copy__ = copy

    def as_read_only(self) -> Tracer:
        return (
            Tracer(self.owning_trace, self.value, self.type, Owner.NODE)
            if self.type.shape
            else self
        )

    def _overwrite(self, result: Numeric) -> Tracer:
        """Stand for `result` from now on. As with an array, every alias sees the update."""
        if type(result) is not Tracer:
            raise TypeError("an array cannot hold a node: write `x = x + node` for `x += node`")
        inner_trace = get_current_mode().trace
        if isinstance(inner_trace, BaseTrace) and inner_trace.level > self.level:
            inner_trace.refuse_update()
        if self.owner is not None:
            self._refuse(
                "cannot update an argument or a view of an array in place: write `x = x - step` "
                "for `x -= step`, and return the new value"
            )
        if result.shape != self.shape:
            raise ValueError(f"cannot store shape {result.shape} in an array of shape {self.shape}")
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"cannot store {result.dtype} in an array of {self.dtype}")
        result = result if result.dtype == self.dtype else convert(result, self.dtype)
        self.owning_trace, self.level, self.value = result.owning_trace, result.level, result.value
        return self

    def check_not_stale(self) -> None:
        if type(self.owner) is View and self.owner.base.value is not self.owner.base_value:
            self._refuse(
                "cannot use a view of an array after updating the array in place: write "
                "`x = x - step` for `x -= step`"
            )

    def _refuse(self, problem: str) -> NoReturn:
        trace = self.owning_trace
        if not trace.is_open:
            raise make_leak_error()
        raise TracingError(f"{trace.subject} {problem.format(f'a value that {trace.variation}')}")

    def backward(self, grad: object = None) -> NoReturn:
        self._refuse(
            "cannot call backward() on a plain number or array, only on a node: pass a Value or "
            "Tensor as the argument, or use grad(f)"
        )

    def __bool__(self) -> NoReturn:
        self._refuse(
            "cannot branch on {} (if, while, and, or, Python's max and min): use "
            "where(condition, a, b), maximum or minimum"
        )

    def __float__(self) -> NoReturn:
        self.owning_trace.has_concrete_index |= self.dtype.kind in "iu"
        self._refuse(
            "cannot turn {} into a Python number (float, int, .item(), formatting, the math "
            "module, an index into a list): use autograd's functions on it, np.take(table, "
            "index), or convert it outside"
        )

    __int__ = __index__ = item = tolist = __float__

    def __format__(self, spec: str) -> str:
        return self.__float__() if spec else repr(self)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        self.owning_trace.has_concrete_index |= self.dtype.kind in "iu"
        self._refuse(
            "cannot turn {} into a NumPy array, as np.array(x) and indexing a plain array with x "
            "do: use np.take(table, x), autograd's functions (stack, where, ...), or wrap the code "
            "in a primitive"
        )

    def __reduce__(self) -> NoReturn:
        self._refuse("cannot copy or pickle {}")

    def __repr__(self) -> str:
        return f"<traced {self.type}>"


def _has_integer_operand(value: Numeric) -> bool:
    if isinstance(value, Operand):
        return value.dtype.kind != "f"
    return isinstance(value, list | tuple) and any(map(_has_integer_operand, value))


def _restore_integer_dtype(
    result: Numeric, function: Method, args: Sequence[Numeric], kwargs: Params
) -> Numeric:
    """Convert `result`, if NumPy's `function` gives integers where ours has computed in floats."""
    if type(result) is not Tracer or result.dtype.kind != "f" or result.is_weak_scalar:
        return result
    # np.average refuses weights that are all zero, as the examples below are.
    if not _has_integer_operand([*args, *kwargs.values()]) or function is np.average:
        return result

    def to_example(x: Numeric) -> Numeric:
        if isinstance(x, list | tuple):
            return type(x)(map(to_example, x))
        if not isinstance(x, Operand):
            return x
        return (
            x.dtype.type().item() if x.is_weak_scalar else np.broadcast_to(x.dtype.type(), x.shape)
        )

    example_args, example_kwargs = to_example(list(args)), to_example(list(kwargs.values()))
    dtype = function(*example_args, **dict(zip(kwargs, example_kwargs, strict=True))).dtype
    return result if dtype.kind == "f" else convert(result, dtype)
