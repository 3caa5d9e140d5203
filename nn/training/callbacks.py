"""The history that `fit` returns, and its callbacks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from autograd import Node
from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable
from nn.core.arguments import Setting, check_bool, check_non_negative, check_positive_integer
from nn.core.fit_records import History
from nn.core.state import Changes, apply_changes, take_snapshot
from nn.data.inputs import IntegerFormat
from nn.modules.module import Module
from nn.optim.optimizer import Optimizer

# A function of `(prediction, target)`. A model may return any structure that its loss accepts.
type Loss = Callable[[Any, Array], Node]


@dataclass(repr=False)
class Training(Picklable):
    """The argument of a callback. An assignment to it takes effect in the next epoch.

    Attributes:
        model: The model being trained.
        optimizer: Its optimiser.
        loss: The loss function.
        X: The training inputs, without the validation rows.
        y: The training targets.
        epochs: The number of epochs that this call of `fit` was asked for.
        history: The results so far.
        stopped: Whether `stop` has been called.
    """

    model: Module
    optimizer: Optimizer
    loss: Loss
    X: Array
    y: Array
    epochs: int
    history: History
    stopped: bool = False
    _integer_formats: tuple[IntegerFormat, ...] = ()
    # For each loss of the latest epoch, a snapshot of the state that it was computed from.
    _states_by_loss: dict[float, Changes] = field(default_factory=dict)

    @property
    def epoch(self) -> int:
        """The number of epochs that this call of `fit` has completed."""
        return len(self.history.loss)

    @property
    def has_integer_inputs(self) -> bool:
        """Whether `X` held integers or booleans that the model may use as indices."""
        return bool(self._integer_formats)

    def stop(self) -> None:
        """Stop training after the current epoch."""
        self.stopped = True


class Callback(Picklable):
    """The base class of callbacks that need more hooks than a function of a `Training` has."""

    def start(self, training: Training) -> None:
        """Run before the first step.

        Args:
            training: The current state of `fit`.
        """

    def __call__(self, training: Training) -> None:
        """Run after each epoch.

        Args:
            training: The current state of `fit`.
        """

    def end(self, training: Training) -> None:
        """Run after the last epoch, unless an exception or Ctrl-C ended training.

        Args:
            training: The current state of `fit`.
        """

    def lookahead(self, training: Training) -> int:
        """Return how many epochs may run before it must read the model, change state or stop.

        A value above 1 lets compiled training run several short epochs in one native call. The
        callback is then called afterwards for each of them, with the history up to that epoch.

        Args:
            training: The current state of `fit`.
        """
        return 1


def _get_weights_for_loss(training: Training, loss: float) -> Changes:
    """Return the weights that `loss` was computed from: the current ones, if `fit` did not."""
    nodes = {*training.model._get_state_nodes().values(), *training.optimizer.parameters}
    state = training._states_by_loss.get(loss) or take_snapshot(nodes)
    return [change for change in state if change[0] in nodes]


class EarlyStopping(Callback):
    """Stops training when the validation loss, or else the training loss, stops improving.

    Args:
        patience: The number of consecutive epochs without improvement after which it stops.
        min_delta: An improvement must lower the best loss by more than this.
        restore_best: Whether to restore the weights with the best loss when `fit` ends.

    Attributes:
        best_loss: The lowest monitored loss so far.
        best_epoch: The one-based epoch of `best_loss`.
    """

    patience, min_delta = Setting(check_positive_integer), Setting(check_non_negative)
    restore_best = Setting(check_bool)

    def __init__(
        self, patience: int = 10, min_delta: float = 0.0, restore_best: bool = True
    ) -> None:
        self.patience, self.min_delta, self.restore_best = patience, min_delta, restore_best
        self._reset()

    def _reset(self) -> None:
        self.best_loss, self.best_epoch, self._stalled_epochs = math.inf, 0, 0
        self._best_state: Changes = []

    def start(self, training: Training) -> None:
        """Reset the best loss and weights, so that `training` is independent of earlier calls."""
        self._reset()

    def get_monitored_loss(self, training: Training) -> float:
        """Return the latest value of the metric to minimise in `training`."""
        return (training.history.val_loss or training.history.loss)[-1]

    def is_improvement(self, loss: float) -> bool:
        """Return whether `loss` is below `best_loss` by more than `min_delta`."""
        return loss < self.best_loss - self.min_delta

    def __call__(self, training: Training) -> None:
        """Update the best loss, and stop `training` after `patience` stalled epochs."""
        loss = self.get_monitored_loss(training)
        self._stalled_epochs = 0 if self.is_improvement(loss) else self._stalled_epochs + 1
        if loss < self.best_loss:
            self.best_loss, self.best_epoch = loss, training.epoch
            if self.restore_best:
                self._best_state = _get_weights_for_loss(training, loss)
        if self._stalled_epochs >= self.patience:
            self.on_plateau(training)

    def on_plateau(self, training: Training) -> None:
        """Stop `training`. It is called after `patience` epochs without improvement."""
        training.stop()

    def end(self, training: Training) -> None:
        """Restore the best weights of `training.model`, if `restore_best` is set."""
        self.restore()

    def restore(self) -> None:
        """Restore the best weights, if `restore_best` is set. Call it after Ctrl-C or an error."""
        apply_changes(self._best_state)

    def lookahead(self, training: Training) -> int:
        """Return how many epochs of `training` may run before it may have to act."""
        return 1 if self.restore_best else self.patience - self._stalled_epochs
