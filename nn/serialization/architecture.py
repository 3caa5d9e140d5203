"""Describes what each layer computes beyond its weights, and compares a file with a model."""

import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import NotRequired, TypedDict

from nn.core.arguments import get_settings
from nn.modules.activations import Identity, Lambda
from nn.modules.dropout import Dropout
from nn.modules.linear import Linear
from nn.modules.module import Module
from nn.modules.norms import BatchNorm1d, LayerNorm
from nn.modules.sequential import Sequential
from nn.scalar import Neuron
from nn.serialization.fingerprints import (
    Json,
    compute_code_checksum,
    is_built_in_function,
    is_equivalent,
    summarize_attributes,
    summarize_value,
)

# A layer with one of these as its `forward` does not itself change a prediction.
_TRANSPARENT_CLASSES = (Module, Sequential, Identity, Dropout)
# Built-in attributes that affect predictions but are not a `Setting`, and the reverse.
_UNDECLARED_SETTINGS = frozendict(
    {Lambda: "function", LayerNorm: "normalized_shape", Linear: "mask", Neuron: "nonlin"}
)
_TRAINING_SETTINGS = frozendict({BatchNorm1d: "momentum", Dropout: "p"})
_MISMATCH_HINT = (
    "build the model that it was saved from, or pass check_settings=False to load it anyway"
)


class LayerDescription(TypedDict):
    """One entry of the `architecture` field in a file's metadata."""

    type: str  # The name of the class that defines `forward`.
    settings: dict[str, Json]
    code: NotRequired[str]  # For a user's `forward`, a checksum that survives renaming the class.


def describe_layers(model: Module) -> dict[str, LayerDescription]:
    """Describe each layer that affects predictions. A shared layer appears under every name."""
    modules = {name: x for name, x in model._list_members(repeats=True) if isinstance(x, Module)}
    unused_names = {
        f"{name}.activation".lstrip(".")
        for name, module in modules.items()
        if isinstance(module, Neuron) and not module.nonlin
    }
    unique_modules = {id(module): module for module in modules.values()}
    descriptions = {key: _describe_layer(module) for key, module in unique_modules.items()}
    return {
        name: description
        for name, module in modules.items()
        if name not in unused_names and (description := descriptions[id(module)])
    }


def _describe_layer(module: Module) -> LayerDescription | None:
    if "forward" in vars(module):
        return {"type": "function", "settings": {"forward": summarize_value(module.forward)}}
    cls = next(
        base for base in type(module).__mro__ if "forward" in vars(base) or "__call__" in vars(base)
    )
    if cls in _TRANSPARENT_CLASSES:
        return None
    method = inspect.unwrap(vars(cls).get("forward") or vars(cls)["__call__"])
    description: LayerDescription = {"type": cls.__name__, "settings": {}}
    settings = description["settings"]
    if isinstance(method, FunctionType) and not is_built_in_function(method):
        description["code"] = compute_code_checksum(method)
        settings |= summarize_attributes(module, method)
    for name, value in get_settings(module).items():
        settings[name] = value if isinstance(value, str) else summarize_value(value)
    for base in type(module).__mro__:
        if name := _UNDECLARED_SETTINGS.get(base, ""):
            settings[name] = summarize_value(getattr(module, name))
        settings.pop(_TRAINING_SETTINGS.get(base, ""), None)
    return description


def check_layers(model: Module, saved_layers: Mapping[str, LayerDescription]) -> None:
    """Raise ValueError if `model` computes another function than the saved one did."""
    layers = describe_layers(model)
    for name in layers | dict(saved_layers):
        saved, current = saved_layers.get(name), layers.get(name)
        if not (saved and current and _is_same_type(saved, current)):
            raise _build_layer_error(name, _format_type(saved), _format_type(current))
        # An attribute that only one side reads comes from an edit to a user's class.
        for key in sorted(saved["settings"].keys() & current["settings"].keys()):
            values = saved["settings"][key], current["settings"][key]
            if not is_equivalent(*values):
                raise _build_setting_error(f"{name!r} ({current['type']})", key, *values)


def _is_same_type(saved: LayerDescription, current: LayerDescription) -> bool:
    if "code" in saved and "code" in current:  # A user's class may be renamed or edited.
        return saved["type"] == current["type"] or saved["code"] == current["code"]
    return saved["type"] == current["type"] and "code" not in saved | current


def _format_type(description: LayerDescription | None) -> str:
    if description is None:
        return "absent"
    return f"{'user-defined ' * ('code' in description)}{description['type']}()"


def _build_layer_error(name: str, saved: str, current: str) -> ValueError:
    return ValueError(
        f"layer {name!r} is {saved} in the file, but {current} in this model: {_MISMATCH_HINT}"
    )


def _build_setting_error(layer: str, key: str, saved: Json, current: Json) -> ValueError:
    if isinstance(saved, int | float) and isinstance(current, int | float):
        difference = f"{key}={saved} in the file, but {key}={current} in this model"
    else:
        difference = f"a different `{key}` in the file than in this model"
    return ValueError(f"layer {layer} has {difference}: {_MISMATCH_HINT}")


def list_signatures(model: Module) -> dict[str, str]:
    """Return the coarser description that is all that files of 0.1.0 and 0.2.0 hold."""
    signatures = {name: module._get_signature() for name, module in model.named_modules()}
    return {name: signature for name, signature in signatures.items() if signature is not None}


def check_signatures(model: Module, saved_signatures: Mapping[str, str]) -> None:
    """Raise ValueError if `model` differs from `saved_signatures`, from `list_signatures`."""
    current, saved = map(_drop_transparent_layers, (list_signatures(model), saved_signatures))
    for name in current | saved:
        if current.get(name) != saved.get(name):
            absent = "absent or user-defined"
            raise _build_layer_error(name, saved.get(name, absent), current.get(name, absent))


def _drop_transparent_layers(signatures: Mapping[str, str]) -> dict[str, str]:
    linear = [name for name, signature in signatures.items() if signature == "linear Neuron"]
    unused = {f"{name}.activation".lstrip(".") for name in linear}
    return {k: s for k, s in signatures.items() if s != "Identity()" and k not in unused}
