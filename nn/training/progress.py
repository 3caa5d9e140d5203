"""The progress bar of `fit`."""

import math
import sys
import time
from typing import Literal, NoReturn

lazy from tqdm.auto import tqdm

from autograd.core.forking import make_fork_safe_lock
from nn.training.callbacks import Training

_DELAY_SECONDS = 0.5
# tqdm and its lazy import take locks, which a forked child must not inherit locked.
_TQDM_LOCK = make_fork_safe_lock()


class ProgressBar:
    """A tqdm bar for `training`, shown after a delay, or immediately if `mode` is "always"."""

    def __init__(self, training: Training, mode: bool | Literal["always"]) -> None:
        delays: dict[bool | str, float] = {True: _DELAY_SECONDS, False: math.inf, "always": 0}
        self._training, self._show_time = training, time.monotonic() + delays[mode]
        self._bar: tqdm[NoReturn] | None = None

    def refresh(self) -> None:
        """Show the current epoch and losses, once the delay has elapsed."""
        # `sys.stderr` is None in a process without a console, such as pythonw.
        if self._bar is None and (time.monotonic() < self._show_time or sys.stderr is None):
            return
        with _TQDM_LOCK:
            self._update_bar()

    def _update_bar(self) -> None:
        training = self._training
        curves = {"loss": training.history.loss, "val_loss": training.history.val_loss}
        latest = {name: curve[-1] for name, curve in curves.items() if curve}
        if self._bar is None:
            self._bar = tqdm(
                total=training.epochs,
                initial=training.epoch,
                unit="epoch",
                miniters=0,
                postfix=latest,
            )
        self._bar.set_postfix(latest, refresh=False)
        self._bar.update(training.epoch - self._bar.n)

    def close(self) -> None:
        """Close the bar, if it was shown."""
        if self._bar is not None:
            if self._training.stopped:  # A notebook would colour a bar that ends early in red.
                self._bar.total = self._bar.n
            with _TQDM_LOCK:
                self._bar.close()
