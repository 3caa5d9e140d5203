"""Threads and worker processes do not interfere with each other."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, Value

for_each_node_type = pytest.mark.parametrize("make_node", [Value, Tensor])


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as threads:
        yield threads
    sys.setswitchinterval(interval)


def train(make_node, target):
    w = make_node(0)
    for _ in range(200):
        w.grad = 0
        ((w.tanh() - target) ** 2).backward()
        with ag.no_grad():
            w -= 0.1 * w.grad
    return w.item()


@for_each_node_type
def test_concurrent_training_matches_sequential_training(make_node, pool):
    targets = [0.5, -0.3]
    assert list(pool.map(train, [make_node] * 2, targets)) == [train(make_node, t) for t in targets]


@for_each_node_type
def test_modes_are_local_to_the_thread(make_node, pool):
    x = make_node(0)
    pool.submit(int).result()
    with ag.no_grad(), ag.detect_anomaly(), ag.scope("here"):
        other_thread_result = pool.submit(lambda: x + np.inf).result()
        assert not (x + 1).requires_grad
    assert other_thread_result.requires_grad and other_thread_result.scope is None


@pytest.mark.parametrize("node_types", [(Value, Value), (Value, Tensor), (Tensor, Tensor)])
def test_threads_that_share_a_leaf_lose_no_gradient(node_types, pool):
    shared = Value(1)

    def accumulate_gradients(make_node):
        for _ in range(100):
            sum(shared * make_node(1) for _ in range(10)).backward()

    list(pool.map(accumulate_gradients, node_types))
    assert shared.grad == 2000


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", sorted({*multiprocessing.get_all_start_methods()} - {"forkserver"})
)
def test_workers_differentiate_graphs_sent_to_them(method, pool):
    x, t, stop = Value(3), Tensor([1, 2]), threading.Event()

    def run_backward_until_stopped():  # A fork must not copy a lock that this thread holds.
        y = sum([Value(1)] * 2000)
        while not stop.wait(0.001):
            y.backward()

    pool.submit(run_backward_until_stopped)
    try:
        with multiprocessing.get_context(method).Pool(1) as workers:
            for y in (x * x, (t * t).sum()):
                assert workers.apply_async(ag.Node.backward, (y,)).get(30) is None
                returned = workers.apply_async(ag.tanh, (y - y.item(),)).get(30)
                returned.backward()
                assert np.sum(ag.topological_order(returned)[0].grad) == 6
    finally:
        stop.set()
    assert not x.has_grad and not t.has_grad
