"""The Matplotlib plots, `LivePlot` and the playground.

A plot's time runs from a new figure to its pixels, with the Agg backend. Peers get a figure of the
same size with the same layout, and draw the same data with a legend. The boundary's peer is
scikit-learn's `DecisionBoundaryDisplay` at the same resolution, on an `MLPClassifier` that holds
the same weights; the two are checked to predict the same classes. No library has the other plots,
so their peer is the short script that a user would write with PyTorch and Matplotlib. What those
scripts compute is checked against our picture.

`LivePlot` is timed for one frame. The playground's frame time is measured in Chromium, in a real
JupyterLab: the mean time between the frames painted in four seconds of play. It is throttled to
30 frames per second.
"""

import io
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.neural_network import MLPClassifier

import nn
import visualize
from benchmarks.harness import Row, assert_close, compare_speed, measure_interleaved

LOSS = nn.binary_cross_entropy_with_logits


def make_render_workload(plot):
    """Return a workload that calls `plot` on a new figure, renders it and returns the result."""

    def workload():
        figure, ax = plt.subplots(figsize=(6, 4.5), layout="constrained")
        result = plot(ax)
        figure.canvas.draw()
        plt.close(figure)
        return result

    return workload


def compare_plots(name, plot, peer_name, plot_peer, tolerance=1e-7):
    return compare_speed(
        name,
        make_render_workload(plot),
        {peer_name: make_render_workload(plot_peer)},
        tolerance=tolerance,
        round_count=3,
    )


def label_axes(ax, x, y):
    ax.set(xlabel=x, ylabel=y)
    ax.legend(loc="upper right")


def scatter_classes(ax, points, y):
    for class_index, marker in enumerate("o^"):
        ax.plot(*points[y == class_index].T, marker, label=f"class {class_index}")
    label_axes(ax, "x1", "x2")


def convert_to_torch(model):
    layers = [
        torch.nn.Linear(m.nin, m.nout) if isinstance(m, nn.Linear) else torch.nn.ReLU()
        for m in model
    ]
    torch_model = torch.nn.Sequential(*layers).double()
    torch_model.load_state_dict({key: torch.tensor(x) for key, x in model.state_dict().items()})
    return torch_model


def measure_decision_boundary(point_count, width):
    X, y = nn.datasets.moons(point_count)
    model, peer = nn.MLP(2, [width, width, 1], seed=0), MLPClassifier((width, width))
    nn.fit(model, X[:200], y[:200], loss=LOSS, epochs=30, seed=0)
    peer.partial_fit(X[:200], y[:200], classes=[0, 1])
    peer.coefs_ = [np.array(layer.weight.data.T) for layer in model[::2]]
    peer.intercepts_ = [np.array(layer.bias.data) for layer in model[::2]]
    assert_close(peer.predict(X), model.predict(X)[:, 0] > 0, 0, "the two classifiers")

    def plot_peer(ax):
        DecisionBoundaryDisplay.from_estimator(peer, X, grid_resolution=150, eps=0.3, ax=ax)
        scatter_classes(ax, X, y)

    return compare_plots(
        f"plot_decision_boundary, 2-{width}-{width}-1, {point_count:,} points",
        lambda ax: visualize.plot_decision_boundary(model, X, y, ax=ax),
        "scikit-learn", plot_peer, tolerance=None,
    )  # fmt: skip


def measure_loss_curve(epochs):
    losses = (
        1 + np.random.default_rng(0).random(epochs) / 10 + 1 / np.arange(1, epochs + 1)
    ).tolist()

    def plot_peer(ax):
        (line,) = ax.plot(losses, label="run")
        label_axes(ax, "epoch", "loss")
        return line.get_ydata()

    return compare_plots(
        f"plot_loss, {epochs:,} epochs",
        lambda ax: visualize.plot_loss({"run": losses}, ax=ax).lines[0].get_ydata(),
        "Matplotlib", plot_peer,
    )  # fmt: skip


def measure_hidden_space():
    X, y = nn.datasets.moons(2000)
    model = nn.MLP(2, [64, 64, 1], seed=0)
    torch_model = convert_to_torch(model)

    def plot_peer(ax):
        with torch.no_grad():
            points = PCA(2).fit_transform(torch_model[:-1](torch.tensor(X)).numpy())
        scatter_classes(ax, points, y)
        return abs(points[y == 0])

    def plot(ax):
        return abs(
            visualize.plot_hidden_space(model, X, y, ax=ax, mesh=False).lines[0].get_xydata()
        )

    return compare_plots(
        "plot_hidden_space, 64 units, 2,000 points", plot, "PyTorch + PCA", plot_peer
    )


def measure_loss_surface():
    x = np.linspace(0, 1, 100)[:, None]
    model = nn.Sequential(nn.Linear(1, 1, seed=0))
    torch_model, inputs = convert_to_torch(model), torch.tensor(x)
    ticks, targets = np.linspace(-3, 3, 50), 2 * inputs

    @torch.no_grad()
    def compute_loss(w, b):
        torch_model[0].weight.fill_(w)
        torch_model[0].bias.fill_(b)
        return torch.nn.functional.mse_loss(torch_model(inputs), targets).item()

    def plot_peer(ax):
        losses = np.array([[compute_loss(w, b) for w in ticks] for b in ticks])
        ax.figure.colorbar(ax.contourf(ticks, ticks, losses, 12), label="loss")
        ax.contour(ticks, ticks, losses, 12)
        ax.plot(0, 0, "*", label="model")
        label_axes(ax, "weight", "bias")
        return losses.min(), losses.max()

    def plot(ax):
        visualize.plot_loss_surface(model, x, 2 * x, loss=nn.mse_loss, limits=[(-3, 3)] * 2, ax=ax)
        return ax.collections[0].zmin, ax.collections[0].zmax

    return compare_plots("plot_loss_surface, 50 × 50", plot, "PyTorch", plot_peer)


def measure_gradient_flow():
    X, y = nn.datasets.moons(500)
    model = nn.MLP(2, [64] * 20 + [1], seed=0)
    torch_model = convert_to_torch(model)

    def plot_peer(ax):
        torch_model.zero_grad()
        torch.nn.functional.mse_loss(
            torch_model(torch.tensor(X))[:, 0], torch.tensor(y * 1.0)
        ).backward()
        norms = [layer.weight.grad.norm().item() for layer in torch_model[::2]]
        ax.semilogy(norms, "o-", label="relu")
        label_axes(ax, "layer", "gradient norm")
        return np.array(norms)

    def plot(ax):
        visualize.plot_gradient_flow({"relu": model}, X, y, loss=nn.mse_loss, ax=ax)
        return ax.lines[0].get_ydata()

    return compare_plots("plot_gradient_flow, 21 layers", plot, "PyTorch", plot_peer)


def measure_activation():
    def plot_peer(ax):
        x = torch.linspace(-4, 4, 801, dtype=torch.float64, requires_grad=True)
        y = torch.tanh(x)
        y.sum().backward()
        ax.plot(x.detach(), y.detach(), label="tanh")
        ax.plot(x.detach(), x.grad, "--", label="tanh′")
        label_axes(ax, "x", "")
        return x.grad.numpy()

    def plot(ax):
        return visualize.plot_activation("tanh", ax=ax).lines[-1].get_ydata()

    return compare_plots("plot_activation", plot, "PyTorch", plot_peer)


def measure_fit_curve():
    x, model = np.linspace(-1, 1, 50), nn.MLP(1, [8, 1], seed=0)
    torch_model = convert_to_torch(model)

    @torch.no_grad()
    def plot_peer(ax):
        x_grid = torch.linspace(-1, 1, 400, dtype=torch.float64)[:, None]
        ax.plot(x, x**2, "o", label="data")
        (line,) = ax.plot(x_grid, torch_model(x_grid), label="model")
        label_axes(ax, "x", "y")
        return line.get_ydata()

    def plot(ax):
        return visualize.plot_fit(model, x, x**2, ax=ax).lines[1].get_ydata()

    return compare_plots("plot_fit", plot, "PyTorch", plot_peer)


def measure_live_frame():
    X, y = nn.datasets.moons(200)
    model, live_plot = nn.MLP(2, [16, 16, 1], seed=0), visualize.LivePlot()
    progress_log = []
    nn.fit(model, X, y, loss=LOSS, epochs=100, callbacks=[live_plot, progress_log.append])

    def render_frame():
        live_plot.end(progress_log[-1])
        live_plot.figure.canvas.print_png(io.BytesIO(), pil_kwargs={"compress_level": 3})

    return Row("LivePlot, one frame", measure_interleaved({"": render_frame}, 3)[""])


RECORD_FRAME_TIMES = """view => new Promise(resolve => {
    const times = [], epoch = view.querySelector(".epoch");
    let lastEpoch = epoch.textContent;
    const onFrame = (now) => {  // Runs once per painted frame.
        if (epoch.textContent !== lastEpoch) times.push(now);
        lastEpoch = epoch.textContent;
        if (times.length && now - times[0] > 4000) resolve(times);
        else requestAnimationFrame(onFrame);
    };
    view.querySelector(".play").click();
    requestAnimationFrame(onFrame);
})"""


def measure_playground_frames():
    from tests.visualize import conftest  # Reuses the browser and server fixtures.

    with (
        tempfile.TemporaryDirectory() as home,
        contextmanager(conftest.browser.__wrapped__)() as browser,
        contextmanager(conftest.jupyterlab.__wrapped__)(
            browser, SimpleNamespace(mktemp=lambda name: Path(home))
        ) as lab,
    ):
        for name, hidden, target in ("2-8-8-1", [8, 8], 0.1), ("five layers of 16", [16] * 5, None):
            page = browser.new_page(viewport={"width": 1300, "height": 1000})
            cell = f"from visualize import playground\nplayground(hidden={hidden})"
            lab.open(page, f"depth{len(hidden)}", [cell])
            lab.run_all(page)
            timestamps = page.locator(".chainrule-playground").evaluate(RECORD_FRAME_TIMES)
            page.close()
            yield Row(
                f"playground frame, {name}", float(np.diff(timestamps).mean()) / 1000, target=target
            )


def measure_rows():
    matplotlib.use("Agg")
    torch.set_num_threads(1)  # Faster, for tensors this small.
    yield measure_decision_boundary(200, 16)
    yield measure_decision_boundary(20_000, 128)
    yield measure_loss_curve(200)
    yield measure_loss_curve(100_000)
    yield from (
        measure()
        for measure in (
            measure_hidden_space,
            measure_loss_surface,
            measure_gradient_flow,
            measure_activation,
            measure_fit_curve,
            measure_live_frame,
        )
    )
    yield from measure_playground_frames()
