"""Chooses the kernels for a matrix product and its fused epilogue."""

from collections.abc import Callable, Sequence

from autograd.compiler.codegen.expressions import (
    ScalarExpression,
    accesses_memory,
    get_stored_elements,
)
from autograd.compiler.codegen.kernels.matmul import (
    MatmulKernel,
    Tiling,
    VectorAxis,
    choose_inner_product_tiling,
    choose_outer_product_tiling,
    estimate_transpose_cycles,
)
from autograd.compiler.codegen.loop_nest import count_trips
from autograd.compiler.codegen.memory import View, make_padded_view
from autograd.compiler.codegen.target import Target

type MatmulCall = tuple[MatmulKernel, list[View | int]]

_MIN_CYCLES_SAVED_BY_SPLIT = 10_000  # A second kernel must repay its compile time.


def plan_matmul(
    lhs: View,
    rhs: View,
    vector_axis: int | None,
    expressions: Sequence[ScalarExpression],
    views: Sequence[View],
    target: Target,
    add_copy: Callable[[View, View], None],
) -> list[MatmulCall]:
    """Return the kernels that compute `lhs @ rhs` and its epilogue, each with its arguments.

    Args:
        lhs: A view of shape `(*batch, m, k)`.
        rhs: A view of shape `(*batch, k, n)`.
        vector_axis: The axis of the result along which the stored views are contiguous.
        expressions: The epilogue.
        views: The view that each memory access of `expressions` uses, in the result's shape.
        target: The processor.
        add_copy: Schedules a copy from a source to a destination, ahead of the kernels.
    """
    assert vector_axis is not None
    *batch_axes, row_axis, column_axis = range(len(lhs.shape))
    if vector_axis == row_axis:  # Compute the transpose, rhsᵀ @ lhsᵀ.
        order = [*batch_axes, column_axis, row_axis]
        rhs, lhs, *views = (view.transpose(order) for view in (lhs, rhs, *views))
    elif vector_axis in batch_axes:
        order = [*sorted(batch_axes, key=lambda axis: axis == vector_axis), row_axis, column_axis]
        lhs, rhs, *views = (view.transpose(order) for view in (lhs, rhs, *views))
    is_batch_vectorized = vector_axis in batch_axes
    lane_axis = batch_axes[-1] if is_batch_vectorized else column_axis

    def pack(view: View) -> View:
        """Return `view`, or a copy of it that is contiguous along `lane_axis`."""
        if view.strides[lane_axis] in (0, 1):
            return view
        distinct = view.subview(tuple([slice(None if stride else 1) for stride in view.strides]))
        packed = make_padded_view(distinct.shape, view.element, lane_axis, target)
        add_copy(distinct, packed)
        return packed.broadcast_to(view.shape)

    views = [pack(view) for view in views]
    strides = iter([view.strides for view in views])
    epilogue = tuple([
        e._replace(strides=next(strides)) if accesses_memory(e) else e for e in expressions
    ])  # fmt: skip
    (row_count, contraction_size), column_count = lhs.shape[-2:], rhs.shape[-1]
    lane_axis_size = rhs.shape[lane_axis]
    elements = get_stored_elements(epilogue) | {rhs.element}
    lanes = min(target.get_lane_count(lane_axis_size, element) for element in elements)

    def make_call(
        axis: VectorAxis, lanes: int, width: int, tiling: Tiling, first_column: int = 0
    ) -> MatmulCall:
        sizes = lhs.shape[:-2], row_count, width, contraction_size
        kernel = MatmulKernel(
            *sizes, axis, lanes, lhs.element, lhs.strides, rhs.strides, tiling, epilogue
        )
        panels = [v._replace(offset=v.offset + first_column * v.strides[-1]) for v in (rhs, *views)]
        return kernel, [lhs, *panels, *kernel.runtime_sizes]

    def choose_tiling(width: int) -> Tiling:
        return choose_outer_product_tiling(row_count, width, contraction_size, target)

    def estimate_cycles(widths: Sequence[int]) -> float:
        cycles = sum(choose_tiling(width).cycles for width in widths)
        return cycles + _MIN_CYCLES_SAVED_BY_SPLIT * (len(widths) - 1)

    if is_batch_vectorized:
        lhs, rhs = pack(lhs), pack(rhs)
        return [make_call(VectorAxis.BATCH, lanes, column_count, choose_tiling(column_count))]
    # A large product whose width is not a multiple of a good tile is faster as two kernels.
    width = count_trips(column_count, lanes)
    splits = [(width,), *((width - rest, rest) for rest in (1, 2, 3) if rest < width)]
    widths = min(splits, key=estimate_cycles)
    if rhs.strides[-1] != 1 and lhs.strides[-1] == rhs.strides[-2] == 1:
        element = lhs.element
        tiling = choose_inner_product_tiling(
            row_count, column_count, contraction_size, element, target
        )
        # An `rhs` that the whole batch shares is packed only once.
        is_shared = bool(batch_axes) and not any(rhs.strides[:-2])
        packing_cycles = estimate_transpose_cycles(contraction_size * column_count)
        if tiling.cycles < estimate_cycles(widths) + (0 if is_shared else packing_cycles):
            lanes = target.get_lane_count(contraction_size, element)
            return [make_call(VectorAxis.CONTRACTION, lanes, column_count, tiling)]
    rhs = pack(rhs)
    return [
        make_call(VectorAxis.COLUMNS, lanes, width, choose_tiling(width), first_column)
        for width, first_column in zip(widths, (0, widths[0] * lanes), strict=False)
    ]
