"""Small models and comparisons that the tests of `nn` share."""

import numpy as np
import pytest

import autograd as ag
import nn

each_compile_mode = pytest.mark.parametrize("compile", [False, "auto"])
X, y = nn.datasets.moons(50)


def make_mlp(seed=0, **options):
    return nn.MLP(2, [5, 2], "tanh", seed=seed, **options)


def make_stateful_model(seed=0, **options):
    """Return a model with buffers and random layers, which only `fit(seed=...)` seeds."""
    first, _, last = make_mlp(seed, **options)
    return nn.Sequential(first, nn.BatchNorm1d(5, **options), nn.RReLU(), nn.Dropout(0.2), last)


def train_model(model, data=(X, y), **options):
    defaults = {"loss": nn.cross_entropy, "epochs": 3, "batch_size": 16, "seed": 0}
    return nn.fit(model, *data, **defaults | {"progress": False} | options)


def _to_array(x):
    return np.asarray(x.detach() if hasattr(x, "detach") else x)


def assert_close(actual, expected, tolerance=1e-9):
    """Compare arrays, chainrule or PyTorch tensors, or dicts of them. Tolerance 0 is equality."""
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys()
        for key in actual:
            assert_close(actual[key], expected[key], tolerance)
        return
    actual, expected = _to_array(actual), _to_array(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def assert_equal(actual, expected):
    assert_close(actual, expected, 0)


def assert_vmap_matches_loop(function, *batches):
    """Compare `vmap(function)` with one call for each example along axis 0 of `batches`."""
    expected = [_to_array(function(*example)) for example in zip(*batches, strict=True)]
    assert_close(ag.vmap(function)(*batches), expected)


def copy_to_torch(module, torch_module):
    import torch

    state = {name: torch.tensor(array) for name, array in module.state_dict().items()}
    torch_module.double().load_state_dict(state)
    return torch_module


def make_torch_mlp(module):
    from torch.nn import Linear, Sequential, Tanh

    return copy_to_torch(module, Sequential(Linear(2, 5), Tanh(), Linear(5, 2)))


def train_and_return_model(model, compile):
    train_model(model, epochs=10, compile=compile)
    return model
