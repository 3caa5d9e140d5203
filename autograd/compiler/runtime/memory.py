"""Allocates an executor's memory, and copies values out of it."""

from collections.abc import Mapping

import numpy as np

from autograd.compiler.codegen.memory import ALIGNMENT, View
from autograd.core.array_type import WEAK_FLOAT, ArrayType
from autograd.core.arrays import FLOAT64, Array, Numeric
from autograd.tracing.ir import Graph

_RESULT_PADDING_BYTES = 512

type Values = dict[int, Numeric]  # Inputs by slot, or outputs by value ID.


def allocate_memory(byte_count: int) -> Array:
    """Return at least `byte_count` aligned zero bytes, as a whole number of doubles."""
    block = np.zeros(byte_count + 2 * ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + (byte_count + ALIGNMENT) // 8 * 8]


def allocate_result(result_type: ArrayType) -> tuple[Array, int]:
    """Return an uninitialised aligned array and its address. Vector loads may read past its end."""
    padding = ALIGNMENT + _RESULT_PADDING_BYTES
    block = np.empty(result_type.size * result_type.dtype.itemsize + padding, np.uint8)
    address = block.ctypes.data
    start = -address % ALIGNMENT
    return np.ndarray(result_type.shape, result_type.dtype, block, start), address + start


def copy_as(array: Array, array_type: ArrayType) -> Numeric:
    """Return a copy of `array`, converted from its storage type to `array_type`."""
    if array_type.shape:
        return array.astype(array_type.dtype, "C")
    scalar = array_type.dtype.type(array[()])
    return scalar.item() if array_type.is_weak_scalar else scalar


class OutputReader:
    """Copies the outputs of `graph` out of `memory`, except those in external buffers."""

    def __init__(self, graph: Graph, views: Mapping[int, View], memory: Array) -> None:
        self._doubles = memory.view(FLOAT64).data  # A memoryview is the fastest to index.
        self._floats: list[tuple[int, int]] = []
        self._plain_arrays: list[tuple[int, Array]] = []
        self._converted_arrays: list[tuple[int, Array, ArrayType]] = []
        for value_id, view in views.items():
            output_type = graph.instructions[value_id].type
            if output_type == WEAK_FLOAT:
                self._floats.append((value_id, view.address // 8))
            elif view.buffer.external_slot is None:
                array = view.as_array(memory)
                if array.ndim and array.dtype == output_type.dtype:
                    self._plain_arrays.append((value_id, array))
                else:
                    self._converted_arrays.append((value_id, array, output_type))

    def read_outputs(self) -> Values:
        """Return a copy of each output, by value ID."""
        doubles = self._doubles
        outputs: Values = {}
        for value_id, index in self._floats:
            outputs[value_id] = doubles[index]
        for value_id, array in self._plain_arrays:
            outputs[value_id] = array.copy()
        for value_id, array, output_type in self._converted_arrays:
            outputs[value_id] = copy_as(array, output_type)
        return outputs
