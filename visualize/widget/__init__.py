"""The playground: an interactive notebook widget. anywidget is imported on first use."""

from typing import Unpack

from visualize.plots.protocols import TableLike
from visualize.widget.experiment import Experiment, prepare_data
from visualize.widget.settings import SettingChanges
lazy from visualize.widget.widget import Playground

__all__ = ["playground", "prepare_data"]


def playground(
    X: TableLike | None = None, y: TableLike | None = None, **settings: Unpack[SettingChanges]
) -> Playground:
    """Open a widget that trains a small classifier, on a built-in data set or on `X` and `y`.

    Args:
        X: Your own inputs, with two columns and up to 100,000 rows.
        y: The class of each row of `X`, with 2 to 10 classes.
        **settings: The initial values of the controls: `data`, `noise`, `hidden`, `activation`,
            `optimizer`, `lr`, `weight_decay`, `batch_size`, `speed` and `seed`.

    Returns:
        The widget. Its `.model` is the network that it trains.

    Raises:
        ImportError: If anywidget is not installed.
        ValueError: If the data or a setting is invalid.
    """
    try:
        widget_class = Playground  # The first use of a lazy import loads it.
    except ImportError as error:
        raise ImportError(
            'playground requires anywidget: run `pip install ".[playground]"` in the chainrule '
            "directory, or `pip install anywidget`"
        ) from error
    return widget_class(Experiment(X, y, settings))
