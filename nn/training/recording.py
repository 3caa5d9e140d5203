"""`fit(record=...)`: stores the parameters and the layers' gradient norms in `History`."""

import numpy as np

from autograd import Node
from nn.data.batches import BatchSampler
from nn.modules.forward_order import has_sequential_order, sort_layers, trace_first_uses
from nn.modules.module import Module
from nn.optim.clipping import compute_gradient_norm
from nn.scalar import Layer
from nn.training.callbacks import Training

MAX_RECORDED_ELEMENTS = 1 << 28  # 2 GiB of float64.


class HistoryRecorder:
    """Appends to `path` and `gradient_norms` of `training.history`.

    Args:
        training: The state of `fit`.
        batches: Its batches, which determine the number of steps.
        records_steps: Whether the loop records after each step, instead of each epoch.

    Raises:
        ValueError: If the path would exceed `MAX_RECORDED_ELEMENTS`.
    """

    def __init__(self, training: Training, batches: BatchSampler, records_steps: bool) -> None:
        self.records_steps, self._history = records_steps, training.history
        self._parameters = training.model.parameters()
        self._layers = group_parameters_by_layer(training.model)
        record_count = training.epochs * (len(batches.sizes) if records_steps else 1)
        element_count = record_count * sum(parameter.size for parameter in self._parameters)
        if element_count > MAX_RECORDED_ELEMENTS:
            raise ValueError(
                f"record would store {element_count:,} elements, over the limit of "
                f"{MAX_RECORDED_ELEMENTS:,}: train for fewer epochs, or store what you need in a "
                "callback"
            )
        self._first_uses = None
        if not has_sequential_order(training.model):
            batch = training.X[: batches.sizes[0]]
            self._first_uses = trace_first_uses(training.model, batch, training._integer_formats)

    def record_parameters(self) -> None:
        """Append the current parameters to the path."""
        self._history.path.append(np.concatenate([p.payload for p in self._parameters], axis=None))

    def record_step(self) -> None:
        """Append the parameters and the gradient norms of the latest step."""
        self.record_parameters()
        if self._first_uses is not None and not self._history.gradient_norms:
            with_gradients = {parameter for parameter in self._parameters if parameter.has_grad}
            names = sort_layers(self._layers, self._first_uses, with_gradients)
            self._layers = {name: self._layers[name] for name in names}
        for name, parameters in self._layers.items():
            norm = compute_gradient_norm(parameters)
            self._history.gradient_norms.setdefault(name, []).append(norm)

    def __len__(self) -> int:
        return len(self._history.path)

    def truncate(self, length: int) -> None:
        """Keep only the first `length` records, after a rollback."""
        del self._history.path[length:]
        for norms in self._history.gradient_norms.values():
            del norms[length - 1 :]  # The initial record has no gradient.


def group_parameters_by_layer(model: Module) -> dict[str, list[Node]]:
    """Return the parameters of `model`, grouped by the name of the layer that owns them."""
    modules = dict(model.named_modules())
    groups: dict[str, list[Node]] = {}
    for name, parameter in model.named_parameters():
        parts = name.split(".")
        prefixes = (".".join(parts[:length]) for length in range(len(parts)))
        ancestors = [prefix for prefix in prefixes if prefix in modules]
        # The innermost module that contains it, except that neurons count as their layer.
        owner = next((a for a in ancestors if isinstance(modules[a], Layer)), ancestors[-1])
        groups.setdefault(owner or type(model).__name__, []).append(parameter)
    return groups
