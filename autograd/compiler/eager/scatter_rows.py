"""Adds rows to a matrix by index, as the gradient of a gather does. `np.add.at` is slow at it."""

import struct
from typing import NamedTuple

import numpy as np

from autograd.compiler.codegen.kernels.copies import Lookup, emit_copy_nest
from autograd.compiler.codegen.llvm_ir import FunctionBuilder
from autograd.compiler.codegen.loop_nest import Axis, LoopNest, Operand, Tail, load_arguments
from autograd.compiler.codegen.memory import get_element_type
from autograd.compiler.codegen.target import get_host_target
from autograd.compiler.eager.array_kernel import compile_callable
from autograd.core.arrays import Array


class _ScatterKernel(NamedTuple):
    """Its `args` are the addresses of the matrix, the indices and the updates, and its shape."""

    element: str
    lanes: int

    def emit(self, builder: FunctionBuilder) -> None:
        matrix, indices, updates = load_arguments(builder, 3)
        row_count, column_count = load_arguments(builder, 2, "i64", start=3)
        nest = LoopNest(
            builder, [Axis(1, is_partitioned=True)], [Axis(column_count, self.lanes, Tail.EXACT)]
        )
        emit_copy_nest(
            nest,
            source=Operand(updates, self.element, (column_count, 1)),
            destination=Operand(matrix, self.element, (0, 1)),
            accumulates=True,
            lookups=[Lookup(Operand(indices, "i64", (1, 0)), column_count, row_count)],
        )


def add_rows(matrix: Array, indices: Array, updates: Array) -> None:
    """Do `np.add.at(matrix, indices, updates)`, for a C-contiguous `matrix` and valid `indices`."""
    indices = np.ascontiguousarray(indices, np.int64)
    updates = np.ascontiguousarray(updates, matrix.dtype).reshape(len(indices), matrix.shape[1])
    lanes = get_host_target().vector_bytes // matrix.itemsize
    call, _owner = compile_callable(_ScatterKernel(get_element_type(matrix.dtype), lanes))
    addresses = matrix.ctypes.data, indices.ctypes.data, updates.ctypes.data
    if len(indices):
        call(struct.pack("5q", *addresses, *matrix.shape), 0, len(indices))
