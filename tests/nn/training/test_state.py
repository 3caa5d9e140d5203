"""The state that `fit` keeps, restores and must not share: data, moments, weights, random keys."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import nn
from tests.nn.helpers import (
    X,
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_stateful_model,
    train_model,
    y,
)

REGRESSION = {"loss": nn.mse_loss}


@each_compile_mode
@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, lambda a: np.array(a * 9, int)])
@pytest.mark.parametrize("name", ["X", "y"])
def test_in_place_callback_changes_the_training_data_only(name, convert, compile):
    def halve_in_place(training):
        getattr(training, name)[...] *= 0.5

    def halve_by_assignment(training):
        setattr(training, name, getattr(training, name) * 0.5)

    data = convert(X)
    histories = [
        train_model(make_mlp(), (data, data), callbacks=callback, compile=compile, **REGRESSION)
        for callback in (halve_in_place, halve_by_assignment)
    ]
    assert_equal(data, convert(X))
    assert_close(histories[0].loss, histories[1].loss)


def test_in_place_forward_and_loss_leave_the_callers_arrays_unchanged():
    def halve(x):
        x *= 0.5
        return x

    model, data = nn.Sequential(nn.Lambda(halve), make_mlp()), X.copy()
    options = {"loss": lambda p, t: nn.mse_loss(p, halve(t)), "compile": False}
    history = train_model(model, (data, data), validation=(data, data), **options)
    assert_close(history.val_loss[-1], np.mean((model.predict(data) - X / 2) ** 2))
    assert_equal(data, X)


def test_target_names_survive_a_saved_file(tmp_path):
    model, loaded, targets = (
        make_mlp(),
        nn.Sequential(make_mlp()),
        pd.DataFrame(X, columns=["a", "b"]),
    )
    train_model(model, (X, targets), compile=False, **REGRESSION)
    nn.save(nn.Sequential(model), path := tmp_path / "model.safetensors")
    nn.load(loaded, path)
    swapped = train_model(loaded, (X, targets[["b", "a"]]), compile=False, **REGRESSION)
    assert swapped == train_model(nn.Sequential(model), (X, targets), compile=False, **REGRESSION)


def reset_by_layer(model, initial, path):
    for layer, source in zip(model, initial, strict=True):
        layer.load_state_dict(source.state_dict())


def reset_through_parent(model, initial, path):
    nn.Sequential(model).load_state_dict(nn.Sequential(initial).state_dict())


def reset_from_file(model, initial, path):
    nn.save(initial, path)
    nn.load(model, path)


def reset_by_assignment(model, initial, path):
    for parameter, source in zip(model.parameters(), initial.parameters(), strict=True):
        parameter.data = source.data


@each_compile_mode
@pytest.mark.parametrize(
    "reset",
    [
        lambda model, initial, path: model.load_state_dict(initial.state_dict()),
        reset_by_layer,
        reset_through_parent,
        reset_from_file,
        reset_by_assignment,
    ],
)
def test_replaced_weights_train_like_a_new_model(reset, compile, tmp_path):
    model, expected = (nn.Sequential(nn.Dropout(0.1), *make_mlp()) for _ in range(2))
    train_model(model, (X, 1000 * X), compile=compile, **REGRESSION)
    reset(model, expected, tmp_path / "initial.safetensors")
    histories = [
        train_model(each, (X, X), compile=compile, **REGRESSION) for each in (model, expected)
    ]
    assert histories[0] == histories[1]


def test_rejected_state_keeps_the_default_optimizer():
    model, expected = make_mlp(), make_mlp()
    train_model(model, compile=False)
    with pytest.raises(ValueError, match="Missing keys"):
        model.load_state_dict({})
    assert (
        train_model(model, compile=False).loss
        == train_model(expected, epochs=6, compile=False).loss[3:]
    )


def shift_bias(training):
    training.model[2].bias.data += 0.01


@each_compile_mode
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": None},
        {"batch_size": 64},
        {"batch_size": None, "record": "steps"},
        {"batch_size": 16, "validation": (X, X)},
    ],
)
@pytest.mark.parametrize("other_callbacks", [[], [shift_bias]])
def test_early_stopping_restores_the_weights_that_had_best_loss(options, other_callbacks, compile):
    model, stopper = make_mlp(), nn.EarlyStopping(patience=2)
    options = options | {"callbacks": [*other_callbacks, stopper], "compile": compile}
    optimizer = nn.Adam(model.parameters(), 0.3)
    history = train_model(model, (X, X), optimizer=optimizer, epochs=200, **options, **REGRESSION)
    assert stopper.best_loss == min(history.val_loss or history.loss)
    assert_close(np.mean((model.predict(X) - X) ** 2), stopper.best_loss)


def test_early_stopping_on_a_custom_metric_restores_the_weights_that_had_it():
    class StopOnError(nn.EarlyStopping):
        def get_monitored_loss(self, training):
            return abs(training.model.predict(X) - X).max()

    model, stopper = make_mlp(), StopOnError(patience=2)
    train_model(model, (X, X), batch_size=None, callbacks=stopper, compile=False, **REGRESSION)
    assert abs(model.predict(X) - X).max() == stopper.best_loss


def are_samples_equal(first, second):
    return np.array_equal(*(np.asarray(layer(-np.ones(200))) for layer in (first, second)))


RANDOM_LAYERS = {
    "Dropout": lambda seed: nn.Dropout(seed=seed),
    "RReLU": lambda seed: nn.RReLU(seed=seed),
    "nested": lambda seed: nn.Sequential(nn.Sequential(nn.Dropout(seed=seed))),
    "MLP activation": lambda seed: nn.MLP(1, [1, 1], "rrelu", seed=seed)[1],
}


@pytest.mark.parametrize("make_layer", RANDOM_LAYERS.values(), ids=RANDOM_LAYERS)
@pytest.mark.parametrize("seed", [None, 0])
def test_deep_copies_sample_independently_unless_seeded(make_layer, seed):
    layer = make_layer(seed)
    assert are_samples_equal(copy.deepcopy(layer), copy.deepcopy(layer)) == (seed is not None)
    assert are_samples_equal(copy.deepcopy(layer), layer) == (seed is not None)
    assert are_samples_equal(pickle.loads(pickle.dumps(layer)), layer)


def test_seeded_fit_does_not_depend_on_earlier_samples():
    model = make_stateful_model()
    model[3](np.ones(3))
    assert train_model(model, (X, y), compile=False) == train_model(
        make_stateful_model(), compile=False
    )
