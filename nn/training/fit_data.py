"""Converts the data arguments of `fit` to training and validation arrays."""

import numpy as np

from autograd.core.arrays import Array
from autograd.core.operands import ArrayLike
from nn.data.inputs import InputReader, get_target_names
from nn.data.tabular import get_column_names, read_table, reorder_columns
from nn.modules.module import Module
from nn.training.callbacks import Loss
from nn.training.train_step import is_built_in_loss

# Inputs and targets, with equal row counts.
type Dataset = tuple[Array, Array]


def choose_target_names(model: Module, y: object) -> tuple[str, ...] | None:
    """Return the column names that `y` is matched by: those of `model`, if they still apply."""
    stored, given = get_target_names(model), get_column_names(y, "y")
    if stored is None or given is None:
        return stored or given
    # One column cannot be out of order, and another column count means another output layer.
    return stored if len(stored) == len(given) > 1 else given


def read_datasets(
    inputs: InputReader,
    target_names: tuple[str, ...] | None,
    loss: Loss,
    X: ArrayLike,
    y: ArrayLike,
    validation: tuple[ArrayLike, ArrayLike] | float | None,
) -> tuple[Dataset, Dataset | None]:
    """Return the training set, and the validation set if `validation` is given.

    `inputs` describes what the model accepts, and `target_names` orders the columns of `y`. The
    other arguments are those of `fit`.
    """
    features, targets = _read_dataset(inputs, loss, X, reorder_columns(y, target_names, "y"), "")
    if validation is None:
        return (features, targets), None
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        train, val = _split_indices(len(features), validation)
        return (features[train], targets[train]), (features[val], targets[val])
    val_y = reorder_columns(validation[1], target_names, "validation y")
    val_features, val_targets = _read_dataset(inputs, loss, validation[0], val_y, "validation ")
    if val_features.shape[1:] != features.shape[1:]:
        raise ValueError(
            f"validation X has shape {val_features.shape}, but X has shape {features.shape}: "
            "give both the same columns"
        )
    return (features, targets), (val_features, val_targets)


def _read_dataset(inputs: InputReader, loss: Loss, X: object, y: object, prefix: str) -> Dataset:
    features = inputs.read(X, f"{prefix}X")
    targets = read_table(y, f"{prefix}y", None)
    # A user's loss may use its targets as indices, so for it integers stay integers.
    if is_built_in_loss(loss) or targets.dtype.kind not in "iu":
        targets = read_table(targets, f"{prefix}y", inputs.working_dtype)
    else:
        targets = targets.astype(np.intp)
    if len(features) != len(targets):
        raise ValueError(
            f"{prefix}X has {len(features)} rows, but {prefix}y has {len(targets)}: "
            "give one target for each row"
        )
    if not len(features):
        raise ValueError(f"{prefix}X has no rows: pass at least one")
    return features, targets


def _split_indices(row_count: int, fraction: object) -> tuple[Array, Array]:
    """Return the sorted indices of the training rows and of the validation rows."""
    if not isinstance(fraction, float | np.floating) or not 0 < fraction < 1:
        raise ValueError(
            f"validation must be (X, y) or a fraction between 0 and 1, got {fraction!r:.60}"
        )
    val_count = max(1, round(row_count * float(fraction)))
    if val_count >= row_count:
        raise ValueError(
            f"validation={fraction} leaves none of the {row_count} rows to train on: "
            "lower it, or pass more rows"
        )
    # The split ignores `seed`. Otherwise a second call could train on the first's validation rows.
    order = np.random.default_rng(0).permutation(row_count)
    return np.sort(order[val_count:]), np.sort(order[:val_count])
