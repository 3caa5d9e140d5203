"""Schedules match PyTorch, alone, combined and after an assigned rate."""

import pytest
import torch

import autograd as ag
import nn
from autograd.compiler import TracingError
from tests.nn.helpers import make_mlp, train_model


@pytest.mark.parametrize("eta_min", [0, 0.013])
def test_upcoming_rates_equal_single_steps_after_an_assigned_rate(eta_min):
    schedule = nn.CosineAnnealingLR(nn.SGD([ag.Value(1)], lr=0.7), 11, eta_min)
    schedule.step()
    schedule.optimizer.lr /= 3
    upcoming_rates, stepped_rates = schedule.compute_upcoming_rates(30).tolist(), []
    for _ in range(30):
        stepped_rates.append(schedule.optimizer.lr)
        schedule.step()
    assert upcoming_rates == stepped_rates


WARM_UP = ("LinearLR", 0.01, 1, 3)


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("is_sequential", [True, False])
@pytest.mark.parametrize("build_order", [1, -1])
@pytest.mark.parametrize(
    "decay", [("CosineAnnealingLR", 5, 0.01), ("StepLR", 2, 0.5), ("LinearLR", 1, 0.1, 4)]
)
def test_two_schedules_built_first_match_pytorch(decay, build_order, is_sequential):
    def compute_rates(library, optimizer, get_rate):
        specs = [WARM_UP, decay][::build_order]
        built = [getattr(library, name)(optimizer, *arguments) for name, *arguments in specs]
        first, second = built[::build_order]
        rates = [get_rate(optimizer)]
        for schedule in [first] * 3 + [second] * 8 if is_sequential else [first, second] * 4:
            schedule.step()
            rates.append(get_rate(optimizer))
        return rates

    reference_optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    expected = compute_rates(
        torch.optim.lr_scheduler, reference_optimizer, lambda o: o.param_groups[0]["lr"]
    )
    rates = compute_rates(nn, nn.SGD([ag.Value(1)], 0.1), lambda optimizer: optimizer.lr)
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("start_factor", [0, 0.01])
@pytest.mark.parametrize("eta_min", [0, 0.01])
def test_fit_decays_to_eta_min_after_a_warm_up(start_factor, eta_min):
    model = make_mlp()
    optimizer = nn.SGD(model.parameters(), 0.1)
    warm_up = nn.LinearLR(optimizer, start_factor, 1, 3)
    decay = nn.CosineAnnealingLR(optimizer, 4, eta_min)
    rates = []
    for schedule, epochs in (warm_up, 3), (decay, 2), (decay, 2):
        train_model(model, schedule=schedule, epochs=epochs)
        rates.append(optimizer.lr)
    assert rates == pytest.approx([0.1, (0.1 + eta_min) / 2, eta_min])


@pytest.mark.parametrize("argument", [0, 1, 7, 0.25, ag.Value(0.25)])
def test_step_rejects_an_epoch_number_or_a_metric(argument):
    schedule = nn.StepLR(nn.SGD([ag.Value(1)], 0.1), 1)
    with pytest.raises(TypeError, match="without arguments"):
        schedule.step(argument)
    assert (schedule.last_epoch, schedule.optimizer.lr) == (0, 0.1)


@pytest.mark.parametrize(
    "action",
    [
        lambda schedule, state: schedule.step(),
        lambda schedule, state: schedule.load_state_dict(state),
        lambda schedule, state: nn.LinearLR(schedule.optimizer),
    ],
)
def test_compiled_function_cannot_change_a_schedule(action):
    schedule = nn.StepLR(nn.SGD([ag.Value(1)], 0.1), 1)
    state = schedule.state_dict()
    with pytest.raises(TracingError, match=r"schedule.*outside the function"):
        ag.compile(lambda x: (action(schedule, state), x)[1], 1.0)
    assert (schedule.last_epoch, schedule.optimizer.lr) == (0, 0.1)
