"""The legibility of pictures with real fonts, and the interactions of `explore`."""

from pathlib import Path

import pytest
from nbformat import v4
from playwright.sync_api import expect

import nn
from autograd import Value
from tests.visualize import gallery
from visualize import draw, explain, explore

LEGIBILITY_SCRIPT = Path(__file__).with_name("legibility.js").read_text()


def find_legibility_violations(page, svg):
    page.set_content(svg)
    return page.evaluate(LEGIBILITY_SCRIPT)


def test_no_text_overlaps_is_clipped_or_is_small(page):
    violations = {}
    for build in gallery.GRAPH_BUILDERS:
        root = build(10) if build is gallery.build_unscoped_moons else build()
        for options in ({}, {"compact": True}, {"direction": "TB"}):
            violations[build.__name__, *options] = find_legibility_violations(
                page, draw(root, **options).svg
            )
    subjects = [
        nn.MLP(2, [3, 3, 1], seed=0),
        nn.MLP(784, [64] * 9, seed=0),
        gallery.compile_training_step(),
    ]
    subjects += [
        gallery.label_and_backpropagate(Value(1, "W" * 99) * Value(2, "사과" * 99), "m" * 99)
    ]
    subjects += [gallery.build_random_graph(seed, 6) for seed in range(6)] + [
        gallery.build_random_graph(20, 8)
    ]
    for i, subject in enumerate(subjects):
        violations[i] = find_legibility_violations(page, draw(subject).svg)
    assert {case: violation for case, violation in violations.items() if violation} == {}
    assert find_legibility_violations(
        page, draw(gallery.build_apple()).svg.replace('font-size="14"', 'font-size="40"')
    )


def open_explorer(page, tmp_path, view):
    view.save(tmp_path / "view.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "view.html").as_uri())
    page.wait_for_selector(".viewport svg")
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []
    return page.locator(".sentence")


def test_stepping_with_buttons_keys_and_the_slider(page, tmp_path):
    sentence = open_explorer(page, tmp_path, explore(gallery.build_apple()))
    page.keyboard.press("ArrowRight")
    expect(sentence).to_have_text("v1 = apple × count = 100 × 2 = 200")
    expect(page.locator(".backward-group:visible")).to_have_count(0)
    page.locator("input").fill("5")
    page.get_by_text("Next").click()
    expect(sentence).to_have_text("∂price/∂apple = upstream 1.1 × local 2 = 2.2")
    page.keyboard.press("End")
    expect(page.locator(".backward-group:visible")).to_have_count(5)
    assert page.errors == []


def test_highlighting_paths_panning_and_zooming(page, tmp_path):
    sentence = open_explorer(page, tmp_path, explore(gallery.build_apple_and_orange(), start="end"))
    tax = page.locator(".box", has_text="tax")
    tax.click()
    expect(sentence).to_contain_text("1 path leads from tax to price")
    expect(page.locator(".edge.highlighted")).to_have_count(2)
    before = tax.bounding_box()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 - 50, before["y"], steps=2)
    page.mouse.up()
    assert tax.bounding_box()["x"] == pytest.approx(before["x"] - 50, abs=2)
    page.get_by_label("Zoom in").click()
    assert tax.bounding_box()["width"] == pytest.approx(before["width"] * 1.3, abs=2)


def test_expanding_a_scope_and_returning(page, tmp_path):
    open_explorer(page, tmp_path, explore(gallery.build_scalar_xor(), depth=0))
    page.locator(".expandable", has_text="MLP").first.click()
    expect(page.locator(".breadcrumbs")).to_contain_text("loss › MLP")
    expect(page.locator(".box", has_text="tanh")).to_have_count(2)
    page.locator(".breadcrumbs button").first.click()
    expect(page.locator(".expandable", has_text="MLP")).to_have_count(4)
    assert page.errors == []


def test_the_quiz_hides_each_gradient_until_it_is_clicked(page, tmp_path):
    sentence = open_explorer(page, tmp_path, explore(gallery.build_fork()))
    page.get_by_text("Quiz").click()
    expect(sentence).to_have_text("∂y/∂x = ?")
    expect(page.locator(".question:visible")).to_have_count(6)
    expect(page.locator(".sum > text")).to_be_hidden()
    page.locator(".sum .question").click()
    expect(page.locator(".sum > text")).to_be_visible()
    expect(sentence).to_have_text("∂y/∂x = 3 + 3 + 1 = 7")


def test_two_views_do_not_interfere_and_labels_stay_text(page):
    view = explore((Value(2, "</script><b>") * 3).named("<img src=x>"))
    page.set_content(view._repr_html_() * 2)
    page.locator("[data-action=next]").last.click()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".phase")).to_have_text(["Start", "Backward 1/2"])
    expect(page.locator(".box text", has_text="</script><b>")).to_have_count(2)
    assert page.errors == [] and page.locator("b").count() == 0


def test_a_view_follows_the_theme_and_is_freed_once_it_is_removed(page):
    page.set_content(explore(gallery.build_apple())._repr_html_())
    expect(page.locator(".viewport svg")).to_be_visible()
    session = page.context.new_cdp_session(page)
    session.send("HeapProfiler.collectGarbage")
    page.evaluate("document.body.dataset.jpThemeLight = 'false'")
    expect(page.locator(".app.dark")).to_have_count(1)
    page.evaluate("void (window.old = new WeakRef(document.querySelector('.chainrule-explore')))")
    page.evaluate("document.body.replaceChildren()")
    for _ in range(20):
        page.evaluate("new Promise(requestAnimationFrame)")
        session.send("HeapProfiler.collectGarbage")
        if is_freed := page.evaluate("!old.deref()"):
            break
    assert is_freed


def test_in_jupyterlab_untrusted_and_then_trusted(page, jupyterlab):
    price, cells = gallery.build_apple(), []
    for function in (draw, explore):
        view = function(price)
        data = {"text/html": view._repr_html_(), "image/svg+xml": view._repr_svg_()}
        source = "from visualize import *\nfrom tests.visualize import gallery\n"
        source += f"{function.__name__}(gallery.build_apple())"
        cells.append(v4.new_code_cell(source, outputs=[v4.new_output("display_data", data)]))
    special_node = Value(2, "$a_{1}\\ <x> ^~%&#")
    latex = {"text/latex": explain(special_node * special_node / 1e-9, special_node)._repr_latex_()}
    cells.append(v4.new_code_cell("", outputs=[v4.new_output("display_data", latex)]))
    jupyterlab.open(page, "pictures", cells)
    images = page.locator(".jp-OutputArea img")
    expect(images).to_have_count(2, timeout=30_000)
    assert all(width > 300 for width in images.evaluate_all("all => all.map(i => i.naturalWidth)"))
    expect(page.locator("mjx-container")).to_be_attached(timeout=30_000)
    assert page.locator(".viewport, mjx-merror").count() == 0

    jupyterlab.run_all(page)
    page.locator("[data-action=next]").click(timeout=60_000)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".sentence")).to_have_text("price = v1 × tax = 200 × 1.1 = 220")
