"""`Sequential`, the container that chains modules."""

from collections.abc import Iterator
from typing import Any, Self

from nn.modules.module import Module


class Sequential(Module):
    """Applies modules in order. It supports `len`, iteration, indexing and slicing.

    Args:
        *modules: The layers, one per argument. Wrap a function in `Lambda`.

    Raises:
        TypeError: An argument is not a `Module`.
    """

    def __init__(self, *modules: Module) -> None:
        self.layers: list[Module] = []
        for module in modules:
            self.append(module)

    def append(self, module: Module) -> Self:
        """Add `module` as the last layer, and return this container."""
        self.layers.append(_check_module(module))
        vars(self).pop("_output_kind", None)  # It described the previous last layer.
        return self

    def forward(self, x: object) -> Any:
        """Pass `x` through each layer, and return the output of the last."""
        for layer in self.layers:
            x = layer(x)
        return x

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, index: int | slice) -> Any:
        """Return the layer at `index`, or for a slice a `Sequential` that shares those layers."""
        selected = self.layers[index]
        if not isinstance(selected, list):
            return selected
        result = Sequential(*selected)
        if selected and selected[0] is self.layers[0]:  # It has the same inputs.
            result._feature_names = self._feature_names
        if selected and selected[-1] is self.layers[-1]:  # It has the same outputs.
            result._output_kind, result._target_names = self._output_kind, self._target_names
        return result

    def __setitem__(self, index: int, module: Module) -> None:
        """Replace the layer at `index` with `module`."""
        last_layer = self.layers[-1:]
        self.layers[index] = _check_module(module)
        if self.layers[-1] is not last_layer[0]:
            vars(self).pop("_output_kind", None)

    def _get_attributes(self) -> dict[str, object]:
        # As in PyTorch, the layers' names are their indices.
        attributes = super()._get_attributes()
        del attributes["layers"]
        return {str(index): layer for index, layer in enumerate(self.layers)} | attributes


def _check_module(module: Module) -> Module:
    if not isinstance(module, Module):
        raise TypeError(
            f"Sequential expected modules, one per argument, got {module!r:.60}: "
            "write Sequential(Linear(2, 4), ReLU()), and wrap a function in Lambda"
        )
    return module
