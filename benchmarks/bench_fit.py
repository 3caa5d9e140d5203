"""Compiled `fit` against JAX, in seconds for each training step.

Our side is the whole `fit` call: validating the data, tracing, shuffling, training. JAX gets one
jitted `lax.scan`, already compiled, with its data on the device and the shuffles done for it; it
runs with and without unrolling, and the faster counts. Both start from the same weights and see
the same batches in the first three epochs, whose mean losses must agree (only loosely with
dropout, whose masks differ). Each run has 32 batches per epoch and takes about 0.2 s.

`CASES=0,3` in the environment selects cases by index.
"""

import copy
import os

import jax.numpy as jnp
import numpy as np

import nn
from benchmarks.harness import compare_speed, measure_seconds
from benchmarks.jax_training import DROPOUT_RATE, LEARNING_RATE, Case, make_trainer

CASES = [
    Case((2, 4, 2), 4, 5),
    Case((2, 16, 16, 2), 32, 5),
    Case((64, 64, 10), 32, 2.5),
    Case((784, 50, 10), 100, 2),
    Case((784, 256, 128, 10), 128, 1),
    Case((2, 16, 16, 2), 32, 2, activation="tanh"),
    Case((64, 64, 10), 32, 2, activation="sigmoid"),
    Case((64, 64, 10), 32, 2, dtype="float64"),
    Case((13, 40, 40, 3), 64, 2, activation="tanh", dtype="float64"),
    Case((64, 64, 10), 32, 2, optimizer="SGD"),
    Case((10, 32, 32, 1), 16, 2, loss="mse_loss"),
    Case((30, 64, 32, 2), 32, 2, regularizer="dropout"),
    Case((30, 64, 32, 2), 32, 2, regularizer="batch norm"),
    Case((7, 33, 5), 20, 2),
    Case((7, 33, 5), 1, 2),
    Case((64, 64, 10), 1, 2),
    Case((90, 75, 35, 6), 64, 2),
    Case((7, 33, 5), 1000, None),
    Case((64, 64, 10), 1000, None),
    Case((784, 256, 128, 10), 1000, None),
]
BATCHES_PER_EPOCH = 32
COMPARED_EPOCHS = 3


def build_model(case):
    layers = []
    for module in nn.MLP(case.sizes[0], case.sizes[1:], case.activation, dtype=case.dtype, seed=0):
        if not isinstance(module, nn.Linear) and case.regularizer == "dropout":
            layers.append(nn.Dropout(DROPOUT_RATE))
        if not isinstance(module, nn.Linear) and case.regularizer == "batch norm":
            layers.append(nn.BatchNorm1d(layers[-1].nout, dtype=case.dtype))
        layers.append(module)
    return nn.Sequential(*layers)


def make_data(case):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((case.batch_size * BATCHES_PER_EPOCH, case.sizes[0])).astype(case.dtype)
    scores = np.sin(X @ rng.standard_normal((case.sizes[0], case.sizes[-1]))).astype(case.dtype)
    return X, scores if case.loss == "mse_loss" else scores.argmax(1)


def make_fit_function(case, compile="auto"):
    """Return `fit(epochs)`, which trains a new copy of the model and returns its losses."""
    initial_model, (X, y) = build_model(case), make_data(case)

    def fit(epochs):
        model = copy.deepcopy(initial_model)
        optimizer = getattr(nn, case.optimizer)(model.parameters(), lr=LEARNING_RATE)
        return nn.fit(
            model, X, y, loss=getattr(nn, case.loss), optimizer=optimizer, epochs=epochs,
            batch_size=case.batch_size, seed=0, progress=False, compile=compile,
        ).loss  # fmt: skip

    return fit


def calibrate_epoch_count(fit, duration):
    """Return the number of epochs for which `fit` takes about `duration` seconds."""
    epochs = 1
    fit(epochs)
    while (elapsed := measure_seconds(lambda: fit(epochs))) < duration / 3:  # noqa: B023
        epochs *= 3
    return max(1, round(epochs * duration / elapsed))


def record_batch_indices(batch_size):
    """Return the row indices that `fit(seed=0)` uses in the compared epochs, a row per step."""
    row_indices, batches = np.arange(batch_size * BATCHES_PER_EPOCH), []

    def record_targets(prediction, target):
        batches.append(np.array(target))
        return prediction.mean()

    nn.fit(
        nn.Linear(1, 1), np.zeros((len(row_indices), 1)), row_indices, loss=record_targets,
        epochs=COMPARED_EPOCHS, batch_size=batch_size, seed=0, progress=False, compile=False,
    )  # fmt: skip
    return np.array(batches)


def compare_with_jax(case):
    fit, (X, y) = make_fit_function(case), make_data(case)
    epochs = calibrate_epoch_count(fit, 0.2)
    layers = []
    for module in build_model(case):
        if isinstance(module, nn.Linear):
            layers.append([jnp.array(module.weight.data.T), jnp.array(module.bias.data)])
        elif isinstance(module, nn.BatchNorm1d):
            layers[-1] += [jnp.array(module.weight.data), jnp.array(module.bias.data)]
    shape = epochs * BATCHES_PER_EPOCH, case.batch_size
    batch_indices = np.resize(record_batch_indices(case.batch_size), shape)  # Repeats the epochs.
    args = layers, jnp.array(X), jnp.array(y), jnp.array(batch_indices, "int32")

    def make_peer(unroll):
        train = make_trainer(case, unroll)
        return lambda: np.asarray(train(*args)[1]).reshape(epochs, -1)[:COMPARED_EPOCHS].mean(1)

    return compare_speed(
        str(case),
        lambda: np.array(fit(epochs)[:COMPARED_EPOCHS]),
        {"JAX": make_peer(1), "JAX, unrolled": make_peer(4)},
        target=case.target,
        tolerance=0.05 if case.regularizer == "dropout" else 2e-3,
        steps_per_call=epochs * BATCHES_PER_EPOCH,
        round_count=3,
    )


def measure_rows():
    selection = os.environ.get("CASES")
    for case_index in map(int, selection.split(",")) if selection else range(len(CASES)):
        yield compare_with_jax(CASES[case_index])
