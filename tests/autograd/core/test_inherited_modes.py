"""A thread or task that inherits a block's mode loses it when the block exits."""

import asyncio
import contextvars
import itertools
import subprocess
import sys
from contextlib import ExitStack

import pytest

import autograd as ag
import nn
from autograd import Value
from autograd.core.mode import get_current_mode

BLOCKS = {"no_grad": ag.no_grad, "anomaly": ag.detect_anomaly, "scope": lambda: ag.scope("block")}


def get_settings():
    mode = get_current_mode()
    return (
        mode.grad_enabled,
        mode.anomaly_enabled,
        mode.trace,
        mode.scope,
        mode.is_eager,
        mode.records_eagerly,
    )


def test_a_pool_thread_started_inside_no_grad_tracks_after_the_block():
    code = """
from concurrent.futures import ThreadPoolExecutor
import autograd as ag

def differentiate():
    x = ag.Value(3)
    (x * x).backward()
    return x.grad

with ThreadPoolExecutor(1) as pool:
    with ag.no_grad():
        print(pool.submit(lambda: (ag.Value(3) * 2).requires_grad).result())
    print(pool.submit(differentiate).result())
"""
    command = [sys.executable, "-X", "thread_inherit_context=1", "-c", code]
    assert subprocess.check_output(command, text=True, timeout=120).split() == ["False", "6.0"]


@pytest.mark.parametrize("names", list(itertools.permutations(BLOCKS)), ids="-".join)
def test_an_inherited_context_follows_each_exit_of_nested_blocks(names):
    stacks = [ExitStack() for _ in names]
    for stack, name in zip(stacks, names, strict=True):
        stack.enter_context(BLOCKS[name]())
    context = contextvars.copy_context()
    for stack in reversed(stacks):
        before = context.run(get_settings)
        stack.close()
        assert context.run(get_settings) == get_settings() != before


def test_a_context_inherited_during_a_trace_computes_eagerly_afterwards():
    contexts = []

    def record_context(frame, event, argument):
        if get_current_mode().trace is not None and not contexts:
            contexts.append(contextvars.copy_context())

    sys.setprofile(record_context)  # Outside the traced function, which must have no side effects.
    try:
        ag.compile(lambda x: x * 2, 1.0)
    finally:
        sys.setprofile(None)
    x = Value(3)
    contexts[0].run(lambda: (x * x).backward())
    assert x.grad == 6


def test_a_task_created_inside_a_block_tracks_after_an_exception():
    async def square():
        return Value(3) ** 2

    async def main():
        with pytest.raises(KeyError), ag.no_grad(), ag.scope("block"):
            task = asyncio.create_task(square())
            raise KeyError
        return await task

    result = asyncio.run(main())
    assert result.requires_grad and result.scope is None


@pytest.mark.parametrize("own_block", BLOCKS)
def test_a_block_that_the_inheritor_has_open_keeps_only_its_own_change(own_block):
    stack = ExitStack()
    with ag.detect_anomaly():
        with ag.no_grad():
            context = contextvars.copy_context()
            context.run(stack.enter_context, BLOCKS[own_block]())
            context.run(stack.enter_context, ag.scope("first"))
        context.run(stack.enter_context, ag.scope("second"))
        assert context.run(get_settings)[:2] == (own_block != "no_grad", True)
    assert context.run(get_settings)[:2] == (own_block != "no_grad", own_block == "anomaly")
    assert context.run(lambda: Value(1) + 1).scope.name == "second"
    context.run(stack.close)
    assert context.run(get_settings) == get_settings()


def test_a_callback_that_reschedules_itself_inside_no_grad_is_tracked_each_time():
    tracked, context = [], contextvars.copy_context()

    def callback():
        tracked.append((Value(1) * 2).requires_grad)
        with ag.no_grad():
            return contextvars.copy_context()

    for _ in range(3000):
        context = context.run(callback)
    assert all(tracked)
    assert context.run(get_current_mode).outer is get_current_mode()


def test_a_generator_that_exits_no_grad_out_of_order_leaves_tracking_on():
    def generate():
        with ag.no_grad():
            yield

    def consume():
        next(generator := generate())
        with ag.scope("consumer"):
            generator.close()
        return Value(1) * 2

    assert contextvars.copy_context().run(consume).requires_grad


@pytest.mark.parametrize("caller", ["call", "predict", "grad"])
def test_a_context_inherited_inside_a_module_or_transform(caller):
    contexts = []

    class Probe(nn.Module):
        def forward(self, x):
            contexts.append(contextvars.copy_context())
            return x

    model = Probe()
    function = {"call": model, "predict": model.predict, "grad": ag.grad(model)}[caller]
    with ag.detect_anomaly(), ag.no_grad():
        function([[1.0]] if caller == "predict" else 1.0)
    assert contexts[0].run(get_settings) == get_settings()
    assert contexts[0].run(lambda: model.training)
