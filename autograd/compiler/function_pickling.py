"""Pickles a program's function by value, since a lambda or `grad(f)` has no importable name."""

import io
import pickle
from collections.abc import Sequence

lazy import cloudpickle

from autograd.core.stored_names import Picklable
from autograd.graph.node import Node


def dump_function(function: object) -> tuple[bytes, list[object]]:
    """Return `function` as bytes, and the nodes, models and optimisers that those refer to.

    The caller's pickler stores these, so that they stay shared with whatever else it stores.
    """
    shared: dict[int, tuple[int, object]] = {}

    def get_persistent_id(value: object) -> int | None:
        if not isinstance(value, Node | Picklable) or "<locals>" in type(value).__qualname__:
            return None
        return shared.setdefault(id(value), (len(shared), value))[0]

    stream = io.BytesIO()
    pickler = cloudpickle.Pickler(stream)
    pickler.persistent_id = get_persistent_id
    pickler.dump(function)
    return stream.getvalue(), [value for _, value in shared.values()]


def load_function(data: bytes, shared: Sequence[object]) -> object:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    unpickler.persistent_load = shared.__getitem__  # type: ignore[method-assign]
    return unpickler.load()
