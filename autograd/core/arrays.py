"""Converts users' data to payloads, and payloads to read-only views. Payloads are immutable."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
# A float, an array, a node or a tracer. Operations dispatch on its type at run time.
type Numeric = Any
type DType = np.dtype[Any]
type Shape = tuple[int, ...]

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
BOOL, INT64 = np.dtype(bool), np.dtype("int64")
FLOATS = (FLOAT64, FLOAT32)
NUMBERS = (float, int, np.floating, np.integer, np.bool_, Real)


def to_float_dtype(dtype: DTypeLike) -> DType:
    """Return `dtype` as a NumPy dtype. Raise `TypeError` unless it is float32 or float64."""
    resolved = np.dtype(dtype)
    if resolved not in FLOATS:
        raise TypeError(f"dtype must be float32 or float64, not {resolved}")
    return resolved


def as_real_array(data: object) -> Array:
    """Return `data` as an array of any real dtype. It may share memory with `data`."""
    if type(data) is not np.ndarray and hasattr(data, "mask") and np.ma.is_masked(data):
        raise ValueError("this array has masked entries: fill them first, with .filled(value)")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"ragged data: every row must have the same length ({error})") from None
    if array.dtype.kind in "fiub":
        return array
    for element in array.flat:
        if array.dtype.kind != "O" or not isinstance(element, NUMBERS):
            raise TypeError(f"expected real numbers, got {element!r:.60}: convert it to a float")
    return array.astype(FLOAT64)


def to_float_array(data: object, dtype: DTypeLike | None = None) -> Array:
    """Return a C-ordered copy of `data`. `dtype` defaults to float64, unless `data` is float32."""
    array = as_real_array(data)
    if dtype is None:
        is_float32 = array.dtype.char == "f" and not isinstance(data, (list, tuple))
        dtype = FLOAT32 if is_float32 else FLOAT64
    return np.array(array, dtype, order="C")


def get_shape(x: object) -> Shape:
    """Return the shape of the operand `x`. A Python scalar has the shape `()`."""
    return getattr(x, "shape", ())


def check_matrix_factors(*factors: object) -> None:
    """Raise if NumPy would multiply `factors` as matrices, since `*` is elementwise here."""
    if any(isinstance(x, np.matrix) for x in factors) and all(map(get_shape, factors)):
        raise TypeError(
            "multiplying by an np.matrix is ambiguous: use @ for the matrix product, or "
            "np.asarray(matrix) for the elementwise one"
        )


def _make_augmented_assignment(name: str) -> Callable[[Array, object], Numeric]:
    in_place, out_of_place = getattr(np.ndarray, f"__i{name}__"), getattr(np.ndarray, f"__{name}__")

    def assign(self: Array, other: object) -> Numeric:
        return (in_place if self.flags.writeable else out_of_place)(self, other)

    return assign


class ReadOnly(np.ndarray[Any, Any]):
    """The view that `.data` and `.grad` return. `p.data -= step` assigns a new array."""

    __iadd__ = _make_augmented_assignment("add")
    __isub__ = _make_augmented_assignment("sub")
    __imul__ = _make_augmented_assignment("mul")
    __itruediv__ = _make_augmented_assignment("truediv")
    __ipow__ = _make_augmented_assignment("pow")
    __imatmul__ = _make_augmented_assignment("matmul")

    def _check_writable(self) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "a node's data and gradient are read-only, since recorded graphs share them. "
                "Edit a copy and assign it: new = t.data.copy(); new[i] = x; t.data = new"
            )

    def __setitem__(self, key: Any, value: Numeric) -> None:
        self._check_writable()
        super().__setitem__(key, value)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **params: Any
    ) -> Numeric:
        if method == "at" and inputs[0] is self:  # np.add.at ignores the read-only flag.
            self._check_writable()
        if "out" in params:
            params["out"] = tuple(map(_to_plain_array, params["out"]))
        if "where" in params:
            params["where"] = _to_plain_array(params["where"])
        return getattr(ufunc, method)(*map(_to_plain_array, inputs), **params)

    def __array_wrap__(
        self, array: Array, context: object = None, scalar: bool = False, /
    ) -> Numeric:
        return array[()] if scalar else array.view(np.ndarray)

    def copy(self, order: Literal["K", "A", "C", "F"] | None = "C") -> Numeric:
        """Return a writable plain array, with the memory layout `order`."""
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return np.array(self, order="C").__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def _to_plain_array(x: object) -> object:
    return x.view(np.ndarray) if type(x) is ReadOnly else x


def make_read_only(payload: Numeric) -> Numeric:
    """Return a read-only view of an array or a tracer. A float is returned unchanged."""
    if type(payload) is float:
        return payload
    if not isinstance(payload, (np.ndarray, np.generic)):
        return payload.as_read_only() if hasattr(payload, "as_read_only") else payload
    view = np.asarray(payload).view(ReadOnly)
    view.setflags(write=False)
    return view
