"""The training loop. It passes the runner as many steps at once as the callbacks allow."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autograd.core.arrays import Array
from nn.core.provenance import is_built_in
from nn.core.state import Changes, apply_changes, take_snapshot
from nn.data.batches import BatchSampler
from nn.modules.evaluation import run_in_evaluation_mode
from nn.optim.schedules import Schedule
from nn.training.callbacks import Callback, Training
from nn.training.progress import ProgressBar
from nn.training.recording import HistoryRecorder
from nn.training.train_step import CompileMode, EagerRunner, TrainStep, create_runner

# A chunk is the steps of one call of the runner. Native code cannot be interrupted, so this is
# also the latency of Ctrl-C and of the progress bar.
_CHUNK_SECONDS = 0.1


@dataclass
class TrainingLoop:
    """The loop of one call of `fit`, whose validated arguments are its fields."""

    training: Training
    batches: BatchSampler
    validation_data: tuple[Array, Array] | None
    callbacks: list[Callable[[Training], object]]
    schedule: Schedule | None
    clip_norm: float | None
    compile: CompileMode
    recorder: HistoryRecorder | None
    progress_bar: ProgressBar

    def run(self) -> None:
        """Train until `training.epochs` epochs are complete, or until a callback stops it."""
        training = self.training
        hooks = [callback for callback in self.callbacks if isinstance(callback, Callback)]
        has_functions = len(hooks) < len(self.callbacks)
        self._has_user_callbacks = has_functions or not all(map(is_built_in, hooks))
        self._steps_per_chunk = 1
        # The losses of completed epochs that are not in the history yet.
        self._pending_losses: list[float] = []
        self._completed_epochs, self._val_loss = 0, math.nan
        for hook in hooks:
            hook.start(training)
        if self.recorder is not None:
            self.recorder.record_parameters()
        try:
            while training.epoch < training.epochs and not training.stopped:
                if not hasattr(self, "runner") or (self._has_user_callbacks and self._is_stale()):
                    self._build_runner()
                self._run_epochs_atomically(self._choose_epoch_count())
                self._dispatch_callbacks()
                self.progress_bar.refresh()
        finally:
            self._flush_history()
            self.progress_bar.close()
        for hook in hooks:
            hook.end(training)

    def _build_runner(self) -> None:
        training, X, y = self.training, self.training.X, self.training.y
        if not len(X) == len(y) == self.batches.row_count:
            raise ValueError(
                f"a callback cannot change the number of rows: expected "
                f"{self.batches.row_count}, got "
                f"{len(X)} in X and {len(y)} in y. Call fit again with the new data"
            )
        if self.schedule is not None and self.schedule.optimizer is not training.optimizer:
            raise ValueError(
                "a callback cannot change the optimiser while a schedule sets its rate: "
                "call fit again, with a schedule for the new one"
            )
        self.step = TrainStep(training, self.clip_norm)
        self.runner = create_runner(
            self.step, X, y, self.batches.sizes, self.compile, self._has_user_callbacks
        )
        self._is_eager = isinstance(self.runner, EagerRunner)
        # A chunk of several epochs may be rolled back and repeated, which user code could observe.
        runs_user_code = self._is_eager and not self.step.is_built_in
        has_work_per_epoch = self.validation_data is not None or self.recorder is not None
        self._max_epochs_per_chunk = 1 if runs_user_code or has_work_per_epoch else training.epochs
        self._captured_inputs = self._get_runner_inputs()

    def _get_runner_inputs(self) -> tuple[object, ...]:
        training = self.training
        return training.model, training.optimizer, training.loss, training.X, training.y

    def _is_stale(self) -> bool:
        """Return whether a callback may have changed something that the runner has captured."""
        pairs = zip(self._captured_inputs, self._get_runner_inputs(), strict=True)
        return any(a is not b for a, b in pairs) or not self.runner.check_guards()

    def _choose_epoch_count(self) -> int:
        """Return how many epochs to run before the callbacks are next called."""
        training = self.training
        limits = [c.lookahead(training) if isinstance(c, Callback) else 1 for c in self.callbacks]
        time_limit = self._steps_per_chunk // len(self.batches.sizes)
        remaining = training.epochs - training.epoch
        return max(1, min(time_limit, self._max_epochs_per_chunk, remaining, *limits))

    def _run_epochs_atomically(self, epoch_count: int) -> None:
        """Run `epoch_count` epochs, and roll them back if they fail."""
        checkpoint = take_snapshot(self.step.state_nodes)
        record_count = 0 if self.recorder is None else len(self.recorder)
        try:
            changes = self._run_epochs(epoch_count)
        except BaseException as error:
            # Ctrl-C keeps the completed steps of a long epoch. Short ones are cheap to redo.
            keeps_steps = isinstance(error, KeyboardInterrupt) and epoch_count == 1
            if not keeps_steps or self.step.find_non_finite_state():
                apply_changes(checkpoint)
                if self.recorder is not None:
                    self.recorder.truncate(record_count)
            if not isinstance(error, FloatingPointError) or epoch_count == 1:
                raise
            self._max_epochs_per_chunk = epoch_count // 2  # Bisect to find the epoch that failed.
        else:
            apply_changes(changes)
            if self.callbacks:
                self._store_states_by_loss(checkpoint, epoch_count)

    def _store_states_by_loss(self, initial_state: Changes, epoch_count: int) -> None:
        final_state = take_snapshot(self.step.state_nodes)
        # A step computes its loss before its update.
        is_one_step = epoch_count * len(self.batches.sizes) == 1
        states = {self._pending_losses[-1]: initial_state if is_one_step else final_state}
        if self.validation_data is not None:
            states[self._val_loss] = final_state
        self.training._states_by_loss = states

    def _run_epochs(self, epoch_count: int) -> Changes:
        """Take the steps, and return the changes that commit these epochs."""
        training, history, optimizer = self.training, self.training.history, self.step.optimizer
        rates, changes = None, []
        if self.schedule is not None:
            epoch_rates = self.schedule.compute_upcoming_rates(epoch_count)
            rates = np.repeat(epoch_rates, len(self.batches.sizes))
            changes = self.schedule._prepare_advance(epoch_count)
        with np.errstate(all="ignore"):  # `_check_finite` reports a non-finite loss.
            step_losses = self._run_steps(epoch_count, rates).reshape(epoch_count, -1)
            epoch_losses = (step_losses * self.batches.fractions).sum(1).tolist()
            self._check_finite(epoch_losses)
            if self.validation_data is not None:
                val_loss = self._compute_validation_loss(*self.validation_data)
                changes.append((self, "_val_loss", val_loss))
        if self.recorder is not None and not self.recorder.records_steps:
            self.recorder.record_step()
        return [
            *changes,
            (optimizer._epoch_count, "payload", optimizer._epoch_count.payload + epoch_count),
            (history, "compiled", not self._is_eager and (history.compiled or not training.epoch)),
            (self, "_pending_losses", epoch_losses),
            (self, "_completed_epochs", training.epoch + epoch_count),
        ]

    def _compute_validation_loss(self, X: Array, y: Array) -> float:
        if not self.step.is_built_in:  # User code may write to its arguments.
            X, y = X.copy(), y.copy()
        return run_in_evaluation_mode(
            self.training.model, lambda: self.step.compute_loss(X, y).item()
        )

    def _check_finite(self, losses: list[float]) -> None:
        name = self.step.find_non_finite_state() if all(map(math.isfinite, losses)) else "loss"
        if name is not None:
            raise FloatingPointError(
                f"the {name} became non-finite in epoch {self.training.epoch + 1}; the model "
                "holds its weights from before that epoch. Lower the learning rate, rescale the "
                "data, or pass clip_norm="
            )

    def _run_steps(self, epoch_count: int, rates: Array | None) -> Array:
        """Return each step's loss. A non-finite loss ends the epoch, leaving NaN for the rest."""
        batches = self.batches
        order = batches.get_row_indices(int(self.step.optimizer._epoch_count.payload), epoch_count)
        if epoch_count > 1:  # `_choose_epoch_count` ensures that they fit in one chunk.
            return self._run_chunk(order, np.tile(batches.sizes, epoch_count), rates)
        losses, start = np.full(len(batches.sizes), np.nan), 0
        while True:
            end = min(start + self._steps_per_chunk, len(losses))
            rows, steps = order[batches.starts[start] : batches.starts[end]], slice(start, end)
            losses[steps] = self._run_chunk(
                rows, batches.sizes[steps], rates if rates is None else rates[steps]
            )
            if end == len(losses) or not math.isfinite(losses[end - 1]):
                return losses
            start = end
            self.progress_bar.refresh()

    def _run_chunk(self, rows: Array, sizes: Array, rates: Array | None) -> Array:
        """Call the runner, and size the next chunk by the elapsed time."""
        start_time = time.perf_counter()
        losses = self.runner.run(rows, sizes, rates)
        if self.recorder is not None and self.recorder.records_steps:
            self.recorder.record_step()
        else:
            elapsed = max(time.perf_counter() - start_time, 1e-6)
            self._steps_per_chunk = max(1, int(len(sizes) * _CHUNK_SECONDS / elapsed))
        return losses

    def _dispatch_callbacks(self) -> None:
        """Append each pending epoch to the history, and call the callbacks after each."""
        training = self.training
        if self.callbacks and training.epoch < self._completed_epochs:
            self._flush_validation_loss()
            for loss in self._pending_losses:
                training.history.loss.append(loss)
                for callback in self.callbacks:
                    callback(training)
        self._flush_history()

    def _flush_validation_loss(self) -> None:
        val_loss = self.training.history.val_loss
        if self.validation_data is not None and len(val_loss) < self._completed_epochs:
            val_loss.append(self._val_loss)

    def _flush_history(self) -> None:
        self._flush_validation_loss()
        if (pending_count := self._completed_epochs - self.training.epoch) > 0:
            self.training.history.loss += self._pending_losses[-pending_count:]
