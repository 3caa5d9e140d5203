"""`fit`: batching, seeding, validation, callbacks, compilation and errors."""

import functools
import gc
import pickle
import random
import sys

import numpy as np
import pytest

import autograd as ag
import nn
from nn.estimators.solvers import PenalizedLoss
from tests.nn.helpers import (
    X,
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_stateful_model,
    train_model,
    y,
)


class BatchSpy(nn.Module):
    """Records the rows of each batch. A row's only feature is its index."""

    def __init__(self):
        self.layer, self.batches, self.validated = nn.Linear(1, 1), [], []

    def forward(self, x):
        (self.batches if self.training else self.validated).append(x[:, 0].astype(int).tolist())
        return self.layer(x)


def train_spy(rows, **options):
    spy = BatchSpy()
    train_model(spy, (np.arange(rows), np.zeros(rows)), loss=nn.mse_loss, **options)
    return spy


@pytest.mark.parametrize(
    ("batch_size", "sizes"), [(None, [10]), (99, [10]), (4, [4, 4, 2]), (1, [1] * 10)]
)
def test_each_epoch_uses_each_row_once(batch_size, sizes):
    batches = train_spy(10, batch_size=batch_size, epochs=2).batches
    row_indices = np.concatenate(batches).reshape(2, 10)
    assert list(map(len, batches)) == sizes * 2
    assert (np.sort(row_indices) == np.arange(10)).all()
    assert len(sizes) == 1 or row_indices[0].tolist() != row_indices[1].tolist()


def test_validation_rows_are_excluded_from_training_for_every_seed():
    spies = [train_spy(20, validation=0.25, seed=seed) for seed in (0, 1, None)]
    (validation_rows,) = {tuple(rows) for spy in spies for rows in spy.validated}
    trained = {row for spy in spies for batch in spy.batches for row in batch}
    assert len(validation_rows) == 5
    assert trained == set(range(20)) - set(validation_rows)


@each_compile_mode
def test_last_batch_of_one_row_is_merged_for_batch_norm(compile):
    model = make_stateful_model()
    train_model(model, batch_size=7, epochs=1, compile=compile)
    assert model.state_dict()["1.num_batches_tracked"] == 7


def test_seed_reproduces_a_run_without_changing_global_random_state():
    before = random.getstate(), np.random.get_state()[1].tolist()
    runs = [(0, False), (0, False), (0, "auto"), (1, False)]
    first, same, compiled, other = (
        train_model(make_stateful_model(), seed=s, compile=c).loss for s, c in runs
    )
    assert first == same != other
    assert_close(compiled, first)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


@each_compile_mode
@pytest.mark.parametrize("second_seed", [0, None])
def test_second_call_continues_the_first(compile, second_seed):
    single_run, split_run = make_stateful_model(), make_stateful_model()
    expected = train_model(single_run, epochs=7, compile=compile).loss
    losses = train_model(split_run, epochs=3, compile=compile).loss
    losses += train_model(split_run, epochs=4, compile=compile, seed=second_seed).loss
    assert_close(losses, expected, 1e-14)
    assert_equal(split_run.state_dict(), single_run.state_dict())


@each_compile_mode
def test_validation_runs_in_evaluation_mode_and_modes_are_restored(compile):
    model = make_stateful_model().eval()
    with ag.no_grad():
        history = train_model(model, validation=(X[:9], y[:9]), compile=compile)
    assert len(history.val_loss) == len(history.loss) == 3
    assert_close(history.val_loss[-1], nn.cross_entropy(model.predict(X[:9]), y[:9]))
    assert model.state_dict()["1.num_batches_tracked"] == 12
    assert not any(module.training for module in model.modules())


@each_compile_mode
def test_early_stopping_restores_the_best_weights(compile):
    model, stopper = make_stateful_model(), nn.EarlyStopping(patience=4)
    options = {"validation": (X, 1 - y), "callbacks": [stopper], "compile": compile}
    history = train_model(model, epochs=500, **options)
    assert len(history.loss) == stopper.best_epoch + 4 == np.argmin(history.val_loss) + 5
    assert_close(nn.cross_entropy(model.predict(X), 1 - y), min(history.val_loss))


@each_compile_mode
def test_lookahead_stops_at_the_same_epoch_with_the_same_weights(compile):
    results = []
    for other_callbacks in [], [lambda training: None]:
        model, stopper = make_mlp(), nn.EarlyStopping(6, 0.003, restore_best=False)
        history = train_model(
            model, epochs=500, callbacks=[stopper, *other_callbacks], compile=compile
        )
        results.append(model.state_dict() | {"epochs": len(history.loss)})
    assert results[0]["epochs"] < 500
    assert_equal(*results)


def swap_activation(training):
    training.model[2] = nn.Tanh()


CHANGES = {
    "lr": lambda t: setattr(t.optimizer, "lr", 0.1),
    "betas": lambda t: setattr(t.optimizer, "betas", (0.5, 0.6)),
    "dropout": lambda t: setattr(t.model[3], "p", 0.6),
    "weights": lambda t: setattr(t.model[0].weight, "data", 0.1),
    "freeze": lambda t: setattr(t.model[4].weight, "requires_grad", False),
    "eval": lambda t: t.model[1].eval(),
    "layer": swap_activation,
    "optimiser": lambda t: setattr(t, "optimizer", nn.SGD(t.model.parameters(), 0.1)),
    "data": lambda t: setattr(t, "X", t.X * 2),
    "stop": lambda t: t.stop(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changes_made_by_a_callback_take_effect(change):
    def callback(training):
        if training.epoch == 1:
            change(training)

    eager, compiled = (
        train_model(make_stateful_model(), callbacks=[callback], compile=c) for c in (False, "auto")
    )
    assert eager.loss != train_model(make_stateful_model(), compile=False).loss
    assert_close(compiled.loss, eager.loss)


def compute_custom_loss(prediction, target):
    return -ag.log_softmax(prediction)[np.arange(len(target)), target].mean()


def test_history_reports_whether_training_was_compiled(monkeypatch):
    def switch_loss(training):
        training.loss = (lambda p, t: p.sum()) if training.epoch == 1 else nn.cross_entropy

    assert train_model(make_mlp()).compiled
    assert train_model(
        make_mlp(), loss=functools.partial(nn.cross_entropy, reduction="sum")
    ).compiled
    assert train_model(make_mlp(), loss=compute_custom_loss, compile=True).compiled
    for options in (
        {"loss": compute_custom_loss},
        {"compile": np.False_},
        {"epochs": 0},
        {"callbacks": switch_loss},
    ):
        assert not train_model(make_mlp(), **options).compiled
    with ag.detect_anomaly():
        assert not train_model(make_mlp()).compiled
    monkeypatch.setattr("autograd.compiler.has_native_code", lambda: False)
    assert not train_model(make_mlp(), compile=True).compiled


class CountingLoss(functools.partial):
    call_count = 0

    def __call__(self, prediction, target):
        self.call_count += 1
        return super().__call__(prediction, target)


@pytest.mark.parametrize("copy_loss", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
def test_user_subclass_of_partial_is_not_a_built_in_loss(copy_loss):
    loss = copy_loss(CountingLoss(nn.cross_entropy))
    assert not train_model(make_mlp(), loss=loss).compiled
    assert not train_model(make_mlp(), loss=functools.partial(loss)).compiled
    assert loss.call_count == 24
    for function in nn.cross_entropy, compute_custom_loss, loss:
        penalized = PenalizedLoss(function)
        penalized.weights = [ag.Tensor([1.0])]
        penalized.value_coefficient = penalized.gradient_coefficient = 0.1
        assert train_model(make_mlp(), loss=copy_loss(penalized)).compiled == (
            function is nn.cross_entropy
        )


@each_compile_mode
@pytest.mark.parametrize(("record", "count"), [(True, 3), ("steps", 12)])
@pytest.mark.parametrize("is_scalar", [False, True])
def test_record_stores_the_path_and_the_gradient_norms(record, count, is_scalar, compile):
    model = nn.scalar.MLP.from_tensor(make_mlp()) if is_scalar else make_mlp()
    history = train_model(
        model, record=record, optimizer=nn.SGD(model.parameters(), 0.1), compile=compile
    )
    assert list(history.gradient_norms) == (["layers.0", "layers.1"] if is_scalar else ["0", "2"])
    norms = np.linalg.norm(list(history.gradient_norms.values()), axis=0)
    assert (len(history.path), len(norms)) == (count + 1, count)
    assert_equal(history.path[-1], np.concatenate([p.data for p in model.parameters()], axis=None))
    if record == "steps":
        assert_close(np.linalg.norm(np.diff(history.path, axis=0), axis=1), 0.1 * norms)


@each_compile_mode
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("record", [False, "steps"])
@pytest.mark.filterwarnings("error")
def test_divergence_names_the_epoch_and_keeps_the_weights_before_it(dtype, record, compile):
    def run(model, epochs):
        schedule = nn.StepLR(nn.SGD(model.parameters(), lr=3), 2, 1.01)
        options = {"schedule": schedule, "record": record, "compile": compile}
        train_model(model, (X, X), loss=nn.mse_loss, epochs=epochs, **options)

    model, expected = (nn.Linear(2, 2, dtype=dtype, seed=0) for _ in range(2))
    with pytest.raises(FloatingPointError) as error:
        run(model, 1000)
    completed_epochs = len(model.last_history.loss)
    assert f"epoch {completed_epochs + 1};" in str(error.value)
    run(expected, completed_epochs)
    assert np.isfinite(model.weight.data).all()
    assert_equal(model.state_dict(), expected.state_dict())
    assert len(model.last_history.path) == len(expected.last_history.path)


@each_compile_mode
@pytest.mark.parametrize("label", [-1, 2, 1.5])
@pytest.mark.parametrize("in_validation", [False, True])
def test_invalid_class_in_the_last_row_changes_nothing(label, in_validation, compile):
    model, invalid_data = make_stateful_model(), (X, [*y[:-1], label])
    with pytest.raises(ValueError, match=f"{label} is not a class"):
        train_model(
            model,
            (X, y) if in_validation else invalid_data,
            validation=invalid_data,
            shuffle=False,
            compile=compile,
        )
    assert_equal(model.state_dict(), make_stateful_model().state_dict())


@each_compile_mode
@pytest.mark.parametrize(
    ("last", "loss"),
    [
        (nn.Softmax(), nn.cross_entropy),
        (nn.Sigmoid(), nn.cross_entropy),
        (nn.Sigmoid(), nn.binary_cross_entropy_with_logits),
        (nn.Lambda(ag.softmax), lambda p, t: 2 * nn.cross_entropy(p, t)),
    ],
)
def test_probabilities_passed_to_a_logit_loss_are_rejected(last, loss, compile):
    with pytest.raises(ValueError, match="takes logits"):
        train_model(nn.Sequential(make_mlp(), last), (X, np.eye(2)[y]), loss=loss, compile=compile)


@pytest.mark.parametrize("compile", [False, True])
def test_loss_that_broadcasts_a_column_against_a_vector_is_rejected(compile):
    with pytest.raises(ValueError, match="every row with every other"):
        train_model(nn.Linear(2, 1), loss=lambda p, t: ((p - t) ** 2).mean(), compile=compile)
    with pytest.raises(ValueError, match="every row with every other"):
        train_model(
            nn.Linear(2, 1),
            (X, y[:, None]),
            loss=lambda p, t: abs(p[:, 0] - t).sum(),
            compile=compile,
        )


def test_optimizer_of_a_replaced_layer_is_rejected():
    model = make_mlp()
    optimizer = nn.Adam(model.parameters())
    model[2] = nn.Linear(5, 2)
    with pytest.raises(ValueError, match="another model"):
        train_model(model, optimizer=optimizer)


def test_optimizer_may_hold_part_of_the_model_and_parameters_of_the_loss():
    model, temperature = make_mlp(), ag.Value(1)
    optimizer = nn.Adam([temperature, *model[2].parameters()])
    train_model(model, optimizer=optimizer, loss=lambda p, t: nn.cross_entropy(p * temperature, t))
    assert temperature.data != 1
    assert_equal(model[0].state_dict(), make_mlp()[0].state_dict())


@each_compile_mode
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": nn.Adam(make_mlp().parameters())}, "another model"),
        ({"optimizer": "adam"}, "nn.Adam"),
        ({"loss": "mse"}, "function"),
        ({"loss": functools.partial(nn.cross_entropy, reduction="none")}, "single"),
        ({"epochs": -1}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"validation": 1.5}, "fraction"),
        ({"validation": (X[:, :1], y)}, "validation X"),
        ({"callbacks": [nn.EarlyStopping]}, "instance"),
        ({"schedule": 0.1}, "StepLR"),
        ({"clip_norm": 0}, "clip_norm"),
        ({"progress": "yes"}, "progress"),
        ({"record": "steps", "epochs": 10**8}, "limit"),
    ],
)
def test_invalid_argument_is_named_and_changes_nothing(options, message, compile):
    model = make_mlp()
    with pytest.raises((TypeError, ValueError), match=message):
        train_model(model, compile=compile, **options)
    assert_equal(model.state_dict(), make_mlp().state_dict())


def test_steps_leak_no_memory_with_the_garbage_collector_disabled():
    model = make_stateful_model()
    optimizer, block_counts = nn.Adam(model.parameters()), []
    gc.disable()
    try:
        for _ in range(7):
            for _ in range(400):
                optimizer.zero_grad()
                nn.cross_entropy(model(X), y).backward()
                optimizer.step()
            block_counts.append(sys.getallocatedblocks())
    finally:
        gc.enable()
    assert min(np.diff(block_counts)) < 200  # Python's own free lists fill up at first.


@pytest.mark.parametrize("compile", [False, "auto"])
def test_moments_that_overflow_are_an_error(compile):
    X = nn.datasets.moons(64)[0] * 1e12
    model = nn.MLP(2, [8, 1], dtype="float32", seed=0)
    with pytest.raises(FloatingPointError, match="moments became non-finite in epoch 1"):
        nn.fit(model, X, X[:, 0], loss=nn.mse_loss, epochs=5, compile=compile)


def test_schedule_never_sets_the_rate_of_another_optimizer():
    X, y = nn.datasets.moons(64)
    model = nn.MLP(2, [8, 2], seed=0)
    schedule, other = (
        nn.StepLR(nn.SGD(model.parameters(), 0.1), 2),
        nn.SGD(model.parameters(), 1e-5),
    )
    options = {"schedule": schedule, "callbacks": [lambda t: setattr(t, "optimizer", other)]}
    with pytest.raises(ValueError, match="cannot change the optimiser"):
        nn.fit(model, X, y, loss=nn.cross_entropy, epochs=3, **options)
    assert other.lr == 1e-5
