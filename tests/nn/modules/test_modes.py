"""Training and evaluation mode: overrides of `train`, shadowed methods, and inherited contexts."""

import subprocess
import sys

import numpy as np
import pytest

import nn
from tests.nn.helpers import X, assert_close, assert_equal, make_mlp, train_model, y


class FrozenNorm(nn.BatchNorm1d):
    def train(self, mode=True):
        return super().train(False)


class FrozenBackbone(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)
        self[0].eval()
        return self


class MonteCarloDropout(nn.Dropout):
    def train(self, mode=True):
        return super().train(True)


def make_patched_norm():
    norm = nn.BatchNorm1d(2).eval()
    norm.train = lambda _: norm
    return norm


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize(
    "make_frozen",
    [lambda: FrozenNorm(2), lambda: FrozenBackbone(nn.BatchNorm1d(2)), make_patched_norm],
)
def test_override_keeps_a_module_in_evaluation_mode(make_frozen, compile):
    model = nn.Sequential(make_frozen(), nn.BatchNorm1d(2), make_mlp())
    train_model(model, validation=0.2, compile=compile)
    frozen_count, trained_count = [
        x for key, x in model.state_dict().items() if key.endswith("tracked")
    ]
    assert (frozen_count, trained_count) == (0, 9)
    norms = [m for m in model.train().modules() if isinstance(m, nn.BatchNorm1d)]
    assert [norm.training for norm in norms] == [False, True]


def test_override_keeps_a_module_in_training_mode():
    model = nn.Sequential(nn.Dropout(), MonteCarloDropout(seed=0))
    ones = np.ones((20, 2))
    assert set(model.predict(ones).flat) == {0, 2}
    assert model[0].training
    assert set(model.eval()(ones).flat) == {0, 2}


def test_override_that_sets_its_own_attribute_follows_fit_and_predict():
    class Shifted(nn.Module):
        shift, observed_shifts = 0.0, ()

        def train(self, mode=True):
            self.shift = float(mode)
            return super().train(mode)

        def forward(self, x):
            self.observed_shifts += (self.shift,)
            return x + self.shift

    model = nn.Sequential(shifted := Shifted(), make_mlp()).eval()
    train_model(model, epochs=2, batch_size=None, validation=(X, y), compile=False)
    assert (shifted.observed_shifts, shifted.shift) == ((1, 0, 1, 0), 0)
    assert_equal(shifted.train().predict(X), X)
    assert shifted.shift == 1


class TrainsOnData(nn.Sequential):
    def train(self, X, y):
        return train_model(self, (X, y), compile=False)


class TrainsWithFit(nn.Sequential):
    def train(self, progress=False):
        return nn.fit(self, X, y, loss=nn.cross_entropy, epochs=3, progress=progress)


def test_training_loop_named_train_is_not_an_override():
    on_data, with_fit = TrainsOnData(make_mlp()), TrainsWithFit(make_mlp())
    assert len(on_data.train(X, y).loss) == len(with_fit.train().loss) == 3
    assert_equal(with_fit.predict(X), with_fit[0].predict(X))


def test_mode_reaches_modules_in_containers_and_cycles():
    parent, child = nn.Module(), nn.Module()
    parent.parts, child.parent = {"a": [(child,)]}, parent
    assert not parent.eval().training
    assert not child.training


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("name", ["modules", "train", "eval", "training_data"])
@pytest.mark.parametrize("container", [list, lambda layers: nn.Sequential(*layers)])
def test_attribute_may_shadow_a_method_that_fit_does_not_need(name, container, compile):
    class Network(nn.Module):
        def __init__(self):
            setattr(self, name, container(make_mlp()))

        def forward(self, x):
            for layer in getattr(self, name):
                x = layer(x)
            return x

    model, expected, rows = Network(), make_mlp(), np.tile(X, (30, 1))
    assert_close(
        train_model(model, compile=compile).loss, train_model(expected, compile=False).loss
    )
    assert_close(model.predict(rows), expected.predict(rows))


@pytest.mark.parametrize("name", ["parameters", "named_parameters", "named_modules"])
def test_attribute_that_shadows_a_required_method_is_rejected(name):
    model = make_mlp()
    setattr(model, name, [])
    with pytest.raises(TypeError, match=rf"MLP\.{name} hides the method.*rename"):
        train_model(model)


def test_inherited_evaluation_mode_ends_with_its_block():
    program = """
import asyncio
from concurrent.futures import ThreadPoolExecutor
import autograd as ag
import nn
from nn.modules.modes import evaluation_mode

dropout = nn.Dropout()
get_mode = lambda: dropout.training
with ThreadPoolExecutor(1) as pool:
    with evaluation_mode():
        assert not pool.submit(get_mode).result()
    assert pool.submit(get_mode).result()
with ThreadPoolExecutor(1) as pool:
    nn.Lambda(lambda x: pool.submit(abs, x).result()).predict([1.0])
    assert pool.submit(get_mode).result()
    assert pool.submit(lambda: ag.Value(1) * 2).result().requires_grad

async def read_mode():
    return dropout.training

async def main():
    with evaluation_mode():
        task = asyncio.create_task(read_mode())
    assert await task

asyncio.run(main())
"""
    subprocess.run([sys.executable, "-X", "thread_inherit_context=1", "-c", program], check=True)
