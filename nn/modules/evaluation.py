"""Runs a model's forward pass on rows of data."""

from collections.abc import Callable
from contextvars import copy_context
from functools import cached_property
from typing import Any

import numpy as np

from autograd import Node, Tensor, Value, no_grad, stack
from autograd.core.arrays import Array
from autograd.core.operands import as_operand
from autograd.ops.shapes import to_weak_scalar
from nn.core.protocols import ModuleLike
from nn.core.provenance import is_built_in
from nn.core.state import apply_changes, take_snapshot
from nn.data.inputs import InputReader, IntegerFormat
from nn.modules.modes import (
    EVALUATION_CONTEXT,
    EvaluationContext,
    ModeMixin,
    get_train_override,
    set_mode,
)

# Under a trace, a tracer stands in for the array.
type Batch = Array | Tensor

# `predict` chooses the chunk size so that the widest layer's output has about this many elements.
_ELEMENTS_PER_CHUNK = 1 << 17
_MIN_CHUNK_SIZE = 1024


def predict(model: ModuleLike, X: object) -> Array:
    """Validate `X`, and return the outputs of `model` for it. This implements `Module.predict`."""
    reader = InputReader(model)
    rows, is_one_sample = reader.read_for_prediction(X)
    if reader.reaches_user_code:  # It may mutate its argument, which can be the caller's array.
        rows = rows.copy()
    outputs = predict_in_chunks(model, rows, integer_formats=reader.integer_formats)
    return outputs[0] if is_one_sample else outputs


def predict_in_chunks(
    model: ModuleLike,
    rows: Array,
    wrap: Callable[[Array], Batch] = np.asarray,
    integer_formats: tuple[IntegerFormat, ...] = (),
) -> Array:
    """Return the outputs of `model`, computed in chunks so that activations stay in the cache.

    Args:
        model: The model, which runs in evaluation mode.
        rows: Validated inputs.
        wrap: Converts each chunk before the model receives it.
        integer_formats: The formats to try if the model rejects floats.
    """
    forward, size = ForwardPass(model, integer_formats), _choose_chunk_size(model, len(rows))

    def predict_chunk(start: int) -> Array:
        output = as_operand(forward(wrap(rows[start : start + size])))
        chunk: Array = output.get_state().payload if isinstance(output, Node) else output
        return chunk

    starts = range(0, len(rows) or 1, size)
    chunks = run_in_evaluation_mode(model, lambda: [predict_chunk(start) for start in starts])
    return np.array(chunks[0]) if len(chunks) == 1 else np.concatenate(chunks)


def _choose_chunk_size(model: ModuleLike, row_count: int) -> int:
    if row_count <= _MIN_CHUNK_SIZE:
        return _MIN_CHUNK_SIZE
    modules = [module for _, module in model.named_modules()]
    if not all(is_built_in(module) and not module._mixes_samples() for module in modules):
        return row_count
    max_width = max(getattr(module, "nout", 1) for module in modules)
    return max(_MIN_CHUNK_SIZE, _ELEMENTS_PER_CHUNK // max_width)


def run_in_evaluation_mode[T](model: ModuleLike, function: Callable[[], T]) -> T:
    """Return `function()`, called under `no_grad` with `model` in evaluation mode."""
    evaluation, context = EvaluationContext(), copy_context()
    # The copy is discarded, so an interrupt cannot leave the variable set.
    context.run(EVALUATION_CONTEXT.set, evaluation)

    def run_function() -> T:
        with no_grad():
            if not (overrides := _find_train_overrides(model)):
                return function()
            assert isinstance(model, ModeMixin)
            evaluation.is_capturing = True
            try:
                set_mode(model, False)
                return function()
            finally:  # An override may have changed more than the flags.
                for train, mode in overrides:
                    train(mode)

    try:
        return context.run(run_function)
    finally:
        evaluation.is_active = False


def _find_train_overrides(model: ModuleLike) -> list[tuple[Callable[[bool], object], bool]]:
    """Return each override of `train` in `model`, with the current mode of its module."""
    if not ModeMixin._any_subclass_overrides_train:  # Traversal would slow `predict` on one row.
        return []
    return [
        (train, module._training)
        for _, module in model.named_modules()
        if isinstance(module, ModeMixin) and (train := get_train_override(module))
    ]


def is_per_sample_model(model: ModuleLike) -> bool:
    """Return whether `model` is a user-defined network of `Value`s, which takes single samples."""
    if is_built_in(model):
        return False
    parameters = model.parameters()
    return bool(parameters) and all(isinstance(p, Value) for p in parameters)


def forward_batch(model: ModuleLike, batch: Batch, is_per_sample: bool) -> Any:
    """Return `model(batch)`, or if `is_per_sample` the stacked outputs for each row as a list."""
    if not is_per_sample:
        return model(batch)
    outputs = stack([model(_convert_row(row)) for row in batch])
    return outputs[:, None] if outputs.ndim == 1 else outputs


def _convert_row(row: Batch | np.generic) -> object:
    if isinstance(row, np.ndarray | np.generic):
        return row.tolist()
    return list(map(to_weak_scalar, row))


class ForwardPass:
    """Calls `model` on float batches, or in one of `integer_formats` if it rejects floats.

    Floats come first because integer arithmetic overflows and truncates without an error, whereas
    a float that is used as an index raises one.
    """

    def __init__(self, model: ModuleLike, integer_formats: tuple[IntegerFormat, ...] = ()) -> None:
        self._model, self._is_per_sample = model, is_per_sample_model(model)
        self._untried_formats = integer_formats
        self._format: IntegerFormat | None = None

    def __call__(self, batch: Any) -> Any:
        """Return the model's output for `batch`: an array, a node or a tracer."""
        if self._untried_formats and isinstance(batch, np.ndarray):
            return self._run_and_select_format(batch)
        return self._run_in_format(batch, self._format)

    def _run_in_format(self, batch: Array, integer_format: IntegerFormat | None) -> object:
        converted = batch if integer_format is None else integer_format.convert(batch)
        return forward_batch(self._model, converted, self._is_per_sample)

    def _run_and_select_format(self, batch: Array) -> object:
        errors = []
        for candidate in None, *self._untried_formats:
            previous_state = take_snapshot(self._mutable_nodes)
            try:
                output = self._run_in_format(batch, candidate)
            except (IndexError, TypeError) as error:
                errors.append(error)
                apply_changes(previous_state)
                continue
            if candidate is not None:
                self._format, self._untried_formats = candidate, ()
            return output
        raise errors[1]  # The error that `model(X)` raises for the caller's original format.

    @cached_property
    def _mutable_nodes(self) -> list[Node]:
        return list_mutable_nodes(self._model)


def list_mutable_nodes(model: ModuleLike) -> list[Node]:
    """Return the nodes that `forward` may update: parameters, buffers and random counters."""
    counters = [stream.count for stream in model._get_random_streams().values()]
    return [*model._get_state_nodes().values(), *counters]
