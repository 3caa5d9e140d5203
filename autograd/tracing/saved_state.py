"""The kinds of mutable Python state. Each can be saved, compared, restored and guarded."""

import keyword
import pickle
import random
from collections.abc import MutableMapping, MutableSequence
from contextvars import ContextVar
from types import CellType

import numpy as np

from autograd.core.arrays import Array
from autograd.tracing.guards import Guards, has_same_bytes, has_same_items, is_same_value

MISSING = object()


class SavedState:
    """One piece of state, as it was before the traced function could change it.

    `path` is an expression that names it in an error, such as `model.layers`.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def is_changed(self) -> bool:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def add_guards(self, guards: Guards) -> None:
        raise NotImplementedError


class SavedAttribute(SavedState):
    """An attribute that holds data, on an instance, a class or a module."""

    def __init__(self, path: str, owner: object, name: str, value: object, is_own: bool) -> None:
        super().__init__(path)
        self.owner, self.name, self.value = owner, name, value
        self._is_own = is_own  # Otherwise it is a default of the class, or missing.

    def read(self) -> object:
        return getattr(self.owner, self.name, MISSING)

    def is_changed(self) -> bool:
        return not is_same_value(self.read(), self.value)

    def write(self, value: object) -> None:
        # Not `setattr`, which would run the user's `__setattr__` a second time.
        if isinstance(self.owner, type):
            type.__setattr__(self.owner, self.name, value)
        elif hasattr(self.owner, "__dict__") and not self._is_slot():
            vars(self.owner)[self.name] = value
        else:
            object.__setattr__(self.owner, self.name, value)

    def _is_slot(self) -> bool:
        return hasattr(getattr(type(self.owner), self.name, None), "__objclass__")

    def restore(self) -> None:
        if self._is_own:
            self.write(self.value)
        elif isinstance(self.owner, type) or self._is_slot():
            delattr(self.owner, self.name)
        else:
            # A class's default that has changed is restored by the class's own entry.
            vars(self.owner).pop(self.name, None)

    def add_guards(self, guards: Guards) -> None:
        owner, name = guards.bind(self.owner), self.name
        is_identifier = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        if is_identifier and self.value is not MISSING:
            guards.require_same(f"{owner}.{name}", self.value)
        else:
            arguments = f"{owner}, {guards.bind(name)}, {guards.bind(MISSING)}"
            guards.require_same(f"getattr({arguments})", self.value)


class SavedGlobal(SavedState):
    def __init__(self, namespace: dict[str, object], name: str) -> None:
        super().__init__(name)
        self._namespace, self.value = namespace, namespace.get(name, MISSING)

    def is_changed(self) -> bool:
        return not is_same_value(self._namespace.get(self.path, MISSING), self.value)

    def restore(self) -> None:
        if self.value is MISSING:
            del self._namespace[self.path]
        else:
            self._namespace[self.path] = self.value

    def add_guards(self, guards: Guards) -> None:
        if self.value is MISSING:  # A builtin, until a global hides it.
            guards.require("{} not in {}", self.path, self._namespace)
        else:
            entry = f"{guards.bind(self._namespace)}[{guards.bind(self.path)}]"
            guards.require_same(entry, self.value)


class SavedCell(SavedState):
    """A variable that a closure shares with its enclosing function."""

    def __init__(self, path: str, cell: CellType) -> None:
        super().__init__(path)
        self._cell, self.value = cell, self._read(cell)

    @staticmethod
    def _read(cell: CellType) -> object:
        try:
            return cell.cell_contents
        except ValueError:
            return MISSING

    def is_changed(self) -> bool:
        return not is_same_value(self._read(self._cell), self.value)

    def restore(self) -> None:
        if self.value is MISSING:
            del self._cell.cell_contents
        else:
            self._cell.cell_contents = self.value

    def add_guards(self, guards: Guards) -> None:
        if self.value is not MISSING:
            guards.require_same(f"{guards.bind(self._cell)}.cell_contents", self.value)


class SavedSequence(SavedState):
    def __init__(self, path: str, sequence: MutableSequence[object]) -> None:
        super().__init__(path)
        self._sequence, self.items = sequence, list(sequence)

    def is_changed(self) -> bool:
        return not has_same_items(self._sequence, self.items)

    def restore(self) -> None:
        self._sequence.clear()
        self._sequence.extend(self.items)

    def add_guards(self, guards: Guards) -> None:
        guards.require_items(self._sequence, self.items)


class SavedMapping(SavedState):
    def __init__(self, path: str, mapping: MutableMapping[object, object]) -> None:
        super().__init__(path)
        self._mapping, self.items = mapping, dict(mapping.items())
        self._keys, self._values = list(self.items), list(self.items.values())

    def is_unchanged(self) -> bool:
        mapping = self._mapping
        return has_same_items(mapping, self._keys) and has_same_items(
            mapping.values(), self._values
        )

    def is_changed(self) -> bool:
        return not self.is_unchanged()

    def restore(self) -> None:
        self._mapping.clear()
        for key, value in self.items.items():  # `Counter.update` would add.
            self._mapping[key] = value

    def add_guards(self, guards: Guards) -> None:
        if len(self.items) > 8 or hasattr(self._mapping, "__missing__"):
            guards.require("{}()", self.is_unchanged)
            return
        # The order of the keys is the order of iteration.
        guards.require("[*{}] == {}", self._mapping, self._keys)
        for key, value in self.items.items():
            guards.require_same(f"{guards.bind(self._mapping)}[{guards.bind(key)}]", value)


class SavedSet(SavedState):
    def __init__(self, path: str, members: set[object]) -> None:
        super().__init__(path)
        self._members, self._saved = members, frozenset(members)

    def is_changed(self) -> bool:
        return self._members != self._saved

    def restore(self) -> None:
        self._members.clear()
        self._members.update(self._saved)

    def add_guards(self, guards: Guards) -> None:
        guards.require("{} == {}", self._members, self._saved)


class SavedArray(SavedState):
    def __init__(self, path: str, array: Array) -> None:
        super().__init__(path)
        self._array = array
        self._saved = np.array(array)

    def is_changed(self) -> bool:
        return not has_same_bytes(self._array, self._saved)

    def restore(self) -> None:
        if self._array.flags.writeable:  # Otherwise it is a view, restored through its base.
            self._array[...] = self._saved

    def add_guards(self, guards: Guards) -> None:
        guards.require("{}({}, {})", has_same_bytes, self._array, self._saved)


class SavedContextVariable(SavedState):
    def __init__(self, path: str, variable: ContextVar[object]) -> None:
        super().__init__(path)
        self._variable, self.value = variable, variable.get(MISSING)

    def is_changed(self) -> bool:
        return not is_same_value(self._variable.get(MISSING), self.value)

    def restore(self) -> None:
        """Do nothing: the function runs in a copy of the context, which is then dropped."""

    def add_guards(self, guards: Guards) -> None:
        call = f"{guards.bind(self._variable)}.get({guards.bind(MISSING)})"
        guards.require_same(call, self.value)


type RandomGenerator = np.random.Generator | np.random.RandomState | random.Random


class SavedGenerator(SavedState):
    """A random generator. This catches draws that are not calls in the user's own code."""

    def __init__(self, path: str, generator: RandomGenerator) -> None:
        super().__init__(path)
        self._generator = generator
        self._saved = self._serialize_state()

    def _serialize_state(self) -> bytes:
        match self._generator:
            case random.Random() as generator:
                return pickle.dumps(generator.getstate())
            case np.random.RandomState() as generator:
                return pickle.dumps(generator.get_state(legacy=False))
            case generator:
                return pickle.dumps(generator.bit_generator.state)

    def is_changed(self) -> bool:
        return self._serialize_state() != self._saved

    def restore(self) -> None:
        state = pickle.loads(self._saved)
        match self._generator:
            case random.Random() as generator:
                generator.setstate(state)
            case np.random.RandomState() as generator:
                generator.set_state(state)
            case generator:
                generator.bit_generator.state = state

    def add_guards(self, guards: Guards) -> None:
        """Add none: a function that draws from it is refused, so no trace depends on it."""
