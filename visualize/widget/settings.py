"""The playground's settings, and the choices that its controls offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import nn
from autograd.core.arrays import Array
from nn.core.arguments import check_integer, check_non_negative, check_positive_integer

MAX_LAYERS, MAX_UNITS = 5, 16
SAMPLE_COUNT = 200
USER_DATA = "your data"


@dataclass(frozen=True)
class DatasetGenerator:
    """A function from `nn.datasets`, with its default noise and its other keyword arguments."""

    function: Callable[..., tuple[Array, Array]]
    noise: float
    options: dict[str, float] = field(default_factory=dict)


DATASETS = {
    "circles": DatasetGenerator(nn.datasets.circles, 0.08),
    "moons": DatasetGenerator(nn.datasets.moons, 0.12),
    "xor": DatasetGenerator(nn.datasets.xor, 0.14),
    "blobs": DatasetGenerator(nn.datasets.blobs, 0.4),
    "spirals": DatasetGenerator(nn.datasets.spirals, 0.03, {"turns": 1.5}),
    "three spirals": DatasetGenerator(nn.datasets.spirals, 0.03, {"classes": 3}),
}
OPTIMIZERS: dict[str, tuple[Callable[..., nn.Optimizer], dict[str, float]]] = {
    "sgd": (nn.SGD, {}),
    "momentum": (nn.SGD, {"momentum": 0.9}),
    "adagrad": (nn.Adagrad, {}),
    "rmsprop": (nn.RMSprop, {}),
    "adam": (nn.Adam, {}),
}
# The entries of each menu. From Python, a numeric setting accepts other values too.
CHOICES: dict[str, list[str | float | None]] = {
    "activation": ["tanh", "relu", "leaky_relu", "sigmoid", "gelu", "identity"],
    "optimizer": [*OPTIMIZERS],
    "lr": [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10],
    "weight_decay": [0, 0.0001, 0.001, 0.01, 0.1],
    "batch_size": [1, 4, 16, 32, 64, None],
    "speed": [1, 3, 10, 30],
}

# Each validator returns a Python number, since NumPy scalars are not JSON-serialisable.
_VALIDATORS: dict[str, Callable[[object, str], float]] = {
    "noise": check_non_negative,
    "lr": check_non_negative,
    "weight_decay": check_non_negative,
    "batch_size": check_positive_integer,
    "speed": check_positive_integer,
    "seed": check_integer,
}


class SettingChanges(TypedDict, total=False):
    """The keyword arguments of `playground` and `configure`. `Settings` describes them."""

    data: str
    noise: float | None
    hidden: Sequence[int]
    activation: str
    optimizer: str
    lr: float
    weight_decay: float
    batch_size: int | None
    speed: int
    seed: int


@dataclass(frozen=True)
class Settings:
    """The validated values of the playground's controls.

    Attributes:
        data: The name of the data set.
        noise: The standard deviation of its noise, or None for the data set's default.
        hidden: The number of units in each hidden layer.
        activation: The name of the activation function.
        optimizer: The name of the optimiser.
        lr: The learning rate.
        weight_decay: The optimiser's weight decay.
        batch_size: The number of rows per step, or None for all rows.
        speed: The maximum number of epochs per frame.
        seed: The seed of the initial weights and of the shuffling.
    """

    data: str = "circles"
    noise: float | None = None
    hidden: Sequence[int] = (6, 4)
    activation: str = "tanh"
    optimizer: str = "adam"
    lr: float = 0.01
    weight_decay: float = 0.0
    batch_size: int | None = 32
    speed: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        choices = CHOICES | {"data": [*DATASETS, USER_DATA]}
        for name in "data", "activation", "optimizer":
            if (value := getattr(self, name)) not in choices[name]:
                raise ValueError(f"{name} must be one of {choices[name]}, got {value!r:.60}")
        for name, validate in _VALIDATORS.items():
            value = getattr(self, name)
            if value is not None or name not in ("noise", "batch_size"):
                object.__setattr__(self, name, validate(value, name))
        if (
            not isinstance(self.hidden, list | tuple)
            or len(self.hidden) > MAX_LAYERS
            or any(size not in range(1, MAX_UNITS + 1) for size in self.hidden)
        ):
            raise ValueError(
                f"hidden must list up to {MAX_LAYERS} layers of 1 to {MAX_UNITS} units, such as "
                f"[8, 8], got {self.hidden!r:.60}: for a larger network use fit with LivePlot"
            )
        object.__setattr__(self, "hidden", tuple(map(int, self.hidden)))
