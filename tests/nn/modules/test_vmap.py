"""Every layer gives the same values and gradients under `vmap` as in a loop."""

import numpy as np
import pytest

import autograd as ag
import nn
from autograd.compiler import TracingError
from tests.nn.helpers import assert_close, assert_vmap_matches_loop

EXAMPLE_COUNT = 5
VECTOR_LAYERS = {
    "Linear": lambda: nn.Linear(4, 3, seed=0),
    "Linear without bias": lambda: nn.Linear(4, 3, bias=False, seed=0),
    "masked Linear": lambda: nn.Linear(4, 3, mask=np.tri(3, 4), seed=0),
    "MLP": lambda: nn.MLP(4, [6, 2], "tanh", seed=0),
    "Sequential": lambda: nn.Sequential(nn.Linear(4, 2, seed=0), nn.Dropout(), nn.ELU()),
    "LayerNorm": lambda: nn.LayerNorm(4),
    "LayerNorm without bias": lambda: nn.LayerNorm(4, bias=False),
    "Lambda": lambda: nn.Lambda(ag.cos),
    "PReLU per channel": lambda: nn.PReLU(4),
    "GELU tanh": lambda: nn.GELU("tanh"),
    "Softmax axis 0": lambda: nn.Softmax(0),
    "scalar MLP": lambda: nn.scalar.MLP(4, [3, 1], "tanh", seed=0),
} | {
    cls.__name__: cls
    for cls in (
        nn.Dropout, nn.ELU, nn.GELU, nn.Flatten, nn.Hardtanh, nn.Identity, nn.LeakyReLU, nn.PReLU,
        nn.ReLU, nn.RReLU, nn.Sigmoid, nn.SiLU, nn.Softmax, nn.Softplus, nn.Tanh,
    )
}  # fmt: skip
LAYERS = VECTOR_LAYERS | {
    "BatchNorm1d": lambda: nn.BatchNorm1d(4),
    "Embedding": lambda: nn.Embedding(7, 3, seed=0),
}
CASES = [
    *[(name, shape) for name in VECTOR_LAYERS for shape in [(4,), (3, 4)]],
    ("Linear", (2, 3, 4)), ("LayerNorm", (2, 3, 4)), ("Flatten", (2, 3, 4)), ("ReLU", ()),
    ("PReLU", ()), ("BatchNorm1d", (3, 4)), ("BatchNorm1d", (3, 4, 2)),
    ("Embedding", ()), ("Embedding", (6,)),
]  # fmt: skip


def make_case(name, shape):
    """Return a layer in evaluation mode with random state, and examples of `shape`."""
    rng, layer = np.random.default_rng(0), LAYERS[name]().eval()
    layer.load_state_dict({k: rng.uniform(0.5, 2, x.shape) for k, x in layer.state_dict().items()})
    size = (EXAMPLE_COUNT, *shape)
    return layer, rng.integers(7, size=size) if name == "Embedding" else rng.normal(size=size)


def test_cases_cover_every_layer():
    classes = {x for x in vars(nn).values() if isinstance(x, type) and issubclass(x, nn.Module)}
    assert classes - {type(make_layer()) for make_layer in LAYERS.values()} == {nn.Module}


@pytest.mark.parametrize(("name", "shape"), CASES, ids=str)
def test_outputs_and_input_gradients(name, shape):
    layer, examples = make_case(name, shape)
    assert_vmap_matches_loop(layer, examples)
    if name != "Embedding":
        assert_vmap_matches_loop(ag.grad(lambda x: ag.sum(layer(x) ** 3)), examples)


@pytest.mark.parametrize(
    ("name", "shape"), [case for case in CASES if LAYERS[case[0]]().parameters()], ids=str
)
def test_backward_through_vmap_reaches_the_parameters(name, shape):
    layer, examples = make_case(name, shape)
    ag.sum(ag.vmap(layer)(examples) ** 3).backward()
    actual = {key: p.grad for key, p in layer.named_parameters()}
    layer.zero_grad()
    for x in examples:
        ag.sum(layer(x) ** 3).backward()
    assert_close(actual, {key: p.grad for key, p in layer.named_parameters()})


@pytest.mark.parametrize(
    ("name", "shape"), [case for case in CASES if hasattr(LAYERS[case[0]](), "weight")], ids=str
)
def test_per_sample_gradients_and_batched_weights(name, shape):
    layer, examples = make_case(name, shape)
    weight = layer.weight.data

    def compute_loss(w, x):
        layer.weight = w
        return ag.sum(layer(x) ** 3)

    compute_gradient = ag.grad(compute_loss)
    actual = ag.vmap(compute_gradient, in_axes=(None, 0))(weight, examples)
    assert_close(actual, ag.stack([compute_gradient(weight, x) for x in examples]))
    weights = np.stack([weight + index for index in range(EXAMPLE_COUNT)])
    assert_vmap_matches_loop(compute_gradient, weights, examples)


def test_float32_is_preserved():
    model = nn.Sequential(nn.MLP(4, [3, 2], dtype="float32"), nn.LayerNorm(2, dtype="float32"))
    assert ag.vmap(model)(np.ones((EXAMPLE_COUNT, 4))).dtype == np.float32


def test_embedding_rejects_an_invalid_index():
    with pytest.raises(IndexError, match="got index 7"):
        ag.vmap(nn.Embedding(7, 3))(np.array([[0, 1], [7, 2]]))


@pytest.mark.parametrize("name", ["BatchNorm1d", "Dropout", "RReLU"])
def test_stateful_layer_in_training_mode_is_rejected(name):
    layer, examples = make_case(name, (3, 4))
    state = layer.state_dict()
    with pytest.raises(TracingError, match=r"model\.eval\(\)"):
        ag.vmap(layer.train())(examples)
    assert_close(layer.state_dict(), state)
