"""`save` and `load`: the format of a checkpoint, and the checks that it matches a model."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from autograd import Node
from autograd.core.arrays import Array
from nn.core.fit_records import OutputKind
from nn.core.state import Changes, OwnedState, apply_changes, check_keys, prepare_node_changes
from nn.data.inputs import get_feature_names, get_target_names
from nn.modules.module import Module
from nn.optim.optimizer import Optimizer
from nn.optim.parameter_order import match_keys, rank_by_creation
from nn.optim.schedules import Schedule
from nn.serialization.architecture import (
    LayerDescription,
    check_layers,
    check_signatures,
    describe_layers,
    list_signatures,
)
from nn.serialization.files import compute_checksum, read_arrays, write_arrays
from nn.training.optimizer_selection import check_schedule_optimizer, get_default_optimizer

FORMAT_VERSION = 1
_METADATA_KEY = "chainrule"
# The key prefixes of the training state, as in "optimizer/lr". Weights have no prefix.
_SECTIONS = ("optimizer", "schedule", "random", "external")


# The names of an optimiser's class and parameters. A parameter outside the model has None.
_OptimizerInfo = TypedDict("_OptimizerInfo", {"class": str, "parameters": list[str | None]})


class _Manifest(TypedDict, total=False):
    """The JSON object in a file's metadata. docs/saving.md defines the fields."""

    version: int
    layers: dict[str, str]
    architecture: dict[str, LayerDescription]
    aliases: dict[str, str]
    feature_names: tuple[str, ...] | None
    target_names: tuple[str, ...] | None
    output_kind: OutputKind | None
    optimizer: _OptimizerInfo
    external_order: list[int]
    schedule: str
    content_crc32: int


def save(
    model: Module,
    path: str | os.PathLike[str],
    *,
    optimizer: Optimizer | bool | None = None,
    schedule: Schedule | None = None,
) -> None:
    """Write a model's `state_dict` to a safetensors file, atomically.

    Args:
        model: The module to save.
        path: The output file. If saving fails, an existing file is left intact.
        optimizer: An optimiser, or True for the default one of `fit`. The file then holds all the
            state that is needed to resume training exactly.
        schedule: A schedule to save too. It supplies `optimizer`.

    Raises:
        OSError: If `path` cannot be written.
        ValueError: If `optimizer` belongs to another model, or `schedule` to another optimiser.
    """
    optimizer = _select_optimizer(model, optimizer, schedule)
    aliases = _find_aliases(model)
    arrays = {
        name: array for name, array in model._get_state_arrays().items() if name not in aliases
    }
    manifest: _Manifest = {
        "version": FORMAT_VERSION,
        "layers": list_signatures(model),
        "architecture": describe_layers(model),
        "aliases": aliases,
        "feature_names": get_feature_names(model),
        "target_names": get_target_names(model),
        "output_kind": model._output_kind,
    }
    if optimizer is not None:
        names = _name_parameters(optimizer, model)
        manifest["optimizer"] = {"class": type(optimizer).__name__, "parameters": names}
        external = _get_external_parameters(optimizer, names)
        manifest["external_order"] = rank_by_creation(list(external.values()))
        arrays |= _add_prefix("optimizer", optimizer._collect_state())
        for section, nodes in ("random", _get_random_nodes(model)), ("external", external):
            arrays |= _add_prefix(section, {key: node.data for key, node in nodes.items()})
    if schedule is not None:
        manifest["schedule"] = type(schedule).__name__
        arrays |= _add_prefix("schedule", schedule.state_dict())
    manifest["content_crc32"] = compute_checksum(arrays, json.dumps(manifest))
    write_arrays(Path(path), arrays, {_METADATA_KEY: json.dumps(manifest)})


def load(
    model: Module,
    path: str | os.PathLike[str],
    *,
    optimizer: Optimizer | bool | None = None,
    schedule: Schedule | None = None,
    check_settings: bool = True,
) -> None:
    """Load a file from `save`, or PyTorch weights in safetensors format, into a model.

    Args:
        model: A module with the architecture of the saved one. Its dtype may differ.
        path: The input file.
        optimizer: An optimiser to restore, or True for the default one of `fit`.
        schedule: A schedule to restore. It supplies `optimizer`.
        check_settings: Whether to compare the layers' types and settings. If False, only the
            weights' names, shapes and ties must match.

    Raises:
        OSError: If `path` cannot be read.
        ValueError: If the file is corrupt or does not match the arguments. Nothing is changed then.
    """
    is_default = optimizer is True and schedule is None
    optimizer = _select_optimizer(model, optimizer, schedule)
    arrays, metadata = read_arrays(Path(path))
    manifest = _read_manifest(metadata, arrays, path)
    sections = {name: OwnedState() for name in (*_SECTIONS, "model")}
    for key, array in arrays.items():
        section, separator, name = key.partition("/")
        if separator and section in _SECTIONS:
            sections[section][name] = array
        else:
            sections["model"][key] = array
    for alias, name in manifest.get("aliases", {}).items():
        sections["model"][alias] = sections["model"][name]

    changes = model._prepare_load(sections["model"])
    if check_settings and "architecture" in manifest:
        check_layers(model, manifest["architecture"])
    elif check_settings and "layers" in manifest:
        check_signatures(model, manifest["layers"])
    changes.append((model, "_feature_names", tuple(manifest.get("feature_names") or ()) or None))
    changes.append((model, "_target_names", tuple(manifest.get("target_names") or ()) or None))
    changes.append((model, "_output_kind", manifest.get("output_kind")))
    # The moments that the default optimiser holds belong to the weights being replaced.
    default = optimizer if is_default or optimizer is model._default_optimizer else None
    changes.append((model, "_default_optimizer", default))
    if optimizer is not None:
        changes += _prepare_optimizer_load(optimizer, model, manifest, sections)
        changes += _prepare_random_load(model, sections["random"])
    if schedule is not None:
        _check_class("schedule", manifest.get("schedule"), schedule)
        changes += schedule._prepare_load(sections["schedule"])
    apply_changes(changes)


def _select_optimizer(
    model: object, optimizer: object, schedule: Schedule | None
) -> Optimizer | None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module, got {model!r:.60}: pass (model, path)")
    if not isinstance(optimizer, Optimizer | bool | None):
        raise TypeError(f"optimizer must be an nn.Optimizer or True, got {optimizer!r:.60}")
    if schedule is not None:
        if isinstance(optimizer, Optimizer):
            check_schedule_optimizer(schedule, optimizer)
        optimizer = schedule.optimizer
    if isinstance(optimizer, Optimizer):
        return optimizer
    return get_default_optimizer(model) if optimizer else None


def _add_prefix(section: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{section}/{key}": array for key, array in arrays.items()}


def _find_aliases(model: Module) -> dict[str, str]:
    """Map each later name of a tied tensor to its first. safetensors expects it stored once."""
    first_names: dict[Node, str] = {}
    names = {
        name: first_names.setdefault(node, name) for name, node in model._get_state_nodes().items()
    }
    return {name: first_name for name, first_name in names.items() if name != first_name}


def _name_parameters(optimizer: Optimizer, model: Module) -> list[str | None]:
    """Return the name in `model` of each parameter of `optimizer`, or None for one outside it."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    if names.keys().isdisjoint(optimizer.parameters):
        raise ValueError(
            "optimizer was built on another model's parameters: pass the one that trains model"
        )
    return [names.get(parameter) for parameter in optimizer.parameters]


def _get_external_parameters(optimizer: Optimizer, names: list[str | None]) -> dict[str, Node]:
    """Return what `optimizer` trains outside the model, such as a loss's temperature."""
    external = [p for p, name in zip(optimizer.parameters, names, strict=True) if name is None]
    return {str(index): parameter for index, parameter in enumerate(external)}


def _prepare_optimizer_load(
    optimizer: Optimizer, model: Module, manifest: _Manifest, sections: dict[str, OwnedState]
) -> Changes:
    names = _name_parameters(optimizer, model)
    saved_info = manifest.get("optimizer")
    _check_class("optimizer", saved_info["class"] if saved_info else None, optimizer)
    saved_names = manifest["optimizer"]["parameters"]
    if Counter(names) != Counter(saved_names):
        raise ValueError(
            f"the optimiser in this file trains {saved_names!s:.200}, not {names!s:.200}: "
            "build the one that it was saved from"
        )
    external = _get_external_parameters(optimizer, names)
    order = rank_by_creation(list(external.values()))
    if manifest.get("external_order", order) != order:
        raise ValueError(
            "the parameters outside the model have no names, and this optimiser lists them in "
            "another order than the saved one did: pass them in the same order"
        )
    saved_indices = match_keys([name or "" for name in saved_names], [name or "" for name in names])
    changes = optimizer._prepare_load(sections["optimizer"], saved_indices)
    if "external_order" in manifest:
        changes += prepare_node_changes(external, sections["external"], "optimiser")
    return changes


def _check_class(argument_name: str, saved_class_name: str | None, instance: object) -> None:
    if saved_class_name is None:
        raise ValueError(f"this file was saved without {argument_name}=: omit that argument")
    if saved_class_name != type(instance).__name__:
        raise ValueError(
            f"the {argument_name} in this file is {saved_class_name}, not "
            f"{type(instance).__name__}: build the one that it was saved from"
        )


def _get_random_nodes(model: Module) -> dict[str, Node]:
    streams = model._get_random_streams().items()
    return {f"{name}.{part}": getattr(s, part) for name, s in streams for part in ("key", "count")}


def _prepare_random_load(model: Module, state: dict[str, Array]) -> Changes:
    nodes = _get_random_nodes(model)
    check_keys(nodes, state, "model")
    return prepare_node_changes(nodes, state, "model")


def _build_metadata_error(path: str | os.PathLike[str]) -> ValueError:
    return ValueError(f"the metadata of {path} is corrupt: copy or save the file again")


def _read_manifest(
    metadata: dict[str, str], arrays: dict[str, Array], path: str | os.PathLike[str]
) -> _Manifest:
    # A file whose metadata key is corrupt must not be read as plain weights.
    entries = [text for text in metadata.values() if '"content_crc32"' in text]
    entry = metadata.get(_METADATA_KEY, entries[0] if entries else None)
    if entry is None:
        return {}
    try:
        manifest: _Manifest = json.loads(entry)
    except ValueError:
        raise _build_metadata_error(path) from None
    if not isinstance(manifest, dict):
        raise _build_metadata_error(path)
    if manifest.get("version") != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {manifest.get('version')}, and this chainrule reads "
            f"version {FORMAT_VERSION}: upgrade chainrule"
        )
    checksum = manifest.pop("content_crc32", None)
    expects_checksum = checksum is not None or "architecture" in manifest  # Not 0.1.0 or 0.2.0.
    if expects_checksum and checksum != compute_checksum(arrays, json.dumps(manifest)):
        raise ValueError(
            f"{path} does not match its checksum, so it is corrupt or was edited: copy or save it "
            "again. After an edit, write the file without its metadata"
        )
    return manifest
