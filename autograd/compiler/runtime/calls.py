"""A plan's steps as the driver's call tables, with addresses relative to an executor's memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from autograd.compiler.codegen import jit
from autograd.compiler.codegen.memory import Buffer, View
from autograd.compiler.codegen.target import ITEM_BYTES
from autograd.compiler.planning.plan import Plan
from autograd.compiler.planning.step_types import Call, Kernel, NumpyStep, Step
from autograd.compiler.runtime import driver
from autograd.core.arrays import Array

type Stage = CallTable | NumpyStep

_MIN_PARALLEL_KERNEL_CYCLES = 4000  # Dispatching a kernel to a worker takes a few hundred cycles.

# Indices into an executor's base addresses. An external buffer's slot is added to the last.
ABSOLUTE, OWN_MEMORY, OTHER_SHARD_MEMORY, EXTERNAL = range(4)


def get_relocation(arg: View | int) -> tuple[int, int]:
    """Return the index of the base address of `arg`, and its offset from that address."""
    if isinstance(arg, int):
        return ABSOLUTE, arg
    if arg.buffer.external_slot is not None:
        return EXTERNAL + arg.buffer.external_slot, arg.offset * ITEM_BYTES[arg.element]
    return OTHER_SHARD_MEMORY if arg.buffer.is_in_other_shard else OWN_MEMORY, arg.address


class BoundCalls(NamedTuple):
    """A call table with absolute addresses. It keeps the arrays behind `address` alive."""

    address: int
    call_count: int
    rows: Array
    args: Array


class CallTable:
    """Consecutive native calls, with no NumPy step or all-reduce between them."""

    def __init__(
        self, calls: Sequence[Call], machine_code: Mapping[Kernel, jit.CompiledKernel]
    ) -> None:
        relocations = [
            get_relocation(arg if isinstance(arg, View | int) else machine_code[arg].address)
            for call in calls
            for arg in call.args
        ]
        self._base_indices, self._offsets = np.array(relocations, np.int64).T
        rows, args_offset = [], 0
        self.cycles = self.parallel_cycles = 0.0
        for call in calls:
            trip_count, cycles = call.kernel.parallel_trip_count, call.kernel.cycles
            is_parallel = trip_count > 1 and cycles > _MIN_PARALLEL_KERNEL_CYCLES
            chunk_count = driver.get_chunk_count(cycles) if is_parallel else 0
            rows.append((machine_code[call.kernel].address, args_offset, trip_count, chunk_count))
            self.cycles += cycles
            self.parallel_cycles += cycles * is_parallel
            args_offset += 8 * len(call.args)
        self._rows = np.array(rows, np.int64)

    def bind(self, base_addresses: Array) -> BoundCalls:
        """Return the table for an executor that has these `base_addresses`."""
        args, rows = base_addresses[self._base_indices] + self._offsets, self._rows.copy()
        rows[:, 1] += args.ctypes.data
        return BoundCalls(rows.ctypes.data, len(rows), rows, args)

    def rebind(self, calls: BoundCalls, base_addresses: Array) -> None:
        """Update `calls`, a result of `bind`, for new `base_addresses`."""
        np.add(base_addresses[self._base_indices], self._offsets, out=calls.args)


_stages_by_plan: WeakKeyDictionary[Plan, list[list[Stage]]] = WeakKeyDictionary()


def get_stages(plan: Plan) -> list[list[Stage]]:
    """Return the stages of each graph of `plan`."""
    if plan not in _stages_by_plan:
        _stages_by_plan[plan] = [
            list(_split_stages(graph_plan.steps, plan.machine_code))
            for graph_plan in plan.graph_plans
        ]
    return _stages_by_plan[plan]


def _split_stages(
    steps: Sequence[Step], machine_code: Mapping[Kernel, jit.CompiledKernel]
) -> Iterator[Stage]:
    """Start a stage at each NumPy step, and where a call reads the other shard's current stage."""
    calls: list[Call] = []
    used: set[Buffer] = set()
    for step in steps:
        buffers = [view.buffer for view in step.views]
        needs_barrier = any(each.is_in_other_shard and each.alias_of in used for each in buffers)
        if calls and (needs_barrier or isinstance(step, NumpyStep)):
            yield CallTable(calls, machine_code)
            calls, used = [], set()
        if isinstance(step, NumpyStep):
            yield step
        else:
            calls.append(step)
            used.update(buffers)
    if calls:
        yield CallTable(calls, machine_code)
