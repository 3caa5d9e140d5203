"""The playground's data, network and training, independent of the widget."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

import nn
from autograd import Node, Tensor, Value
from autograd.core.arrays import Array
from autograd.core.mode import override_mode
from nn.core.state import apply_changes, take_snapshot
from nn.data.tabular import get_column_names
from nn.losses.output_kinds import get_output_kind
from nn.modules.introspection import get_state_nodes, set_feature_names, set_output_kind
from visualize.plots.inputs import check_lengths, format_subscript, read_features
from visualize.plots.labels import encode_labels
from visualize.plots.protocols import TableLike
from visualize.widget.settings import (
    DATASETS,
    OPTIMIZERS,
    SAMPLE_COUNT,
    USER_DATA,
    SettingChanges,
    Settings,
)

MAX_ROWS, MAX_CLASSES = 100_000, 10
_MIN_ROWS_TO_SPLIT = 20

type Split = tuple[Array, Array]


@dataclass
class Dataset:
    """Two-column inputs `X` and class indices `y`, with the names of the columns and classes."""

    X: Array
    y: Array
    columns: list[str]
    classes: list[object]

    @property
    def training_row_count(self) -> int:
        """The number of leading rows that are for training. The last quarter is for validation."""
        return len(self.X) - len(self.X) // 4 * (len(self.X) >= _MIN_ROWS_TO_SPLIT)

    def split_rows(self) -> tuple[Split, Split | None]:
        """Return the training split, and the validation split if there is one."""
        count = self.training_row_count
        validation = (self.X[count:], self.y[count:]) if count < len(self.X) else None
        return (self.X[:count], self.y[:count]), validation


@dataclass
class Phase:
    """Consecutive epochs with the same optimiser instance and the same training settings."""

    settings: Settings
    optimizer_id: int
    epochs: int = field(default=0, compare=False)


def generate_dataset(name: str, noise: float | None = None) -> Dataset:
    """Return the built-in data set `name`, with `noise` or else its default noise."""
    generator = DATASETS[name]
    X, y = generator.function(
        SAMPLE_COUNT, generator.noise if noise is None else noise, **generator.options
    )
    return Dataset(X, y, ["x₁", "x₂"], np.unique(y).tolist())


def _read_user_dataset(X: object, y: object) -> Dataset:
    if X is None or y is None:
        raise TypeError("pass both X and y for your own data, or data= for a built-in data set")
    (points, columns), labels = read_features(None, X), encode_labels(y)
    check_lengths(points, labels.codes)
    if points.shape[1:] != (2,):
        raise ValueError(f"playground expected X of shape (N, 2), got {points.shape}")
    class_count = len(np.unique(labels.codes))
    if class_count > 1:  # One-hot rows may leave a column unused, and it still gets an output.
        class_count = len(labels.classes)
    if len(points) > MAX_ROWS or not 2 <= class_count <= MAX_CLASSES:
        raise ValueError(
            f"playground supports up to {MAX_ROWS:,} rows in 2 to {MAX_CLASSES} classes, "
            f"got {len(points):,} rows in {class_count}"
        )
    # Shuffle and stratify: spread each class evenly, so both splits keep the class proportions.
    order = np.random.default_rng(0).permutation(len(points))
    quantiles = np.empty(len(points))
    for code in range(len(labels.classes)):
        rows = order[labels.codes[order] == code]
        quantiles[rows] = np.linspace(0, 1, len(rows), endpoint=False)
    order = np.argsort(quantiles, kind="stable")
    return Dataset(points[order], labels.codes[order], columns, labels.classes)


class Standardize(nn.Module):
    """A layer that standardises each column, so that the model takes data in its original units.

    Args:
        X: The rows that determine the mean and the standard deviation.
    """

    nin = 2

    def __init__(self, X: Array) -> None:
        self.mean = nn.Buffer(X.mean(0), "mean")
        self.deviation = nn.Buffer(np.where(np.ptp(X, 0) > 0, X.std(0), 1.0), "deviation")

    def forward(self, x: Tensor | Array) -> Node:
        """Return `x` minus the mean, over the standard deviation."""
        standardized: Node = (x - self.mean) / self.deviation
        return standardized


def prepare_data(X: TableLike, y: TableLike) -> tuple[Standardize, Split, Split | None]:
    """Shuffle, split and encode the data as `playground(X, y)` does.

    Args:
        X: The inputs, with two columns.
        y: The class of each row.

    Returns:
        The model's first layer, the training `(X, y)`, and the validation `(X, y)`, which is None
        for fewer than 20 rows.
    """
    training, validation = _read_user_dataset(X, y).split_rows()
    standardize = Standardize(training[0])
    set_feature_names(standardize, get_column_names(X))
    return standardize, training, validation


class Experiment:
    """A data set, a network and its training history, as determined by `Settings`.

    Args:
        X: The user's inputs, or None for a built-in data set.
        y: The user's labels, or None.
        settings: The settings that differ from the defaults.
    """

    def __init__(self, X: object, y: object, settings: SettingChanges) -> None:
        self.user_dataset = None if X is None and y is None else _read_user_dataset(X, y)
        self._columns = get_column_names(X)
        self._optimizer_id = 0
        self.settings = Settings(data=USER_DATA) if self.user_dataset else Settings()
        self.settings = self._merge_settings(settings)
        self.reset()

    def _merge_settings(self, changes: SettingChanges) -> Settings:
        for name in changes.keys() - vars(self.settings).keys():
            raise TypeError(f"unknown setting {name!r}: expected one of {[*vars(self.settings)]}")
        if changes.get("data", self.settings.data) != self.settings.data:
            changes = {"noise": None, **changes}
        settings = replace(self.settings, **changes)
        if settings.data == USER_DATA and self.user_dataset is None:
            raise ValueError(
                f"data={USER_DATA!r} requires your own data: pass X and y to playground"
            )
        return settings

    def configure(self, changes: SettingChanges) -> None:
        """Apply `changes`. Those to the data or the network reset the training."""
        previous, self.settings = self.settings, self._merge_settings(changes)
        changed = {
            name
            for name in vars(previous)
            if getattr(previous, name) != getattr(self.settings, name)
        }
        if changed & {"data", "noise", "hidden", "activation", "seed"}:
            self.reset()
        elif "optimizer" in changed:
            self._create_optimizer()
        self.optimizer.lr = self.settings.lr
        self.optimizer.weight_decay = self.settings.weight_decay

    def reset(self) -> None:
        """Create the data set, the network and the optimiser from the current settings."""
        settings = self.settings
        user_dataset = self.user_dataset if settings.data == USER_DATA else None
        self.dataset = dataset = user_dataset or generate_dataset(settings.data, settings.noise)
        is_binary = len(dataset.classes) == 2
        self.loss = nn.binary_cross_entropy_with_logits if is_binary else nn.cross_entropy
        self.layer_sizes = [*settings.hidden, 1 if is_binary else len(dataset.classes)]
        self.network = nn.MLP(2, self.layer_sizes, settings.activation, seed=settings.seed)
        self.scaler = (
            Standardize(dataset.X[: dataset.training_row_count]) if user_dataset else nn.Identity()
        )
        self.model = nn.Sequential(self.scaler, *self.network) if user_dataset else self.network
        set_feature_names(self.model, self._columns if user_dataset else None)
        set_output_kind(self.model, get_output_kind(self.loss))  # Also before the first epoch.
        self.history = self.model.last_history = nn.History()
        self._phases: list[Phase] = []
        self._weight_snapshot, self._was_modified = (
            take_snapshot(get_state_nodes(self.model).values()),
            False,
        )
        self._create_optimizer()

    def _create_optimizer(self) -> None:
        optimizer_class, options = OPTIMIZERS[self.settings.optimizer]
        self._optimizer_id += 1
        self.optimizer: nn.Optimizer = optimizer_class(
            self.model.parameters(),
            self.settings.lr,
            weight_decay=self.settings.weight_decay,
            **options,
        )

    def list_phases(self) -> list[Phase]:
        """Return the phases since the reset. The last has the current settings, even if unused."""
        current = Phase(replace(self.settings, speed=1), self._optimizer_id)
        return self._phases if self._phases[-1:] == [current] else [*self._phases, current]

    def is_modified(self) -> bool:
        """Return whether code outside the playground has changed the weights since the reset."""
        return self._was_modified or not all(
            np.array_equal(node.payload, saved, equal_nan=True)
            for node, _, saved in self._weight_snapshot
        )

    def train(self, epochs: int, timeout: float = math.inf) -> None:
        """Train for `epochs`, but start no further epoch after `timeout` seconds."""
        rows, validation = self.dataset.split_rows()
        deadline = time.monotonic() + timeout
        phases, self._was_modified = self.list_phases(), self.is_modified()
        weights = list(get_state_nodes(self.model).values())
        state = [*weights, *self.optimizer.get_state_nodes().values()]
        checkpoint = take_snapshot(state)

        def record_epoch(training: nn.Training) -> None:
            nonlocal checkpoint
            checkpoint = take_snapshot(state)
            self._phases = phases
            phases[-1].epochs += 1
            self.history.loss += training.history.loss[-1:]
            self.history.val_loss += training.history.val_loss[-1:]
            if time.monotonic() > deadline:
                training.stop()

        try:
            nn.fit(
                self.model, *rows, loss=self.loss, optimizer=self.optimizer, epochs=epochs,
                batch_size=self.settings.batch_size, seed=self.settings.seed,
                validation=validation, callbacks=[record_epoch],
                progress=False, compile=False,  # Compiling would take longer than a frame.
            )  # fmt: skip
        except BaseException:
            apply_changes(checkpoint)  # The script cannot reproduce part of an interrupted epoch.
            raise
        finally:
            self.model.last_history, self._weight_snapshot = self.history, take_snapshot(weights)

    def run_backward_pass(self, row: int) -> Node:
        """Return the loss of `row`, after `backward`, on a scalar copy of the network."""
        inputs = self.scaler.predict(self.dataset.X[row : row + 1])[0]
        with override_mode(grad_enabled=True):
            x = [Value(value, f"x{format_subscript(i + 1)}") for i, value in enumerate(inputs)]
            output = nn.scalar.MLP.from_tensor(self.network)(x)
            if isinstance(output, Value):
                output.named("logit")
            loss: Node = self.loss(output, self.dataset.y[row]).named("loss")
            loss.backward()
        return loss
