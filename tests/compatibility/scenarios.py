"""Objects that users save, and how they use them later. Only documented names appear here."""

from functools import partial

import numpy as np

import autograd as ag
import nn
import visualize
from nn.estimators.mlp import MLPClassifier, MLPRegressor
from tests.compatibility import user_code

X, Y = nn.datasets.moons(48, seed=0)
FIT_OPTIONS = {"loss": nn.cross_entropy, "batch_size": 16, "progress": False}

UNARY_NAMES = (
    "exp expm1 log log1p sqrt sin cos tan arcsin arccos arctan sinh cosh tanh sigmoid softplus "
    "normal_cdf relu leaky_relu abs sign floor"
)
REDUCTION_NAMES = "sum mean max min prod var std norm cumsum logsumexp softmax log_softmax"

OPTIMIZERS = {
    "sgd": lambda parameters: nn.SGD(parameters, 0.05, momentum=0.9, nesterov=True),
    "adam": lambda parameters: nn.Adam(parameters, 0.01, amsgrad=True),
    "adamw": lambda parameters: nn.AdamW(parameters, 0.01, weight_decay=0.1),
    "rmsprop": lambda parameters: nn.RMSprop(parameters, 0.01, momentum=0.5, centered=True),
    "adagrad": lambda parameters: nn.Adagrad(parameters, 0.05, lr_decay=0.01),
    "custom": user_code.SignMomentum,
}
SCHEDULES = {
    "sgd": partial(nn.StepLR, step_size=2, gamma=0.5),
    "adam": partial(nn.LinearLR, total_iters=5),
    "adamw": partial(nn.CosineAnnealingLR, T_max=8, eta_min=1e-3),
    "rmsprop": partial(nn.StepLR, step_size=1, gamma=0.9),
    "adagrad": partial(nn.CosineAnnealingLR, T_max=8),
    "custom": user_code.HarmonicSchedule,
}


def apply_elementwise_operations(a, b):
    return [
        *[getattr(ag, name)(a) for name in UNARY_NAMES.split()],
        *[a + b, a - b, a * b, a / b, a**b, -a, 2.0**a, a**2],
        *[ag.arctan2(a, b), ag.maximum(a, b), ag.minimum(a, b), ag.clip(a, 0.3, 0.6)],
        *[ag.where(a > b, a, b), np.hypot(a, b), np.logaddexp(a, b), np.positive(a)],
        ag.primitive("arcsinh", np.arcsinh, user_code.compute_arcsinh_vjp)(a),
    ]


def build_scalar_graph():
    a, b = ag.Value(0.4, "a"), user_code.AnnotatedValue(0.7, "b")
    b.note = "a subclass's attribute"
    with ag.scope("outer"), ag.scope("inner"):
        terms = apply_elementwise_operations(a, b)
    with ag.detect_anomaly():
        total = sum(terms) + ag.dot([a, b, a], [b, b, 2.0])
    total.named("total").backward()
    return [a, b], total


def build_tensor_graph():
    rng = np.random.default_rng(0)
    a, b = (ag.Tensor(rng.uniform(0.1, 0.9, (3, 3)), label) for label in "ab")
    matrix, classes, bits = a + 3 * np.eye(3), np.array([0, 2, 1]), np.eye(3)
    terms = [
        *apply_elementwise_operations(a, b),
        *[getattr(ag, name)(a, axis=1) for name in REDUCTION_NAMES.split()],
        *[a @ b, ag.dot(a[0], b[1]), ag.outer(a[0], b[0]), ag.einsum("ij,jk->ik", a, b)],
        *[ag.solve(matrix, b), ag.inv(matrix), ag.slogdet(matrix).logabsdet],
        *[a.reshape(9), a.T, ag.broadcast_to(a, (2, 3, 3)), a.astype("float32"), np.tril(a)],
        *[ag.concatenate([a, b]), ag.stack([a, b]), np.sort(a), a[1:, ::2], a[[0, 0, 2]], a[a > b]],
        *[nn.cross_entropy(a, classes), nn.cross_entropy(a, bits, reduction="none")],
        *[nn.mse_loss(a, bits), nn.l1_loss(a, bits), nn.huber_loss(a, bits, delta=0.5)],
        *[nn.binary_cross_entropy(a, bits), nn.binary_cross_entropy_with_logits(a, bits)],
        *[nn.hinge_loss(a, 2 * bits - 1), nn.l2_penalty([a, b])],
        nn.cross_entropy([ag.Value(0.2), ag.Value(0.5)], 1),
        # A gradient that is itself a graph holds the operations that only derivatives use.
        ag.grad(lambda x: ((x[1:] * a[1:]).relu() ** 2).sum() + (x[0] * b[0]).max())(bits + 1),
    ]
    return [a, b], sum((term * term).sum() for term in terms)


def build_model():
    mask = np.tril(np.ones((4, 4)))
    activations = [
        *[nn.LeakyReLU(0.1), nn.PReLU(4), nn.RReLU(seed=1), nn.ELU(0.5), nn.GELU(), nn.SiLU()],
        *[nn.GELU("tanh"), nn.Tanh(), nn.Hardtanh(-2, 2), nn.Softplus(2), nn.Softmax()],
        *[nn.Sigmoid(), nn.Identity(), nn.ReLU(), nn.Lambda(user_code.compute_square)],
    ]
    return nn.Sequential(
        nn.MLP(2, [4, 4], "tanh", seed=0),
        nn.BatchNorm1d(4),
        nn.Linear(4, 4, mask=mask, seed=1),
        nn.Dropout(0.2, seed=0),
        user_code.Residual(4),
        *activations,
        nn.LayerNorm(4),
        nn.Flatten(),
        nn.Linear(4, 2, bias=False, seed=2),
    )


def build_model_graph():
    model, x = build_model(), ag.Tensor(X[:8])
    embedding = nn.Embedding(8, 2, seed=0)
    loss = nn.cross_entropy(model(x + embedding(np.arange(8))), Y[:8])
    return [x, embedding.weight, model[0][0].weight], loss


def differentiate_graph(graph):
    leaves, output = graph
    output.backward()
    return [output.data, *[leaf.grad for leaf in leaves]]


def build_untrained_run(optimizer_name):
    model = build_model()
    return model, SCHEDULES[optimizer_name](OPTIMIZERS[optimizer_name](model.parameters()))


def build_run(optimizer_name):
    model, schedule = build_untrained_run(optimizer_name)
    nn.fit(model, X, Y, schedule=schedule, epochs=3, seed=0, **FIT_OPTIONS)
    return model, schedule


def resume_run(run):
    model, schedule = run
    history = nn.fit(model, X, Y, schedule=schedule, epochs=2, **FIT_OPTIONS)
    return [history.loss, model.predict(X), schedule.optimizer.lr]


def build_run_with_skipped_parameter():
    model = nn.MLP(2, [3, 2], seed=0)
    optimizer = nn.AdamW(model.parameters(), 0.01, weight_decay=0.5)
    optimizer.exempt_from_decay([model[0].weight])
    model[2].bias.requires_grad = False
    nn.fit(model, X, Y, optimizer=optimizer, epochs=1, seed=0, **FIT_OPTIONS)
    model[2].bias.requires_grad = True
    return model, nn.StepLR(optimizer, 1)


def build_default_run(model):
    nn.fit(model, X, Y, epochs=2, seed=0, record=True, **FIT_OPTIONS)
    return model


def resume_default_run(model):
    previous = model.last_history
    history = nn.fit(model, X, Y, epochs=2, **FIT_OPTIONS)
    return [previous.loss, previous.path, history.loss, model.predict(X)]


def build_scalar_modules():
    return nn.scalar.Neuron(2, seed=0), nn.scalar.Layer(2, 3, seed=0)


def evaluate_scalar_modules(modules):
    neuron, layer = modules
    return [neuron([1.0, 2.0]).data, [output.data for output in layer([1.0, 2.0])]]


def build_callbacks():
    stopper, keeper = nn.EarlyStopping(patience=2), user_code.TrainingKeeper()
    model = nn.MLP(2, [3, 2], seed=0)
    nn.fit(
        model, X, Y, epochs=3, seed=0, validation=0.25, callbacks=[stopper, keeper], **FIT_OPTIONS
    )
    nn.fit(model, X, Y, epochs=3, **FIT_OPTIONS)
    return stopper, keeper.training


def restore_best_weights(callbacks):
    stopper, training = callbacks
    stopper.end(training)
    return [stopper.best_loss, training.history.val_loss, training.X, training.model.predict(X)]


def build_estimator(estimator_class, **parameters):
    options = {"max_iter": 4, "batch_size": 16, "random_state": 0, "dtype": "float64"}
    return estimator_class((4,), **options, **parameters).fit(X, Y)


def resume_estimator(estimator):
    predict = getattr(estimator, "predict_proba", estimator.predict)
    results = [predict(X), list(estimator.loss_curve_), *estimator.coefs_]
    if estimator.early_stopping or estimator.learning_rate == "invscaling":
        # 0.3.0 follows scikit-learn here, so only the iteration count is comparable.
        return [*results, len(estimator.fit(X, Y).loss_curve_)]
    estimator.partial_fit(X, Y)
    return [*results, predict(X)]


def build_pictures():
    apple, count = ag.Value(100, "apple"), ag.Value(2, "count")
    price = (apple * count).named("price")
    price.backward()
    return visualize.draw(price), visualize.explain(price, apple), visualize.explore(price)


def render_pictures(pictures):
    diagram, explanation, explorer = pictures
    texts = diagram._repr_html_(), str(explanation), explorer._repr_html_()
    return [["apple" in text for text in texts]]


# Each entry is (build the object, use it and return the results).
SCENARIOS = {
    "scalar_graph": (build_scalar_graph, differentiate_graph),
    "tensor_graph": (build_tensor_graph, differentiate_graph),
    "model_graph": (build_model_graph, differentiate_graph),
    **{f"run_{name}": (partial(build_run, name), resume_run) for name in OPTIMIZERS},
    "run_with_skipped_parameter": (build_run_with_skipped_parameter, resume_run),
    "float32_model": (
        lambda: build_default_run(nn.MLP(2, [4, 2], dtype="float32", seed=0)),
        resume_default_run,
    ),
    "scalar_model": (
        lambda: build_default_run(nn.scalar.MLP(2, [3, 2], "tanh", seed=0)),
        resume_default_run,
    ),
    "scalar_modules": (build_scalar_modules, evaluate_scalar_modules),
    "callbacks": (build_callbacks, restore_best_weights),
    "classifier": (partial(build_estimator, MLPClassifier), resume_estimator),
    "classifier_early_stopping": (
        partial(build_estimator, MLPClassifier, early_stopping=True, warm_start=True),
        resume_estimator,
    ),
    "regressor_adaptive": (
        partial(build_estimator, MLPRegressor, solver="sgd", learning_rate="adaptive"),
        resume_estimator,
    ),
    "regressor_invscaling": (
        partial(build_estimator, MLPRegressor, solver="sgd", learning_rate="invscaling"),
        resume_estimator,
    ),
    "pictures": (build_pictures, render_pictures),
    "live_plot": (lambda: visualize.LivePlot(), lambda plot: [callable(plot)]),
}
