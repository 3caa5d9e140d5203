"""With `shuffle=False` and float64, the estimators train exactly as scikit-learn's MLPs do."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import neural_network

from nn.estimators.mlp import MLPClassifier, MLPRegressor
from tests.nn.estimators.test_mlp import TASKS, X
from tests.nn.helpers import assert_close

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Got `batch_size`"
)
SOLVERS = {
    "adam": {},
    "adam-large-epsilon": {"epsilon": 0.01, "beta_1": 0.5, "beta_2": 0.9},
    "constant": {"solver": "sgd"},
    "invscaling": {"solver": "sgd", "learning_rate": "invscaling"},
    "invscaling-classical": {
        "solver": "sgd",
        "learning_rate": "invscaling",
        "nesterovs_momentum": False,
        "power_t": 0.1,
    },
    "adaptive": {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1},
}
every_solver = pytest.mark.parametrize("options", SOLVERS.values(), ids=SOLVERS)


def make_pair(estimator_class, **options):
    """Return our estimator and scikit-learn's. 150 rows leave a short last batch of 22."""
    defaults = {"hidden_layer_sizes": (6,), "alpha": 0.1, "batch_size": 64, "max_iter": 8}
    defaults |= {"shuffle": False, "random_state": 0, "learning_rate_init": 0.01}
    options = defaults | options
    return estimator_class(dtype="float64", **options), getattr(
        neural_network, estimator_class.__name__
    )(**options)


def assert_equal_training(actual, expected):
    assert (actual.n_iter_, actual.t_) == (expected.n_iter_, expected.t_)
    assert_close(actual.loss_curve_, expected.loss_curve_)
    for name in "coefs_", "intercepts_":
        for pair in zip(getattr(actual, name), getattr(expected, name), strict=True):
            assert_close(*pair)
    if expected.early_stopping:
        assert_close(actual.validation_scores_, expected.validation_scores_)
    else:
        assert_close(actual.best_loss_, expected.best_loss_)


@every_solver
@pytest.mark.parametrize(("estimator_class", "y"), TASKS.values(), ids=TASKS)
def test_fit_with_a_penalty_and_a_short_last_batch(estimator_class, y, options):
    actual, expected = (model.fit(X, y) for model in make_pair(estimator_class, **options))
    assert_equal_training(actual, expected)
    assert actual.model_.last_history.compiled


@every_solver
@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_warm_starts_and_partial_fits_in_any_order(task, options):
    estimator_class, y = TASKS[task]
    pair = make_pair(estimator_class, warm_start=True, **options)
    for method in "fit", "fit", "partial_fit", "partial_fit", "fit":
        pair = [pickle.loads(pickle.dumps(getattr(model, method)(X, y))) for model in pair]
        assert_equal_training(*pair)


@every_solver
def test_partial_fit_on_chunks_of_different_sizes(options):
    pair = make_pair(MLPRegressor, **options)
    for rows in np.split(X, [7, 100, 101]) * 2:
        assert_equal_training(*[model.partial_fit(rows, rows[:, :2] ** 2) for model in pair])


@every_solver
def test_early_stopping(options):
    pair = make_pair(MLPClassifier, early_stopping=True, max_iter=40, **options)
    assert_equal_training(*[model.fit(X, TASKS["binary"][1]) for model in pair])


def test_epsilon_that_underflows_float32_keeps_the_weights_finite():
    rows = np.column_stack([X, np.zeros(len(X))])  # The last column's weights get zero gradients.
    model = MLPRegressor(3, epsilon=1e-50, alpha=0, max_iter=2, dtype="float32").fit(rows, X[:, 0])
    assert np.isfinite(model.coefs_[0]).all()


def test_penalty_counts_towards_tol():
    options = {"alpha": 5.0, "tol": 0.003, "n_iter_no_change": 2, "max_iter": 500}
    actual, expected = (model.fit(X, X[:, 0]) for model in make_pair(MLPRegressor, **options))
    assert_equal_training(actual, expected)
    assert actual.n_iter_ < 500


def test_warm_start_on_other_targets_resets_the_best_loss():
    model, _ = make_pair(MLPRegressor, warm_start=True, max_iter=500, n_iter_no_change=2)
    assert model.fit(X, X[:, 0]).n_iter_ < 500
    assert model.fit(X, 5 * X[:, 1]).score(X, 5 * X[:, 1]) > 0.99


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    task=st.sampled_from(list(TASKS)),
    options=st.fixed_dictionaries(
        {
            "hidden_layer_sizes": st.sampled_from([(), (3,), (4, 2)]),
            "activation": st.sampled_from(["identity", "logistic", "tanh", "relu"]),
            "solver": st.sampled_from(["sgd", "adam"]),
            "alpha": st.sampled_from([0, 1e-4, 2.0]),
            "batch_size": st.sampled_from(["auto", 7, 149, 1000]),
            "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
            "power_t": st.sampled_from([0, 0.5]),
            "momentum": st.sampled_from([0, 0.5, 0.9]),
            "nesterovs_momentum": st.booleans(),
            "early_stopping": st.booleans(),
            "tol": st.sampled_from([0, 1e-4, 0.05]),
            "n_iter_no_change": st.sampled_from([1, 3, np.inf]),
            "random_state": st.integers(0, 9),
        }
    ),
)
def test_random_options(task, options):
    estimator_class, y = TASKS[task]
    assert_equal_training(*[model.fit(X, y) for model in make_pair(estimator_class, **options)])
