"""The playground in Chromium, connected to a real kernel in a real JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

USER_DATA_CELL = """
import nn, numpy as np, pandas as pd
X, y = nn.datasets.blobs(60)
names = np.array(["<b>사과</b>", "</script>"])
playground(pd.DataFrame(X, columns=["<i>a</i>", "b"]), names[y], hidden=[])
"""


def test_play_inspect_reset_and_configure(page, jupyterlab):
    expect.set_options(timeout=60_000)
    cells = [
        "from visualize import playground\nlab = playground(hidden=[8, 8])\nlab",
        USER_DATA_CELL,
    ]
    page.set_viewport_size({"width": 1300, "height": 2200})
    jupyterlab.open(page, "playground", cells)
    jupyterlab.run_all(page)
    view, second_view = (page.locator(".chainrule-playground").nth(n) for n in (0, 1))
    epoch = view.locator(".epoch")

    def click_button(name):
        view.get_by_role("button", name=name, exact=True).click()

    def read_loss():
        return float(view.locator(".loss").first.inner_text().split()[1])

    def capture_rendering():
        return view.evaluate(
            """view => [
                view.querySelector(".plot-area canvas").toDataURL(),
                view.querySelectorAll(".unit")[12].toDataURL(),
                view.querySelector(".weight").getAttribute("stroke-width"),
                view.querySelector(".losses .curve").getAttribute("d"),
            ]"""
        )

    # Positive weights are solid and blue, as in `draw(model)`.
    solid = view.locator(".weight[stroke-dasharray=none]").first
    expect(solid).to_have_attribute("stroke", "#0072b2")

    # Play lowers the loss, and changes the boundary, the units, the weights and the curve.
    expect(epoch).to_have_text("0")
    initial_loss, initial_rendering = read_loss(), capture_rendering()
    click_button("▶ Play")
    expect(epoch).to_have_text(re.compile(r"[4-9]\d|\d{3}"))
    assert read_loss() < initial_loss / 2
    assert all(
        now != before for now, before in zip(capture_rendering(), initial_rendering, strict=True)
    )

    # A click on a point pauses, and opens a graph that can be stepped through.
    view.locator(".point").last.click()
    explorer = view.locator(".inspector .chainrule-explore")
    explorer.get_by_label("First step").wait_for()
    expect(view.locator(".play")).to_contain_text("Play")
    paused_epoch = int(epoch.inner_text())
    expect(view.locator(".inspector > .heading")).to_contain_text(f"after {paused_epoch} epochs")
    expect(explorer.locator(".sentence")).to_contain_text("∂loss")
    explorer.get_by_label("First step").click()
    expect(explorer.locator(".sentence")).not_to_contain_text("∂loss")

    click_button("Step")
    expect(epoch).to_have_text(str(paused_epoch + 1))
    click_button("Reset")
    expect(epoch).to_have_text("0")
    expect(explorer).to_have_count(0)
    assert (read_loss(), capture_rendering()) == (initial_loss, initial_rendering)

    # The controls reach the kernel.
    click_button("three spirals")
    expect(view.locator(".unit")).to_have_count(2 + 8 + 8 + 3)
    click_button("Remove a unit in layer 2")
    expect(view.locator(".unit")).to_have_count(20)
    click_button("Add a layer")
    expect(view.locator("code")).to_contain_text("[8, 7, 7, 3]")
    for menu, choice, code in [
        ("Activation", "relu", '"relu"'),
        ("Optimiser", "momentum", "momentum=0.9"),
        ("Learning rate", "0.3", "lr=0.3"),
        ("Batch", "all", "batch_size=None"),
    ]:
        view.get_by_label(menu).select_option(choice)
        expect(view.locator("code")).to_contain_text(code)
    view.get_by_label("unit 2 of layer 1").hover()
    expect(view.locator(".results-panel .caption")).to_have_text("Map of unit 2 of layer 1")

    # The second playground is unaffected, renders names literally, and works by keyboard.
    expect(second_view.locator(".epoch")).to_have_text("0")
    expect(second_view.locator(".results-panel .plot-legend")).to_contain_text(
        "</script><b>사과</b>"
    )
    expect(second_view.locator(".axis0")).to_contain_text("<i>a</i>")
    for key in "ArrowRight", "Enter":
        second_view.get_by_label("Data points").press(key)
    second_view.locator(".inspector").get_by_label("First step").wait_for()
    second_view.get_by_role("button", name="Close").click()
    expect(second_view.locator(".inspector")).to_be_empty()
    assert page.errors == []


YEARS_CELL = """
import nn, pandas as pd
from visualize import playground
X, y = nn.datasets.blobs(60)
X = (X - X.min(0)) / (X.max(0) - X.min(0))
playground(pd.DataFrame(X * [5, 5e4] + [2018, 2e4], columns=["year", "income"]), y)
"""
SESSION = "jupyterapp.shell.currentWidget.sessionContext"


def test_axes_and_hover_text_use_the_units_of_the_data(page, jupyterlab):
    expect.set_options(timeout=60_000)
    jupyterlab.open(page, "years", [YEARS_CELL])
    jupyterlab.run_all(page)
    view = page.locator(".chainrule-playground")
    expect(view.locator(".axis0 span")).to_have_text(["2017.5", "year", "2023.5"])
    expect(view.locator(".axis1 span")).to_have_text(["15000", "income", "75000"])
    view.get_by_label("year", exact=True).hover()
    expect(view.locator(".status")).to_contain_text("year runs from 2017.5 to 2023.5")
    assert page.errors == []


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("restart", f"{SESSION}.restartKernel()"),
        ("shutdown", f"{SESSION}.shutdown()"),
        ("switch", f"{SESSION}.changeKernel({{name: 'python3'}})"),
        ("exit", f"{SESSION}.session.kernel.requestExecute({{code: 'import os; os._exit(0)'}})"),
    ],
    ids=["restart", "shutdown", "switch", "exit"],
)
def test_playground_is_disabled_without_its_kernel(page, jupyterlab, name, action):
    expect.set_options(timeout=60_000)
    jupyterlab.open(page, name, ["from visualize import playground\nplayground()"])
    jupyterlab.run_all(page)
    view = page.locator(".chainrule-playground")
    view.locator(".play").click()
    expect(view.locator(".epoch")).not_to_have_text("0")
    page.evaluate(f"async () => void await {action}")
    expect(view.get_by_role("alert")).to_contain_text("Run the cell again")
    expect(view.locator(".play")).to_contain_text("Play")
    expect(view.locator("button:enabled, select:enabled, input:enabled")).to_have_count(0)
    if name == "restart":
        jupyterlab.run_all(page)
        expect(view.locator(".epoch")).to_have_text("0")
        view.get_by_role("button", name="Step", exact=True).click()
        expect(view.locator(".epoch")).to_have_text("1")
        expect(view.locator(".notice")).to_be_empty()
