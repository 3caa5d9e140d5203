"""`nn.estimators` beside scikit-learn's own MLPs, on the data sets that ship with scikit-learn.

Both keep their default network (100 hidden units), batches (200 rows) and 200 epochs, with the stop
on `tol` turned off so that they do equal work. The features are standardised, and so is the
diabetes target. Each side trains on three quarters of the rows. scikit-learn is given float64 and
float32, with one thread and with all of them; the fastest counts. chainrule is timed once its
machine code is cached, as in a grid search. Scores are on the held-out quarter, over five seeds:
ours must be no further below scikit-learn's mean than the spread of scikit-learn's five. For
`predict`, both have the same weights and float64 rows, and their outputs must agree.

`python -m benchmarks.bench_estimators NAME...` runs some of the data sets.
"""

import copy
import os
import sys
import warnings
from functools import partial

import numpy as np
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import nn.estimators
from benchmarks.harness import Row, compare_speed

DATASET_NAMES = ["iris", "wine", "breast_cancer", "digits", "diabetes"]
EPOCHS = 200


def fit_estimator(estimator_class, X, y, seed=0):
    model = estimator_class(max_iter=EPOCHS, n_iter_no_change=EPOCHS, random_state=seed).fit(X, y)
    assert model.n_iter_ == EPOCHS
    return model


def run_with_threads(thread_count, workload):
    with threadpool_limits(thread_count):
        return workload()


def measure_dataset(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    class_name, y = ("MLPRegressor", scale(y)) if name == "diabetes" else ("MLPClassifier", y)
    X, X_test, y, y_test = train_test_split(scale(X), y, random_state=0)
    estimator_class, peer_class = (
        getattr(nn.estimators, class_name),
        getattr(neural_network, class_name),
    )
    models = [
        [fit_estimator(side, X, y, seed) for seed in range(5)]
        for side in (estimator_class, peer_class)
    ]
    scores, peer_scores = ([model.score(X_test, y_test) for model in side] for side in models)

    peers = {"scikit-learn, float64": partial(fit_estimator, peer_class, X, y)}
    fit_float32 = partial(
        fit_estimator, peer_class, X.astype("f"), y.astype("f") if name == "diabetes" else y
    )
    peers["scikit-learn, float32"] = fit_float32
    if len(X) > 1000 and os.cpu_count() > 1:  # BLAS uses no threads on the smaller ones.
        peers["scikit-learn, float32, one thread"] = partial(run_with_threads, 1, fit_float32)
    workload = partial(fit_estimator, estimator_class, X, y)
    yield compare_speed(
        f"{class_name}.fit, {name}", workload, peers, target=10, tolerance=None, round_count=3
    )
    mean, peer_mean = np.mean(scores), np.mean(peer_scores)
    yield Row(
        f"Score on {name}: {mean:.3f}, scikit-learn {peer_mean:.3f}; shortfall",
        max(0.0, float(peer_mean - mean)),
        target=float(np.ptp(peer_scores)) + 1e-9,
        unit="",
    )
    model, peer_model = models[0][0], copy.deepcopy(models[1][0])
    peer_model.coefs_ = [np.array(weights, float, order="C") for weights in model.coefs_]
    peer_model.intercepts_ = [np.array(biases, float) for biases in model.intercepts_]
    peers = {"scikit-learn": partial(peer_model.predict, X)}
    yield compare_speed(
        f"{class_name}.predict, {name}", partial(model.predict, X), peers, round_count=3
    )


def measure_rows(names=DATASET_NAMES):
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in names:
        yield from measure_dataset(name)


if __name__ == "__main__":
    for row in measure_rows(sys.argv[1:] or DATASET_NAMES):
        print(row, flush=True)
