"""The estimators follow scikit-learn's API and match its MLPs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, neural_network
from sklearn.datasets import load_diabetes, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import nn
from nn.estimators.mlp import MLPClassifier, MLPRegressor
from tests.nn.helpers import assert_close, assert_equal

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_estimator_class = pytest.mark.parametrize("estimator_class", [MLPClassifier, MLPRegressor])
X, y = load_iris(return_X_y=True)
X = scale(X)
NAMES = np.array(["setosa", "versicolor", "virginica"])[y]
TASKS = {
    "classes": (MLPClassifier, NAMES),
    "binary": (MLPClassifier, y == 1),
    "labels": (MLPClassifier, (X[:, :3] > 0).astype(int)),
    "number": (MLPRegressor, X[:, 0] * X[:, 1]),
    "numbers": (MLPRegressor, X[:, :3] ** 2),
}


@each_estimator_class
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(estimator_class):
    results = check_estimator(estimator_class())
    assert len(results) > 40
    assert not any(result["expected_to_fail"] for result in results)
    check_dataframe_column_names_consistency(estimator_class.__name__, estimator_class(max_iter=2))


@each_estimator_class
def test_defaults_match_scikit_learn(estimator_class):
    actual, reference = (
        estimator_class().get_params(),
        getattr(neural_network, estimator_class.__name__)().get_params(),
    )
    assert actual.pop("dtype") == "auto"
    assert actual.items() <= reference.items()


@pytest.mark.parametrize(("estimator_class", "target"), TASKS.values(), ids=TASKS)
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"solver": "sgd", "activation": "logistic", "learning_rate_init": 0.05}, 1e-9),
        ({"solver": "sgd", "learning_rate": "invscaling", "momentum": 0, "power_t": 0.1}, 1e-9),
        ({"activation": "tanh", "learning_rate_init": 0.01, "epsilon": 1e-14}, 1e-6),
    ],
)
def test_training_matches_scikit_learn(estimator_class, target, options, tolerance):
    shared = {"alpha": 3.0, "batch_size": 50, "shuffle": False, "max_iter": 9, "random_state": 0}
    actual = estimator_class((7, 5), dtype="float64", **shared, **options).fit(X, target)
    reference = getattr(neural_network, estimator_class.__name__)(
        hidden_layer_sizes=(7, 5), **shared, **options
    ).fit(X, target)
    assert actual.model_.last_history.compiled
    weights = actual.coefs_ + actual.intercepts_, reference.coefs_ + reference.intercepts_
    for actual_array, other in zip(*weights, strict=True):
        assert_close(actual_array, other, tolerance)
    method = "predict_proba" if estimator_class is MLPClassifier else "predict"
    assert_close(getattr(actual, method)(X), getattr(reference, method)(X), tolerance)
    assert actual.score(X, target) == pytest.approx(reference.score(X, target), abs=1e-5)
    for name in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(actual, name) == getattr(reference, name)


@pytest.mark.parametrize(("estimator_class", "target"), TASKS.values(), ids=TASKS)
@pytest.mark.parametrize("learning_rate", ["constant", "adaptive"])
def test_tol_stops_at_the_same_epoch_as_scikit_learn(estimator_class, target, learning_rate):
    options = {
        "solver": "sgd", "momentum": 0, "learning_rate": learning_rate, "learning_rate_init": 0.1,
        "alpha": 0, "tol": 0.003, "n_iter_no_change": 4, "max_iter": 900, "random_state": 0,
    }  # fmt: skip
    actual = estimator_class(6, dtype="float64", **options).fit(X, target)
    reference = getattr(neural_network, estimator_class.__name__)(
        hidden_layer_sizes=6, **options
    ).fit(X, target)
    assert actual.n_iter_ < 900
    assert_close(actual.loss_curve_, reference.loss_curve_)


@pytest.mark.parametrize(("estimator_class", "target"), TASKS.values(), ids=TASKS)
def test_early_stopping_scores_the_same_rows_as_scikit_learn(estimator_class, target):
    options = {"early_stopping": True, "learning_rate_init": 0.05, "random_state": 0}
    options |= {"epsilon": 1e-14, "activation": "tanh", "validation_fraction": 0.3}
    actual = estimator_class(8, dtype="float64", **options).fit(X, target)
    reference = getattr(neural_network, estimator_class.__name__)(
        hidden_layer_sizes=8, **options
    ).fit(X, target)
    assert_close(actual.validation_scores_, reference.validation_scores_, 1e-5)
    assert_close(actual.coefs_[0], reference.coefs_[0], 1e-4)


def test_pipeline_under_a_parallel_grid_search():
    frame = pd.DataFrame(X * 100, columns=list("abcd"))
    for estimator_class, target in (MLPClassifier, NAMES), (MLPRegressor, y):
        pipeline = make_pipeline(
            StandardScaler(), estimator_class(learning_rate_init=0.01, random_state=0)
        )
        grid = {f"{estimator_class.__name__.lower()}__alpha": np.array([1e-3, 1e3])}
        folds = [train_test_split(np.arange(150), random_state=seed) for seed in (0, 1)]
        search = GridSearchCV(pipeline, grid, n_jobs=2, cv=folds, error_score="raise")
        search.fit(frame, target)
        assert search.best_index_ == 0
        assert search.best_score_ > 0.85
        assert_equal(
            pickle.loads(pickle.dumps(search)).score(frame, target), search.score(frame, target)
        )


def test_real_data_with_the_defaults():
    rows, test_rows, labels, test_labels = train_test_split(
        *load_digits(return_X_y=True), random_state=0
    )
    assert (
        MLPClassifier(64, random_state=0).fit(rows / 16, labels).score(test_rows / 16, test_labels)
        >= 0.96
    )
    rows, target = load_diabetes(return_X_y=True)
    assert (
        MLPRegressor(random_state=0)
        .fit(scale(rows), scale(target))
        .score(scale(rows), scale(target))
        > 0.55
    )


def test_partial_fit_and_warm_start_continue():
    fitted = MLPClassifier(max_iter=6, random_state=0).fit(X, NAMES)
    partially_fitted = MLPClassifier(random_state=0)
    for _ in range(6):
        partially_fitted.partial_fit(X, NAMES, classes=NAMES)
    assert_close(partially_fitted.loss_curve_, fitted.loss_curve_, 1e-6)
    fitted.set_params(warm_start=True).fit(X, NAMES)
    assert len(fitted.loss_curve_) == 12
    assert fitted.loss_curve_[6] < fitted.loss_curve_[5]
    with pytest.raises(ValueError, match="rose"):
        partially_fitted.partial_fit(X[:1], ["rose"])


@pytest.mark.parametrize("warm_start", [False, True])
def test_failed_fit_leaves_the_estimator_unchanged(warm_start):
    model = MLPRegressor(solver="sgd", max_iter=50, warm_start=warm_start).fit(X, y)
    before = model.predict(X)
    with pytest.raises(FloatingPointError, match="epoch"):
        model.set_params(learning_rate_init=5.0).fit(X, y)
    assert_equal(model.predict(X), before)


@pytest.mark.parametrize(
    "options",
    [{"solver": "lbfgs"}, {"alpha": -1}, {"activation": "step"}, {"max_iter": 0}, {"tol": "x"},
     {"learning_rate": 0.1}, {"batch_size": 0}, {"hidden_layer_sizes": 2.5}, {"beta_2": 1},
     {"nesterovs_momentum": "no", "solver": "sgd"}, {"hidden_layer_sizes": (3, 0)}],
)  # fmt: skip
def test_error_names_the_invalid_parameter(options):
    model = MLPClassifier(**options)
    with pytest.raises(ValueError, match=next(iter(options))):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("size", [1e5, 1e12, 1e40])
def test_large_magnitudes_train_as_in_scikit_learn(size):
    rows, target = X * size, X @ [1, 2, 3, 4] * size
    actual, reference = (
        estimator_class(learning_rate_init=0.01, max_iter=30, random_state=0).fit(rows, target)
        for estimator_class in (MLPRegressor, neural_network.MLPRegressor)
    )
    assert actual.score(rows, target) == pytest.approx(reference.score(rows, target), abs=1e-3)
    assert actual.coefs_[0].dtype == ("float32" if size == 1e5 else "float64")


def test_values_that_overflow_a_float32_solver_are_rejected():
    model = MLPRegressor().partial_fit(X, y)
    before = model.predict(X)
    with pytest.raises(FloatingPointError, match='dtype="float64"'):
        model.partial_fit(X * 1e12, y)
    assert_equal(model.predict(X), before)
    assert not np.array_equal(model.partial_fit(X, y).predict(X), before)


@each_estimator_class
@pytest.mark.parametrize("sparse_format", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_rows_give_the_dense_result(estimator_class, sparse_format, monkeypatch):
    monkeypatch.setattr("nn.estimators.validation._ELEMENTS_PER_CHUNK", 256)
    rows = X * (X > 0)
    actual, expected = (
        estimator_class(max_iter=3, random_state=0).fit(x, y) for x in (sparse_format(rows), rows)
    )
    assert_equal(actual.coefs_[0], expected.coefs_[0])
    assert_close(actual.predict(sparse_format(rows)), expected.predict(rows))


def test_huge_sparse_matrix_is_rejected():
    with pytest.raises(ValueError, match="partial_fit on slices"):
        MLPRegressor(1).fit(sparse.eye_array(20_000), np.zeros(20_000))


def test_frame_with_mixed_dtypes_matches_the_float_array():
    rows = np.column_stack([X[:, 0], X[:, 1] > 0, y, y % 2])
    types = {"a": "Float64", "b": "boolean", "c": "Int64", "d": "category"}
    frame = pd.DataFrame(rows, columns=list(types)).astype(types)
    pairs = (frame, pd.Series(NAMES, dtype="category")), (rows, NAMES)
    actual, expected = (MLPClassifier(max_iter=3, random_state=0).fit(*pair) for pair in pairs)
    assert_close(actual.predict_proba(frame), expected.predict_proba(rows))
    assert_equal(actual.model_.predict(frame.iloc[:, ::-1]), expected.model_.predict(rows))
    with pytest.raises(ValueError, match="same order"):
        actual.predict(frame.iloc[:, ::-1])
    assert not hasattr(actual.fit(rows, NAMES), "feature_names_in_")


def test_labels_may_be_booleans_or_sparse():
    label_formats = (X > 0).astype(int), X > 0, sparse.csr_array(X > 0)
    first, *others = (
        MLPClassifier(max_iter=2, random_state=0).fit(X, labels) for labels in label_formats
    )
    assert [other.loss_curve_ for other in others] == [first.loss_curve_] * 2
    with pytest.raises(ValueError, match="0 and 1 only"):
        MLPClassifier().fit(X, np.where(X > 0, 1, -1))


def test_partial_fit_adapts_the_rate_as_scikit_learn_does():
    options = {"solver": "sgd", "learning_rate": "adaptive", "momentum": 0, "alpha": 0}
    options |= {"tol": 0.05, "n_iter_no_change": 2, "random_state": 0, "learning_rate_init": 0.05}
    actual, reference = (
        MLPRegressor(dtype="float64", **options),
        neural_network.MLPRegressor(**options),
    )
    for _ in range(20):
        actual.partial_fit(X, y), reference.partial_fit(X, y)
    assert_close(actual.loss_curve_, reference.loss_curve_)


def test_early_stopping_counts_ties_and_warm_starts_as_scikit_learn_does():
    options = {"early_stopping": True, "tol": 0, "n_iter_no_change": 2, "max_iter": 12}
    options |= {"warm_start": True, "random_state": 0, "learning_rate_init": 1e-9}
    for estimator_class in MLPClassifier, neural_network.MLPClassifier:
        model = estimator_class(**options).fit(X, y)
        assert model.n_iter_ == 12
        assert len(model.fit(X, y).validation_scores_) == len(model.loss_curve_) > 12


@pytest.mark.parametrize(
    "change", [{"hidden_layer_sizes": (7,)}, {"activation": "tanh"}, {"dtype": "float64"}]
)
def test_warm_start_cannot_change_the_network(change):
    model = MLPClassifier(5, max_iter=1, warm_start=True).fit(X, y)
    model.set_params(hidden_layer_sizes=[5]).fit(X, y)
    with pytest.raises(ValueError, match=next(iter(change))):
        model.set_params(**change).fit(X, y)


def raise_interrupt(*args, **options):
    raise KeyboardInterrupt


@pytest.mark.parametrize("function_name", ["MLP", "fit"])
def test_ctrl_c_before_the_first_step_keeps_the_old_network_and_its_classes(
    function_name, monkeypatch
):
    model = MLPClassifier(max_iter=2).fit(X, NAMES)
    before = model.predict(X).tolist()
    monkeypatch.setattr(f"nn.estimators.base.{function_name}", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.predict(X).tolist() == before


def test_ctrl_c_in_training_keeps_the_best_weights_so_far(monkeypatch):
    def score(self, outputs, targets):
        return scores.pop(0) if scores else raise_interrupt()

    scores, options = [0.1, 0.9, 0.2], {"early_stopping": True, "random_state": 0}
    monkeypatch.setattr(MLPRegressor, "_score_outputs", score)
    with pytest.raises(KeyboardInterrupt):
        (model := MLPRegressor(**options)).fit(X, y)
    scores = [0.1, 0.9]
    assert_close(model.predict(X), MLPRegressor(max_iter=2, **options).fit(X, y).predict(X), 1e-5)


def test_classes_can_be_routed_to_partial_fit():
    with config_context(enable_metadata_routing=True):
        routing = MLPClassifier().set_partial_fit_request(classes=True).get_metadata_routing()
    assert routing.consumes("partial_fit", ["classes", "other"]) == {"classes"}


def test_reaching_max_iter_warns_and_the_model_can_be_saved(tmp_path):
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        classifier = MLPClassifier(max_iter=3).fit(X, y)
    network = nn.MLP(4, [100, 3])
    nn.save(classifier.model_, tmp_path / "iris"), nn.load(network, tmp_path / "iris")
    assert_equal(network.predict(X).argmax(1), classifier.predict(X))
