"""A warm start never validates on rows that an earlier call trained on."""

import pickle

import numpy as np
import pytest

from nn.estimators.mlp import MLPClassifier, MLPRegressor
from nn.estimators.split import ValidationSplit, compute_row_keys

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(size=(400, 30))
NOISE = np.random.default_rng(1).integers(2, size=400)
OPTIONS = {"early_stopping": True, "warm_start": True, "validation_fraction": 0.4}
OPTIONS |= {"learning_rate_init": 0.02, "max_iter": 15, "n_iter_no_change": 15}
# For each call's index, the arguments of `fit`.
DATA = {
    "same": lambda call: (X, NOISE),
    "reordered": lambda call: (np.roll(X, 37 * call, 0), np.roll(NOISE, 37 * call)),
    "growing": lambda call: (X[: 330 + 10 * call], NOISE[: 330 + 10 * call]),
    "rescaled": lambda call: (X * (1 + call / 100), NOISE),
    "retyped": lambda call: (np.asfortranarray(X, "f" if call % 2 else "d"), NOISE),
}


@pytest.mark.parametrize(
    ("data", "random_state"),
    [*[(name, 0) for name in DATA], ("same", None), ("same", np.random.RandomState(0))],
)
def test_noise_labels_score_at_chance(data, random_state):
    model = MLPClassifier(random_state=random_state, **OPTIONS)
    for call in range(8):
        model = pickle.loads(pickle.dumps(model.fit(*DATA[data](call))))
    assert max(model.validation_scores_) < 0.7


def test_noise_targets_have_no_explained_variance():
    model = MLPRegressor(random_state=0, **OPTIONS)
    for _ in range(8):
        model.fit(X, NOISE - 0.5)
    assert max(model.validation_scores_) < 0.1


def test_cold_start_samples_a_new_split():
    options = OPTIONS | {"warm_start": False}
    refitted = MLPClassifier(random_state=0, **options).fit(X, NOISE).set_params(random_state=1)
    expected = MLPClassifier(random_state=1, **options).fit(X, NOISE)
    assert refitted.fit(X, NOISE).validation_scores_ == expected.validation_scores_


def test_validating_on_rows_that_were_all_trained_on_is_an_error():
    model = MLPClassifier(warm_start=True, max_iter=2).fit(X[:200], NOISE[:200])
    with pytest.raises(ValueError, match="trained on all of X"):
        model.set_params(early_stopping=True).fit(X[:200], NOISE[:200])
    assert len(model.fit(X[200:], NOISE[200:]).validation_scores_) == 2


def test_repeated_rows_keep_their_indices():
    rows = np.sign(X[:, :3])
    assert len(set(compute_row_keys(rows))) == len(rows)
    split = ValidationSplit.create_empty(np.random.RandomState(0))
    training, validation, split = split.assign_rows(rows, 0.25, None)
    later_training, later_validation, _ = split.assign_rows(rows, 0.25, None)
    assert later_training.tolist() == training.tolist()
    assert later_validation.tolist() == sorted(validation)
