"""Objects pickled by version 0.1.0 load and remain usable.

`pickled_by_0.1.0.pickle` holds the result of `build_objects()` in that version.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn
from nn.estimators.mlp import MLPClassifier

X, Y = nn.datasets.moons(40, seed=0)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn's version may differ.


def build_objects():
    layers = nn.Linear(2, 3, seed=0), nn.LayerNorm(3), nn.Softplus(), nn.Dropout(0.2, seed=0)
    model = nn.Sequential(*layers, nn.Linear(3, 2, seed=1))
    schedule = nn.StepLR(nn.Adam(model.parameters(), 0.05), 2)
    nn.fit(model, X, Y, loss=nn.cross_entropy, schedule=schedule, epochs=3, seed=0)
    x = ag.Tensor(X[:4])
    graph = x, nn.cross_entropy(model.eval()(x), Y[:4])
    estimator = MLPClassifier((4,), max_iter=5, random_state=0, dtype="float64").fit(X, Y)
    return model.train(), schedule, graph, estimator


def resume_objects(model, schedule, graph, estimator):
    graph[1].backward()
    history = nn.fit(model, X, Y, loss=nn.cross_entropy, schedule=schedule, epochs=3)
    return (
        graph[0].grad,
        history.loss,
        model.predict(X),
        estimator.partial_fit(X, Y).predict_proba(X),
    )


def test_unpickled_objects_behave_like_new_ones():
    unpickled = pickle.loads(Path(__file__).with_name("pickled_by_0.1.0.pickle").read_bytes())
    # The estimator's first epochs ran in 0.1.0, whose Adam added epsilon after bias correction.
    tolerances = 1e-9, 1e-9, 1e-9, 1e-6
    results = resume_objects(*unpickled), resume_objects(*build_objects())
    for old, new, tolerance in zip(*results, tolerances, strict=True):
        np.testing.assert_allclose(old, new, tolerance, 1e-12)
