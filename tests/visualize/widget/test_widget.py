"""The playground's Python side, driven by the messages that the browser sends."""

import json

import numpy as np
import pandas as pd
import pytest

import nn
from visualize import playground
from visualize.widget import settings


def send_message(widget, **message):
    widget._handle_custom_msg(message, [])


def is_json_serializable(widget):
    """Return whether the widget's state is free of NaN and NumPy scalars, which JSON lacks."""
    json_fields = {key: x for key, x in widget._frame.items() if not isinstance(x, bytes)}
    return bool(json.dumps([json_fields, widget._configuration], allow_nan=False))


@pytest.mark.parametrize(
    "options",
    [
        *({"data": name} for name in settings.DATASETS),
        *({"optimizer": name, "weight_decay": 0.01} for name in settings.OPTIMIZERS),
        *({"activation": name, "batch_size": None} for name in settings.CHOICES["activation"]),
        {"hidden": [], "noise": 0.3, "seed": np.int64(4)},
    ],
    ids=str,
)
def test_generated_script_matches_widget_training(options):
    widget = playground(**options)
    widget.step(2)
    send_message(widget, command="step")
    script = {}
    exec(widget._frame["code"], script)
    np.testing.assert_allclose(widget.history.loss, script["history"].loss)
    np.testing.assert_allclose(widget.history.val_loss, script["history"].val_loss)
    np.testing.assert_allclose(
        widget.model.predict(script["X"]), script["model"].predict(script["X"])
    )
    assert is_json_serializable(widget)


def test_frame_matches_the_model():
    widget = playground(data="moons", hidden=[3, 2], activation="relu")
    widget.step(5)
    frame, model, (X, y) = widget._frame, widget.model, widget.data
    (left, right), (bottom, top) = widget._configuration["limits"]
    corners = [(left, bottom), (right, bottom), (left, top), (right, top)]
    corner_indices = [0, 0, -1, -1], [0, -1, 0, -1]
    output = np.frombuffer(frame["scores"], "<f4").reshape(63, 63)
    np.testing.assert_allclose(output[corner_indices], model.predict(corners)[:, 0], rtol=1e-6)
    activations = np.frombuffer(frame["activations"], np.int8).reshape(8, 32, 32)
    units = np.hstack([corners, *(model[:end].predict(corners) for end in (2, 4, 5))])
    scales = abs(np.array(frame["activation_ranges"])).max(1)
    np.testing.assert_allclose(
        activations[:, *corner_indices].T / 127 * scales, units, atol=scales.max() / 127
    )
    assert frame["weights"][1] == model[2].weight.data.tolist()
    assert frame["accuracies"][1] == np.mean((model.predict(X[150:])[:, 0] > 0) == y[150:])
    assert frame["losses"][1] == pytest.approx(widget.history.val_loss[-1])


def test_only_network_or_data_changes_reset_training():
    widget = playground()
    initial_state = widget.model.state_dict()
    widget.step(3)
    model, trained_state = widget.model, widget.model.state_dict()
    send_message(widget, configure={"lr": 0, "optimizer": "sgd", "batch_size": 4})
    widget.step()
    assert widget.model is model and len(model.last_history.loss) == 4
    np.testing.assert_equal(
        model.state_dict(), trained_state
    )  # The learning rate of 0 took effect.
    send_message(widget, command="reset")
    np.testing.assert_equal(widget.model.state_dict(), initial_state)
    np.testing.assert_equal(model.state_dict(), trained_state)  # The previous model is unchanged.
    send_message(widget, configure={"hidden": [2]})
    assert (widget._frame["epoch"], widget._configuration["layer_sizes"]) == (0, [2, 2, 1])


def test_duplicate_and_paused_acknowledgements_are_ignored():
    widget = playground()
    widget.playing = True
    sequence_number = widget._frame["sequence_number"]
    send_message(widget, acknowledge=sequence_number)
    send_message(widget, acknowledge=sequence_number)
    widget.playing = False
    send_message(widget, acknowledge=widget._frame["sequence_number"])
    assert widget._frame["epoch"] == 1


def test_overflow_pauses_and_sets_a_notice():
    widget = playground(activation="identity", optimizer="sgd", lr=1e6, hidden=[4] * 5)
    widget.playing = True
    for _ in range(5):
        send_message(widget, acknowledge=widget._frame["sequence_number"])
    assert not widget.playing and "Lower the learning rate" in widget._notice
    assert is_json_serializable(widget)


@pytest.mark.parametrize("classes", [2, 3])
def test_user_data_keeps_its_units_and_inspection_has_no_side_effects(classes):
    X, y = nn.datasets.blobs(90, 0.2, classes=classes)
    order = np.argsort(y)
    table = pd.DataFrame(X[order] * [1e4, 1e-3] + [1e6, 0], columns=["income", "dose"])
    widget = playground(table, np.array(["a", "b", "c"])[y[order]])
    widget.step(40)
    scores = widget.model.predict(table[["dose", "income"]])
    assert nn.accuracy(scores, y[order], model=widget.model) == 1
    X, y = widget.data
    assert np.ptp(np.bincount(y[68:], minlength=classes)) <= 1

    before = widget.model.state_dict(), [p.grad for p in widget.model.parameters()]
    send_message(widget, inspect=7)
    after = widget.model.state_dict(), [p.grad for p in widget.model.parameters()]
    np.testing.assert_equal(after, before)
    loss = nn.cross_entropy if classes == 3 else nn.binary_cross_entropy_with_logits
    assert widget._inspection["title"].endswith(f"loss {loss(widget.model(X[7:8]), y[7:8]):.3g}")


def test_small_dataset_has_no_validation_split():
    widget = playground(*nn.datasets.xor())
    widget.step(200)
    assert widget._frame["accuracies"] == [1]


@pytest.mark.parametrize(
    ("message", "args", "options"),
    [
        ("both X and y", [np.eye(2)], {}),
        (r"shape \(N, 2\)", [np.eye(3), [0, 1, 0]], {}),
        ("2 to 10 classes", [np.eye(2), [1, 1]], {}),
        ("got 2 rows in 12", [np.eye(2), np.eye(12)[[0, 11]]], {}),
        ("up to 100,000 rows", [np.ones((100_002, 2)), [0, 1] * 50_001], {}),
        ("NaN at row 1", [[[0, 1], [np.nan, 0]], [0, 1]], {}),
        ("data must be one of", [], {"data": "moon"}),
        ("pass X and y", [], {"data": "your data"}),
        ("up to 5 layers of 1 to 16", [], {"hidden": [1000]}),
        ("lr must be", [], {"lr": float("nan")}),
        ("unknown setting 'rate'", [], {"rate": 1}),
    ],
)
def test_invalid_arguments_raise(message, args, options):
    with pytest.raises((ValueError, TypeError), match=message):
        playground(*args, **options)
