"""`draw` on graphs of nodes."""

import pickle
import random
import sys
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest

import autograd as ag
from autograd import Tensor, Value
from tests.visualize import gallery
from tests.visualize.svg_text import get_texts, join_texts
from visualize import draw, explain, explore
from visualize.formulas import symbolic
from visualize.layout import graphviz
from visualize.picture import detail_level

LABELS = ["\\nabla", "w_{1}", "x<0", "a|b", "w\\", "l1:w", "</script>", "사과", "<b>", '&amp;"']


def test_the_apple_has_values_above_and_gradients_below():
    diagram = draw(gallery.build_apple())
    pairs = set(
        zip(get_texts(diagram, "forward-group"), get_texts(diagram, "backward-group"), strict=True)
    )
    assert pairs == {("100", "2.2"), ("2", "110"), ("200", "1.1"), ("1.1", "200"), ("220", "1")}
    assert diagram.svg == draw(gallery.build_apple()).svg


def test_a_fork_shows_each_cotangent_and_their_sum():
    diagram = draw(gallery.build_fork())
    assert sorted(get_texts(diagram, "backward-group")) == ["1", "1", "1", "3", "3"]
    assert get_texts(diagram, "sum") == ["Σ = 7"]


@pytest.mark.parametrize("label", LABELS)
def test_labels_are_escaped(label):
    x = Value(2, label)
    y = gallery.label_and_backpropagate(x * x, label)
    assert get_texts(draw(y), "box").count(label) == 2
    assert label in str(explain(y, x))
    assert explore(y).html.count("</script>") == 1
    graph = pygraphviz.AGraph(string=draw(y).to_graphviz().source)
    graphviz_svg = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    assert label in [text.text for text in graphviz_svg.findall(".//{*}text")]


def test_control_characters_are_dropped_and_long_labels_shortened():
    displayed = get_texts(draw(Value(1, "a\x00b\x1b\ud800") * Value(2, "w" * 20_000)), "box")
    assert {"ab", "w" * 27 + "…"} <= set(displayed)


@pytest.mark.parametrize(
    "factor, displayed", [(1e-6, "1e-06"), (-0.0, "0"), (np.nan, "nan"), (np.inf, "inf")]
)
def test_special_gradients(factor, displayed):
    diagram = draw(gallery.label_and_backpropagate(Value(1, "x") * factor, "y"))
    assert get_texts(diagram, "backward-group")[0] == displayed
    assert ('class="anomaly-marker"' in diagram.svg) == (not np.isfinite(factor))
    assert ('class="backward blocked"' in diagram.svg) == (factor == 0)


def test_the_first_nan_is_named():
    assert "The first NaN comes from log(-2)." in join_texts(draw(gallery.build_nan_graph()))
    assert "infinity is in the gradient of sqrt(0)" in join_texts(
        draw(ag.sqrt(Value(0)), gradients=True)
    )


def test_before_backward_there_are_only_values():
    y = Value(2, "x") * 3
    assert get_texts(draw(y), "backward-group") == []
    assert get_texts(draw(y, gradients=True), "backward-group") == ["3", "1"]
    assert not y.has_grad


def test_stale_values_are_reported_in_a_note():
    x = Value(2, "x")
    y = gallery.label_and_backpropagate(x * 3, "y")
    assert "holds" not in join_texts(draw(y))
    y.backward()
    x.data = 10
    diagram = draw(y)
    assert (get_texts(diagram, "forward-group"), get_texts(diagram, "backward-group")) == (
        ["2", "6"],
        ["3", "1"],
    )
    assert "x.grad holds 6" in join_texts(diagram) and "x changed afterwards" in join_texts(diagram)


def test_tensors_show_numbers_when_few_and_mark_a_broadcast():
    assert "3 0 Σ axis 0" in " ".join(get_texts(draw(gallery.build_broadcast()), "backward-group"))
    loss = gallery.build_digits()
    weight = next(node for node in ag.topological_order(loss) if node.label == "W1")
    assert {"32×64", f"norm {np.linalg.norm(weight.grad):.3g}"} <= set(get_texts(draw(loss)))


@pytest.mark.parametrize(
    "build", [gallery.build_chain, gallery.build_moons, gallery.build_unscoped_moons]
)
def test_large_graphs_are_folded_with_a_note(build):
    diagram = draw(build())
    assert "are folded into" in join_texts(diagram)
    assert len(diagram.svg) < 100_000


def test_depth_and_focus():
    loss = gallery.build_moons(3)
    assert "MLP" in get_texts(draw(loss, depth=0))
    assert "Layer 2" in get_texts(draw(loss, depth=1))
    assert "MLP / Layer 1 / Neuron 3" in join_texts(draw(loss, focus="Layer 1/Neuron 3"))
    y = gallery.build_chain()
    middle = ag.topological_order(y)[1000]
    assert {"Showing", "1,500"} <= set(join_texts(draw(y, focus=middle)).split())
    assert f"{middle.data:.4g}" in get_texts(draw(y, focus=middle))


def test_unfolded_pictures_are_complete_or_rejected(monkeypatch):
    y = gallery.build_chain(300)
    assert get_texts(draw(y, fold=False)).count("sin") == 150
    with pytest.raises(ValueError, match="Enable folding"):
        draw(gallery.build_chain(3000), fold=False)
    monkeypatch.setattr(graphviz, "TIMEOUT_SECONDS", 0.001)
    with pytest.raises(ValueError, match="did not finish"):
        draw(y, fold=False)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_fit_and_are_left_unchanged(seed):
    y = gallery.build_random_graph(seed, random.Random(seed).choice([1, 5, 20, 60]))
    before = pickle.dumps(y)
    for options in ({}, {"compact": True}, {"direction": "TB"}, {"focus": y.parents[0]}):
        assert draw(y, **options).width <= 900 * 13 / 11
    assert explore(y).html == explore(y).html
    assert pickle.dumps(y) == before


@pytest.mark.parametrize(
    "node",
    [
        Value(1),
        Value(1, requires_grad=False),
        Tensor(np.ones((0, 3))) * 2,
        Tensor(np.ones((2, 3, 4)))[0, 1:].sum(1),
    ],
)
def test_degenerate_graphs(node):
    assert "out" in get_texts(draw(node)) and "out" in join_texts(draw(node, compact=True))
    assert "chainrule-explore" in explore(node).html


@pytest.mark.parametrize(
    "options",
    [{"direction": "up"}, {"precision": 0}, {"depth": -1}, {"focus": "pear"}, {"theme": "red"}],
)
def test_invalid_options_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}|pear"):
        draw(gallery.build_apple(), **options)


def test_saving(tmp_path, monkeypatch):
    diagram = draw(gallery.build_apple())
    for suffix, prefix in {
        "svg": b"<svg",
        "png": b"\x89PNG",
        "pdf": b"%PDF",
        "dot": b"digraph",
    }.items():
        diagram.save(tmp_path / f"a.{suffix}")
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(prefix)
    monkeypatch.setenv("HOME", str(tmp_path))
    diagram.save("~/b.svg")
    explore(gallery.build_apple()).save("~/b.html")
    assert {file.name for file in tmp_path.glob("b.*")} == {"b.svg", "b.html"}
    with pytest.raises(ValueError, match=r"\.svg"):
        diagram.save(tmp_path / "a.gif")
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.raises(ImportError, match="export"):
        diagram.save(tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_size > 0


def test_a_weight_that_eighty_terms_share_is_drawn_unfolded():
    assert get_texts(draw(gallery.build_shared_weight(80), fold=False), "sum") == ["Σ = 3240"]


def test_the_height_bound_rejects_only_pictures_that_do_not_fit(monkeypatch):
    graphs = [
        gallery.build_scalar_xor(),
        gallery.build_moons(2),
        *map(gallery.build_wide_dot, range(5, 13)),
    ]
    cases = [(y, gradients) for y in graphs for gradients in (True, False)]
    expected = [draw(y, gradients=gradients).svg for y, gradients in cases]
    monkeypatch.setattr(detail_level, "_exceeds_height_bound", lambda folded_graph, style: False)
    assert expected == [draw(y, gradients=gradients).svg for y, gradients in cases]


def test_the_steps_of_a_long_dot_product_take_linear_work(monkeypatch):
    calls, format_name = [], symbolic.format_node_name
    monkeypatch.setattr(
        symbolic, "format_node_name", lambda *args: calls.append(args) or format_name(*args)
    )
    first = explore(gallery.build_wide_dot(50), fold=False)._views[0]
    assert first["steps"][-1]["hint"] == "The local derivative is x50."
    assert len(calls) <= 3 * 100


def test_numpy_integers_serve_as_options():
    y = gallery.build_scalar_xor()
    assert draw(y, depth=np.int64(0), precision=np.int8(2)).svg == draw(y, depth=0, precision=2).svg
