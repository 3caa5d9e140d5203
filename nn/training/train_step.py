"""One training step, and the eager and compiled runners that repeat it."""

import math
from collections.abc import Iterable
from typing import Literal, Protocol

import numpy as np

from autograd import Node
from autograd.core.arrays import Array
from autograd.core.mode import get_current_mode
from autograd.graph.random_stream import RandomStream
from nn.core.provenance import is_built_in
from nn.core.state import apply_changes, take_snapshot
from nn.losses.output_kinds import BUILT_IN_LOSSES, unwrap_loss
from nn.modules.evaluation import ForwardPass
from nn.modules.module import Module
from nn.optim.clipping import clip_grad_norm_
from nn.training.callbacks import Training
from nn.training.diagnostics import UntrainedTensorCheck, check_loss
lazy from autograd import compiler

type CompileMode = bool | Literal["auto"]


class Runner(Protocol):
    """Runs training steps on batches of the training data."""

    def run(self, rows: Array, sizes: Array, rates: Array | None, /) -> Array:
        """Take one step for each batch size in `sizes`, and return the losses.

        Args:
            rows: The row indices of all batches, concatenated.
            sizes: The number of rows in each batch.
            rates: The learning rate of each step, or None to keep the optimiser's.
        """

    def check_guards(self) -> bool:
        """Return whether the runner is still valid, after a callback that may change anything."""


def is_built_in_loss(loss: object) -> bool:
    """Return whether calling `loss` runs only this library's code."""
    function = unwrap_loss(loss)
    return any(function is built_in for built_in in BUILT_IN_LOSSES)


class TrainStep:
    """The forward pass, backward pass and update for one batch.

    Args:
        training: Its current model, optimiser and loss are captured.
        clip_norm: The maximum gradient norm, or None.

    Attributes:
        is_built_in: Whether a step runs no user code.
        state_nodes: Every leaf that a step can modify.
    """

    _untraced_attributes = ("_is_loss_checked",)

    def __init__(self, training: Training, clip_norm: float | None) -> None:
        self.model, self.optimizer, self.loss = training.model, training.optimizer, training.loss
        self.clip_norm = clip_norm
        members = [member for _, member in self.model._list_members()]
        self.modules = [member for member in members if isinstance(member, Module)]
        self.parameters = list(dict.fromkeys(self.model.parameters() + self.optimizer.parameters))
        self.forward = ForwardPass(self.model, training._integer_formats)
        self._check_untrained = UntrainedTensorCheck(self.model, members, self.parameters)
        self.is_built_in = (
            all(map(is_built_in, self.modules))
            and is_built_in_loss(self.loss)
            and is_built_in(self.optimizer)
        )
        model_leaves = [x for x in members if isinstance(x, Node) and x.operation is None]
        leaves = list(dict.fromkeys(self.parameters + model_leaves))
        # The leaves that must stay finite. A user's mask may be infinite deliberately.
        self._weights = [leaf for leaf in leaves if _are_finite([leaf])]
        # Moments that have overflowed stall training, although the weights stay finite.
        names = self.optimizer.get_active_moments()
        self._moments = [node for name in names for node in self.optimizer._moments[name]]
        counters = [member.count for member in members if isinstance(member, RandomStream)]
        self.state_nodes = [*leaves, *self.optimizer.get_state_nodes().values(), *counters]
        self._is_loss_checked = False

    def find_non_finite_state(self) -> str | None:
        """Return the name of the part of the state that holds NaN or infinity, if any."""
        if not _are_finite(self._weights):
            return "weights"
        return None if _are_finite(self._moments) else "optimiser's moments"

    def compute_loss(self, x: Array, y: Array) -> Node:
        """Return the loss of the model on the inputs `x` and the targets `y`."""
        prediction = self.forward(x)
        loss = self.loss(prediction, y)
        if not self._is_loss_checked:
            check_loss(prediction, loss)
            self._is_loss_checked = True
        return loss

    def __call__(self, x: Array, y: Array) -> Array | float:
        """Take one step on the batch `(x, y)`, and return the loss from before the update."""
        for parameter in self.parameters:
            parameter.get_state().grad_payload = None
        loss = self.compute_loss(x, y)
        self._check_untrained(loss)
        loss.backward()
        if self.clip_norm is not None:
            clip_grad_norm_(self.optimizer.parameters, self.clip_norm)
        self.optimizer.step()
        payload: Array | float = loss.get_state().payload
        return payload


def _are_finite(nodes: Iterable[Node]) -> bool:
    # Not through BLAS, whose threads would keep spinning and compete with the compiled step's.
    for node in nodes:
        x = node.payload
        if not (math.isfinite(x) if type(x) is float else np.isfinite(x).all()):
            return False
    return True


class EagerRunner:
    """A `Runner` that calls `step` from Python on batches of `X` and `y`."""

    def __init__(self, step: TrainStep, X: Array, y: Array) -> None:
        self.step, self.X, self.y = step, X, y

    def check_guards(self) -> bool:
        """Return False: a new `TrainStep` is cheap compared with an eager epoch."""
        return False

    def run(self, rows: Array, sizes: Array, rates: Array | None) -> Array:
        """Take one step for each batch size in `sizes`. See `Runner.run`."""
        losses, end = np.empty(len(sizes)), 0
        for index, size in enumerate(sizes.tolist()):
            batch = rows[end : (end := end + size)]
            if rates is not None:
                self.step.optimizer.lr = rates[index]
            checkpoint = take_snapshot(self.step.state_nodes)
            try:
                loss = self.step(self.X.take(batch, 0), self.y.take(batch, 0))
            except KeyboardInterrupt:
                # A layer may have updated its buffers before the optimiser ran.
                apply_changes(checkpoint)
                raise
            losses[index] = loss if isinstance(loss, float) else loss.item()
        return losses


def create_runner(
    step: TrainStep, X: Array, y: Array, sizes: Array, compile: CompileMode, needs_guards: bool
) -> Runner:
    """Return a compiled runner if `compile` allows one and llvmlite is installed, else eager.

    Args:
        step: The step to repeat.
        X: The training inputs.
        y: The training targets.
        sizes: The batch sizes of one epoch.
        compile: The argument of `fit`.
        needs_guards: Whether user code runs between epochs, and may invalidate the trace.
    """
    # detect_anomaly inspects each operation as it runs, which native code would bypass.
    can_auto_compile = step.is_built_in and not get_current_mode().anomaly_enabled
    should_compile = can_auto_compile if compile == "auto" else compile
    if not (should_compile and compiler.has_native_code()):
        return EagerRunner(step, X, y)
    is_trusted = step.is_built_in and not needs_guards
    return compiler.BatchLoop(step, (X, y), sizes, step.optimizer._lr, is_trusted)
