"""Set RANDOM_GRAPHS=10000 for the full run."""

import numpy as np
import pytest

import autograd as ag
from autograd.compiler.eager.functions import StagedFunction
from autograd.core import eager_jit
from autograd.graph import cotangents
from tests.autograd.random_graphs import COUNT, Graph, check, random_graph


def differentiate_with_backward(graph):
    leaves = [ag.Value(x) if type(x) is float else ag.Tensor(x) for x in graph.inputs]
    result = graph.function(*leaves)
    result.backward()
    return result.item(), [leaf.grad for leaf in leaves]


def differentiate_with_transform(graph):
    return ag.value_and_grad(graph.function, range(len(graph.inputs)))(*graph.inputs)


@pytest.mark.parametrize(
    "differentiate", [differentiate_with_backward, differentiate_with_transform]
)
def test_random_graphs_agree_with_pytorch(differentiate):
    assert_agree_with_pytorch(differentiate, map(random_graph, range(COUNT)), 0.9)


def assert_agree_with_pytorch(differentiate, graphs, min_fraction=0.8):
    """PyTorch must define at least `min_fraction` of the compared numbers."""
    compared, total = map(sum, zip(*[check(g, *differentiate(g)) for g in graphs], strict=True))
    assert compared > min_fraction * total


def generate_array_graphs(count):
    return (random_graph(seed, 1 + seed % 3) for seed in range(count) if seed % 4)


def test_random_graphs_agree_when_every_array_counts_as_large(monkeypatch):
    monkeypatch.setattr(eager_jit, "MIN_NATIVE_SIZE", 2)
    monkeypatch.setattr(eager_jit._Specialization, "is_hot", True)
    monkeypatch.setattr(cotangents, "MAX_SMALL_ARRAY_SIZE", 1)
    assert_agree_with_pytorch(differentiate_with_backward, generate_array_graphs(COUNT // 4))
    eager_jit._get_specialization.cache_clear()


def in_passes(graph):
    def flat(*inputs):
        value, gradients = ag.value_and_grad(graph.function, range(len(inputs)))(*inputs)
        return [value, *gradients]

    arrays = [np.asarray(x) for x in graph.inputs]
    table = np.broadcast_shapes(max(arrays, key=np.size).shape, (1,))
    value, *gradients = StagedFunction(flat, arrays, table)(arrays)
    return value, gradients


def test_whole_random_graphs_agree_as_native_passes():
    assert_agree_with_pytorch(in_passes, generate_array_graphs(COUNT // 4))


def test_the_check_rejects_a_wrong_gradient():
    graph = Graph([0.5, 2.0], [("mul", [0, 1])], {2: 1.0})
    value, gradients = differentiate_with_transform(graph)
    with pytest.raises(AssertionError):
        check(graph, value, [g + 1e-4 for g in gradients])
