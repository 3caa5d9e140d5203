"""`accuracy`: its threshold comes from the graph, the model's loss or `threshold=`."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import accuracy_score

import autograd as ag
import nn

LOGITS, CLASSES = np.array([-2.0, -0.3, 0.2, 3.0]), np.array([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("prediction", "target", "expected"),
    [
        ([[1, 2], [3, 0], [0, 1], [math.nan, 0]], [1, 0, 0, 0], 0.5),
        ([[1, 2], [3, 0]], [[0, 1], [0, 1]], 0.5),
        ([[1, 2], [3, 0]], [[-1, 1], [-1, 1]], 0.5),
        ([[1, 2], [3, 0]], [[0.1, 0.9], [0.2, 0.8]], 0.5),
        ([3, -0.2, 0.7, math.nan], [1, 0, 1, 0], 0.75),
        ([0, 1, 1, 0], [0, 1, 0, 0], 0.75),
        ([0.3, 0.2], [1, -1], 0.5),
        ([0.3, -0.2], [1, -1], 1),
    ],
)
def test_unambiguous_input_needs_no_threshold(prediction, target, expected):
    assert nn.accuracy(ag.Tensor(prediction), target) == expected


@pytest.mark.parametrize(
    ("prediction", "target"),
    [
        ([-0.05, 0.2, 0.9, 1.1], [0, 0, 1, 1]),  # Regression outputs, or logits.
        ([0.2, 0.4], [1, 1]),  # Small logits, or probabilities.
        ([[0.9], [0.4]], [1, 0]),
        ([0.9, 0.1], [1, -1]),
        ([[0.9, 0.2], [0.8, 0.7]], [[1, 0], [1, 1]]),
    ],
)
def test_ambiguous_input_requires_a_threshold(prediction, target):
    with pytest.raises(ValueError, match=r"threshold=0 for logits.*threshold=0\.5"):
        nn.accuracy(prediction, target)
    for threshold in 0, 0.5:
        expected = accuracy_score(np.array(target) > 0, np.array(prediction) > threshold)
        assert nn.accuracy(prediction, target, threshold) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1, 2), st.booleans()), min_size=1, max_size=6))
def test_result_without_a_threshold_is_correct_for_both_thresholds(rows):
    scores, target = map(np.array, zip(*rows, strict=True))
    expected = {accuracy_score(target, scores > threshold) for threshold in (0, 0.5)}
    if len(expected) == 1:
        assert {nn.accuracy(scores, target)} == expected
    else:
        with pytest.raises(ValueError, match="depends on the threshold"):
            nn.accuracy(scores, target)


@pytest.mark.parametrize(
    "compute_probabilities",
    [
        lambda: ag.Tensor(LOGITS).sigmoid(),
        lambda: ag.Tensor(LOGITS[:, None]).sigmoid().T[0],
        lambda: ag.Tensor(np.c_[0 * LOGITS, LOGITS]).softmax(-1)[:, 1],
        lambda: [ag.Value(logit).sigmoid() for logit in LOGITS],
    ],
)
def test_threshold_comes_from_the_graph(compute_probabilities):
    probabilities = compute_probabilities()
    with ag.no_grad():
        assert nn.accuracy(probabilities, CLASSES) == 1


def test_sigmoid_that_is_not_the_last_operation_is_ignored():
    probabilities = ag.Tensor(LOGITS).sigmoid()
    for output in probabilities - 0.5, ag.concatenate([probabilities[:2], ag.Tensor(LOGITS[2:])]):
        with pytest.raises(ValueError, match="depends on the threshold"):
            nn.accuracy(output, [0, 1, 1, 1])


@pytest.mark.parametrize(
    ("loss", "last_layer", "negative_class", "threshold"),
    [
        (nn.binary_cross_entropy_with_logits, nn.Identity, 0, 0),
        (nn.binary_cross_entropy, nn.Sigmoid, 0, 0.5),
        (nn.hinge_loss, nn.Identity, -1, 0),
        (nn.mse_loss, nn.Identity, 0, 0.5),
        (nn.mse_loss, nn.Tanh, -1, 0),
        (lambda p, t: nn.mse_loss(p, t), nn.Sigmoid, 0, 0.5),
    ],
)
def test_threshold_comes_from_the_model(loss, last_layer, negative_class, threshold):
    X, y = nn.datasets.moons(60)
    target = np.where(y, 1, negative_class)
    model = nn.Sequential(nn.Linear(2, 1, seed=0), last_layer())
    nn.fit(model, X, target, loss=loss, epochs=30, seed=0, compile=False)
    scores = model.predict(X)
    expected = accuracy_score(y, scores > threshold)
    assert expected != accuracy_score(y, scores > 0.5 - threshold)
    assert nn.accuracy(scores, target, model=model) == expected
    assert nn.accuracy(scores, target, model=nn.Sequential(nn.Identity(), model)) == expected


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, pd.DataFrame, pl.DataFrame, lambda x: pa.table(pl.DataFrame(x))],
)
def test_multi_label_targets_match_scikit_learn(convert):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(50, 3))
    target = (logits + rng.normal(0, 0.5, logits.shape) > 0).astype(int)
    expected = accuracy_score(target, logits > 0)
    assert nn.accuracy(convert(logits), convert(target), threshold=0) == expected
    assert nn.accuracy(ag.Tensor(logits).sigmoid(), convert(target)) == expected
    assert nn.accuracy(convert(expit(logits)), convert(2 * target - 1), 0.5) == expected


@pytest.mark.parametrize("change", [nn.Sequential.append, lambda m, x: m.__setitem__(-1, x)])
def test_new_last_layer_invalidates_the_loss(change):
    model = nn.Sequential(nn.Linear(1, 1), nn.Identity())
    nn.fit(model, LOGITS, CLASSES, loss=nn.binary_cross_entropy_with_logits, epochs=1)
    change(model, nn.Lambda(ag.sigmoid))
    with pytest.raises(ValueError, match="depends on the threshold"):
        nn.accuracy(expit(LOGITS), CLASSES, model=model)


def test_one_hot_targets_with_independent_probabilities_are_ambiguous():
    logits, target = ag.Tensor([[2.0, 1.0], [-1.0, 1.0]]), np.eye(2)
    with pytest.raises(ValueError, match=r"target\.argmax"):
        nn.accuracy(logits.sigmoid(), target)
    assert nn.accuracy(logits.sigmoid(), target, threshold=0.5) == 0.5
    assert nn.accuracy(logits.sigmoid(), target.argmax(1)) == 1
    assert nn.accuracy(logits.softmax(-1), target) == 1


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("threshold must be a finite", ([1.0], [1], math.nan)),
        ("classes must be 0 and 1", ([[1.0, 2.0]], [[3.5, 2.0]])),
        ("reshape it", (np.ones((2, 3, 4)), np.ones((2, 3, 4)))),
        ("2 is not a class", ([[1.0, 2.0]], [2])),
    ],
)
def test_invalid_arguments_are_rejected(message, arguments):
    with pytest.raises(ValueError, match=message):
        nn.accuracy(*arguments)
