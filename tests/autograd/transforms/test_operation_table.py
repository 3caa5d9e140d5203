"""Every operation of the oracle table under `vmap` and inside `scan`, eager and compiled."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd.core.array_type import get_type
from autograd.tracing.interpreter import interpret
from autograd.tracing.subgraph_trace import SubgraphTrace
from tests.autograd.table import CASES

BATCH_SIZE = 3
pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def make_batches(case):
    examples = [case.make_inputs(seed=seed) for seed in range(BATCH_SIZE)]
    return [np.stack(column) for column in zip(*examples, strict=True)]


def differentiate(function, argument_count):
    """Return a function that gives the result, and the gradients of a weighted sum of it."""

    def compute_total(*args):
        result = function(*args)
        weights = np.cos(np.arange(result.size)).reshape(result.shape)
        return (result * weights).sum(), result

    both = ag.grad(compute_total, tuple(range(argument_count)), has_aux=True)

    def compute_all(*args):
        gradients, result = both(*args)
        return result, *gradients

    return compute_all


def assert_all_close(actual, expected):
    for first, second in zip(actual, expected, strict=True):
        assert np.shape(first) == np.shape(second)
        assert_allclose(first, second, rtol=2e-6, atol=1e-9)  # One case casts to float32.


def map_by_loop(function, in_axes):
    def run(*args):
        pairs = list(zip(args, in_axes, strict=True))
        examples = [[x if a is None else x[i] for x, a in pairs] for i in range(BATCH_SIZE)]
        return ag.stack([function(*example) for example in examples])

    return run


def test_vmap_and_its_gradient_equal_a_loop(case):
    batches = make_batches(case)
    combinations = list(itertools.product([0, None], repeat=len(batches)))[:-1]
    for in_axes in combinations[:8]:
        args = [x if axis == 0 else x[0] for x, axis in zip(batches, in_axes, strict=True)]
        expected = differentiate(map_by_loop(case.function, in_axes), len(args))(*args)
        mapped = differentiate(ag.vmap(case.function, in_axes), len(args))
        assert_all_close(mapped(*args), expected)
    assert_all_close(ag.compile(mapped)(*args), expected)


def test_vmap_of_the_gradient_equals_a_loop(case):
    batches = make_batches(case)
    function = differentiate(case.function, len(batches))
    results = [function(*example) for example in zip(*batches, strict=True)]
    expected = [np.stack(column) for column in zip(*results, strict=True)]
    assert_all_close(ag.vmap(function)(*batches), expected)
    assert_all_close(ag.compile(ag.vmap(function))(*batches), expected)


def test_scan_and_its_gradient_equal_a_loop(case):
    def take_step(total, example):
        result = case.function(*example)
        return 0.5 * total + ag.astype(result, float).sum(), result * total

    def run_scan(*batches):
        total, outputs = ag.scan(take_step, 1.0, batches)
        return outputs + total

    def run_loop(*batches):
        total, outputs = 1.0, []
        for index in range(BATCH_SIZE):
            total, output = take_step(total, [x[index] for x in batches])
            outputs.append(output)
        return ag.stack(outputs) + total

    batches = make_batches(case)
    expected = differentiate(run_loop, len(batches))(*batches)
    scanned = differentiate(run_scan, len(batches))
    assert_all_close(scanned(*batches), expected)
    program = ag.compile(scanned, *batches)
    assert_all_close(program(*batches), expected)
    assert "scan" in [line.op for line in program.listing()]


def test_declared_types_are_those_of_the_kernels(case):
    for dtypes in itertools.product(["float32", "float64"], repeat=2):
        arrays = [x.astype(dtypes[index % 2]) for index, x in enumerate(case.make_inputs())]
        with SubgraphTrace() as trace:
            graph = trace.build_graph(
                [case.function(*[trace.add_input(get_type(x)) for x in arrays])]
            )
        values = interpret(graph.instructions, arrays + trace.captured, [])
        assert [i.type for i in graph.instructions] == list(map(get_type, values))
