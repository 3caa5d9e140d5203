"""The synthetic data sets."""

import numpy as np
import pytest

import nn
from nn import datasets
from tests.nn.helpers import assert_close, assert_equal, train_model

each_dataset = pytest.mark.parametrize(
    "make_dataset", [getattr(datasets, n) for n in datasets.__all__]
)


@each_dataset
@pytest.mark.parametrize("n", [1, 7, 100])
def test_sizes_balance_and_seeds(make_dataset, n):
    X, y = make_dataset(n, 0.1, seed=1)
    assert (X.shape, X.dtype, y.shape, y.dtype.kind) == ((n, 2), np.float64, (n,), "i")
    assert abs(np.sum(y == 0) - np.sum(y == 1)) <= 1
    assert_equal(X, make_dataset(n, 0.1, seed=1)[0])
    assert not np.array_equal(X, make_dataset(n, 0.1, seed=2)[0])


@each_dataset
def test_small_network_fits_the_dataset(make_dataset):
    X, y = make_dataset()
    model = nn.MLP(2, [24, 24, 2], seed=0)
    train_model(model, (X, y), epochs=300, batch_size=None)
    assert nn.accuracy(model.predict(X), y) >= 0.99


def test_shapes_without_noise():
    X, y = datasets.xor()
    assert (X.tolist(), y.tolist()) == ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    X, y = datasets.circles(noise=0, factor=0.3)
    assert_close(np.hypot(*X.T), np.where(y, 0.3, 1))
    assert np.bincount(datasets.spirals(90, classes=3)[1]).tolist() == [30, 30, 30]


@each_dataset
def test_invalid_arguments_are_rejected(make_dataset):
    with pytest.raises(ValueError, match="n must"):
        make_dataset(0)
    with pytest.raises(ValueError, match="noise"):
        make_dataset(noise=-1)
