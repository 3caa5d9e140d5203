"""The compiler's implementation of `eager_jit.Backend`."""

from collections.abc import Sequence

import numpy as np

from autograd.compiler.codegen.jit import has_native_code
from autograd.compiler.eager.functions import StagedFunction
from autograd.compiler.eager.scatter_rows import add_rows
from autograd.core.arrays import BOOL, FLOAT32, FLOAT64, Array
from autograd.core.eager_jit import Backend
from autograd.core.traits import Function

_SUPPORTED_DTYPES = FLOAT32, FLOAT64, BOOL


def _compile_function(function: Function, arrays: Sequence[Array]) -> StagedFunction | None:
    if not all(array.dtype in _SUPPORTED_DTYPES for array in arrays):
        return None
    staged = StagedFunction(function, arrays, max(arrays, key=np.size).shape)
    return staged if staged.has_kernel else None


def load_backend() -> Backend | None:
    """Return the native back end, or None if this process cannot run native code."""
    return Backend(_compile_function, add_rows) if has_native_code() else None
