"""Copies, gathers and scatters. Unlike `LoopKernel`, they access nothing past the end of a row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Index, Register
from autograd.compiler.codegen.loop_nest import (
    Axis,
    LoopNest,
    Operand,
    Tail,
    get_indices,
    load_arguments,
)
from autograd.compiler.codegen.memory import View, get_nontrivial_axes
from autograd.compiler.codegen.target import Target
from autograd.core.arrays import Shape


class Lookup(NamedTuple):
    """An array of indices, and the stride and the size of the axis that they index."""

    indices: Operand
    axis_stride: Index
    axis_size: Register


def emit_copy_nest(
    nest: LoopNest,
    source: Operand,
    destination: Operand,
    accumulates: bool,
    lookups: Sequence[Lookup],
) -> None:
    """Emit `nest`, whose one inner axis is the vector axis, to copy `source` to `destination`.

    If `accumulates`, it adds to `destination`, and `lookups` index that: a scatter. Otherwise they
    index `source`: a gather. No lookup may vary along the vector axis.
    """
    for outer in nest.emit_parallel_loops():
        indices = get_indices(outer)
        rows = [source.advance(indices), destination.advance(indices)]
        for lookup in lookups:
            entry, indexed = lookup.indices.advance(indices), rows[accumulates]
            row_index = _emit_clamped_index(entry.pointer.load(entry.element), lookup.axis_size)
            pointer = indexed.pointer.offset(row_index * lookup.axis_stride, indexed.element)
            rows[accumulates] = indexed._replace(pointer=pointer)
        for *_, span in nest.emit_inner_loops(outer):
            reader, writer = (
                row._replace(strides=row.strides[-1:]).advance([span.start]) for row in rows
            )
            value = reader.load(0, span.width).to(writer.element)
            writer.pointer.store(writer.load(0, span.width) + value if accumulates else value)


def _emit_clamped_index(index: Register, axis_size: Register) -> Register:
    """Return an i64 in [0, axis_size). `check_indices` reports invalid indices."""
    if index.element != "i64":
        index = index.builder.assign(f"freeze {index.convert('fptosi', 'i64')}", "i64")
    return (index < 0).select(index + axis_size, index).intrinsic("umin", axis_size - 1)


class CopyKernel(NamedTuple):
    """A copy nest of static sizes. Its `args` are the addresses, then the indexed axes' sizes."""

    shape: Shape  # The last axis is the vector axis.
    lanes: int
    # The element type and the strides of the source, the destination and each index array.
    layouts: tuple[tuple[str, Shape], ...]
    accumulates: bool
    indexed_strides: Shape

    @property
    def parallel_trip_count(self) -> int:
        """The trip count of the loop that threads may partition."""
        is_scatter = self.accumulates and self.indexed_strides  # Equal indices would race.
        return self.shape[0] if len(self.shape) > 1 and not is_scatter else 1

    @property
    def cycles(self) -> float:
        """The estimated cost of one call."""
        _, source_strides = self.layouts[0]
        return math.prod(self.shape) * (2 / self.lanes if source_strides[-1] == 1 else 1)

    def emit(self, builder: FunctionBuilder) -> None:
        """Emit the kernel's body into `builder`."""
        addresses = load_arguments(builder, len(self.layouts))
        sizes = load_arguments(builder, len(self.indexed_strides), "i64", start=len(addresses))
        source, destination, *indices = (
            Operand(address, *layout)
            for address, layout in zip(addresses, self.layouts, strict=True)
        )
        axes = [
            Axis(size, is_partitioned=axis == 0 and self.parallel_trip_count > 1)
            for axis, size in enumerate(self.shape[:-1])
        ]
        nest = LoopNest(builder, axes, [Axis(self.shape[-1], self.lanes, Tail.EXACT)])
        lookups = list(map(Lookup, indices, self.indexed_strides, sizes, strict=True))
        emit_copy_nest(nest, source, destination, self.accumulates, lookups)


def make_copy_call(
    source: View,
    destination: View,
    accumulates: bool,
    lookups: Sequence[tuple[View, int, int]],
    target: Target,
) -> tuple[CopyKernel, list[View | int]]:
    """Return the kernel that copies `source` to `destination`, and its arguments.

    Args:
        source: It is broadcast to the shape of `destination`.
        destination: A view with at least one element.
        accumulates: Whether to add to `destination`, as for `emit_copy_nest`.
        lookups: Each index array, with the stride and the size of the axis that it indexes.
        target: The processor.
    """
    shape = destination.shape
    index_views = [indices for indices, _, _ in lookups]
    axes = get_nontrivial_axes(shape)
    candidates = [axis for axis in axes if not any(view.strides[axis] for view in index_views)]
    # If the indices vary along every axis, the vector axis is a new one of size 1.
    vector_axis = min(candidates, key=lambda a: abs(destination.strides[a]), default=len(shape))
    order = [axis for axis in axes if axis != vector_axis] + [vector_axis]
    views = [
        view.subview((..., None)).transpose(order)
        for view in (source.broadcast_to(shape), destination, *index_views)
    ]
    shape, is_contiguous = views[1].shape, views[1].strides[-1] == 1
    kernel = CopyKernel(
        shape,
        target.get_lane_count(shape[-1], destination.element) if is_contiguous else 1,
        tuple([(view.element, view.strides) for view in views]),
        accumulates,
        tuple([stride for _, stride, _ in lookups]),
    )
    return kernel, [*views, *(size for _, _, size in lookups)]
