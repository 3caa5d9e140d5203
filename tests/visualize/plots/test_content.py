"""Compare the artists that the plots create with independently computed values."""

import subprocess
import sys
from collections import deque

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import autograd as ag
import nn
import nn.estimators
from tests.visualize.plots.artists import (
    find_artists,
    get_boundary,
    get_curve,
    get_legend_labels,
    get_region_at,
    get_scatter_points,
)
from tests.visualize.plots.gallery import FIT_OPTIONS, LOGISTIC_LOSS, fit_classifier, fit_moons
from visualize.plots import (
    plot_activation,
    plot_decision_boundary,
    plot_fit,
    plot_gradient_flow,
    plot_hidden_space,
    plot_loss,
    plot_loss_surface,
)


@pytest.mark.parametrize(
    ("loss", "final_layer", "has_signed_labels", "level"),
    [
        (LOGISTIC_LOSS, nn.Identity, False, 0.0),
        (nn.binary_cross_entropy, nn.Sigmoid, False, 0.5),
        (nn.mse_loss, nn.Identity, False, 0.5),
        (nn.mse_loss, nn.Identity, True, 0.0),
        (nn.hinge_loss, nn.Identity, True, 0.0),
    ],
)
def test_single_output_threshold_follows_the_loss(loss, final_layer, has_signed_labels, level):
    X, y = nn.datasets.blobs(60, 0.7)
    y = 2 * y - 1 if has_signed_labels else y
    model = nn.Sequential(nn.Linear(2, 1, seed=0), final_layer())
    nn.fit(model, X, y, loss=loss, epochs=150, batch_size=None, **FIT_OPTIONS)
    ax = plot_decision_boundary(model, X, y)
    np.testing.assert_allclose(model.predict(get_boundary(ax)), level, atol=1e-3)
    assert [get_region_at(ax, point) for point in [(0.7, 0.7), (-0.7, -0.7)]] == [0, 1]


def test_regions_match_the_predicted_classes():
    model, X, y = fit_classifier(10)
    ax = plot_decision_boundary(model, X, y, resolution=60)
    assert [get_region_at(ax, point) for point in X[:30]] == model.predict(X[:30]).argmax(
        1
    ).tolist()


def test_class_absent_from_y_keeps_its_index():
    model, X, y = fit_classifier(3)
    ax = plot_decision_boundary(model, X[y != 1], y[y != 1], resolution=20)
    assert [len(points) for points in get_scatter_points(ax)] == [50, 0, 50]


@pytest.mark.filterwarnings("error::UserWarning")  # Such as one about missing feature names.
@pytest.mark.parametrize("estimator", [LogisticRegression(), KNeighborsClassifier()])
def test_estimators_with_data_frames_and_named_classes(estimator):
    X, y = nn.datasets.blobs(40)
    table, names = pd.DataFrame(X, columns=["a", "b"]), np.array(["pear", "apple"])[y]
    ax = plot_decision_boundary(
        estimator.fit(table, names), table[["b", "a"]], names, resolution=30
    )
    assert (get_legend_labels(ax), ax.get_xlabel()) == (["apple", "pear"], "a")
    assert get_region_at(ax, (0.7, 0.7)) == 1
    np.testing.assert_array_equal(get_scatter_points(ax)[1], X[y == 0])


def test_boundary_is_independent_of_the_input_container():
    model, X, y = fit_moons()
    X = np.round(2 * X)
    expected = get_boundary(plot_decision_boundary(model, X, y, resolution=20))
    for rows, labels in [
        (X.tolist(), y.tolist()),
        (np.asfortranarray(X.astype(int)), y[:, None].astype(float)),
        (pd.DataFrame(X), pd.Series(y.astype(bool))),
        (ag.Tensor(X), np.eye(2)[y]),
        (ag.Tensor(X) * 1, ag.Tensor(y) * 1),
    ]:
        ax = plot_decision_boundary(model, rows, labels, resolution=20)
        np.testing.assert_array_equal(get_boundary(ax), expected)


def test_function_with_a_threshold_and_no_data():
    ax = plot_decision_boundary(lambda p: (p**2).sum(1), threshold=4, limits=[(-3, 3), (-3, 3)])
    np.testing.assert_allclose(np.hypot(*get_boundary(ax).T), 2, atol=1e-3)


def test_function_that_returns_labels():
    X, y = nn.datasets.blobs(30, classes=3)
    ax = plot_decision_boundary(lambda p: np.digitize(p[:, 0], [-0.5, 0.5]), X, y)
    assert [get_region_at(ax, (x, 0)) for x in (-0.8, 0, 0.8)] == [0, 1, 2]


class CustomNetwork(nn.Module):
    def __init__(self):
        self.inner, self.outer = nn.Linear(2, 2, False, seed=1), nn.Linear(2, 1, seed=2)

    def forward(self, x):
        return self.outer(ag.tanh(self.inner(x)))


def test_hidden_space_and_boundary_of_a_custom_module():
    model, (X, y) = CustomNetwork(), nn.datasets.blobs(20)
    ax = plot_hidden_space(model, X, 2 * y - 1)
    np.testing.assert_allclose(
        get_scatter_points(ax)[1], np.tanh(X @ model.inner.weight.data.T)[y == 1]
    )
    np.testing.assert_allclose(model.outer.predict(get_boundary(ax)), 0, atol=1e-8)


class TableModel(nn.Module):
    def __init__(self, look_up, has_hidden_linear):
        self.table, self.look_up = nn.Linear(2, 4, seed=0), look_up
        self.body = nn.MLP(2, [2, 2], "tanh", seed=1)[:2] if has_hidden_linear else nn.Identity()
        self.head = nn.Linear(2, 1, seed=2)

    def forward(self, x):
        return self.head(self.body(self.look_up(self.table.weight, x)))


INDICES = np.arange(24).reshape(12, 2) % [4, 3]


@pytest.mark.parametrize("has_hidden_linear", [False, True])
@pytest.mark.parametrize(
    ("indices", "look_up"),
    [
        (INDICES, lambda table, x: table[x[:, 0]] + table[x[:, 1]]),
        (INDICES[:, 1].tolist(), lambda table, x: table[x].reshape(-1, 2)),
        (INDICES[:, :1] * 1.0, lambda table, x: table[x[:, 0].astype(int)]),
    ],
    ids=["two columns", "flat list", "cast from floats"],
)
def test_hidden_space_of_a_module_that_indexes_a_table(indices, look_up, has_hidden_linear):
    model, y = TableModel(look_up, has_hidden_linear), np.arange(12) % 2
    nn.fit(model, indices, y, loss=LOGISTIC_LOSS, epochs=1, **FIT_OPTIONS)
    ax = plot_hidden_space(model, indices, y)
    for label, points in enumerate(get_scatter_points(ax)):
        np.testing.assert_allclose(model.head.predict(points), model.predict(indices)[y == label])
    assert not find_artists(ax, "mesh")


def test_hidden_space_of_an_embedding_has_no_mesh():
    model = nn.Sequential(nn.Embedding(4, 3, seed=0), nn.Flatten(), *nn.MLP(6, [2, 1], seed=0))
    ax = plot_hidden_space(model, INDICES)
    np.testing.assert_allclose(get_scatter_points(ax)[0], model[:-1].predict(INDICES))
    assert not find_artists(ax, "mesh")


@pytest.mark.parametrize("convert", [lambda model: model, nn.scalar.MLP.from_tensor])
def test_projection_matches_scikit_learn_pca(convert):
    model, (X, _) = nn.MLP(2, [6, 5, 1], seed=0), nn.datasets.moons(30)
    pca = PCA(2)
    expected = pca.fit_transform(model[:2].predict(X))
    ax = plot_hidden_space(convert(model), X, layer=0)
    np.testing.assert_allclose(abs(get_scatter_points(ax)[0]), abs(expected), atol=1e-9)
    assert ax.get_xlabel() == f"component 1 ({pca.explained_variance_ratio_[0]:.0%})"


def test_randomized_projection_matches_full_svd():
    model, X = nn.MLP(5, [400, 1], seed=0), np.random.default_rng(0).normal(size=(400, 5))
    expected = PCA(2, svd_solver="full").fit_transform(model[:2].predict(X))
    np.testing.assert_allclose(
        abs(get_scatter_points(plot_hidden_space(model, X))[0]), abs(expected), 0, 1e-6
    )


# Matplotlib 3.9 uses names that pyparsing deprecates.
OLD_PYPARSING_NAMES = "ignore:'\\w+' (argument is )?deprecated:DeprecationWarning"


# One such warning says that the layout collapsed.
@pytest.mark.filterwarnings("error::UserWarning", OLD_PYPARSING_NAMES)
def test_thirty_long_class_names_do_not_collapse_the_axes():
    X, _ = nn.datasets.moons(30)
    ax = plot_hidden_space(nn.MLP(2, [3, 1], seed=0), X, [f"{i} " + "long" * 9 for i in range(30)])
    ax.figure.draw_without_rendering()
    assert ax.get_position().height > 0.35


def test_loss_curves():
    model = fit_moons()[0]
    ax = plot_loss(model)
    assert get_curve(ax, "training")[:, 1].tolist() == model.last_history.loss
    assert get_curve(ax, "validation")[:, 1].tolist() == model.last_history.val_loss
    assert get_legend_labels(plot_loss([model, model.last_history]))[2] == "run 2 training"
    ax = plot_loss([ag.Value(100), ag.Tensor(1.0), 0.1])
    assert (ax.lines[0].get_ydata().tolist(), ax.get_yscale()) == ([100, 1, 0.1], "log")
    assert plot_loss([100, 1, 0]).get_yscale() == "linear"
    assert get_legend_labels(plot_loss([1, 2, np.nan])) == ["nan at epoch 3"]


def test_loss_accepts_each_container_type():
    losses = [3.0, 2.0, 1.0]
    for run in pd.Series(losses), ag.Tensor(losses), np.c_[losses], deque(map(ag.Value, losses)):
        assert plot_loss(run).lines[0].get_ydata().tolist() == losses
    ax = plot_loss(pd.DataFrame({"a": losses, "b": losses[::-1]}))
    assert (get_legend_labels(ax), get_curve(ax, "b")[:, 1].tolist()) == (["a", "b"], losses[::-1])


@pytest.mark.filterwarnings("error", OLD_PYPARSING_NAMES)
def test_values_near_overflow_are_marked():
    model = nn.MLP(2, [3, 1])
    model[0].weight.grad, model[2].weight.grad = np.full((3, 2), 5e307), np.full((1, 3), 5e-324)
    loss, flow = plot_loss(10.0 ** np.arange(0, 301, 60)), plot_gradient_flow(model)
    for ax in loss, flow, plot_activation(ag.exp, limits=(0, 1000)):
        ax.figure.draw_without_rendering()
    assert (get_legend_labels(loss), get_legend_labels(flow)) == (
        ["1e+180 at epoch 4"],
        ["NaN or overflow"],
    )


def test_title_preserves_newlines_and_unicode_spaces():
    title = "첫째\u3000줄\n10\u00a0runs"
    assert plot_loss([2, 1], title=title).get_title() == title


def get_contour_lines(ax):
    lines = ax.collections[1]
    return [(level, p.vertices) for level, p in zip(lines.levels, lines.get_paths(), strict=True)]


def test_surface_includes_a_penalty_on_the_parameters():
    x, model = np.linspace(0, 1, 9), nn.Linear(1, 1, seed=0)

    def penalized_loss(prediction, target):
        return nn.mse_loss(prediction, target) + nn.l2_penalty(model.parameters())

    ax = plot_loss_surface(model, x, 2 * x, loss=penalized_loss)
    for level, points in get_contour_lines(ax)[:-1]:
        w, b = points.T[:, :, None]
        expected = np.mean((w * x + b - 2 * x) ** 2 + w**2 + b**2, axis=1)
        np.testing.assert_allclose(expected, level, atol=0.02)


def test_surface_of_a_function_with_a_path():
    ax = plot_loss_surface(lambda u, v: u + 3 * v, paths=[(0, 0), (1, 2)])
    assert (ax.get_xlabel(), get_curve(ax, "path").tolist()) == ("u", [[0, 0], [1, 2]])
    level, points = get_contour_lines(ax)[5]
    np.testing.assert_allclose(points @ [1, 3], level)


def test_surface_masks_points_outside_the_domain():
    ax = plot_loss_surface(lambda a, b: a**0.5 + 1 / b, resolution=5)
    assert ax.collections[0].zmax == pytest.approx(2**0.5 + 1)


def test_projection_preserves_distances_of_a_planar_path():
    model, (X, y) = nn.Linear(2, 1, seed=0), nn.datasets.xor()
    weights = np.append(model.weight.data, 0)
    path = weights + np.array([[3, 0, 4], [0, 2, 0], [0, 0, 0]])
    ax = plot_loss_surface(model, X, y, loss=nn.mse_loss, paths=path, resolution=4)
    np.testing.assert_allclose(np.hypot(*get_curve(ax, "path").T), [5, 2, 0], atol=1e-12)


def test_gradient_flow_matches_finite_differences_for_each_source():
    model, (X, y) = nn.MLP(2, [3, 1], "tanh", seed=0), nn.datasets.moons(10)
    derivatives = ag.numerical_grad(
        lambda p: (((ag.tanh(X @ p[0].T + p[1]) @ p[2].T + p[3])[:, 0] - y) ** 2).mean()
    )([p.data for p in model.parameters()])
    scalar = nn.scalar.MLP.from_tensor(model)
    axes = [plot_gradient_flow(m, X, y, loss=nn.mse_loss) for m in (model, scalar)]
    nn.mse_loss(model(X), y).backward()
    for ax in *axes, plot_gradient_flow(model):
        np.testing.assert_allclose(
            ax.lines[0].get_ydata(), [*map(np.linalg.norm, derivatives[::2])]
        )
    ax = plot_gradient_flow(
        nn.fit(model, X, y, loss=nn.mse_loss, epochs=1, record=True, **FIT_OPTIONS)
    )
    with_biases = [np.linalg.norm(np.append(*derivatives[i : i + 2])) for i in (0, 2)]
    np.testing.assert_allclose(get_curve(ax, "epoch 1")[:, 1], with_biases)


def test_gradients_of_exactly_zero_are_marked():
    ax = plot_gradient_flow(nn.MLP(2, [4, 4, 1], init=0), *nn.datasets.xor(), loss=nn.mse_loss)
    assert find_artists(ax, "exactly 0")[0].get_xdata().tolist() == [1, 2, 3]


def test_activations_and_their_derivatives():
    ax = plot_activation("sigmoid", derivatives=2)
    x, y = get_curve(ax, "sigmoid").T
    np.testing.assert_allclose(y, expit(x))
    np.testing.assert_allclose(get_curve(ax, "sigmoid′")[:, 1], y * (1 - y))
    np.testing.assert_allclose(
        get_curve(ax, "sigmoid′′")[:, 1], y * (1 - y) * (1 - 2 * y), atol=1e-15
    )
    derivatives = get_curve(plot_activation(nn.PReLU(init=0.3)), "PReLU′")[:, 1]
    assert (derivatives[0], derivatives[-1], np.isnan(derivatives).sum()) == (
        0.3,
        1,
        1,
    )  # NaN at the jump.
    assert not get_curve(plot_activation({"step": lambda x: x > 0}), "step′")[:, 1].any()


def test_fit_with_hidden_units():
    model = nn.MLP(1, [3, 1], "tanh", seed=0)
    ax = plot_fit(model, [0, 1, 2], [1, 0, 1], hidden=True)
    x, y = get_curve(ax, "model").T
    units = np.column_stack([line.get_ydata() for line in find_artists(ax, "unit")])
    np.testing.assert_allclose(units, np.tanh(np.outer(x, model[0].weight.data)))
    np.testing.assert_allclose(y, units @ model[2].weight.data[0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fit_of_an_estimator_with_named_columns():
    table = pd.DataFrame({"dose": [0.0, 1, 2], "effect": [1.0, 0, 1]})
    estimator = nn.estimators.MLPRegressor((3,), max_iter=1).fit(table[["dose"]], table.effect)
    assert (
        len(find_artists(plot_fit(estimator, table[["dose"]], table.effect, hidden=True), "unit"))
        == 3
    )
    ax = plot_fit(np.sin, table.dose, table[["effect"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "effect")


MODEL, (X, Y) = nn.MLP(2, [3, 1], seed=0), nn.datasets.xor()
INVALID_CALLS = {
    r"expected X of shape \(N, 2\)": lambda: plot_decision_boundary(MODEL, np.ones((4, 3)), Y),
    "4 rows, but y has 3": lambda: plot_decision_boundary(MODEL, X, Y[:3]),
    "y has 3 classes": lambda: plot_decision_boundary(MODEL, X, [0, 1, 2, 2]),
    "NaN at row 1, column 0": lambda: plot_decision_boundary(MODEL, [[0, 0], [np.nan, 1]]),
    "y has NaN at row 2": lambda: plot_decision_boundary(MODEL, X, [0, 1, np.nan, 0]),
    "from 2 to 1,000": lambda: plot_decision_boundary(MODEL, resolution=10**6),
    "limits must be": lambda: plot_decision_boundary(MODEL, limits=(0, 1)),
    "returned NaN or infinity": lambda: plot_decision_boundary(lambda p: p[:, 0] * np.nan),
    "one output per row": lambda: plot_decision_boundary(lambda p: p[0]),
    "no hidden layer": lambda: plot_hidden_space(nn.Linear(2, 1), X, Y),
    "layer must be from -1 to 0 .* got 1": lambda: plot_hidden_space(MODEL, X, Y, layer=1),
    "model has no history": lambda: plot_loss(MODEL),
    "no losses": lambda: plot_loss([]),
    "a list of losses": lambda: plot_loss(0.5),
    "requires X, y and a loss": lambda: plot_loss_surface(MODEL, X, Y),
    "record=True": lambda: plot_loss_surface(MODEL, X, Y, loss=LOGISTIC_LOSS, paths=nn.History()),
    r"shape \(N, 13\)": lambda: plot_loss_surface(MODEL, X, Y, loss=LOGISTIC_LOSS, paths=X),
    "has no gradients": lambda: plot_gradient_flow(MODEL),
    "has no parameters": lambda: plot_gradient_flow(nn.ReLU(), X, X, loss=nn.mse_loss),
    "one Matplotlib Axes": lambda: plot_loss([2, 1], ax=np.empty(2, object)),
    "threshold .* a finite": lambda: plot_decision_boundary(MODEL, threshold=np.nan),
    "derivatives must be": lambda: plot_activation("relu", derivatives=1.0),
    "rleu": lambda: plot_activation("rleu"),
    "Softmax is not elementwise": lambda: plot_activation(nn.Softmax()),
    "one input and one target": lambda: plot_fit(MODEL, X, Y),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_call_raises_before_creating_a_figure(message):
    with pytest.raises((ValueError, TypeError), match=message):
        INVALID_CALLS[message]()
    assert not plt.get_fignums()


def test_optional_dependencies_are_lazy_and_named_when_missing():
    script = """
import sys, pytest, visualize
assert not {"matplotlib", "anywidget"} & set(sys.modules)
sys.modules.update(matplotlib=None, anywidget=None)
for call, extra in [
    (lambda: visualize.plot_loss([1]), "plot"),
    (visualize.LivePlot, "plot"),
    (visualize.playground, "playground"),
]:
    assert f'".[{extra}]"' in str(pytest.raises(ImportError, call).value)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
