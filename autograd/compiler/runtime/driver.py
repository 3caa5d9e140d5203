"""The native code that runs a table of kernel calls, and parallelises the large ones.

A call table has int64 rows `(function, args, trip_count, chunk_count)`. A call whose `chunk_count`
is 0 runs on one thread. Otherwise each thread's range of iterations is split into that many chunks.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from autograd.compiler.codegen import jit, target
from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Register
from autograd.compiler.runtime import workers

# A thread group is an int64 table with a row for each thread, which holds the thread's state and
# its range of the current call. Rows are this far apart to prevent false sharing.
ROW_STRIDE = 16
_STATE, _THREAD_COUNT, _CALL, _NEXT, _END, _CHUNK_SIZE = range(6)
_IDLE, _PENDING, _RUNNING, _STOPPED = range(4)
_CYCLES_PER_CHUNK, _MAX_CHUNKS = 50_000, 16
_SPINS_PER_YIELD = 512
_FLUSH_TO_ZERO = 0x8000

_single_thread_table = np.ones(ROW_STRIDE, np.int64)
SINGLE_THREAD_GROUP = _single_thread_table.ctypes.data


def get_chunk_count(cycles: float) -> int:
    """Return the number of chunks for each thread, in a call that takes `cycles` in total."""
    return max(1, min(int(cycles / _CYCLES_PER_CHUNK), _MAX_CHUNKS))


@contextmanager
def emit_spin_loop(builder: FunctionBuilder) -> Iterator[str]:
    """Repeat the code that the block emits, until it branches to the yielded label."""
    counter = builder.alloca(builder.constant(0, "i64"))
    with builder.infinite_loop() as done:
        yield done
        spin_count = counter.load("i64") + 1
        counter.store(spin_count)
        # Under load, the awaited thread may need this thread's core.
        with builder.if_then((spin_count % _SPINS_PER_YIELD).equals(0)):
            builder.call("SwitchToThread" if os.name == "nt" else "sched_yield", [], "i32")
        if target.IS_X86:
            builder.call("llvm.x86.sse2.pause", [])


@contextmanager
def emit_flush_to_zero(builder: FunctionBuilder, is_enabled: Register) -> Iterator[None]:
    """Flush subnormals to zero in the code that the block emits, if `is_enabled` is true.

    Adam's moments for dead units decay into subnormals, which are slow on some x86 processors.
    """
    if not target.IS_X86:
        yield
        return
    saved = builder.alloca(builder.constant(0, "i32"))
    builder.call("llvm.x86.sse.stmxcsr", [saved])
    flags = saved.load("i32")
    changed = builder.alloca(is_enabled.select(flags | _FLUSH_TO_ZERO, flags))
    builder.call("llvm.x86.sse.ldmxcsr", [changed])
    yield
    builder.call("llvm.x86.sse.ldmxcsr", [saved])


def _emit_run_chunks(builder: FunctionBuilder, group: Register, thread_index: Register) -> None:
    """Run this thread's chunks, and then steal the remaining chunks of the other threads."""
    thread_count = group.load("i64", index=_THREAD_COUNT)
    with builder.loop(0, thread_count) as loop:
        row = group.offset((thread_index + loop.index) % thread_count * ROW_STRIDE, "i64")
        call = row.load("ptr", index=_CALL)
        end, chunk_size = row.load("i64", index=_END), row.load("i64", index=_CHUNK_SIZE)
        with builder.infinite_loop() as done:
            begin = row.offset(_NEXT, "i64").atomic_add(chunk_size)
            builder.break_if(begin >= end, done)
            chunk_end = (begin + chunk_size).intrinsic("smin", end)
            builder.call(call.load("ptr"), [call.load("ptr", index=1), begin, chunk_end])


def _emit_run_calls(
    builder: FunctionBuilder, calls: Register, call_count: Register, group: Register
) -> None:
    thread_count = group.load("i64", index=_THREAD_COUNT)
    with builder.loop(0, call_count) as loop:
        call = calls.offset(loop.index * 4, "i64")
        trip_count, chunk_count = call.load("i64", index=2), call.load("i64", index=3)
        is_parallel = (chunk_count > 0) & (thread_count > 1)
        with builder.if_then(is_parallel.not_equals(True)):
            args = [call.load("ptr", index=1), trip_count.coerce(0), trip_count]
            builder.call(call.load("ptr"), args)
        with builder.if_then(is_parallel):
            with builder.loop(0, thread_count) as thread:
                row = group.offset(thread.index * ROW_STRIDE, "i64")
                row.store(call, index=_CALL)
                row.store(trip_count * thread.index // thread_count, index=_NEXT)
                row.store(trip_count * (thread.index + 1) // thread_count, index=_END)
                row.store((trip_count - 1) // (thread_count * chunk_count) + 1, index=_CHUNK_SIZE)
            with builder.loop(1, thread_count) as worker:
                group.offset(worker.index * ROW_STRIDE, "i64").store_release(_PENDING)
            builder.call(builder.get_function("run_chunks"), [group, thread_count.coerce(0)])
            with builder.loop(1, thread_count) as worker:
                # Cancel the task of a worker that has not started, so as not to wait for it.
                state = group.offset(worker.index * ROW_STRIDE, "i64")
                state.compare_exchange(_PENDING, _IDLE)
                with emit_spin_loop(builder) as done:
                    builder.break_if(state.load_acquire().equals(_IDLE), done)


def _emit_run_worker(
    builder: FunctionBuilder, group: Register, thread_index: Register, flush_to_zero: Register
) -> None:
    state = group.offset(thread_index * ROW_STRIDE, "i64")
    with emit_flush_to_zero(builder, flush_to_zero.not_equals(0)), emit_spin_loop(builder) as done:
        current = state.load_acquire()
        builder.break_if(current.equals(_STOPPED), done)
        with (
            builder.if_then(current.equals(_PENDING)),
            builder.if_then(state.compare_exchange(_PENDING, _RUNNING)),
        ):
            builder.call(builder.get_function("run_chunks"), [group, thread_index])
            state.store_release(_IDLE)


@jit.compile_once
def get_library() -> jit.RuntimeLibrary:
    """Return the driver's native functions."""
    return jit.RuntimeLibrary(
        run_chunks=(_emit_run_chunks, "ptr i64"),
        run_calls=(_emit_run_calls, "ptr i64 ptr"),
        run_worker=(_emit_run_worker, "ptr i64 i64"),
    )


@contextmanager
def start_thread_group(thread_count: int, flush_to_zero: bool) -> Iterator[int]:
    """Yield the address of a group of `thread_count` threads, whose workers spin during the block.

    The caller must have reserved the threads. With `flush_to_zero`, workers flush subnormals.
    """
    if thread_count <= 1:
        yield SINGLE_THREAD_GROUP
        return
    table = np.zeros((thread_count, ROW_STRIDE), np.int64)
    try:
        table[0, _THREAD_COUNT] = thread_count
        for thread_index in range(1, thread_count):
            workers.submit_task(get_library()["run_worker"], table, thread_index, flush_to_zero)
        yield table.ctypes.data
    finally:
        table[:, _STATE] = _STOPPED


def run_in_thread_group(table_address: int, call_count: int) -> None:
    """Run the `call_count` calls at `table_address` on all available threads."""
    with (
        workers.reserve_threads(target.get_thread_count()) as thread_count,
        start_thread_group(thread_count, flush_to_zero=False) as group,
    ):
        get_library()["run_calls"](table_address, call_count, group)
