"""The matrix product kernel: a loop nest whose accumulators are a register tile of the result."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from autograd.compiler.codegen.body import Body, bind_operands
from autograd.compiler.codegen.expressions import ScalarExpression, accesses_memory
from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Index, Register, compute_offset
from autograd.compiler.codegen.loop_nest import (
    Axis,
    LoopNest,
    Operand,
    Tail,
    count_trips,
    get_indices,
    load_arguments,
)
from autograd.compiler.codegen.lowering import reduce_lanes
from autograd.compiler.codegen.target import ITEM_BYTES, Target
from autograd.core.arrays import Shape
from autograd.ops import elementwise as ew

_LANE_REDUCTION_CYCLES = 4
_CACHE_BYTES = 400_000


class VectorAxis(Enum):
    """The axis of a product that runs along the vector lanes."""

    COLUMNS = auto()  # Outer products: each vector of `rhs` times a scalar of `lhs`.
    CONTRACTION = auto()  # Inner products, whose lanes are summed at the end.
    BATCH = auto()  # The last batch axis: each lane has a product of its own.


class Tiling(NamedTuple):
    """A register tile, and the estimated cost of covering one matrix with it."""

    cycles: float
    height: int  # In rows.
    width: int  # In registers.


@lru_cache(maxsize=4096)
def choose_tiling(
    height: int, width: int, trip_count: int, epilogue_cycles: int, register_count: int
) -> Tiling:
    """Return the fastest tile for `height` × `width` accumulators of `trip_count` terms each.

    The cost model is a core that issues two multiply-adds and two loads a cycle, with a latency of
    four. Each accumulator then takes `epilogue_cycles`. A tile must fit in `register_count`.
    """
    candidates = []
    for columns in range(1, min(width, 6) + 1):
        for rows in range(1, min(height, 12, (register_count - columns - 1) // columns) + 1):
            trip_cycles = max(rows * columns / 2, (rows + columns) / 2, 4) + (rows + columns) / 16
            tile_count = count_trips(height, rows) * count_trips(width, columns)
            tile_cycles = trip_count * trip_cycles + rows * columns * epilogue_cycles + 6
            candidates.append(Tiling(tile_count * tile_cycles, rows, columns))
    return min(candidates)


def choose_outer_product_tiling(
    row_count: int, vector_count: int, contraction_size: int, target: Target
) -> Tiling:
    """Return the tile for a result of `row_count` rows, each of `vector_count` vectors."""
    return choose_tiling(row_count, vector_count, contraction_size, 1, target.register_count)


def choose_inner_product_tiling(
    row_count: int, column_count: int, contraction_size: int, element: str, target: Target
) -> Tiling:
    """Return the tile for a `row_count` × `column_count` result, with `VectorAxis.CONTRACTION`."""
    trip_count = target.get_vector_count(contraction_size, element)
    return choose_tiling(
        row_count, column_count, trip_count, _LANE_REDUCTION_CYCLES, target.register_count
    )


def estimate_transpose_cycles(size: int) -> float:
    """Return the approximate cost of copying `size` elements into another layout."""
    return 0.7 * size + 15


class MatmulKernel(NamedTuple):
    """Computes `(*batch, m, k) @ (*batch, k, n)`. `expressions` is the epilogue that stores it.

    Its `args` are the addresses of `lhs`, `rhs` and the expressions, and then `runtime_sizes`.
    """

    batch_shape: Shape
    height: int  # m.
    width: int  # The registers in a row: n, or its vector count with `VectorAxis.COLUMNS`.
    contraction_size: int
    vector_axis: VectorAxis
    lanes: int
    element: str
    lhs_strides: Shape
    rhs_strides: Shape
    tiling: Tiling
    expressions: tuple[ScalarExpression, ...]

    def _get_step(self, axis: VectorAxis) -> int:
        return self.lanes if self.vector_axis is axis else 1

    @property
    def _batch_steps(self) -> list[int]:
        steps = [1] * len(self.batch_shape)
        return [*steps[1:], self._get_step(VectorAxis.BATCH)] if steps else []

    @property
    def _batch_trip_counts(self) -> list[int]:
        return list(map(count_trips, self.batch_shape, self._batch_steps, strict=True))

    @property
    def _is_row_loop_outermost(self) -> bool:
        # The larger operand is read once, and the smaller repeatedly from the cache. If `rhs` does
        # not fit there, it is best to keep one panel of its columns at a time.
        column_count = self.width * self._get_step(VectorAxis.COLUMNS)
        rhs_bytes = column_count * self.contraction_size * ITEM_BYTES[self.element]
        is_one_panel = self.width <= self.tiling.width
        return is_one_panel or (self.height >= column_count and rhs_bytes <= _CACHE_BYTES)

    @property
    def has_overlapping_tiles(self) -> bool:
        """Whether some results are computed twice, so that the epilogue cannot work in place."""
        return bool(self.height % self.tiling.height or self.width % self.tiling.width)

    @property
    def parallel_trip_count(self) -> int:
        """The trip count of the loop that threads may partition."""
        if self.batch_shape:
            return self._batch_trip_counts[0]
        if self._is_row_loop_outermost:
            return count_trips(self.height, self.tiling.height)
        return count_trips(self.width, self.tiling.width)

    @property
    def cycles(self) -> float:
        """The estimated cost of one call."""
        return self.tiling.cycles * math.prod(self._batch_trip_counts)

    @property
    def runtime_sizes(self) -> list[int]:
        """The row count, the padded column count and the contraction's trip count.

        An unbatched kernel reads them from `args`, so that several batch sizes share its code.
        """
        return [
            self.height,
            self.width * self._get_step(VectorAxis.COLUMNS),
            self.contraction_size // self._get_step(VectorAxis.CONTRACTION),
        ]

    def emit(self, builder: FunctionBuilder) -> None:
        """Emit the kernel's body into `builder`."""
        address_count = 2 + sum(map(accesses_memory, self.expressions))
        lhs_address, rhs_address, *addresses = load_arguments(builder, address_count)
        lhs = Operand(lhs_address, self.element, self.lhs_strides)
        rhs = Operand(rhs_address, self.element, self.rhs_strides)
        nest = self._make_nest(builder, address_count)
        batch_rank, column_step = len(self.batch_shape), self._get_step(VectorAxis.COLUMNS)
        epilogue = Body(
            builder,
            self.expressions,
            bind_operands(self.expressions, addresses),
            lanes=1 if self.vector_axis is VectorAxis.CONTRACTION else self.lanes,
            vector_axis=batch_rank - 1 if self.vector_axis is VectorAxis.BATCH else batch_rank + 1,
        )
        for tile in nest.emit_parallel_loops():
            *batch, row, column = get_indices(tile)
            if not self._is_row_loop_outermost:
                row, column = column, row
            panels = lhs.advance([*batch, row, 0]), rhs.advance([*batch, 0, column])
            accumulators = [builder.constant(0.0, self.element, self.lanes)] * (
                self.tiling.height * self.tiling.width
            )
            step = self._get_step(VectorAxis.CONTRACTION)
            if self.contraction_size >= step:
                for *_, span in nest.emit_inner_loops(tile, accumulators):
                    self._emit_update(*panels, compute_offset([span.start], [step]), accumulators)
            if remainder := self.contraction_size % step:  # The last vector includes padding.
                is_valid = builder.constant_vector(range(self.lanes), "i32") < remainder
                self._emit_update(
                    *panels, self.contraction_size - remainder, accumulators, is_valid
                )
            if self.vector_axis is VectorAxis.CONTRACTION:
                accumulators = [reduce_lanes(ew.add, total) for total in accumulators]
            corner = epilogue.advance(epilogue.operands, [*batch, row, column])
            for index, total in enumerate(accumulators):
                tile_row, tile_column = divmod(index, self.tiling.width)
                indices = [*[0] * batch_rank, tile_row, tile_column * column_step]
                epilogue.emit(epilogue.advance(corner, indices), indices, total)

    def _make_nest(self, builder: FunctionBuilder, address_count: int) -> LoopNest:
        # Batched matrices are often tiny, and with static sizes their loops disappear.
        sizes: Sequence[Index] = self.runtime_sizes
        if not self.batch_shape:
            sizes = load_arguments(builder, 3, "i64", start=address_count)
        row_count, column_count, trip_count = sizes
        rows = Axis(row_count, self.tiling.height, Tail.OVERLAP)
        columns = Axis(
            column_count, self.tiling.width * self._get_step(VectorAxis.COLUMNS), Tail.OVERLAP
        )
        axes = [*map(Axis, self.batch_shape, self._batch_steps, strict=True)]
        axes += [rows, columns] if self._is_row_loop_outermost else [columns, rows]
        axes[0] = axes[0]._replace(is_partitioned=True)
        return LoopNest(builder, axes, [Axis(trip_count)])

    def _emit_update(
        self,
        lhs: Operand,
        rhs: Operand,
        k: Index,
        accumulators: list[Register],
        is_valid: Register | None = None,
    ) -> None:
        """Add the terms at contraction index `k` to `accumulators`, in the lanes `is_valid`."""
        batch = [0] * len(self.batch_shape)
        lhs, rhs = lhs.advance([*batch, 0, k]), rhs.advance([*batch, k, 0])
        lhs_axis, rhs_axis = {
            VectorAxis.COLUMNS: (None, -1),
            VectorAxis.CONTRACTION: (-1, -2),
            VectorAxis.BATCH: (-3, -3),
        }[self.vector_axis]

        def load(operand: Operand, axis: int | None, row: int, column: int) -> Register:
            operand = operand.advance([*batch, row, column])
            if axis is None:
                return operand.pointer.load(self.element).splat(self.lanes)
            vector = operand.load(axis, self.lanes)
            return vector if is_valid is None else is_valid.select(vector, 0.0)

        width, column_step = self.tiling.width, self._get_step(VectorAxis.COLUMNS)
        rhs_vectors = [load(rhs, rhs_axis, 0, column * column_step) for column in range(width)]
        for row in range(self.tiling.height):
            lhs_vector = load(lhs, lhs_axis, row, 0)
            for index, rhs_vector in enumerate(rhs_vectors, row * width):
                accumulators[index] = lhs_vector.fma(rhs_vector, accumulators[index])
