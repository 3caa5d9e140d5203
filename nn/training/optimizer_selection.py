"""Chooses the optimiser of a call of `fit`, and checks that it belongs to the model."""

import numpy as np

from nn.core.provenance import is_built_in
from nn.modules.module import Module
from nn.optim.optimizer import Optimizer
from nn.optim.optimizers import Adam
from nn.optim.schedules import Schedule
from nn.training.callbacks import Loss
from nn.training.train_step import is_built_in_loss

DEFAULT_LR = 0.01


def get_default_optimizer(model: Module) -> Optimizer:
    """Return the default optimiser that `model` stores if it is still valid, or else a new one."""
    stored, parameters = model._default_optimizer, model.parameters()
    if (
        isinstance(stored, Optimizer)
        and set(stored.parameters) == set(parameters)
        and _has_same_weights(model)
    ):
        return stored
    return Adam(parameters, lr=DEFAULT_LR)


def _has_same_weights(model: Module) -> bool:
    """Return whether the weights are still those that the default optimiser last updated."""
    if model._optimized_payloads is None:
        return True
    pairs = zip(model.parameters(), model._optimized_payloads, strict=False)
    return all(p.payload is stored or np.array_equal(p.payload, stored) for p, stored in pairs)


def check_schedule_optimizer(schedule: Schedule, optimizer: Optimizer) -> None:
    """Raise ValueError unless `schedule` sets the rate of `optimizer`."""
    if schedule.optimizer is not optimizer:
        raise ValueError(
            "schedule was built on another optimiser than optimizer: omit optimizer=, or build "
            "the schedule on it"
        )


def select_optimizer(
    model: Module, loss: Loss, optimizer: Optimizer | None, schedule: Schedule | None
) -> Optimizer:
    """Return `optimizer`, else that of `schedule`, else the default one of `model`.

    Raises:
        ValueError: If it cannot train `model` through `loss`.
    """
    if not isinstance(schedule, Schedule | None):
        raise TypeError(f"schedule must be an nn.Schedule such as nn.StepLR, got {schedule!r:.60}")
    if optimizer is None:
        optimizer = get_default_optimizer(model) if schedule is None else schedule.optimizer
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            "optimizer must be an nn.Optimizer such as nn.Adam(model.parameters()), got "
            f"{optimizer!r:.60}"
        )
    if _is_for_another_model(optimizer, model, loss):
        raise ValueError(
            "optimizer was built on another model's parameters: build it on model.parameters()"
        )
    if not any(parameter.requires_grad for parameter in optimizer.parameters):
        raise ValueError("every parameter is frozen: set requires_grad = True on at least one")
    if schedule is not None:
        check_schedule_optimizer(schedule, optimizer)
    return optimizer


def _is_for_another_model(optimizer: Optimizer, model: Module, loss: Loss) -> bool:
    in_model, in_optimizer = set(model.parameters()), set(optimizer.parameters)
    if in_optimizer <= in_model or in_model <= in_optimizer:
        return not in_model
    # Each has parameters that the other lacks. Only user code could reach those outside the model.
    is_all_built_in = is_built_in_loss(loss) and all(map(is_built_in, Module.modules(model)))
    return is_all_built_in or in_model.isdisjoint(in_optimizer)
