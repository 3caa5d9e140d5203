"""One plot of each kind. Run this module with `DIRECTORY [NAME ...]` to save them as PNGs."""

import copy
import sys
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import nn
from visualize import plots
from visualize.plots import live

FIT_OPTIONS = {"seed": 0, "progress": False}
LOGISTIC_LOSS = nn.binary_cross_entropy_with_logits
GALLERY = {}


def register_plot(create_plot):
    GALLERY[create_plot.__name__.removeprefix("show_")] = create_plot
    return create_plot


@cache
def fit_moons():
    X, y = nn.datasets.moons(120, 0.15)
    model = nn.Sequential(*nn.MLP(2, [12, 2], seed=1), nn.Tanh(), nn.Linear(2, 1, seed=0))
    nn.fit(model, X, y, loss=LOGISTIC_LOSS, epochs=400, validation=0.25, record=True, **FIT_OPTIONS)
    return model, X, y


@cache
def fit_classifier(class_count):
    X, y = (
        nn.datasets.spirals(150, classes=3)
        if class_count == 3
        else nn.datasets.blobs(200, 0.08, classes=class_count)
    )
    model = nn.MLP(2, [24, 24, class_count], seed=0)
    nn.fit(model, X, y, loss=nn.cross_entropy, epochs=60, **FIT_OPTIONS)
    return model, X, y


@register_plot
def show_loss():
    return plots.plot_loss(fit_moons()[0])


@register_plot
def show_many_losses():
    epochs = np.arange(1, 200)
    runs = {f"learning rate {rate}": 1 / (1 + rate * epochs) for rate in (0.001, 0.01, 0.1, 1, 3)}
    return plots.plot_loss(runs | {"diverged": [1.0, 2.0, 5.0, np.inf]})


@register_plot
def show_decision_boundary():
    return plots.plot_decision_boundary(*fit_moons())


@register_plot
def show_three_classes():
    return plots.plot_decision_boundary(*fit_classifier(3))


@register_plot
def show_ten_classes():
    return plots.plot_decision_boundary(*fit_classifier(10))


@register_plot
def show_user_text():
    model, X, y = fit_moons()
    table = pd.DataFrame(X, columns=["사과 $x_{1$", "りんご" + "w" * 20_000])
    return plots.plot_decision_boundary(
        model, table, np.array(["$a$\x07", "귤" * 99])[y], title="$"
    )


@register_plot
def show_hidden_space():
    return plots.plot_hidden_space(*fit_moons())


@register_plot
def show_projected():
    return plots.plot_hidden_space(*fit_classifier(3))


@register_plot
def show_loss_surface():
    X = np.linspace(0, 3, 30)
    y = 2 * X - 1 + np.random.default_rng(0).normal(0, 0.4, 30)
    paths = {}
    for name, momentum in ("plain descent", 0.0), ("with momentum", 0.8):
        model = nn.Linear(1, 1, init=0)
        model.bias.data = 2.0
        sgd = nn.SGD(model.parameters(), lr=0.05, momentum=momentum)
        paths[name] = nn.fit(
            model, X, y, loss=nn.mse_loss, optimizer=sgd, epochs=60, record=True, **FIT_OPTIONS
        )
    return plots.plot_loss_surface(model, X, y, loss=nn.mse_loss, paths=paths)


@register_plot
def show_sliced_surface():
    return plots.plot_loss_surface(*fit_moons(), loss=LOGISTIC_LOSS, resolution=20)


@register_plot
def show_gradient_flow():
    models = {name: nn.MLP(2, [16] * 9 + [1], name, seed=0) for name in ("sigmoid", "tanh", "relu")}
    return plots.plot_gradient_flow(models, *nn.datasets.moons(), loss=LOGISTIC_LOSS)


@register_plot
def show_no_gradient():
    model = nn.MLP(2, [4, 4, 1], init=0)
    return plots.plot_gradient_flow(model, *nn.datasets.xor(), loss=nn.mse_loss)


@register_plot
def show_activation():
    return plots.plot_activation(["tanh", "relu"], limits=(-2.5, 2.5))


@register_plot
def show_fit():
    x = np.linspace(-1, 1, 50)
    model = nn.MLP(1, [3, 1], "tanh", seed=0)
    nn.fit(model, x, np.sin(np.pi * x), loss=nn.mse_loss, epochs=4000, **FIT_OPTIONS)
    return plots.plot_fit(model, x, np.sin(np.pi * x), hidden=True)


@register_plot
def show_live_plot():
    callback = live.LivePlot()
    model = nn.MLP(2, [8, 8, 1], seed=0)
    X, y = nn.datasets.circles(150)
    nn.fit(
        model,
        X,
        y,
        loss=LOGISTIC_LOSS,
        epochs=40,
        validation=0.2,
        callbacks=[callback],
        **FIT_OPTIONS,
    )
    return callback.figure.axes[0]


@register_plot
def show_live_plot_of_ten_classes():
    callback, (model, X, y) = live.LivePlot(), fit_classifier(10)
    nn.fit(
        copy.deepcopy(model),
        X,
        y,
        loss=nn.cross_entropy,
        epochs=2,
        callbacks=[callback],
        **FIT_OPTIONS,
    )
    return callback.figure.axes[0]


@register_plot
def show_side_by_side():
    _, axes = plt.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
    plots.plot_loss(fit_moons()[0], ax=axes[0], title="loss")
    plots.plot_decision_boundary(*fit_moons(), ax=axes[1], title="inputs")
    return plots.plot_hidden_space(*fit_classifier(10), ax=axes[2], title="hidden layer")


@register_plot
def show_without_layout_engine():
    return plots.plot_decision_boundary(*fit_moons(), ax=plt.subplots()[1])


if __name__ == "__main__":
    for name in sys.argv[2:] or GALLERY:
        GALLERY[name]().figure.savefig(Path(sys.argv[1], f"{name}.png"))
