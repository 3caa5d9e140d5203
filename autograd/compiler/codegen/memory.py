"""Buffers, strided views of them, and their allocation in one block of memory."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autograd.compiler.codegen.target import ITEM_BYTES, Target
from autograd.core.arrays import FLOAT32, Array, DType, Shape
from autograd.ops.indexing import Key

ALIGNMENT = 64
# A vector load at the end of a row reads past it, so the block ends with padding.
_END_PADDING_BYTES = 512
MAX_BYTES = 16 << 30
DTYPES = frozendict({"float": np.float32, "double": np.float64, "i64": np.int64, "i32": np.int32})


def get_element_type(dtype: DType) -> str:
    """Return the LLVM type that stores `dtype`. A mask is a float, and every integer an i64."""
    if dtype.kind in "iu":
        return "i64"
    return "float" if dtype == FLOAT32 or dtype.kind == "b" else "double"


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@dataclass(eq=False, slots=True)
class Buffer:
    """`size` elements of the memory block, at the byte offset `start` once it is allocated."""

    element: str
    size: int
    is_persistent: bool = False  # Its memory is never reused for another buffer.
    initial_value: Array | None = None
    # The slot of an input or a result that is in the memory of a NumPy array, outside the block.
    external_slot: int | None = None
    # Another buffer whose memory this one uses.
    alias_of: Buffer | None = None
    # It is `alias_of`, but in the other shard's memory.
    is_in_other_shard: bool = False
    start: int = -1

    @property
    def nbytes(self) -> int:
        """The allocated size."""
        # Scalars are not aligned to a cache line, since a scalar network has thousands.
        return 8 if self.size == 1 else _round_up(self.size * ITEM_BYTES[self.element], ALIGNMENT)


class View(NamedTuple):
    """A strided view, with `offset` and `strides` in elements. An axis of size 1 has stride 0."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @property
    def element(self) -> str:
        """The LLVM type of the elements."""
        return self.buffer.element

    @property
    def address(self) -> int:
        """The byte offset of the first element in the memory block."""
        return self.buffer.start + self.offset * ITEM_BYTES[self.element]

    def _with_axes(self, axes: Sequence[tuple[int, int]], offset: int = 0) -> View:
        strides = tuple([0 if size == 1 else stride for size, stride in axes])
        return View(self.buffer, self.offset + offset, tuple([size for size, _ in axes]), strides)

    def transpose(self, order: Sequence[int] = (1, 0)) -> View:
        """Return a view with the axes in `order`."""
        return self._with_axes([(self.shape[axis], self.strides[axis]) for axis in order])

    def broadcast_to(self, shape: Shape) -> View:
        """Return a view that is broadcast to `shape`."""
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return View(self.buffer, self.offset, shape, strides)

    def reshape(self, shape: Shape) -> View:
        """Return a view of `shape`, which may only add or remove axes of size 1."""
        strides = iter(
            [stride for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        )
        return self._with_axes([(size, 0 if size == 1 else next(strides)) for size in shape])

    def subview(self, key: Key) -> View:
        """Return `self[key]`, for a key of in-range integers, slices, None and the ellipsis."""
        remaining = list(zip(self.shape, self.strides, strict=True))
        ellipsis_rank = len(remaining) - sum(k is not None and k is not Ellipsis for k in key)
        axes, offset = [], 0
        for entry in key:
            if entry is None:
                axes.append((1, 0))
            elif entry is Ellipsis:
                axes += remaining[:ellipsis_rank]
                del remaining[:ellipsis_rank]
            else:
                size, stride = remaining.pop(0)
                selected = range(size)[entry]
                offset += stride * (selected if isinstance(selected, int) else selected.start)
                if isinstance(selected, range):
                    axes.append((len(selected), stride * selected.step))
        return self._with_axes(axes + remaining, offset)

    def as_array(self, memory: Array) -> Array:
        """Return a NumPy view of these elements in the block `memory`."""
        item_bytes = ITEM_BYTES[self.element]
        if 0 in self.shape:
            return np.empty(self.shape, DTYPES[self.element])
        strides = [stride * item_bytes for stride in self.strides]
        return np.ndarray(self.shape, DTYPES[self.element], memory, self.address, strides)


def get_nontrivial_axes(shape: Shape) -> list[int]:
    """Return the axes of `shape` whose size is not 1."""
    return [axis for axis, size in enumerate(shape) if size != 1]


def make_dense_view(shape: Shape, buffer: Buffer) -> View:
    """Return a C-contiguous view of `buffer` with `shape`."""
    axes = [(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]
    return View(buffer, 0, (), ())._with_axes(axes)


def make_padded_view(shape: Shape, element: str, vector_axis: int | None, target: Target) -> View:
    """Return a view of a new buffer, contiguous along `vector_axis` and padded to whole vectors."""
    if vector_axis is None or 0 in shape:
        return make_dense_view(shape, Buffer(element, max(1, math.prod(shape))))
    size = _round_up(shape[vector_axis], target.get_lane_count(shape[vector_axis], element))
    # Rows that are a multiple of 256 bytes apart cause conflict misses in the cache.
    spacing = math.gcd(size * ITEM_BYTES[element], 4096)
    if spacing >= 256 and math.prod(shape) // shape[vector_axis] * spacing > 16384:
        size += ALIGNMENT // ITEM_BYTES[element]
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape))):
        if axis != vector_axis:
            strides[axis], size = size, size * shape[axis]
    return View(Buffer(element, size), 0, (), ())._with_axes(list(zip(shape, strides, strict=True)))


def allocate_buffers(uses: Sequence[Sequence[Buffer]], persistent: Sequence[Buffer]) -> int:
    """Set each buffer's `start`, and return the size of the memory block in bytes.

    Args:
        uses: The buffers that each step accesses. Memory is reused after a buffer's last step.
        persistent: The buffers to allocate first, whether or not a step accesses them.

    Raises:
        ValueError: If the block would exceed `MAX_BYTES`.
    """
    last_use = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    free_lists: defaultdict[int, list[int]] = defaultdict(list)
    end = 0

    def allocate(buffer: Buffer) -> None:
        nonlocal end
        if buffer.alias_of is not None:
            allocate(buffer.alias_of)
            buffer.start = buffer.alias_of.start
        elif buffer.start >= 0 or buffer.external_slot is not None:
            return
        elif free_lists[buffer.nbytes] and not buffer.is_persistent:
            buffer.start = free_lists[buffer.nbytes].pop()
        else:
            buffer.start = _round_up(end, min(buffer.nbytes, ALIGNMENT))
            end = buffer.start + buffer.nbytes

    for buffer in persistent:
        allocate(buffer)
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            allocate(buffer)
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == step and not buffer.is_persistent:
                free_lists[buffer.nbytes].append(buffer.start)
    if end > MAX_BYTES:
        raise ValueError(
            f"this program needs {end / 2**30:.1f} GiB, over the limit of {MAX_BYTES >> 30} GiB: "
            "use smaller batches"
        )
    return end + _END_PADDING_BYTES
