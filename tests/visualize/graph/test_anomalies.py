"""The warning triangle marks the operation that caused a NaN or an infinity."""

from xml.etree import ElementTree

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor, Value
from tests.visualize.svg_text import join_texts
from visualize import draw, explore

MASK = np.triu(np.ones((3, 3), bool), 1)


def get_marked_titles(node):
    boxes = ElementTree.fromstring(draw(node, fold=False).svg).findall(".//*[@class='box']")
    marked = [box for box in boxes if box.find("{*}*[@class='anomaly-marker']") is not None]
    return [box.find("{*}text").text for box in marked]


def get_anomaly_classes(node):
    classes = [x.get("class", "") for x in ElementTree.fromstring(draw(node).svg).iter()]
    return [name for name in classes if "anomaly" in name]


def compute_log_loss(p):
    return -(np.array([[1, 0], [1, 0]]) * p.log()).sum()


CAUSES = {
    "log of 0": (
        lambda: compute_log_loss(Tensor([[0.5, 0.5], [1, 0]])),
        "log",
        "log: its input is 0 at index [1, 1]. It becomes NaN in mul.",
    ),
    "through a transpose": (
        lambda: Tensor([[0, 1], [0, 1]]).log().T * [[1, 0], [1, 1]],
        "log",
        "its input is 0 at index [1, 0]",
    ),
    "through a matrix product": (
        lambda: Tensor([2, 0]).log() @ np.array([1.0, 0.0]),
        "log",
        "its input is 0 at index [1]. It becomes NaN in matmul.",
    ),
    "overflow": (
        lambda: (weights := Tensor([1, 1000]).exp()) / weights.sum(),
        "exp",
        "its input is 1000 at index [1]. It becomes NaN in div.",
    ),
    "division by a broadcast 0": (
        lambda: (Tensor([[1, 2], [3, 4]]) / Tensor([1, 0]) + 1).sin(),
        "÷",
        "its inputs are 2 and 0 at index [0, 1]",
    ),
    "scalars": (lambda: 0 * (2 * Value(0).log()), "log", "log(0). It becomes NaN in mul(0, -inf)."),
    "an unrelated infinity": (
        lambda: (-Tensor([0, 2]).log()).sqrt(),
        "sqrt",
        "The first NaN comes from sqrt: its input is -0.6931 at index [1].",
    ),
    "an infinity alone": (
        lambda: Tensor([1, 0]).log().sum(),
        "log",
        "The first infinity comes from log: its input is 0 at index [1].",
    ),
    "a diverged parameter": (
        lambda: nn.Parameter([1, np.inf], "W") * [1, 0],
        "W",
        "An infinity is in W at index [1]. It becomes NaN in mul.",
    ),
    "a fully masked row": (
        lambda: ag.where(~MASK.T, -np.inf, Tensor(np.eye(3))).softmax(-1),
        "softmax",
        "The first NaN comes from softmax at index [0, 0].",
    ),
    "beside a deliberate infinity": (
        lambda: ag.where(MASK, -np.inf, Tensor(1000 * np.eye(3))).exp(),
        "exp",
        "its input is 1000 at index [0, 0]",
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_marked_and_described(name):
    build, title, description = CAUSES[name]
    output = build()
    for _ in ("before backward", "after backward"):
        assert get_marked_titles(output) == [title]
        assert description in join_texts(draw(output))
        output.backward(np.ones(output.shape) if output.shape else None)


def test_an_infinite_gradient_gives_its_index():
    picture = draw(Tensor([4, 0]).sqrt().sum(), gradients=True)
    assert "gradient of sqrt: its input is 0 at index [1]" in join_texts(picture)


DELIBERATE_INFINITIES = {
    "where": lambda scores: ag.where(MASK, -np.inf, scores).softmax(-1),
    "additive mask": lambda scores: (scores + np.where(MASK, -np.inf, 0)).softmax(-1),
    "tracked mask": lambda scores: (scores + Tensor(np.where(MASK, -np.inf, 0))).softmax(-1),
    "scaled and transposed": lambda scores: (ag.where(MASK, -np.inf, scores) / 2).T.softmax(0),
    "log_softmax": lambda scores: ag.where(MASK, -np.inf, scores).log_softmax(-1)[:, 0],
    "masked minimum": lambda scores: ag.where(MASK, np.inf, scores).min(1),
    "one bound": lambda scores: scores.clip(min=2),
}


@pytest.mark.parametrize("name", DELIBERATE_INFINITIES)
def test_a_deliberate_infinity_is_not_marked(name):
    output = (DELIBERATE_INFINITIES[name](Tensor(np.arange(9).reshape(3, 3))) ** 2).sum()
    output.backward()
    assert get_anomaly_classes(output) == []
    assert "The first" not in join_texts(draw(output)) + explore(output)._views[0]["svg"]


def test_a_heat_map_marks_only_accidental_infinities():
    mask, scores = np.triu(np.ones((9, 9), bool), 1), Tensor(np.eye(9))
    assert get_anomaly_classes(ag.where(mask, -np.inf, scores).softmax(-1)) == []
    with np.errstate(divide="ignore"):
        assert get_anomaly_classes(scores.log().softmax(-1)).count("anomaly-marker") > 1
