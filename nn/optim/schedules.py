"""Learning-rate schedules, with PyTorch's names and arguments. One `step` is one epoch."""

import math
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from autograd.core.arrays import Array
from autograd.core.mode import get_current_mode
from autograd.core.stored_names import Picklable
from nn.core.arguments import (
    Setting,
    check_integer,
    check_non_negative,
    check_positive,
    check_positive_integer,
    get_settings,
)
from nn.core.state import Changes, apply_changes, check_keys, prepare_setting_changes
from nn.optim.optimizer import Optimizer
lazy from autograd import compiler

# For each optimiser, the rate that its newest schedule set when it was built, and its `base_lr`.
_INITIAL_RATES: WeakKeyDictionary[Optimizer, tuple[float, float]] = WeakKeyDictionary()


def _check_not_tracing(action: str) -> None:
    if get_current_mode().trace is not None:
        raise compiler.TracingError(
            f"a compiled function cannot {action}, since a schedule is Python state that would "
            "change only while tracing: do it outside the function, which reads optimizer.lr on "
            "every call"
        )


class Schedule(Picklable):
    """The base class of learning-rate schedules.

    A subclass implements `rate`, and calls this `__init__` last.

    Args:
        optimizer: The optimiser whose `lr` it sets.

    Attributes:
        base_lr: The optimiser's rate before any schedule scaled it.
        last_epoch: The number of completed epochs.
    """

    base_lr, last_epoch = Setting(check_non_negative), Setting(check_integer)

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be an nn.Optimizer, got {optimizer!r:.60}")
        _check_not_tracing("create a schedule")
        self.optimizer, self.last_epoch = optimizer, 0
        # A warm-up that was built first has already scaled the rate. Both start from the original.
        current_lr = optimizer.lr
        initial_lr, base_lr = _INITIAL_RATES.get(optimizer, (None, current_lr))
        self.base_lr = base_lr if initial_lr == current_lr else current_lr
        scale = current_lr / self.base_lr if self.base_lr else 1.0
        optimizer.lr = float(self.rate(np.zeros(1))[0]) * scale
        _INITIAL_RATES[optimizer] = optimizer.lr, self.base_lr

    def _get_minimum_rate(self) -> float:
        """Return the rate that it decays to. An assigned rate scales only the excess over it."""
        return 0.0

    def rate(self, epochs: Array) -> Array:
        """Return the learning rate of each epoch. Subclasses implement it.

        Args:
            epochs: A float array of zero-based epoch indices.
        """
        raise NotImplementedError

    def compute_upcoming_rates(self, epoch_count: int) -> Array:
        """Return the rates from the current epoch on, without advancing.

        Args:
            epoch_count: The number of rates to return.
        """
        epochs = np.arange(self.last_epoch, self.last_epoch + epoch_count, dtype=float)
        rates = np.array(self.rate(epochs), float)
        nominal, rates[0] = rates.copy(), self.optimizer.lr
        # If `optimizer.lr` was assigned, the schedule continues from that value. It is rescaled
        # one epoch at a time, so that the rounding does not depend on `epoch_count`.
        minimum = self._get_minimum_rate()
        for epoch in range(epoch_count - 1):
            if nominal[epoch] == minimum or math.isclose(
                rates[epoch], nominal[epoch], rel_tol=1e-12
            ):
                break
            scale = (rates[epoch] - minimum) / (nominal[epoch] - minimum)
            rates[epoch + 1] = minimum + (nominal[epoch + 1] - minimum) * scale
        check_non_negative(rates.min(), "a schedule's rate")
        return rates

    def step(self, epoch: None = None) -> None:
        """Advance by one epoch, and set the optimiser's `lr`.

        Args:
            epoch: Must be None. PyTorch's deprecated epoch number raises TypeError.
        """
        _check_not_tracing("call schedule.step()")
        if epoch is not None:
            raise TypeError(
                f"schedule.step() takes no epoch number or metric, but got {epoch!r:.60}: "
                "call it without arguments, once after each epoch"
            )
        apply_changes(self._prepare_advance(1))

    def _prepare_advance(self, epoch_count: int) -> Changes:
        rate = float(self.compute_upcoming_rates(epoch_count + 1)[-1])
        return [(self.optimizer, "lr", rate), (self, "last_epoch", self.last_epoch + epoch_count)]

    def state_dict(self) -> dict[str, Array]:
        """Return its settings and epoch. The current rate is part of the optimiser's state."""
        return {name: np.array(value) for name, value in get_settings(self).items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Restore the settings and the epoch.

        Args:
            state: A result of `state_dict`.

        Raises:
            ValueError: If a key or setting is invalid. Nothing is changed then.
        """
        apply_changes(self._prepare_load(state))

    def _prepare_load(self, state: Mapping[str, ArrayLike]) -> Changes:
        _check_not_tracing("load a schedule's state")
        check_keys(get_settings(self), state, "schedule")
        return prepare_setting_changes(self, state)


class StepLR(Schedule):
    """Multiplies the rate by `gamma` every `step_size` epochs.

    Args:
        optimizer: The optimiser whose `lr` it sets.
        step_size: The number of epochs between decays.
        gamma: The decay factor.
    """

    step_size, gamma = Setting(check_positive_integer), Setting(check_positive)

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer)

    def rate(self, epochs: Array) -> Array:
        """Return the learning rate for each zero-based index in `epochs`."""
        return np.asarray(self.base_lr * self.gamma ** (epochs // self.step_size))


class LinearLR(Schedule):
    """Scales the rate by a linearly interpolated factor, as for a warm-up.

    Args:
        optimizer: The optimiser whose `lr` it sets.
        start_factor: The factor in the first epoch.
        end_factor: The factor from epoch `total_iters` on.
        total_iters: The number of epochs to interpolate over.
    """

    start_factor, end_factor = Setting(check_non_negative), Setting(check_non_negative)
    total_iters = Setting(check_positive_integer)

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = total_iters
        super().__init__(optimizer)

    def rate(self, epochs: Array) -> Array:
        """Return the learning rate for each zero-based index in `epochs`."""
        factors = np.interp(epochs, (0, self.total_iters), (self.start_factor, self.end_factor))
        return self.base_lr * factors


class CosineAnnealingLR(Schedule):
    """Decays the rate to `eta_min` along half a period of a cosine.

    Args:
        optimizer: The optimiser whose `lr` it sets.
        T_max: The number of epochs until the minimum.
        eta_min: The minimum rate.
    """

    T_max, eta_min = Setting(check_positive_integer), Setting(check_non_negative)

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer)

    def _get_minimum_rate(self) -> float:
        return float(self.eta_min)

    def rate(self, epochs: Array) -> Array:
        """Return the learning rate for each zero-based index in `epochs`."""
        factors = (1 + np.cos(np.pi * epochs / self.T_max)) / 2
        return np.asarray(self.eta_min + (self.base_lr - self.eta_min) * factors)
