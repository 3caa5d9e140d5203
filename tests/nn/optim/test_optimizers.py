"""Optimisers and gradient clipping match PyTorch, eagerly and compiled."""

import copy
import pickle

import numpy as np
import pytest
import torch

import autograd as ag
import nn
from tests.nn.helpers import (
    X,
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_torch_mlp,
    train_model,
    y,
)

CASES = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.01}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.02}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
]
each_optimizer = pytest.mark.parametrize(("name", "settings"), CASES, ids=str)


def train_in_torch(model, optimizer, epochs, schedule=None, clip_norm=None):
    """Take four steps per epoch, the last on a short batch, and return each epoch's mean loss."""
    means = []
    for _ in range(epochs):
        total = 0
        for rows, labels in zip(torch.tensor(X).split(16), torch.tensor(y).split(16), strict=True):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(rows), labels)
            loss.backward()
            if clip_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
            optimizer.step()
            total += loss.item() * len(rows)
        means.append(total / len(X))
        if schedule:
            schedule.step()
    return means


@each_compile_mode
@each_optimizer
@pytest.mark.parametrize("is_scalar", [False, True])
def test_100_steps_match_pytorch(name, settings, is_scalar, compile):
    reference = make_torch_mlp(make_mlp())
    actual = nn.scalar.MLP.from_tensor(make_mlp()) if is_scalar else make_mlp()
    optimizer = getattr(nn, name)(actual.parameters(), **settings)
    history = train_model(actual, optimizer=optimizer, epochs=25, shuffle=False, compile=compile)
    expected = train_in_torch(
        reference, getattr(torch.optim, name)(reference.parameters(), **settings), 25
    )
    assert history.compiled == bool(compile)
    assert_close(history.loss, expected)
    assert_close(
        (actual.to_tensor() if is_scalar else actual).state_dict(), dict(reference.state_dict())
    )


@each_optimizer
@pytest.mark.parametrize("max_kernels", [8, 0])
def test_parameters_of_every_size_match_pytorch(name, settings, max_kernels, monkeypatch):
    monkeypatch.setattr("nn.optim.optimizer.MAX_NATIVE_KERNELS", max_kernels)
    rng = np.random.default_rng(0)
    initial_values = [rng.normal(size=shape) for shape in [(), (3,), (301, 111), (2, 2), (9000,)]]
    actual = [ag.Tensor(x) for x in initial_values]
    reference = [torch.tensor(x, requires_grad=True) for x in initial_values]
    optimizers = (
        getattr(nn, name)(actual, **settings),
        getattr(torch.optim, name)(reference, **settings),
    )
    for _ in range(4):
        for actual_item, reference_item in zip(actual, reference, strict=True):
            gradient = rng.normal(size=actual_item.shape)
            actual_item.grad, reference_item.grad = gradient, torch.tensor(gradient)
        for optimizer in optimizers:
            optimizer.step()
    for actual_item, reference_item in zip(actual, reference, strict=True):
        assert_close(actual_item, reference_item)


@each_compile_mode
@each_optimizer
def test_layer_unfrozen_later_matches_pytorch(name, settings, compile):
    actual, reference = make_mlp(), make_torch_mlp(make_mlp())
    optimizer = getattr(nn, name)(actual.parameters(), **settings)
    reference_optimizer = getattr(torch.optim, name)(reference.parameters(), **settings)
    for is_trained in False, True:
        actual[0].weight.requires_grad = reference[0].weight.requires_grad = is_trained
        train_model(actual, optimizer=optimizer, shuffle=False, compile=compile)
        train_in_torch(reference, reference_optimizer, 3)
        optimizer, state = getattr(nn, name)(actual.parameters()), optimizer.state_dict()
        optimizer.load_state_dict(state)
    assert_close(actual.state_dict(), dict(reference.state_dict()))


def test_large_parameter_uses_a_setting_that_changes_at_every_step():
    actual, reference = ag.Tensor(np.zeros(20_000)), torch.zeros(20_000, dtype=torch.float64)
    optimizer, reference_optimizer = nn.SGD([actual]), torch.optim.SGD([reference])
    for momentum in np.linspace(0.1, 0.9, 12):
        optimizer.momentum = reference_optimizer.param_groups[0]["momentum"] = momentum
        actual.grad, reference.grad = 1, torch.ones_like(reference)
        optimizer.step(), reference_optimizer.step()
    assert_close(actual, reference)
    assert repr(pickle.loads(pickle.dumps(optimizer))) == repr(optimizer)


@each_optimizer
def test_small_parameters_use_the_native_kernel_only_beside_a_large_one(name, settings):
    def run(large_sizes, resume_at=None):
        rng = np.random.default_rng(0)
        weights = [nn.Parameter(rng.normal(size=s), dtype="float32") for s in [(5, 7), (3,), ()]]
        large = [nn.Parameter(np.ones(size), dtype="float32") for size in large_sizes]
        optimizer = getattr(nn, name)(weights + large, **settings)
        for step in range(12):
            if step == resume_at:
                state, optimizer = optimizer.state_dict(), getattr(nn, name)(weights + large)
                optimizer.load_state_dict(state)
            for weight in weights:
                weight.grad = rng.normal(size=weight.shape)
            for weight in large:
                weight.grad = 1
            optimizer.step()
        assert bool(optimizer._kernel_keys) == bool(large)
        return np.concatenate([weight.data for weight in weights], axis=None)

    np.testing.assert_allclose(run([20_000]), run([]), 1e-5, 1e-6)
    np.testing.assert_array_equal(run([20_000]), run([20_000], resume_at=7))


def test_parameter_without_a_gradient_is_skipped():
    used, unused = ag.Tensor([1.0]), ag.Tensor([1.0])
    optimizer = nn.AdamW([used, unused], lr=0.1, weight_decay=0.5)
    used.sum().backward()
    nn.clip_grad_norm_([used, unused], 0.1), nn.clip_grad_value_([used, unused], 0.1)
    optimizer.step()
    assert used.item() < unused.item() == 1


@each_compile_mode
def test_exemption_from_decay_matches_parameter_groups(compile):
    actual, reference = make_mlp(), make_torch_mlp(make_mlp())
    optimizer = nn.AdamW(actual.parameters(), 0.05, weight_decay=1)
    optimizer.exempt_from_decay(actual.parameters()[1::2])
    parameters = list(reference.parameters())
    groups = [{"params": parameters[::2]}, {"params": parameters[1::2], "weight_decay": 0}]
    train_model(actual, optimizer=optimizer, shuffle=False, compile=compile)
    train_in_torch(reference, torch.optim.AdamW(groups, 0.05, weight_decay=1), 3)
    assert_close(actual.state_dict(), dict(reference.state_dict()))


@each_compile_mode
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("StepLR", (3, 0.5)), ("LinearLR", (0.2, 0.9, 4)), ("CosineAnnealingLR", (7, 0.01))],
)
def test_schedules_and_clipping_match_pytorch(name, arguments, compile):
    actual, reference = make_mlp(), make_torch_mlp(make_mlp())
    optimizer, reference_optimizer = (
        nn.SGD(actual.parameters(), 0.5),
        torch.optim.SGD(reference.parameters(), 0.5),
    )
    schedule = getattr(nn, name)(optimizer, *arguments)
    for epochs in 4, 8:
        train_model(
            actual, schedule=schedule, clip_norm=0.2, epochs=epochs, shuffle=False, compile=compile
        )
    train_in_torch(
        reference,
        reference_optimizer,
        12,
        getattr(torch.optim.lr_scheduler, name)(reference_optimizer, *arguments),
        0.2,
    )
    assert_close(actual.state_dict(), dict(reference.state_dict()))
    assert_close(optimizer.lr, reference_optimizer.param_groups[0]["lr"])


def test_schedule_continues_from_an_assigned_rate():
    optimizer = nn.SGD([ag.Value(1)], lr=1)
    schedule = nn.StepLR(optimizer, 1, 0.5)
    schedule.step()
    optimizer.lr = 0.1
    schedule.step()
    assert optimizer.lr == pytest.approx(0.05)


def test_clipping_by_value_and_of_huge_gradients():
    tensor, value = ag.Tensor(np.zeros(2, np.float32)), ag.Value(0)
    tensor.grad, value.grad = [3e30, 0], -4e30
    assert nn.clip_grad_norm_([tensor, value], np.float64(10)) == pytest.approx(5e30)
    nn.clip_grad_value_([tensor, value], np.float64(7))
    assert (*tensor.grad, value.grad) == pytest.approx((6, 0, -7))
    assert tensor.grad.dtype == np.float32


@each_compile_mode
@each_optimizer
def test_numpy_scalars_train_exactly_as_python_numbers_do(name, settings, compile):
    states = []
    for convert in lambda x: x, lambda x: np.array(x)[()]:
        model = make_mlp(dtype="float32")
        optimizer = getattr(nn, name)(model.parameters())
        for key, value in settings.items():
            setattr(optimizer, key, convert(value))
        train_model(model, optimizer=optimizer, compile=compile, clip_norm=convert(0.5))
        states.append(model.state_dict())
        assert all(array.dtype == np.float32 for array in states[-1].values())
    assert_equal(*states)


@each_optimizer
def test_state_dict_contains_every_setting_and_moment(name, settings):
    model = make_mlp()
    optimizer = getattr(nn, name)(model.parameters(), **settings)
    train_model(model, optimizer=optimizer, compile=False)
    model_copy = copy.deepcopy(model)
    restored = getattr(nn, name)(model_copy.parameters(), lr=1, weight_decay=0, maximize=np.False_)
    restored.load_state_dict(optimizer.state_dict())
    assert repr(restored) == repr(optimizer)
    (
        train_model(model, optimizer=optimizer, compile=False),
        train_model(model_copy, optimizer=restored, compile=False),
    )
    assert_equal(model.state_dict(), model_copy.state_dict())


@pytest.mark.parametrize(
    "invalid_entry",
    [{"eps": -1.0}, {"betas": 0.5}, {"3.exp_avg": np.ones(9)}, {"other": 1}, {"lr": -1.0}],
)
def test_invalid_state_changes_nothing(invalid_entry):
    model = make_mlp()
    trained, fresh = nn.Adam(model.parameters(), 0.3), nn.Adam(model.parameters())
    train_model(model, optimizer=trained, compile=False)
    before = fresh.state_dict()
    with pytest.raises(ValueError, match=next(iter(invalid_entry))):
        fresh.load_state_dict(trained.state_dict() | invalid_entry)
    assert_equal(fresh.state_dict(), before)


class Lion(nn.Optimizer):
    moments = ("average",)
    beta = nn.Setting()

    def __init__(self, parameters, lr, beta=0):
        super().__init__(parameters, lr)
        self.beta = beta

    def update(self, p, g, state, lr, step):
        state["average"] = self.beta * state["average"] + (1 - self.beta) * g
        return p - np.float64(1) * lr * np.sign(state["average"])


@pytest.mark.parametrize("compile", ["auto", True])
def test_custom_optimizer_trains_and_restores_its_state(compile):
    model = make_mlp(dtype="float32")
    optimizer, restored = Lion(model.parameters(), 0.02, 0.9), Lion(model.parameters(), 1)
    history = train_model(model, optimizer=optimizer, epochs=10, compile=compile)
    restored.load_state_dict(optimizer.state_dict())
    assert history.loss[-1] < 0.7 * history.loss[0]
    assert (restored.beta, model[0].weight.dtype) == (0.9, np.float32)
    assert history.compiled == (compile is True)


@pytest.mark.parametrize("size", [3, 20_000])
def test_in_place_update_does_not_mutate_earlier_payloads(size):
    class InPlace(nn.Optimizer):
        def update(self, p, g, state, lr, step):
            p -= lr * g
            return p

    parameter, payloads = ag.Tensor(np.zeros(size)), []
    optimizer, parameter.grad = InPlace([parameter], lr=1), 1
    for _ in range(3):
        optimizer.step()
        payloads.append(parameter.data)
    assert [array[0] for array in payloads] == [-1, -2, -3]


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda p: nn.SGD([]), "no parameters"),
        (lambda p: nn.SGD([p * 2]), "leaf"),
        (lambda p: nn.SGD(make_mlp()), r"model.parameters\(\)"),
        (lambda p: nn.SGD([p], lr=-1), "lr"),
        (lambda p: setattr(nn.SGD([p]), "lr", np.nan), "lr"),
        (lambda p: nn.SGD([p], nesterov=True), "momentum"),
        (lambda p: nn.Adam([p], betas=(0.9, 1)), r"betas\[1\]"),
        (lambda p: nn.StepLR(nn.SGD([p]), 0), "step_size"),
    ],
)
def test_error_names_the_invalid_argument(build, error):
    with pytest.raises((TypeError, ValueError), match=error):
        build(ag.Value(1))
