"""Runs functions of large arrays as native code. No result's meaning depends on this file.

For each operator, NumPy traverses a whole array and allocates another. A fused kernel traverses it
once, and has faster exp, log and tanh.

The same inputs must always give the same bits. So a function that native code rounds differently
is compiled by size alone. One that it rounds identically waits until compiling would pay off.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial, wraps
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from autograd.core.arrays import Array, Numeric
from autograd.core.operands import Operand, Params
from autograd.core.traits import Function

type CompiledFunction = Callable[[Sequence[Array]], list[Array]]

# With fewer elements, the cache lookup costs most of what native code saves.
MIN_NATIVE_SIZE = 1 << 14
_MIN_WARMUP_CALLS = 8
_COMPILE_SECONDS = 0.01
_LLVM_IMPORT_SECONDS = 0.1
_ARRAY_TYPES = (ndarray, np.generic)

# glibc trims the heap once its free top is twice the largest block freed so far, and each step
# then spends longer on page faults than on arithmetic. Freeing one large, untouched block raises
# that threshold to 60 MB, which makes a large LayerNorm or GELU two to four times as fast.
np.empty(30_000_000, np.uint8)


class Backend(NamedTuple):
    """What this file needs from the compiler, which is a higher layer."""

    # Takes a function of arrays that returns a tuple, and its arguments. None means use NumPy.
    compile_function: Callable[[Function, Sequence[Array]], CompiledFunction | None]
    add_rows: Callable[[Array, Array, Array], None]


def _load_no_backend() -> Backend | None:
    return None


_load_backend: Callable[[], Backend | None] = _load_no_backend


def register_backend(load_backend: Callable[[], Backend | None]) -> None:
    """Set the hook `load_backend`, which is called only when native code is needed."""
    global _load_backend
    _load_backend = load_backend


class _Specialization:
    """The profile and the native code of a function, for given constants and array types."""

    def __init__(self) -> None:
        self.call_count, self.seconds = 0, 0.0
        self.is_final = False
        self.compiled: CompiledFunction | None = None

    @property
    def is_hot(self) -> bool:
        cost = _COMPILE_SECONDS + _LLVM_IMPORT_SECONDS * ("llvmlite" not in sys.modules)
        return self.call_count >= _MIN_WARMUP_CALLS and self.seconds >= cost


@lru_cache(512)
def _get_specialization(*key: Hashable) -> _Specialization:
    return _Specialization()


def _compile_function(
    function: Function, args: Sequence[Numeric], arrays: Sequence[Array]
) -> CompiledFunction | None:
    def call_with_arrays(*tracers: Operand) -> tuple[Numeric, ...]:
        remaining = iter(tracers)
        result = function(*[next(remaining) if isinstance(x, _ARRAY_TYPES) else x for x in args])
        return result if type(result) is tuple else (result,)

    backend = _load_backend()
    return None if backend is None else backend.compile_function(call_with_arrays, arrays)


def _dispatch(
    function: Function, args: Sequence[Numeric], params: Params, skips_warmup: bool
) -> Numeric:
    arrays: list[Numeric] = []
    key: list[Hashable] = []
    for arg in args:
        if isinstance(arg, _ARRAY_TYPES):
            arrays.append(arg)
            key.append((arg.shape, arg.strides, arg.dtype))
        elif isinstance(arg, Operand):
            return function(*args, **params)
        else:
            key.append(arg.hex() if type(arg) is float else arg)  # 0.0 == -0.0, and NaN != NaN.
    specialization = _get_specialization(function, *key, *params.items())
    if not specialization.is_final and (skips_warmup or specialization.is_hot):
        specialization.compiled = _compile_function(partial(function, **params), args, arrays)
        specialization.is_final = True
    if specialization.compiled is not None:
        results = specialization.compiled(arrays)
        return results[0] if len(results) == 1 else tuple(results)
    start_time = perf_counter()
    result = function(*args, **params)
    specialization.call_count += 1
    specialization.seconds += perf_counter() - start_time
    # Native results are in C order. A sum goes in memory order, so a switch would change its bits.
    if type(result) is ndarray and not result.flags.c_contiguous:
        specialization.is_final = True
    return result


def _wrap_function(function: Function, skips_warmup: bool) -> Function:
    @wraps(function)
    def kernel(x: Numeric, *others: Numeric, **params: object) -> Numeric:
        if type(x) is ndarray and x.size >= MIN_NATIVE_SIZE:
            return _dispatch(function, (x, *others), params, skips_warmup)
        return function(x, *others, **params)

    return kernel


def compile_always(function: Function) -> Function:
    """Wrap the pure `function`, to run natively whenever its first argument is a large array.

    Arguments that are not arrays become constants of the native code.
    """
    return _wrap_function(function, skips_warmup=True)


def compile_after_warmup(function: Function) -> Function:
    """As `compile_always`, once `function` is hot. It may use only arithmetic and comparisons."""
    return _wrap_function(function, skips_warmup=False)


def add_rows(matrix: Array, indices: Array, updates: Array) -> None:
    """Do `np.add.at(matrix, indices, updates)`, in the same order, for a C-contiguous `matrix`."""
    if (
        updates.size >= MIN_NATIVE_SIZE
        and updates.dtype == matrix.dtype
        and (backend := _load_backend())
    ):
        backend.add_rows(matrix, indices, updates)
        return
    column_count = matrix.shape[1]  # NumPy is many times faster on a flat array.
    flat_indices = indices[:, None] * column_count + np.arange(column_count)
    np.add.at(matrix.reshape(-1), flat_indices.ravel(), updates.ravel())
