"""Sharded steps against the eager loop, along every shardable dimension."""

import copy
import functools
import os
import threading

import numpy as np
import pytest

import autograd as ag
import nn
from autograd.compiler import BatchLoop
from autograd.compiler.codegen import target
from autograd.compiler.passes import sharding
from autograd.compiler.runtime import workers
from tests.autograd.compiler.test_batch_loop import OPTIMIZERS, assert_both_agree
from tests.autograd.random_graphs import COUNT, check, random_graph

RNG = np.random.default_rng(0)
X, CLASSES, TARGETS = RNG.normal(size=(44, 8)), RNG.integers(10, size=44), RNG.normal(size=(44, 10))
LARGE = {"X": RNG.normal(size=(230, 256)), "y": RNG.integers(3, size=230)}


@pytest.fixture
def force_sharding(monkeypatch):
    """Yield a function that forces sharding along a given size, and returns the choices made."""
    monkeypatch.setattr(target, "get_thread_count", lambda: 2)
    monkeypatch.setattr(sharding, "_ALL_REDUCE_CYCLES", 0)
    monkeypatch.setattr("autograd.compiler.runtime.sharded_executor._THREAD_WAKEUP_CYCLES", 0)

    def force_size(size):
        sharded_dimensions = []

        def choose_dimension(dimensions, _):
            graph = dimensions.graphs[0]
            for value_id in graph.find_live_values():
                shape = graph.instructions[value_id].type.shape
                for dimension, axis_size in zip(
                    dimensions.by_value[0, value_id], shape, strict=True
                ):
                    if axis_size == size and dimension not in dimensions.unshardable:
                        sharded_dimensions.append(dimension)
                        return dimension

        monkeypatch.setattr(sharding, "_choose_dimension", choose_dimension)
        sharding.shard_graphs.cache_clear()
        return sharded_dimensions

    yield force_size
    sharding.shard_graphs.cache_clear()


def wrap_in_linear_layers(layer):
    return nn.Sequential(nn.Linear(8, 12, seed=0), layer, nn.Linear(12, 10, seed=1))


def assert_agrees(model, options=lambda model: {}, rows=44, y=CLASSES, **kwargs):
    common = {"batch_size": 16, "epochs": 8}
    assert_both_agree(model, lambda m: common | options(m), X[:rows], y[:rows], **kwargs)


INPUTS, HIDDEN, OUTPUTS, BATCH = 8, 12, 10, 16


@pytest.mark.parametrize("size", [INPUTS, HIDDEN, OUTPUTS, BATCH])
@pytest.mark.parametrize("rows", [32, 42, 43])  # With no last batch, an even one and an odd one.
def test_each_dimension(force_sharding, size, rows):
    sharded_dimensions = force_sharding(size)
    assert_agrees(wrap_in_linear_layers(nn.Tanh()), lambda m: {"loss": nn.mse_loss}, rows, TARGETS)
    assert sharded_dimensions


@pytest.mark.parametrize("size", [HIDDEN, BATCH])
@pytest.mark.parametrize("layer", [nn.BatchNorm1d(12), nn.LayerNorm(12), nn.PReLU(12)], ids=repr)
def test_layers_that_sum_over_the_sharded_dimension(force_sharding, size, layer):
    sharded_dimensions = force_sharding(size)
    assert_agrees(
        wrap_in_linear_layers(layer), lambda m: {"optimizer": nn.SGD(m.parameters(), lr=0.1)}
    )
    assert sharded_dimensions


@pytest.mark.parametrize("make_optimizer", OPTIMIZERS[::3])
def test_optimisers_with_a_schedule_and_clipping(force_sharding, make_optimizer):
    def options(model):
        return {
            "schedule": nn.CosineAnnealingLR(make_optimizer(model.parameters()), 30),
            "clip_norm": 0.2,
        }

    sharded_dimensions = force_sharding(HIDDEN)
    assert_agrees(wrap_in_linear_layers(nn.ReLU()), options)
    assert sharded_dimensions


@pytest.mark.parametrize(
    ("layer", "size"),
    [
        (nn.Dropout(0.3), HIDDEN),
        (nn.Dropout(0.3), BATCH),
        (nn.Softmax(), HIDDEN),
        (nn.Lambda(lambda h: h + h[:, :1]), HIDDEN),
        (nn.Lambda(lambda h: h @ (h.T @ h) * 0.01), HIDDEN),
        (nn.Lambda(lambda h: h[:, ::-1]), HIDDEN),
        (nn.Lambda(lambda h: h.reshape(-1, 3, 4).reshape(-1, 12)), BATCH),
    ],
)
def test_a_dimension_whose_order_matters_is_not_sharded(force_sharding, layer, size):
    sharded_dimensions = force_sharding(size)
    assert_agrees(wrap_in_linear_layers(layer), rows=32, compile=True)
    assert not sharded_dimensions


@pytest.mark.parametrize("size", [HIDDEN, BATCH])
@pytest.mark.parametrize("row", [17, 31])
def test_a_failed_check_in_either_shard_is_reported(force_sharding, size, row):
    sharded_dimensions, y, model = (
        force_sharding(size),
        CLASSES.copy(),
        wrap_in_linear_layers(nn.ReLU()),
    )
    y[row], initial_state = 10, model.state_dict()

    def loss(logits, y):
        return nn.cross_entropy(logits, y)

    with pytest.raises(ValueError, match="10 is not a class"):
        nn.fit(model, X, y, loss=loss, epochs=2, batch_size=16, shuffle=False, compile=True)
    np.testing.assert_equal(model.state_dict(), initial_state)
    assert sharded_dimensions


def test_random_graphs_agree_with_pytorch_along_any_sharded_dimension(force_sharding):
    count = 0
    for seed in range(COUNT // 3):
        graph, sharded_dimensions = random_graph(seed, stretch=4), force_sharding([8, 12][seed % 2])
        if not any(map(np.ndim, graph.inputs)):
            continue
        leaves = [ag.Tensor(x) for x in graph.inputs]

        def step(rows, graph=graph, leaves=leaves):
            for leaf in leaves:
                leaf.grad = None
            result = graph.function(*leaves)
            result.backward()
            return result.data

        sizes = np.ones(2, int)
        loop = BatchLoop(step, [np.zeros(1)], sizes, ag.Value(0), is_trusted=True)
        check(graph, loop.run(np.zeros(2, int), sizes, None)[-1], [leaf.grad for leaf in leaves])
        count += len(sharded_dimensions)
    assert count > COUNT // 30


def train_copy(model):
    model = copy.deepcopy(model)
    nn.fit(model, **LARGE, loss=nn.cross_entropy, epochs=30, batch_size=100, seed=0)
    return model.state_dict()


def test_the_bits_do_not_depend_on_worker_scheduling(monkeypatch):
    model, submitted, submit_task = nn.MLP(256, [80, 3], "tanh", seed=0), [], workers.submit_task
    monkeypatch.setattr(target, "get_thread_count", lambda: 1)
    expected = train_copy(model)
    monkeypatch.setattr(target, "get_thread_count", lambda: 2)
    make_delayed_submit = functools.partial(threading.Timer, 0.002, submit_task)
    for schedule in (
        submit_task,
        lambda *task: make_delayed_submit(task).start(),
        lambda *task: None,
    ):
        monkeypatch.setattr(workers, "submit_task", lambda *task: submitted.append(schedule(*task)))  # noqa: B023
        np.testing.assert_equal(train_copy(model), expected)
        assert submitted
        submitted.clear()
    assert_both_agree(model, lambda m: {"batch_size": 100, "epochs": 10}, **LARGE)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_gets_its_own_workers():
    with workers.reserve_threads(2) as thread_count:
        if (child := os.fork()) == 0:
            with workers.reserve_threads(2) as child_thread_count:
                os._exit(child_thread_count)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == thread_count == 2
