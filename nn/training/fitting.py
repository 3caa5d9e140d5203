"""`fit`: validates its arguments, then runs the training loop."""

import inspect
import secrets
from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Literal

import numpy as np

from autograd import Node
from autograd.core.mode import override_mode
from autograd.core.operands import ArrayLike
from autograd.graph.random_stream import RandomStream
from nn.core.arguments import check_bool, check_integer, check_positive, check_positive_integer
from nn.core.fit_records import History
from nn.core.provenance import is_built_in
from nn.core.state import Changes, apply_changes
from nn.data.batches import BatchSampler
from nn.data.inputs import InputReader
from nn.data.tabular import check_table_node, get_column_names
from nn.losses.output_kinds import get_output_kind
from nn.modules.modes import EVALUATION_CONTEXT, set_mode
from nn.modules.module import Module
from nn.modules.norms import BatchNorm1d
from nn.optim.optimizer import Optimizer
from nn.optim.schedules import Schedule
from nn.training.callbacks import Loss, Training
from nn.training.fit_data import choose_target_names, read_datasets
from nn.training.loop import TrainingLoop
from nn.training.optimizer_selection import select_optimizer
from nn.training.progress import ProgressBar
from nn.training.recording import HistoryRecorder


def fit(
    model: Module,
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: Loss,
    optimizer: Optimizer | None = None,
    epochs: int,
    batch_size: int | None = 32,
    shuffle: bool = True,
    seed: int | None = None,
    validation: tuple[ArrayLike, ArrayLike] | float | None = None,
    callbacks: Callable[[Training], object] | Iterable[Callable[[Training], object]] = (),
    progress: bool | Literal["always"] = True,
    compile: bool | Literal["auto"] = "auto",
    schedule: Schedule | None = None,
    clip_norm: float | None = None,
    record: bool | Literal["steps"] = False,
) -> History:
    """Train a model on the rows of `X` and `y`. A second call resumes where the first ended.

    Args:
        model: The module to train, in place.
        X: The inputs, one row per sample: a list, an array or a DataFrame.
        y: The targets, one per row of `X`.
        loss: A function of `(prediction, target)`, such as `nn.cross_entropy`.
        optimizer: By default Adam with `lr=0.01`, which the model keeps between calls.
        epochs: The number of epochs to run in this call.
        batch_size: The number of rows per step, or None for all of them.
        shuffle: Whether to permute the rows in each epoch.
        seed: Seeds the shuffling and the random layers, in this call and in later ones.
        validation: `(X, y)`, or the fraction of rows to hold out, which are the same in every call.
        callbacks: Functions of a `Training`, called after each epoch.
        progress: Whether to show a progress bar after half a second. "always" shows it at once.
        compile: Whether to compile the step. "auto" does if the model, loss and optimiser are all
            built in.
        schedule: A learning-rate schedule to step after each epoch. It supplies `optimizer`.
        clip_norm: The maximum norm of the gradient.
        record: Whether to store the parameters and each layer's gradient norm after each epoch.
            "steps" stores them after each step.

    Returns:
        The `History` of this call, which is also `model.last_history`.

    Raises:
        TypeError, ValueError: If an argument or the data is invalid.
        FloatingPointError: If the loss, a weight or a moment becomes non-finite. That epoch is
            rolled back.
    """
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    _check_arguments(model, loss, callbacks)
    uses_default = optimizer is None and schedule is None
    optimizer = select_optimizer(model, loss, optimizer, schedule)
    uses_default = uses_default or optimizer is model._default_optimizer
    for name, data in ("X", X), ("y", y):
        if isinstance(data, Node):
            check_table_node(data, name, set(optimizer.parameters))
    inputs = InputReader(model)
    inputs.names = inputs.names or get_column_names(X)
    target_names = choose_target_names(model, y)
    training_data, validation_data = read_datasets(inputs, target_names, loss, X, y, validation)
    features, targets = training_data
    if not all(map(is_built_in, callbacks)):  # They may write to `training.X` and `training.y`.
        features, targets = features.copy(), targets.copy()
    shuffle_key, seed_changes = _prepare_seeding(model, optimizer, seed)

    modules, row_count = Module.modules(model), len(features)
    size = row_count if batch_size is None else check_positive_integer(batch_size, "batch_size")
    min_size = 2 if any(isinstance(module, BatchNorm1d) for module in modules) else 1
    batches = BatchSampler(row_count, size, check_bool(shuffle, "shuffle"), shuffle_key, min_size)
    seed_changes.append((optimizer._shuffle_key, "data", batches.key))
    training = Training(
        model, optimizer, loss, features, targets, check_integer(epochs, "epochs"), History()
    )
    training._integer_formats = inputs.integer_formats
    record = _check_flag_or_keyword(record, "record", "steps")
    loop = TrainingLoop(
        training,
        batches,
        validation_data,
        callbacks,
        schedule,
        clip_norm=None if clip_norm is None else check_positive(clip_norm, "clip_norm"),
        compile=_check_flag_or_keyword(compile, "compile", "auto"),
        recorder=HistoryRecorder(training, batches, record == "steps") if record else None,
        progress_bar=ProgressBar(training, _check_flag_or_keyword(progress, "progress", "always")),
    )

    previous_modes: Changes = [(module, "_training", module._training) for module in modules]
    initial_step_count = optimizer._step_count.data
    # It is set before the first step, since a callback may predict or save.
    metadata: Changes = [
        (model, "_feature_names", inputs.names),
        (model, "_target_names", target_names),
        (model, "_output_kind", get_output_kind(loss)),
    ]
    previous_metadata: Changes = [(model, name, getattr(model, name)) for _, name, _ in metadata]
    if uses_default:
        metadata += [(model, "_default_optimizer", optimizer), (model, "_optimized_payloads", None)]
    try:
        apply_changes([*seed_changes, *metadata, (model, "last_history", training.history)])
        # The context is discarded, so no change to a context variable can outlive the call.
        copy_context().run(_run_in_training_mode, model, loop)
    finally:
        apply_changes(previous_modes)
        if optimizer._step_count.data == initial_step_count:
            apply_changes(previous_metadata)
        else:  # A callback may have replaced the loss.
            model._output_kind = get_output_kind(training.loss)
        if uses_default:
            model._optimized_payloads = tuple(p.payload for p in model.parameters())
    return training.history


def _run_in_training_mode(model: Module, loop: TrainingLoop) -> None:
    EVALUATION_CONTEXT.set(None)
    was_training = model._training
    try:
        set_mode(model, True)
        with override_mode(grad_enabled=True):
            loop.run()
    finally:
        if not was_training:  # An override of `train` may have changed more than the flags.
            set_mode(model, False)


def _check_flag_or_keyword[K: str](value: bool | K, name: str, keyword: K) -> bool | K:
    if value not in (True, False, keyword):
        raise ValueError(f"{name} must be True, False or {keyword!r}, got {value!r:.60}")
    return keyword if value == keyword else bool(value)


def _check_arguments(model: object, loss: object, callbacks: Iterable[object]) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module, got {model!r:.60}")
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as nn.mse_loss, got {loss!r:.60}")
    for name in "parameters", "named_parameters", "named_modules":
        if not inspect.isroutine(getattr(model, name)):
            raise TypeError(
                f"the attribute {type(model).__name__}.{name} hides the method Module.{name}, "
                "which fit calls: rename the attribute"
            )
    for callback in callbacks:
        if not callable(callback):
            hint = ": pass it as schedule=" if isinstance(callback, Schedule) else ""
            raise TypeError(f"each of callbacks must be a function, got {callback!r:.60}{hint}")
        if isinstance(callback, type):
            name = callback.__name__
            raise TypeError(f"each of callbacks must be an instance, got {name}: pass {name}()")


def _prepare_seeding(model: Module, optimizer: Optimizer, seed: int | None) -> tuple[int, Changes]:
    """Return the shuffle key, and the changes that seed the model's random streams."""
    if seed is None:
        return int(optimizer._shuffle_key.data) or secrets.randbits(62), []
    rng = np.random.default_rng(seed)
    shuffle_key = int(rng.integers(1 << 62))
    changes: Changes = []
    for stream in model._get_random_streams().values():
        changes += [(stream.key, "data", RandomStream(rng).key.data), (stream, "is_seeded", True)]
        if not optimizer._step_count.data:  # A new run does not depend on earlier samples.
            changes.append((stream.count, "data", 0))
    return shuffle_key, changes
