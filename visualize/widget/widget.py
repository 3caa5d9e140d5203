"""The widget that connects an `Experiment` to its views in the browser.

The browser drives training: it acknowledges each frame, which requests the next. So there is no
training thread, frames never queue up, and closing the view stops the training.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import anywidget
import traitlets

import nn
from autograd.core.arrays import Array
from visualize.plots.geometry import format_coordinate
from visualize.views.explore import explore
from visualize.widget import frames
from visualize.widget.experiment import Experiment
from visualize.widget.settings import SettingChanges, Settings

_FRAME_TIMEOUT_SECONDS = 0.04
_ASSET_DIRECTORY = Path(__file__).parent
_SCRIPT_NAMES = "drawing.js", "network.js", "results.js", "view.js"


class Playground(anywidget.AnyWidget):
    """The widget that `playground` returns.

    Args:
        experiment: The data, the network and the training state to display.

    Attributes:
        playing: Whether training continues frame by frame. Assign it to play or pause.
    """

    # anywidget takes one module, so the scripts are concatenated in dependency order.
    _esm = "\n".join((_ASSET_DIRECTORY / name).read_text("utf-8") for name in _SCRIPT_NAMES)
    _css = (_ASSET_DIRECTORY / "view.css").read_text("utf-8")

    playing = traitlets.Bool(False).tag(sync=True)
    _configuration = traitlets.Dict().tag(sync=True)
    _frame = traitlets.Dict().tag(sync=True)
    _inspection = traitlets.Dict().tag(sync=True)
    _notice = traitlets.Unicode().tag(sync=True)

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._sequence_number = experiment, 0
        self._lock = threading.RLock()  # JupyterLab's messages can arrive while a cell runs.
        super().__init__(
            _configuration=frames.build_configuration(experiment), _frame=self._build_frame()
        )
        self.on_msg(self._handle_message)

    @property
    def model(self) -> nn.Sequential:
        """The current network. A reset creates a new one, and does not modify this one."""
        return self._experiment.model

    @property
    def history(self) -> nn.History:
        """The training and validation loss of each epoch since the last reset."""
        return self._experiment.history

    @property
    def settings(self) -> Settings:
        """The current values of the controls."""
        return self._experiment.settings

    @property
    def data(self) -> tuple[Array, Array]:
        """A copy of `(X, y)`, with the validation rows last."""
        return self._experiment.dataset.X.copy(), self._experiment.dataset.y.copy()

    def configure(self, **settings: Unpack[SettingChanges]) -> None:
        """Set the controls. A change to the data or the network resets the training.

        Args:
            **settings: New values for any of the settings that `playground` takes.
        """
        with self._batch_update():
            model = self.model
            self._experiment.configure(settings)
            self._configuration = frames.build_configuration(self._experiment)
            if self.model is not model:
                self._inspection = {}

    def step(self, epochs: int = 1) -> None:
        """Train the model, and update the views.

        Args:
            epochs: The number of epochs to train for.
        """
        with self._batch_update():
            self._experiment.train(epochs)

    def reset(self) -> None:
        """Pause, and restore the initial weights in a new model."""
        with self._batch_update():
            self._experiment.reset()
            self.playing, self._inspection = False, {}

    @traitlets.observe("playing")
    def _on_playing_changed(self, change: traitlets.Bunch) -> None:
        if change.new:
            with self._batch_update():
                pass  # This sends a frame, which the views acknowledge to request the next.

    def _inspect_row(self, row: int) -> None:
        """Pause, and show the backward pass of data point `row`."""
        with self._batch_update():
            dataset, configuration = self._experiment.dataset, self._configuration
            loss = self._experiment.run_backward_pass(row)
            self.playing = False
            spans = [high - low for low, high in configuration["limits"]]
            point = ", ".join(map(format_coordinate, dataset.X[row], spans, strict=True))
            note = " (its inputs are standardised)" if configuration["is_standardized"] else ""
            class_name = configuration["classes"][dataset.y[row]]
            self._inspection = {
                "row": row,
                "title": f"Backward pass of the point ({point}){note}, {class_name}, "
                f"after {len(self.history.loss):,} epochs: loss {loss:.3g}",
                "markup": explore(loss, start="end")._repr_html_(),
            }

    @contextmanager
    def _batch_update(self) -> Iterator[None]:
        """Send the traits that change in the block as one message, with a new frame."""
        with self._lock, self.hold_sync():
            self._notice = ""
            try:
                yield
            finally:
                self._frame = self._build_frame()

    def _build_frame(self) -> dict[str, object]:
        self._sequence_number += 1
        return frames.build_frame(self._experiment) | {"sequence_number": self._sequence_number}

    def _handle_message(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        try:
            match message:
                # Every view acknowledges every frame. Only the first acknowledgement trains.
                case {"acknowledge": number} if self.playing and number == self._sequence_number:
                    with self._batch_update():
                        self._experiment.train(self.settings.speed, _FRAME_TIMEOUT_SECONDS)
                case {"configure": changes}:
                    self.configure(**changes)
                case {"inspect": row}:
                    self._inspect_row(row)
                case {"command": "step"}:
                    self.playing = False
                    self.step()
                case {"command": "reset"}:
                    self.reset()
        except FloatingPointError:
            self.playing = False
            self._notice = "The loss overflowed. Lower the learning rate, and press Reset."
        except Exception as error:  # Jupyter would only log it, so show it in the widget too.
            self.playing, self._notice = False, f"{type(error).__name__}: {error}"
            raise

    def __repr__(self) -> str:
        return f"Playground({self.settings.data!r}, hidden={list(self.settings.hidden)})"
