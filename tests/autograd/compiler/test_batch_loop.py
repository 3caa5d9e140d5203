"""Compiled `fit` against the eager loop, which the tests of `nn` compare with PyTorch."""

import copy
import functools
import gc
import pickle

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import compiler

RNG = np.random.default_rng(0)
X, CLASSES, NUMBERS = RNG.normal(size=(37, 3)), RNG.integers(3, size=37), RNG.normal(size=(37, 3))


def assert_both_agree(model, make_options, X=X, y=CLASSES, compile="auto"):
    """Train two copies for 100 steps, one compiled."""
    results = []
    for choice in (compile, False):
        twin = copy.deepcopy(model)
        options = {"loss": nn.cross_entropy, "epochs": 25, "batch_size": 10} | make_options(twin)
        history = nn.fit(twin, X, y, seed=1, compile=choice, **options)
        assert history.compiled == bool(choice)
        gradients = [p.grad for p in twin.parameters()]
        results.append([history.loss, history.val_loss, *twin.state_dict().values(), *gradients])
    assert results[0][0][-1] != results[0][0][0]
    for compiled, eager in zip(*results, strict=True):
        np.testing.assert_allclose(compiled, eager, 1e-9, 1e-9)


def around(layer):
    return nn.Sequential(nn.Linear(3, 5, seed=0), layer, nn.Linear(5, 3, seed=1))


OPTIMIZERS = [
    functools.partial(nn.SGD, lr=0.1),
    functools.partial(nn.SGD, lr=0.1, momentum=0.9, dampening=0.2, weight_decay=0.01),
    functools.partial(nn.SGD, lr=0.1, momentum=0.9, nesterov=True),
    nn.Adam,
    functools.partial(nn.Adam, amsgrad=True, weight_decay=0.1),
    nn.AdamW,
    functools.partial(nn.RMSprop, momentum=0.5, centered=True),
    functools.partial(nn.Adagrad, lr_decay=0.1),
]


@pytest.mark.parametrize("make_optimizer", OPTIMIZERS)
def test_each_optimiser_with_dropout(make_optimizer, backend):
    model = around(nn.Sequential(nn.Tanh(), nn.Dropout(0.3)))
    assert_both_agree(model, lambda m: {"optimizer": make_optimizer(m.parameters())})


@pytest.mark.parametrize(
    "layer",
    [
        *(nn.ReLU(), nn.LeakyReLU(), nn.PReLU(5), nn.RReLU(), nn.ELU(), nn.GELU(), nn.GELU("tanh")),
        *(nn.SiLU(), nn.Sigmoid(), nn.Hardtanh(), nn.Softplus(), nn.Softmax(), nn.BatchNorm1d(5)),
        *(nn.LayerNorm(5), nn.Linear(5, 5, bias=False, mask=np.tri(5), seed=2)),
    ],
    ids=repr,
)
def test_each_layer(layer):
    assert_both_agree(around(layer), lambda m: {"optimizer": nn.SGD(m.parameters(), lr=0.1)})


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (nn.mse_loss, NUMBERS),
        (nn.l1_loss, NUMBERS),
        (functools.partial(nn.huber_loss, delta=0.5), NUMBERS),
        (nn.hinge_loss, np.sign(NUMBERS)),
        (nn.binary_cross_entropy, NUMBERS > 0),
        (nn.binary_cross_entropy_with_logits, NUMBERS > 0),
        (nn.cross_entropy, ag.softmax(NUMBERS)),
    ],
)
def test_each_loss(loss, y):
    model = nn.Sequential(
        nn.Linear(3, 3, seed=0), *[nn.Sigmoid()] * (loss is nn.binary_cross_entropy)
    )
    assert_both_agree(model, lambda m: {"loss": loss}, y=y)


def test_embeddings():
    model = nn.Sequential(nn.Embedding(6, 4, seed=0), nn.Flatten(), nn.Linear(8, 3, seed=0))
    assert_both_agree(model, lambda m: {}, X=np.random.default_rng(0).integers(6, size=(37, 2)))


def test_a_scalar_network():
    assert_both_agree(nn.scalar.MLP(3, [6, 3], "tanh", seed=0), lambda m: {"clip_norm": 0.5})


@pytest.mark.parametrize("batch_size", [1, None])
def test_single_rows_and_the_full_batch(batch_size):
    assert_both_agree(around(nn.Tanh()), lambda m: {"batch_size": batch_size, "epochs": 3})


def test_a_network_large_enough_for_parallel_kernels(monkeypatch):
    monkeypatch.setattr(compiler.codegen.target, "get_thread_count", lambda: 2)
    rng = np.random.default_rng(0)
    data = {"X": rng.normal(size=(230, 255)), "y": rng.integers(3, size=230)}
    model = nn.MLP(255, [81, 3], "tanh", seed=0)
    assert_both_agree(model, lambda m: {"batch_size": 101, "epochs": 40}, **data)


def test_schedules_clipping_and_validation():
    def options(model):
        schedule = nn.CosineAnnealingLR(nn.SGD(model.parameters(), lr=0.3), 30)
        return {"schedule": schedule, "clip_norm": 0.2}

    assert_both_agree(around(nn.Tanh()), options)
    assert_both_agree(around(nn.Dropout()), lambda m: options(m) | {"validation": 0.2})


@pytest.mark.parametrize(
    "change",
    [
        lambda t: setattr(t.optimizer, "lr", 0.1),
        lambda t: setattr(t.optimizer, "betas", (0.5, 0.9)),
        lambda t: setattr(t.model[1], "p", 0.1),
        lambda t: setattr(t.model[0].weight, "requires_grad", False),
        lambda t: setattr(t.model[0].weight, "data", np.ones((5, 3))),
        lambda t: t.model.__setitem__(1, nn.Tanh()),
        lambda t: t.model.eval(),
    ],
)
def test_changes_by_a_callback_are_seen(change):
    callbacks = [lambda training: change(training) if training.epoch == 2 else None]
    assert_both_agree(around(nn.Dropout()), lambda m: {"callbacks": callbacks, "epochs": 4})


class Skip(nn.Module):
    def __init__(self):
        self.inner, self.gain = nn.MLP(3, [4, 3], seed=0), 1.0

    def forward(self, x):
        return self.gain * ag.cumsum(self.inner(x), 1) + x


def own_loss(logits, y):
    return -ag.log_softmax(logits)[np.arange(len(y)), y].mean()


def test_user_code_is_compiled_only_on_request(backend):
    assert not nn.fit(Skip(), X, CLASSES, loss=nn.cross_entropy, epochs=1).compiled
    assert not nn.fit(around(nn.Tanh()), X, CLASSES, loss=own_loss, epochs=1).compiled
    callbacks = [lambda training: setattr(training.model, "gain", 1 / training.epoch)]
    options = {"loss": own_loss, "callbacks": callbacks, "epochs": 3}
    assert_both_agree(Skip(), lambda m: options, compile=True)


def test_code_that_cannot_be_compiled_raises_with_the_reason():
    model = around(nn.Lambda(lambda x: x if x.sum() > 0 else -x))
    before = model.state_dict()
    with pytest.raises(TypeError, match="branch"):
        nn.fit(model, X, CLASSES, loss=nn.cross_entropy, epochs=1, compile=True)
    np.testing.assert_equal(model.state_dict(), before)


def test_without_llvmlite_auto_is_eager(monkeypatch):
    monkeypatch.setattr(compiler, "has_native_code", lambda: False)
    assert not nn.fit(around(nn.Tanh()), X, CLASSES, loss=nn.cross_entropy, epochs=1).compiled


def test_machine_code_is_reused_and_freed(monkeypatch):
    def train(width):
        nn.fit(nn.MLP(3, [width, 3]), X, CLASSES, loss=nn.cross_entropy, epochs=1, batch_size=None)

    def count_cached_kernels():
        compiler.planning.plan.make_plan.cache_clear()
        gc.collect()
        return len(compiler.codegen.jit._compiled)

    before = count_cached_kernels()
    train(11)
    with monkeypatch.context() as patch:
        patch.delattr(compiler.codegen.jit, "Library")
        train(11)
    assert len(compiler.codegen.jit._compiled) > before == count_cached_kernels()


class Inspected(nn.Module):
    def __init__(self, width):
        self.hidden, self.output = nn.Linear(2, width, seed=0), nn.Linear(width, 2, seed=1)

    def forward(self, x):
        self.out = self.hidden(x).tanh()
        self.detached = self.out.detach()
        return self.output(self.out)


@pytest.mark.parametrize(("width", "batch_size"), [(4, 32), (512, 64)])
def test_stored_activations_hold_the_last_batch(width, batch_size):
    X, y = nn.datasets.moons(200)
    compiled, eager = Inspected(width), Inspected(width)
    for model, compile in (compiled, True), (eager, False):
        options = {"epochs": 3, "batch_size": batch_size, "seed": 0, "compile": compile}
        assert nn.fit(model, X, y, loss=nn.cross_entropy, **options).compiled is compile
    compiled = pickle.loads(pickle.dumps(compiled))
    for read in (lambda m: m.out.data, lambda m: m.out.grad, lambda m: m.detached.data):
        np.testing.assert_allclose(read(compiled), read(eager), atol=1e-9)
    np.testing.assert_allclose(compiled.predict(X), eager.predict(X), atol=1e-9)


def test_a_module_that_counts_its_calls_is_refused_or_runs_eagerly():
    class WarmUp(nn.Linear):
        call_count = 0

        def forward(self, x):
            self.call_count += 1
            return super().forward(x) * min(self.call_count / 5, 1.0)

    X, y = nn.datasets.moons(64)
    model = WarmUp(2, 2, seed=0)
    with pytest.raises(TypeError, match=r"WarmUp.forward .* reads `.*call_count`"):
        nn.fit(model, X, y, loss=nn.cross_entropy, epochs=5, compile=True)
    assert model.call_count == 0
    assert not nn.fit(model, X, y, loss=nn.cross_entropy, epochs=5).compiled
    assert model.call_count == 10


@pytest.mark.parametrize(
    "edit",
    [
        lambda training: training.loss.keywords.update(delta=0.01),
        lambda training: setattr(training.model[0].bias, "requires_grad", False),
        lambda training: setattr(training.model[1], "negative_slope", 0.5),
        lambda training: training.optimizer.exempt_from_decay(training.model.parameters()),
        lambda training: training.model.append(nn.Tanh()),
    ],
)
def test_an_edit_by_a_callback_takes_effect(edit):
    X, y = nn.datasets.moons(64)

    def train(compile, callback):
        model = nn.Sequential(nn.Linear(2, 4, seed=0), nn.LeakyReLU(), nn.Linear(4, 1, seed=1))
        optimizer = nn.Adam(model.parameters(), lr=0.01, weight_decay=0.1)
        options = {"optimizer": optimizer, "callbacks": [callback], "compile": compile}
        loss = functools.partial(nn.huber_loss, delta=1.0)
        return nn.fit(model, X, y, loss=loss, epochs=2, seed=0, **options).loss

    expected = train(False, lambda training: edit(training) and None)
    np.testing.assert_allclose(train("auto", lambda training: edit(training) and None), expected)
    assert train("auto", lambda training: None)[-1] != pytest.approx(expected[-1], rel=1e-9)


def test_a_callback_may_edit_integer_targets_in_place():
    X, y = nn.datasets.moons(64)

    def flip_labels(training):
        training.y[:] = 1 - training.y

    def train(compile):
        options = {"callbacks": [flip_labels], "compile": compile, "epochs": 3, "seed": 0}
        model = nn.MLP(2, [2], seed=0)
        return nn.fit(model, X, y, loss=lambda p, t: nn.cross_entropy(p, t), **options).loss

    np.testing.assert_allclose(train(True), train(False))


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8, bool, np.float32])
def test_a_step_sees_the_dtype_of_its_table(dtype):
    def step(batch):
        assert batch.dtype == dtype
        return (batch * 1.0).sum()

    table, sizes = np.arange(6).astype(dtype), np.array([4, 2])
    loop = compiler.BatchLoop(step, [table], sizes, ag.Value(0.0), is_trusted=True)
    assert loop.run(np.arange(6), sizes, None).tolist() == [table[:4].sum(), table[4:].sum()]
