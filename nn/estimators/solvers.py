"""Maps the training parameters of scikit-learn's MLPs to an optimiser, schedule and callback."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from autograd import Node
from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable
from nn.core.arguments import (
    check_bool,
    check_fraction,
    check_non_negative,
    check_positive,
    check_positive_integer,
)
from nn.core.state import Changes, apply_changes, take_snapshot
from nn.estimators.parameters import MLPParameters
from nn.losses.penalties import l2_penalty
from nn.modules.linear import MLP, Linear
from nn.optim.optimizer import Moments, Optimizer
from nn.optim.optimizers import SGD, Adam
from nn.optim.schedules import Schedule
from nn.training.callbacks import Callback, Loss, Training

_MIN_ADAPTIVE_LR = 1e-6
_ADAPTIVE_DIVISOR = 5


class PlateauState(NamedTuple):
    """The state of `ConvergenceMonitor` that persists between calls of `fit`."""

    best_loss: float = math.inf
    stalled_epochs: int = 0
    lr_reductions: int = 0


_INITIAL_PLATEAU_STATE = PlateauState()


class VelocitySGD(SGD):
    """scikit-learn's momentum: the buffer accumulates `lr * g`, so a new rate acts gradually."""

    def update(self, p: Array, g: Array, state: Moments, lr: float, step: float) -> Array:
        """Return `p` after one step. See `Optimizer.update` for the arguments."""
        step_vector = lr * g
        if self.momentum:
            velocity = self.momentum * state["momentum_buffer"] + step_vector
            state["momentum_buffer"] = velocity
            step_vector = step_vector + self.momentum * velocity if self.nesterov else velocity
        new_p: Array = p - step_vector
        return new_p


class UncorrectedEpsilonAdam(Adam):
    """scikit-learn's Adam, which adds `eps` to the second moment's root before bias correction."""

    _adds_eps_after_correction = False


class PenalizedLoss(partial[Node]):
    """A built-in loss plus scikit-learn's L2 penalty, which is divided by each batch's own size.

    It is a `partial` of that loss, so `fit` compiles it and infers the model's output kind.
    """

    weights: list[Node]
    value_coefficient: float
    gradient_coefficient: float

    def __call__(self, prediction: Node, target: Array) -> Node:
        """Return the penalised loss of `prediction` against `target`."""
        squared_norm = l2_penalty(self.weights) / prediction.shape[0]
        loss: Node = self.func(prediction, target) + self.gradient_coefficient * squared_norm
        if difference := self.value_coefficient - self.gradient_coefficient:
            loss = loss + difference * squared_norm.detach()
        return loss


@dataclass
class Solver(Picklable):
    """A built-in loss and its optimiser.

    scikit-learn reports `loss_scale` times this loss, and follows `gradient_scale` times its
    gradient. Those factors go into the optimiser's settings, so that the loss can stay built in.
    """

    loss: Loss
    loss_scale: float
    gradient_scale: float
    optimizer: Optimizer | None = None
    plateau_state: PlateauState = _INITIAL_PLATEAU_STATE
    # Identifies the data and `alpha` that `plateau_state.best_loss` was measured with.
    objective_key: tuple[float, ...] = ()

    def make_loss(self, model: MLP, alpha: float) -> Loss:
        """Return the loss, with an L2 penalty of strength `alpha` on the weights of `model`."""
        if not check_non_negative(alpha, "alpha"):
            return self.loss
        loss = PenalizedLoss(self.loss)
        loss.weights = [layer.weight for layer in model if isinstance(layer, Linear)]
        loss.value_coefficient = float(alpha) / 2 / self.loss_scale
        loss.gradient_coefficient = float(alpha) / 2 / self.gradient_scale
        return loss

    def configure_optimizer(
        self, estimator: MLPParameters, model: MLP, sample_count: int, row_count: int
    ) -> tuple[Optimizer, Schedule | None]:
        """Return the optimiser with the current settings and any existing moments, and a schedule.

        Args:
            estimator: The source of the settings.
            model: The network to train.
            sample_count: The number of samples that earlier calls trained on, `t_`.
            row_count: The number of rows in an epoch.
        """
        if estimator.solver not in ("adam", "sgd"):
            raise ValueError(f"solver must be 'adam' or 'sgd', got {estimator.solver!r}")
        if estimator.learning_rate not in ("constant", "invscaling", "adaptive"):
            raise ValueError(
                "learning_rate must be 'constant', 'invscaling' or 'adaptive', got "
                f"{estimator.learning_rate!r}: pass a number as learning_rate_init"
            )
        lr = check_positive(estimator.learning_rate_init, "learning_rate_init")
        if estimator.solver == "adam":
            adam = self._ensure_optimizer(UncorrectedEpsilonAdam, model)
            beta_1 = check_non_negative(estimator.beta_1, "beta_1", below=1)
            beta_2 = check_non_negative(estimator.beta_2, "beta_2", below=1)
            adam.lr, adam.betas = lr, (beta_1, beta_2)
            adam.eps = check_positive(estimator.epsilon, "epsilon") / self.gradient_scale
            return adam, None
        sgd = self._ensure_optimizer(VelocitySGD, model)
        sgd.lr, sgd.momentum = (
            lr * self.gradient_scale,
            check_fraction(estimator.momentum, "momentum"),
        )
        sgd.nesterov = check_bool(estimator.nesterovs_momentum, "nesterovs_momentum")
        if estimator.learning_rate == "adaptive":
            sgd.lr /= _ADAPTIVE_DIVISOR**self.plateau_state.lr_reductions
        if estimator.learning_rate != "invscaling":
            return sgd, None
        power = check_non_negative(estimator.power_t, "power_t")
        return sgd, InverseScaling(sgd, sample_count, row_count, power)

    def _ensure_optimizer[T: Optimizer](self, cls: type[T], model: MLP) -> T:
        """Return the current optimiser if it is a `cls`. Otherwise replace it with a new one."""
        if self.optimizer is not None and type(self.optimizer) in (SGD, Adam):
            self.optimizer = _convert_stored_optimizer(self.optimizer)
        if not isinstance(self.optimizer, cls):
            self.optimizer = cls(model.parameters(), lr=0.0)
        return self.optimizer


def _convert_stored_optimizer(stored: Optimizer) -> Optimizer:
    """Convert the plain `SGD` or `Adam` in a pickle of 0.2.0 or earlier, keeping its moments."""
    state = stored.state_dict() | {"weight_decay": np.array(0.0)}
    state |= {key: stored.lr * x for key, x in state.items() if key.endswith("momentum_buffer")}
    cls = VelocitySGD if type(stored) is SGD else UncorrectedEpsilonAdam
    optimizer = cls(stored.parameters)
    optimizer.load_state_dict(state)
    return optimizer


class InverseScaling(Schedule):
    """scikit-learn's "invscaling": divides the rate by a power of the number of samples seen.

    Args:
        optimizer: The optimiser whose `lr` it sets.
        initial_sample_count: The number of samples that earlier calls trained on.
        row_count: The number of rows in an epoch.
        power: The exponent, `power_t`.
    """

    def __init__(
        self, optimizer: Optimizer, initial_sample_count: int, row_count: int, power: float
    ) -> None:
        self.initial_sample_count, self.row_count, self.power, self.initial_lr = (
            initial_sample_count,
            row_count,
            power,
            optimizer.lr,
        )
        self.is_new_optimizer = not optimizer._step_count.data
        super().__init__(optimizer)

    def rate(self, epochs: Array) -> Array:
        """Return the learning rate for each zero-based index in `epochs`."""
        rates = (
            self.initial_lr
            / (self.initial_sample_count + self.row_count * epochs + 1) ** self.power
        )
        # scikit-learn lowers the rate after each epoch, so a warm start begins at the full rate.
        is_full_rate = (epochs == 0) & self.is_new_optimizer
        return np.asarray(np.where(is_full_rate, self.initial_lr, rates))


class ConvergenceMonitor(Callback):
    """Stops when the loss or the validation score plateaus. "adaptive" first lowers the rate.

    Args:
        estimator: The source of `tol`, `n_iter_no_change` and `learning_rate`.
        solver: The source of the loss's scale and of the initial `PlateauState`.
        compute_score: Returns the current validation score. None monitors the training loss.
    """

    def __init__(
        self, estimator: MLPParameters, solver: Solver, compute_score: Callable[[], float] | None
    ) -> None:
        limit = estimator.n_iter_no_change
        self._max_stalled_epochs = check_positive_integer(
            sys.maxsize if limit == math.inf else limit, "n_iter_no_change"
        )
        scale = 1 if compute_score else solver.loss_scale
        self._tolerance = check_non_negative(estimator.tol, "tol") / scale
        is_adaptive = estimator.solver == "sgd" and estimator.learning_rate == "adaptive"
        self._min_lr = _MIN_ADAPTIVE_LR * solver.gradient_scale if is_adaptive else None
        self._compute_score, self.converged = compute_score, False
        self.scores: list[float] = []
        self._best_loss, self._stalled_epochs, self._lr_reductions = solver.plateau_state
        self._best_weights: Changes = []

    def __call__(self, training: Training) -> None:
        """Count a stalled epoch, and at the limit lower the rate or stop `training`."""
        loss = training.history.loss[-1]
        if self._compute_score:
            self.scores.append(self._compute_score())
            loss = -self.scores[-1]
            if loss < self._best_loss:
                self._best_weights = take_snapshot(training.model.parameters())
        is_stalled = loss > self._best_loss - self._tolerance
        self._stalled_epochs = self._stalled_epochs + 1 if is_stalled else 0
        self._best_loss = min(self._best_loss, loss)
        if self._stalled_epochs <= self._max_stalled_epochs:
            return
        if self._min_lr is not None and training.optimizer.lr > self._min_lr:
            training.optimizer.lr /= _ADAPTIVE_DIVISOR
            self._stalled_epochs, self._lr_reductions = 0, self._lr_reductions + 1
        else:
            self.converged = True
            training.stop()

    def lookahead(self, training: Training) -> int:
        """Return how many epochs of `training` may run before the limit can be reached."""
        return 1 if self._compute_score else self._max_stalled_epochs + 1 - self._stalled_epochs

    def end(self, training: Training) -> None:
        """Restore the best weights of `training.model`."""
        self.restore_best_weights()

    def restore_best_weights(self) -> None:
        """Restore the weights with the best validation score, if there is one."""
        apply_changes(self._best_weights)

    def get_state(self) -> PlateauState:
        """Return the state that the next call of `fit` starts from."""
        if self._compute_score:  # A later loss is not comparable with a score.
            return PlateauState(lr_reductions=self._lr_reductions)
        return PlateauState(self._best_loss, self._stalled_epochs, self._lr_reductions)
