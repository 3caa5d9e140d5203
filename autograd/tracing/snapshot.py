"""Finds and saves the Python state that a traced function can reach.

The search follows only the names that the executed code mentions, so that a long list of losses
on a model is neither copied nor guarded. Each code object reports its names before it runs, and so
before it can write through them.
"""

import array
import random
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from operator import attrgetter
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)

import numpy as np

from autograd.core.arrays import ReadOnly
from autograd.core.mode import MODE
from autograd.graph.node import Node
from autograd.tracing.guards import Guards, is_plain_value
from autograd.tracing.known_code import (
    REFLECTION_NAMES,
    CodeOrigin,
    get_module_origin,
    is_library_instance,
    is_user_module,
    summarize_code,
)
from autograd.tracing.saved_state import (
    MISSING,
    SavedArray,
    SavedAttribute,
    SavedCell,
    SavedContextVariable,
    SavedGenerator,
    SavedGlobal,
    SavedMapping,
    SavedSequence,
    SavedSet,
    SavedState,
)

_get_requires_grad = attrgetter("requires_grad")


class SavedNodes(SavedState):
    """`requires_grad` of each node found. Payloads and gradients are inputs of the trace."""

    def __init__(self) -> None:
        super().__init__("requires_grad")
        self.flags: dict[Node, bool] = {}

    def is_changed(self) -> bool:
        return [*map(_get_requires_grad, self.flags)] != [*self.flags.values()]

    def restore(self) -> None:
        for node, flag in self.flags.items():
            node.requires_grad = flag

    def add_guards(self, guards: Guards) -> None:
        for node, flag in self.flags.items():
            guards.require("{}.requires_grad" if flag else "not {}.requires_grad", node)


class Snapshot:
    """The state that is reachable from a function and from the globals of the code that it runs."""

    def __init__(self, function: object) -> None:
        self._nodes = SavedNodes()
        self._saved: list[SavedState] = [self._nodes]
        # An iterator cannot be rewound, so the function is refused before it can advance one.
        self.iterator_paths: list[str] = []
        self._visited: dict[object, object] = {}  # The values keep the identifiers unique.
        self._names: set[str] = set()
        self._follows_all_names = False
        self._started: set[CodeType] = set()
        # The objects that wait for a name to be mentioned, or for their code to start.
        self._waiting_owners: defaultdict[str, list[tuple[str, object]]] = defaultdict(list)
        self._waiting_functions: defaultdict[CodeType, list[FunctionType]] = defaultdict(list)
        self._namespaces: list[tuple[str, object, frozenset[str]]] = []
        self._queue: deque[tuple[str, object]] = deque([("self", function)])
        self._drain_queue()

    def add_code(self, code: CodeType, namespace: dict[str, object], origin: CodeOrigin) -> None:
        """Save what `code`, whose globals are `namespace`, is about to be able to reach."""
        summary = summarize_code(code)
        self._started.add(code)
        for function in self._waiting_functions.pop(code, ()):
            self._visit_started_function(function)
        for name in summary.global_names:
            value = namespace.get(name)
            if origin is not CodeOrigin.USER:  # The library's other globals are constants.
                if isinstance(value, ContextVar) and value is not MODE:
                    self._queue.append((name, value))
            elif self._mark_visited(namespace, name):
                self._saved.append(SavedGlobal(namespace, name))
                self._queue.append((name, value))
        if origin is CodeOrigin.USER:
            self._queue.extend((name, sys.modules.get(name)) for name in summary.imported_modules)
            mentioned = summary.attribute_names | summary.global_names
            self._follows_all_names |= not REFLECTION_NAMES.isdisjoint(mentioned)
        self._names |= summary.attribute_names
        for name in [*self._waiting_owners] if self._follows_all_names else summary.attribute_names:
            for path, owner in self._waiting_owners.pop(name, ()):
                self._visit_attribute(path, owner, name)
        self._drain_queue()

    def find_changes(self) -> list[SavedState]:
        changes = [state for state in self._saved if state.is_changed()]
        for path, owner, old_names in self._namespaces:
            for name in vars(owner).keys() - old_names:
                is_new = self._mark_visited(owner, name)
                if is_new and self._is_followed(name) and not _is_untraced(owner, name):
                    changes.append(SavedAttribute(f"{path}.{name}", owner, name, MISSING, False))
        return changes

    def add_guards(self, guards: Guards, overwritten: Iterable[SavedAttribute]) -> None:
        """Guard everything saved, except the attributes that are written before they are read."""
        skipped = {(id(attribute.owner), attribute.name) for attribute in overwritten}
        for state in self._saved:
            if (
                not isinstance(state, SavedAttribute)
                or (id(state.owner), state.name) not in skipped
            ):
                state.add_guards(guards)
        # A new attribute may hide a method, or be a new parameter.
        for _, owner, old_names in self._namespaces:
            if self._follows_all_names or not isinstance(owner, type | ModuleType | FunctionType):
                written = {name for owner_id, name in skipped if owner_id == id(owner)}
                counts = {len(old_names), len(old_names | written)}
                guards.require("len({}) in {}", vars(owner), counts)

    def _mark_visited(self, value: object, name: str | None = None) -> bool:
        """Return whether this is the first visit to `value`, or to its attribute `name`."""
        key = id(value), name
        is_new = key not in self._visited
        self._visited[key] = value
        return is_new

    def _is_followed(self, name: str) -> bool:
        return name in self._names or (self._follows_all_names and not name.startswith("__"))

    def _drain_queue(self) -> None:
        while self._queue:
            path, value = self._queue.popleft()
            if not is_plain_value(value) and self._mark_visited(value):
                self._visit_contents(path, value)
                self._visit_attributes(path, value)

    def _enqueue_items(self, path: str, items: Iterable[tuple[object, object]]) -> None:
        for key, item in items:
            if not is_plain_value(item):
                self._queue.append((f"{path}[{key!r:.20}]", item))

    def _visit_contents(self, path: str, value: object) -> None:
        """Save the state of `value` that is not in its attributes."""
        match value:
            case Node():
                self._nodes.flags[value] = value.requires_grad
            case ReadOnly() if not value.flags.writeable:
                pass  # A view of a payload, which never changes.
            case np.ndarray():
                self._saved.append(SavedArray(path, value))
                if value.dtype.hasobject:
                    self._enqueue_items(path, enumerate(value.flat))
            case list() | deque() | array.array() | bytearray():
                self._saved.append(sequence := SavedSequence(path, value))  # type: ignore[arg-type]
                self._enqueue_items(path, enumerate(sequence.items))
            case dict():
                self._saved.append(mapping := SavedMapping(path, value))
                self._enqueue_items(path, mapping.items.items())
                self._enqueue_items(path, enumerate(mapping.items))
            case set():
                self._saved.append(SavedSet(path, value))
                self._enqueue_items(path, enumerate(value))
            case tuple() | frozenset():
                self._enqueue_items(path, enumerate(value))
            case frozendict() | MappingProxyType():
                self._enqueue_items(path, value.items())
            case ContextVar():
                self._saved.append(variable := SavedContextVariable(path, value))
                self._queue.append((path, variable.value))
            case np.random.Generator() | np.random.RandomState() | random.Random():
                if not isinstance(value, random.SystemRandom):
                    self._saved.append(SavedGenerator(path, value))
            case FunctionType():
                self._visit_function(value)
            case MethodType():
                self._queue.extend([(path, value.__func__), ("self", value.__self__)])
            case BuiltinMethodType() | MethodWrapperType():
                self._queue.append((path, value.__self__))
            case partial():
                parts = value.func, value.args, value.keywords
                self._queue.extend((path, part) for part in parts)
            case property():
                self._queue.extend((path, part) for part in (value.fget, value.fset))
            case staticmethod() | classmethod():
                self._queue.append((path, value.__func__))
            case Iterator() if not isinstance(type(value).__next__, FunctionType):
                self.iterator_paths.append(path)

    def _visit_function(self, function: FunctionType) -> None:
        origin = get_module_origin(function.__globals__.get("__name__"))
        if (
            origin is not CodeOrigin.USER
        ):  # A wrapper, such as `grad(f)`, holds the user's function.
            for cell in function.__closure__ or ():
                self._queue.append(("self", SavedCell("", cell).value))
        elif function.__code__ in self._started:
            self._visit_started_function(function)
        else:
            self._waiting_functions[function.__code__].append(function)

    def _visit_started_function(self, function: FunctionType) -> None:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if self._mark_visited(cell):
                self._saved.append(saved := SavedCell(name, cell))
                self._queue.append((name, saved.value))
        # IPython's autoreload replaces a function's code and defaults in place.
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if (value := getattr(function, name)) is not None:
                path = f"{function.__name__}.{name}"
                self._saved.append(SavedAttribute(path, function, name, value, is_own=True))
                self._queue.append((path, value))

    def _visit_attributes(self, path: str, owner: object) -> None:
        if isinstance(owner, ModuleType):
            if not is_user_module(owner):
                return
            names = set(vars(owner))
        elif isinstance(owner, type):
            if get_module_origin(owner.__module__) is not CodeOrigin.USER:
                return
            self._queue.extend((base.__name__, base) for base in owner.__bases__)
            names = set(vars(owner))
        elif get_module_origin(type(owner).__module__) is CodeOrigin.ENGINE:
            # Programs and primitives hold the user's functions.
            for name in getattr(owner, "_traced_attributes", ()):
                self._queue.append((path, getattr(owner, name)))
            return
        else:
            names = self._list_instance_attributes(owner)
        if hasattr(owner, "__dict__"):
            self._namespaces.append((path, owner, frozenset(vars(owner))))
        walks_members = callable(owner) and is_library_instance(owner)
        for name in names:
            if _is_untraced(owner, name):
                continue
            # Python calls special methods without naming them, and `parameters()` finds members.
            if (
                self._is_followed(name)
                or (name.startswith("__") and _is_implicit(owner, name))
                or (walks_members and _holds_members(vars(owner).get(name)))
            ):
                self._visit_attribute(path, owner, name)
            elif not name.startswith("__"):
                self._waiting_owners[name].append((path, owner))

    def _list_instance_attributes(self, instance: object) -> set[str]:
        """Return the names of the data attributes: its own, its slots, and its class's defaults."""
        names = set(getattr(instance, "__dict__", ()))
        if get_module_origin(type(instance).__module__) is CodeOrigin.USER:
            self._queue.append((type(instance).__name__, type(instance)))
        for base in type(instance).__mro__:
            if get_module_origin(base.__module__) in (CodeOrigin.USER, CodeOrigin.NETWORKS):
                names.update(name for name, x in vars(base).items() if _is_data(name, x))
        return names

    def _visit_attribute(self, path: str, owner: object, name: str) -> None:
        if not self._mark_visited(owner, name):
            return
        path = f"{path}.{name}"
        own_attributes = getattr(owner, "__dict__", {})
        member = own_attributes.get(name, MISSING)
        if isinstance(owner, type) and isinstance(member, classmethod | staticmethod):
            self._queue.append((path, member))  # Reading it makes a new object each time.
            return
        value = getattr(owner, name, MISSING)
        is_slot = isinstance(getattr(type(owner), name, None), MemberDescriptorType)
        is_own = member is not MISSING or (is_slot and value is not MISSING)
        self._saved.append(SavedAttribute(path, owner, name, value, is_own))
        self._queue.append((path, value))


def _is_data(name: str, member: object) -> bool:
    """Return whether the class attribute `member` is a slot or a default value, not a method."""
    is_descriptor = hasattr(type(member), "__get__") or hasattr(type(member), "__set__")
    return not name.startswith("__") and (
        isinstance(member, MemberDescriptorType) or not is_descriptor
    )


def _is_implicit(owner: object, name: str) -> bool:
    return name == "__wrapped__" or (
        isinstance(owner, type) and isinstance(vars(owner)[name], FunctionType)
    )


def _is_untraced(owner: object, name: str) -> bool:
    """The library lists its caches, which change no result, in `_untraced_attributes`."""
    return name in getattr(type(owner), "_untraced_attributes", ())


def _holds_members(value: object, max_depth: int = 8) -> bool:
    """Return whether `value` is a node or a module, or a container with one inside."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, Mapping) else value
        return max_depth > 0 and any(_holds_members(item, max_depth - 1) for item in items)
    return isinstance(value, Node) or (callable(value) and is_library_instance(value))
