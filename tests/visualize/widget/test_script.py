"""Executing "These settings in Python" reproduces the playground's model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nn
from visualize import playground
from visualize.widget.settings import CHOICES


def assert_script_reproduces_model(widget, **namespace):
    exec(widget._frame["code"], namespace)
    expected, actual = widget.model.state_dict(), namespace["model"].state_dict()
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-9, atol=1e-12)
    return namespace["model"]


@pytest.mark.parametrize(
    "changes",
    [
        [{"lr": 0.1}],
        [{"weight_decay": 0.01}, {"batch_size": None}],
        [{"optimizer": "momentum"}],
        [{"optimizer": "sgd"}, {"optimizer": "adam"}],  # Discards the moments.
        [{"hidden": [3]}],
    ],
    ids=str,
)
def test_settings_changed_during_training(changes):
    widget = playground(data="moons")
    assert_script_reproduces_model(widget)
    widget.step(3)
    for change in changes:
        widget.configure(**change)
    assert_script_reproduces_model(widget)
    widget.step(2)
    assert_script_reproduces_model(widget)


CHANGES = [
    {name: value}
    for name in ("optimizer", "weight_decay", "speed")
    for value in CHOICES[name]
] + [{"lr": 0.1}, {"lr": 0.001}, {"batch_size": None}, {"batch_size": 64}, {"seed": 1}]  # fmt: skip


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(CHANGES), st.integers(0, 2)), min_size=2, max_size=6))
def test_any_sequence_of_changes(actions):
    widget = playground(hidden=[3])
    for change, epochs in actions:
        widget.configure(**change)
        widget.step(epochs)
    assert_script_reproduces_model(widget)


def test_speed_and_reverted_changes_add_no_fit_call():
    widget = playground()
    widget.step()
    for change in {"speed": 10}, {"lr": 1}, {"lr": 0.01}:
        widget.configure(**change)
    widget.step()
    assert widget._frame["code"].count("nn.fit") == 1


@pytest.mark.parametrize("row_count", [12, 90])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("library", [None, pd, pl], ids=["lists", "pandas", "polars"])
def test_user_data(library, class_count, row_count):
    points, codes = nn.datasets.blobs(row_count, classes=class_count)
    points, labels = points * [5, 1e4] + [2020, 1e5], np.array(["c", "a", "b"])[codes].tolist()
    X, y = points.tolist(), labels
    if library:
        X = library.DataFrame({"year": points[:, 0], "income": points[:, 1]})
        y = library.Series(labels)
    widget = playground(X, y)
    widget.step(2)
    widget.configure(lr=0.1)
    widget.step(2)
    model = assert_script_reproduces_model(widget, X=X, y=y)
    rows = X[["income", "year"]] if library else X
    np.testing.assert_allclose(model.predict(rows), widget.model.predict(points))


@pytest.mark.parametrize("step_count", [2, 7])
def test_interrupted_epoch_is_discarded(step_count, monkeypatch):
    widget, calls, forward = playground(), [], nn.Tanh.forward

    def interrupt_forward(self, x):
        calls.append(len(x) == 32)
        if calls[-1] and sum(calls) == 2 * step_count:
            raise KeyboardInterrupt
        return forward(self, x)

    with monkeypatch.context() as patch:
        patch.setattr(nn.Tanh, "forward", interrupt_forward)
        with pytest.raises(KeyboardInterrupt):
            widget.step(3)
    widget.step()
    assert_script_reproduces_model(widget)


def test_overflow_is_discarded():
    widget = playground(activation="identity", optimizer="sgd", hidden=[4] * 5)
    widget.step()
    widget.configure(lr=1e12)
    with pytest.raises(FloatingPointError):
        widget.step(5)
    widget.configure(lr=0.01)
    widget.step()
    assert_script_reproduces_model(widget)


def test_script_reports_weights_modified_outside_the_playground():
    widget = playground()
    widget.step()
    assert "modified outside" not in widget._frame["code"]
    widget.model[0].bias.data = np.ones(6)
    widget.step()
    assert "modified outside" in widget._frame["code"]
    widget.reset()
    assert "modified outside" not in widget._frame["code"]
