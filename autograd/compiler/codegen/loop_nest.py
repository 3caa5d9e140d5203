"""The N-dimensional loop nest that elementwise loops, reductions, copies and products share.

A kernel is a hashable description that emits `void f(ptr args, i64 begin, i64 end)`. `args` holds
its addresses and run-time sizes. `begin` and `end` bound its partitioned loop, so that several
threads can each run a range.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from enum import Enum, auto
from typing import NamedTuple

from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Index, Register, compute_offset


class Tail(Enum):
    """What the last iteration does if the step does not divide the axis."""

    PADDING = auto()  # It continues into the padding of the buffers.
    OVERLAP = auto()  # It starts early and recomputes elements. The axis must hold a whole step.
    EXACT = auto()  # A narrower one follows: one vector if the size is static, or else scalars.


class Axis(NamedTuple):
    """One loop. Its step is a vector's lane count, a register tile's size, or 1."""

    size: Index  # At least 1.
    step: int = 1
    tail: Tail = Tail.PADDING
    is_partitioned: bool = False  # It runs from `begin` to `end`, so only a tail reads `size`.


class Span(NamedTuple):
    """The elements of one axis that an iteration covers."""

    start: Index
    width: int
    nominal_start: Index  # Differs from `start` only in an overlapping tail.
    axis: Axis

    def mask_tail(self, value: Register, fill: float) -> Register:
        """Return `value`, with `fill` in the lanes that are padding or were already visited."""
        builder, size = value.builder, self.axis.size
        if self.width == 1 or (isinstance(size, int) and size % self.width == 0):
            return value
        lane_indices = builder.constant_vector(range(self.width), "i32")
        if self.axis.tail is Tail.OVERLAP:
            repeated_count = builder.to_register(self.nominal_start - self.start)
            is_valid = lane_indices >= repeated_count.to("i32").splat(self.width)
        else:
            valid_count = builder.to_register(size - self.start).intrinsic("smin", self.width)
            is_valid = lane_indices < valid_count.to("i32").splat(self.width)
        return is_valid.select(value, fill)


type Tile = tuple[Span, ...]  # One iteration of the nest: a span for each open axis.


class Operand(NamedTuple):
    """An array in a nest, with a stride in elements for each axis."""

    pointer: Register
    element: str
    strides: Sequence[Index]

    def advance(self, indices: Sequence[Index]) -> Operand:
        """Return the operand that starts at `indices` along the first axes."""
        offset = compute_offset(indices, self.strides[: len(indices)])
        return self._replace(pointer=self.pointer.offset(offset, self.element))

    def load(self, axis: int, lanes: int) -> Register:
        """Load `lanes` elements along `axis`: contiguous, broadcast or strided."""
        pointer, element, stride = self.pointer, self.element, self.strides[axis]
        if stride == 1:
            return pointer.load(element, lanes)
        if stride == 0:
            return pointer.load(element).splat(lanes)
        scalars = [pointer.load(element, index=lane * stride) for lane in range(lanes)]
        return pointer.builder.build_vector(scalars, lanes)


class _Loop(NamedTuple):
    """The iterations `first` to `stop` of an axis. An exact tail adds a second loop."""

    axis: Axis
    first: Index
    stop: Index
    step: int
    width: int
    last_start: Index | None = None  # For an overlapping tail.
    may_be_empty: bool = False


def _plan_loops(builder: FunctionBuilder, axis: Axis) -> list[_Loop]:
    size, step, tail, is_partitioned = axis
    if tail is Tail.EXACT and step > 1:
        assert not is_partitioned
        vector_count = size // step
        if isinstance(size, Register):
            return [
                _Loop(axis, 0, vector_count, step, step, may_be_empty=True),
                _Loop(axis, vector_count * step, size, 1, 1, may_be_empty=True),
            ]
        main = [_Loop(axis, 0, vector_count, step, step)] if size >= step else []
        remainder = [_Loop(axis, vector_count, vector_count + 1, step, size % step)]
        return main + remainder if size % step else main
    has_tail = step > 1 and (isinstance(size, Register) or size % step != 0)
    last_start = size - step if tail is Tail.OVERLAP and has_tail else None
    if is_partitioned:
        begin, end = builder.parameter("begin", "i64"), builder.parameter("end", "i64")
        return [_Loop(axis, begin, end, step, step, last_start)]
    trip_count = size if step == 1 else (size + (step - 1)) // step
    return [_Loop(axis, 0, trip_count, step, step, last_start)]


class LoopNest:
    """Parallel axes, outermost first, around the inner axes that a reduction runs along.

    Its generators emit the loops around the body of a Python `for` statement, which runs once for
    each copy of the loop body:

        for outer in nest.emit_parallel_loops():
            accumulators = [...]                                  # The prologue.
            for tile in nest.emit_inner_loops(outer, accumulators):
                accumulators[0] += ...
            ...                                                   # The epilogue.
    """

    def __init__(
        self,
        builder: FunctionBuilder,
        parallel_axes: Sequence[Axis],
        inner_axes: Sequence[Axis] = (),
    ) -> None:
        self.builder, self.parallel_axes, self.inner_axes = builder, parallel_axes, inner_axes
        # Run-time bounds are computed here, outside all the loops.
        self._parallel_loops = [_plan_loops(builder, axis) for axis in parallel_axes]
        self._inner_loops = [_plan_loops(builder, axis) for axis in inner_axes]

    def emit_parallel_loops(self) -> Iterator[Tile]:
        """Emit the loops over the parallel axes, and yield inside them."""
        return self._emit_loops(self._parallel_loops, (), [])

    def emit_inner_loops(
        self, outer: Tile, accumulators: list[Register] | None = None
    ) -> Iterator[Tile]:
        """Emit the inner loops within `outer`. They carry `accumulators`, updated in place."""
        return self._emit_loops(self._inner_loops, outer, accumulators or [])

    def _emit_loops(
        self, levels: Sequence[Sequence[_Loop]], outer: Tile, accumulators: list[Register]
    ) -> Iterator[Tile]:
        if not levels:
            yield outer
            return
        builder = self.builder
        for axis, first, stop, step, width, last_start, may_be_empty in levels[0]:
            assert not (may_be_empty and accumulators)
            with (
                builder.if_then(builder.to_register(first) < stop)
                if may_be_empty
                else nullcontext(),
                builder.loop(first, stop, accumulators) as loop,
            ):
                start = nominal_start = compute_offset([loop.index], [step])
                if last_start is not None:
                    start = builder.to_register(start).intrinsic("umin", last_start)
                span = Span(start, width, nominal_start, axis)
                accumulators[:] = loop.carried
                yield from self._emit_loops(levels[1:], (*outer, span), accumulators)
                loop.carried = list(accumulators)


def get_indices(tile: Tile) -> list[Index]:
    """Return the index of the first element of `tile` along each axis."""
    return [span.start for span in tile]


def count_trips(size: int, step: int) -> int:
    """Return how many steps cover `size` elements."""
    return -(-size // step)


def load_arguments(
    builder: FunctionBuilder, count: int, element: str = "ptr", start: int = 0
) -> list[Register]:
    """Load `count` entries of the kernel's `args` as `element`, from the index `start`."""
    args = builder.parameter("args", "ptr")
    return [args.load(element, index=start + index) for index in range(count)]
