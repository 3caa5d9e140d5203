"""The native loop that runs consecutive training steps, on one executor or on two shards.

It reads int64 tables, whose columns the enums name. A sharded step has a stage for each barrier,
and an unsharded step has one stage.
"""

from contextlib import ExitStack
from enum import IntEnum

import numpy as np

from autograd.compiler.codegen import jit
from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Register
from autograd.compiler.runtime import driver, workers
from autograd.core.arrays import Array


class Descriptor(IntEnum):
    """The step for one batch size on one shard. The columns from `ROWS` on are addresses."""

    BATCH_SIZE = 0
    FIRST_ROW = 1  # This shard's range of the batch.
    ROW_COUNT = 2
    ROWS = 3
    LEARNING_RATE = 4
    LOSS = 5
    ERROR_COUNT = 6
    STAGES = 7  # A table of `(call table, call count)` for each stage, terminated by zeros.


class Job(IntEnum):
    """The arguments and the progress of one shard."""

    DESCRIPTORS = 0  # The address of a list with the address of each step's descriptor.
    STEP_COUNT = 1
    ROWS = 2
    LEARNING_RATES = 3  # Null if the learning rate is constant.
    LOSSES = 4
    RUN_CALLS = 5  # The driver's function, and the thread group to pass to it.
    THREAD_GROUP = 6
    STEP = 7
    STAGE = 8
    # Both threads read these counters, so each has its own cache line.
    STARTED_STAGES = 2 * driver.ROW_STRIDE
    FINISHED_STAGES = 3 * driver.ROW_STRIDE
    STRIDE = 4 * driver.ROW_STRIDE


# The leader's `FINISHED_STAGES` before and after its run, when the follower must not use memory.
_NOT_STARTED, _STOPPED = -2, -1
# How many times the leader polls the other shard's counter before it tries to steal the stage.
_SPIN_LIMIT = 100


def _emit_run_stage(builder: FunctionBuilder, job: Register) -> None:
    """Run the next stage of `job`. A failed check ends the job without counting that step."""
    step, stage = job.load("i64", index=Job.STEP), job.load("i64", index=Job.STAGE)
    descriptor = job.load("ptr", index=Job.DESCRIPTORS).load("ptr", index=step)
    rows = job.load("ptr", index=Job.ROWS)
    with builder.if_then(stage.equals(0)):
        source = rows.offset(descriptor.load("i64", index=Descriptor.FIRST_ROW), "i64")
        destination = descriptor.load("ptr", index=Descriptor.ROWS)
        with builder.loop(0, descriptor.load("i64", index=Descriptor.ROW_COUNT)) as row:
            destination.store(source.load("i64", index=row.index), index=row.index)
        with builder.if_then(job.load("i64", index=Job.LEARNING_RATES).not_equals(0)):
            learning_rate = job.load("ptr", index=Job.LEARNING_RATES).load("double", index=step)
            descriptor.load("ptr", index=Descriptor.LEARNING_RATE).store(learning_rate)
    entry = descriptor.load("ptr", index=Descriptor.STAGES).offset(stage * 2, "i64")
    args = [entry.load("ptr"), entry.load("i64", index=1), job.load("ptr", index=Job.THREAD_GROUP)]
    builder.call(job.load("ptr", index=Job.RUN_CALLS), args)
    is_last_stage = entry.load("i64", index=2).equals(0)
    job.store(is_last_stage.select(0, stage + 1), index=Job.STAGE)
    with builder.if_then(is_last_stage):
        loss = descriptor.load("ptr", index=Descriptor.LOSS).load("double")
        job.load("ptr", index=Job.LOSSES).store(loss, index=step)
        error_count = descriptor.load("ptr", index=Descriptor.ERROR_COUNT).load("double")
        has_failed = error_count.not_equals(0.0)
        step_count = job.load("i64", index=Job.STEP_COUNT)
        job.store(has_failed.select(step, step_count), index=Job.STEP_COUNT)
        job.store(has_failed.select(step, step + 1), index=Job.STEP)
        batch_size = descriptor.load("i64", index=Descriptor.BATCH_SIZE)
        job.store(rows.offset(batch_size, "i64"), index=Job.ROWS)


def _emit_has_steps(job: Register) -> Register:
    return job.load("i64", index=Job.STEP) < job.load("i64", index=Job.STEP_COUNT)


def _emit_claim_stage(builder: FunctionBuilder, job: Register, stage_count: Register) -> Register:
    """Run the stage after `stage_count` and return true, unless another thread has started it."""
    started = job.offset(Job.STARTED_STAGES, "i64")
    is_claimed = started.compare_exchange(stage_count, stage_count + 1)
    with builder.if_then(is_claimed):
        with builder.if_then(_emit_has_steps(job)):
            builder.call(builder.get_function("run_stage"), [job])
        job.offset(Job.FINISHED_STAGES, "i64").store_release(stage_count + 1)
    return is_claimed


def _emit_run_leader(builder: FunctionBuilder, job: Register, shard_count: Register) -> None:
    other_job = job.offset(Job.STRIDE, "i64")
    finished, other_finished = (j.offset(Job.FINISHED_STAGES, "i64") for j in (job, other_job))
    finished.store_release(0)
    spin_budget = builder.alloca(builder.constant(1, "i64"))
    with (
        driver.emit_flush_to_zero(builder, builder.constant(True, "i1")),
        builder.infinite_loop() as done,
    ):
        builder.break_if(_emit_has_steps(job).not_equals(True), done)
        builder.call(builder.get_function("run_stage"), [job])
        with builder.if_then(shard_count > 1):
            stage_count = finished.load("i64")
            finished.store_release(stage_count + 1)
            with driver.emit_spin_loop(builder) as synchronized:
                builder.break_if(other_finished.load_acquire() > stage_count, synchronized)
                remaining = spin_budget.load("i64") - 1
                spin_budget.store(remaining)
                # Steal the other shard's stage if no worker has started it, to limit waiting under
                # load. After a steal, try the next one without spinning.
                with builder.if_then(remaining.equals(0)):
                    is_stolen = _emit_claim_stage(builder, other_job, stage_count)
                    spin_budget.store(is_stolen.select(remaining.coerce(0), -1))
            has_stolen = spin_budget.load("i64").equals(0)
            spin_budget.store(has_stolen.select(stage_count.coerce(1), _SPIN_LIMIT))


def _emit_run_follower(builder: FunctionBuilder, leader_job: Register) -> None:
    job = leader_job.offset(Job.STRIDE, "i64")
    with (
        driver.emit_flush_to_zero(builder, builder.constant(True, "i1")),
        driver.emit_spin_loop(builder) as done,
    ):
        stage_count, leader_count = (
            each.offset(Job.FINISHED_STAGES, "i64").load_acquire() for each in (job, leader_job)
        )
        builder.break_if(leader_count.equals(_STOPPED), done)
        with builder.if_then(leader_count >= stage_count):
            _emit_claim_stage(builder, job, stage_count)


@jit.compile_once
def _get_library() -> jit.RuntimeLibrary:
    return jit.RuntimeLibrary(
        run_stage=(_emit_run_stage, "ptr"),
        run_leader=(_emit_run_leader, "ptr i64"),
        run_follower=(_emit_run_follower, "ptr"),
    )


def run_steps(
    descriptors: Array, rows: Array, learning_rates: Array | None, thread_count: int
) -> Array:
    """Run training steps, and return the losses of those before the first failed check.

    Args:
        descriptors: The address of each step's `Descriptor`, with a row for each shard.
        rows: The int64 row indices of all the batches.
        learning_rates: The float64 learning rate of each step, or None if it is constant.
        thread_count: The maximum number of threads.
    """
    shard_count, step_count = descriptors.shape
    jobs, losses = np.zeros((shard_count, Job.STRIDE), np.int64), np.empty(descriptors.shape)
    rates_address = 0 if learning_rates is None else learning_rates.ctypes.data
    run_calls = driver.get_library().addresses["run_calls"]
    with workers.reserve_threads(thread_count) as thread_count, ExitStack() as stack:
        for job, shard_descriptors, shard_losses in zip(jobs, descriptors, losses, strict=True):
            group = stack.enter_context(
                driver.start_thread_group(thread_count // shard_count, flush_to_zero=True)
            )
            inputs = shard_descriptors.ctypes.data, step_count, rows.ctypes.data, rates_address
            job[: Job.STEP] = *inputs, shard_losses.ctypes.data, run_calls, group
        jobs[0, Job.FINISHED_STAGES] = _NOT_STARTED
        try:
            if thread_count >= shard_count > 1:
                workers.submit_task(_get_library()["run_follower"], jobs)
            _get_library()["run_leader"](jobs.ctypes.data, shard_count)
        finally:
            jobs[0, Job.FINISHED_STAGES] = _STOPPED
    return losses[0, : jobs[0, Job.STEP]]
