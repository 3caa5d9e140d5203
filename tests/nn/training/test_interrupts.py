"""Ctrl-C, raised at chosen points by a profile hook, and by a real signal."""

import gc
import inspect
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
import safetensors.numpy

import autograd as ag
import nn
from nn.serialization import checkpoints, files
from tests.nn.helpers import (
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_stateful_model,
    train_model,
)

PACKAGES = tuple(os.path.dirname(package.__file__) for package in (nn, ag))


def run_with_interrupt(function, event_index, packages=PACKAGES):
    """Call `function`, raising Ctrl-C at one call or return in `packages`. Return the event count.

    Python handles a signal on entering a function, after a call, or at a loop's back edge. It does
    not between a built-in `__enter__` and its block, where an exception would leave a lock held.
    """
    event_count = 0

    def hook(frame, event, argument):
        nonlocal event_count
        is_interruptible = (event == "c_return" and argument.__name__ != "__enter__") or (
            event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        )
        if is_interruptible and frame.f_code.co_filename.startswith(packages):
            event_count += 1
            if event_count == event_index:
                raise KeyboardInterrupt

    sys.setprofile(hook)
    try:
        function()
    except KeyboardInterrupt:
        pass
    else:
        assert event_index is None or event_count < event_index, "Ctrl-C was swallowed"
    finally:
        sys.setprofile(None)
    return event_count


def build_scheduled_model():
    model = make_stateful_model().eval()
    return model, nn.StepLR(nn.Adam(model.parameters(), 0.01), 1, 0.9)


def collect_state(model, optimizer):
    state = (
        model.state_dict() | optimizer.state_dict() | {"sample_count": model[3].stream.count.data}
    )
    # The weights are compared with a tolerance, which their checksums cannot be.
    ignored = "lr", "epoch", "shuffle_key", "parameter_checksums"
    return {key: value for key, value in state.items() if key not in ignored}


@each_compile_mode
@pytest.mark.parametrize("validation", [None, 0.1])
def test_interrupted_fit_stops_at_a_step_boundary(validation, compile):
    options = {"epochs": 4, "batch_size": 25, "validation": validation}
    model, schedule = build_scheduled_model()
    states = {}

    step = schedule.optimizer.step

    def record_step():
        step()
        states[len(states)] = collect_state(model, schedule.optimizer)

    states[0], schedule.optimizer.step = collect_state(model, schedule.optimizer), record_step
    train_model(model, schedule=schedule, compile=False, **options)

    def run(event_index):
        model, schedule = build_scheduled_model()
        count = run_with_interrupt(
            lambda: train_model(model, schedule=schedule, compile=compile, **options), event_index
        )
        return model, schedule, count

    run(None)  # Fills the caches, after which the count is constant.
    total, step_counts = run(None)[2], set()
    # Most of a compiled run is its preparation, so most of the interrupts are near the end.
    event_indices = [
        *np.random.default_rng(0).integers(1, total, 20),
        *range(total - 1500, total, 50),
    ]
    for event_index in event_indices:
        model, schedule, _ = run(event_index)
        gc.collect(0)
        state, history = schedule.optimizer.state_dict(), model.last_history or nn.History()
        step_counts.add(steps := int(state["step"]))
        assert_close(collect_state(model, schedule.optimizer), states[steps], 1e-7)
        assert len(history.loss) == schedule.last_epoch == state["epoch"] >= (steps - 1) // 2
        assert len(history.val_loss) == len(history.loss) * bool(validation)
        assert state["lr"] == pytest.approx(0.01 * 0.9**schedule.last_epoch)
        assert not any(module.training for module in model.modules())
        assert (ag.Value(1) * 2).requires_grad
    assert len(step_counts) > 2


def test_interrupted_save_is_atomic(tmp_path):
    path, old, new = tmp_path / "model", make_mlp(0), make_mlp(1)
    source_files, outcomes = (checkpoints.__file__, files.__file__), set()
    nn.save(old, path)
    for event_index in range(
        1, run_with_interrupt(lambda: nn.save(new, path), None, source_files) + 1
    ):
        nn.save(old, path)
        run_with_interrupt(lambda: nn.save(new, path), event_index, source_files)
        saved = safetensors.numpy.load(path.read_bytes())
        outcomes.add(is_new := np.array_equal(saved["0.weight"], new[0].weight.data))
        assert_equal(saved, (new if is_new else old).state_dict())
        assert list(tmp_path.iterdir()) == [path]
    assert outcomes == {False, True}


def test_interrupted_load_is_atomic(tmp_path):
    (trained, schedule), outcomes = build_scheduled_model(), set()
    train_model(trained, schedule=schedule, compile=False)
    nn.save(trained, tmp_path / "model", schedule=schedule)
    states = {True: collect_state(trained, schedule.optimizer)}

    def run(event_index):
        model, schedule = build_scheduled_model()
        states[False] = collect_state(model, schedule.optimizer)
        count = run_with_interrupt(
            lambda: nn.load(model, tmp_path / "model", schedule=schedule), event_index
        )
        outcomes.add(is_loaded := schedule.last_epoch == 3)
        assert_equal(collect_state(model, schedule.optimizer), states[is_loaded])
        return count

    for event_index in range(run(None), 0, -23):
        run(event_index)
    assert outcomes == {False, True}


@each_compile_mode
@pytest.mark.parametrize("rows", [50, 300_000], ids=["short epochs", "long epochs"])
def test_sigint_stops_fit_within_200_ms_of_cpu_time(rows, compile):
    model, data, signal_times = make_mlp(), nn.datasets.moons(rows), []
    optimizer = nn.Adam(model.parameters())

    def send_signal():
        while type(steps := optimizer._step_count.payload) is not float or not steps:
            time.sleep(0.01)
        time.sleep(0.1)
        signal_times.append(
            time.process_time()
        )  # Unlike wall time, it ignores other programs' load.
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=send_signal, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            train_model(
                model, data, optimizer=optimizer, epochs=10**9, batch_size=2, compile=compile
            )
    finally:
        signal.signal(signal.SIGINT, previous)
    assert time.process_time() - signal_times[0] < 0.2
    assert optimizer.state_dict()["step"] > 0


@pytest.mark.parametrize("make_node", [ag.Value, ag.Tensor])
def test_interrupted_backward_does_not_block_other_threads(make_node):
    def run_backward():
        (make_node(2.0) * 3).backward()

    run_backward()
    for event_index in range(1, run_with_interrupt(run_backward, None) + 1):
        run_with_interrupt(run_backward, event_index)
        thread = threading.Thread(target=run_backward, daemon=True)
        thread.start()
        thread.join(30)
        assert not thread.is_alive(), event_index
