"""Decouples the names inside pickles from the source layout.

New pickles name public objects by their public path (`nn.Linear`) and carry `STATE_VERSION`.
Names in older pickles are translated by the tables in each package's `migration.py`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import SupportsIndex, cast
lazy from pkgutil import resolve_name

# Increment it once for each release that adds rows to a versioned table of `Migration`.
# Pickles of 0.1.0 and 0.2.0 carry no version, and count as 0.
STATE_VERSION = 1
_VERSION_KEY = "_state_version"

type State = dict[str, object]
# Either {stored key: current key}, or a function from the stored dict to the current one.
type Upgrade = Mapping[str, str] | Callable[[State], State]
# The key is a state version. Its rows apply to every pickle with a lower one.
type Versioned[T] = Mapping[int, Mapping[str, T]]


@dataclass(frozen=True)
class Migration:
    """One package's tables. Stored module paths are relative to `package`."""

    package: str
    # Stored module -> space-separated names that `package` exports under the same name.
    public_names: Mapping[str, str]
    # Stored module -> stored name -> current dotted path.
    private_names: Mapping[str, Mapping[str, str]]
    # Submodules whose `__all__` is public too.
    public_submodules: Sequence[str] = ()
    # Keyed by `get_class_path` of the current class. Subclasses inherit the rows.
    attributes: Versioned[Upgrade] = field(default_factory=dict)
    # Stored operation name -> its name from that version on.
    operation_names: Versioned[str] = field(default_factory=dict)
    # Keyed by the current operation name.
    operation_parameters: Versioned[Upgrade] = field(default_factory=dict)

    def list_aliases(self) -> dict[str, dict[str, str]]:
        """Return {absolute stored module: {stored name: current dotted path}}."""
        aliases = {
            f"{self.package}.{module}": {name: f"{self.package}.{name}" for name in names.split()}
            for module, names in self.public_names.items()
        }
        for module, paths in self.private_names.items():
            aliases.setdefault(f"{self.package}.{module}", {}).update(paths)
        return aliases


MIGRATIONS: dict[str, Migration] = {}


def register_migration(migration: Migration) -> None:
    """Activate `migration`. Call it before the package imports any other submodule."""
    MIGRATIONS[migration.package] = migration
    sys.meta_path.insert(0, _StoredModuleFinder(migration.list_aliases()))


class _StoredModuleFinder:
    """Makes each stored module path importable, with the names that pickles expect in it."""

    def __init__(self, aliases: Mapping[str, Mapping[str, str]]) -> None:
        self.aliases = aliases

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.aliases:
            return None
        # The path may still exist, or belong to a new package, with only some names gone.
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _AliasLoader(spec.loader, self.aliases[name])
        return spec


class _AliasLoader(Loader):
    def __init__(self, source_loader: Loader | None, aliases: Mapping[str, str]) -> None:
        self.source_loader, self.aliases = source_loader, aliases

    def exec_module(self, module: ModuleType) -> None:
        namespace = vars(module)
        if self.source_loader is not None:
            namespace["__spec__"].loader = namespace["__loader__"] = self.source_loader
            self.source_loader.exec_module(module)
        missing = {name: path for name, path in self.aliases.items() if name not in namespace}
        if not missing:  # A module-level `__getattr__` can slow every attribute access.
            return
        fallback = namespace.get("__getattr__")

        def resolve_alias(name: str) -> object:
            if name in missing:
                return resolve_name(missing[name])
            if fallback is not None:
                return fallback(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        namespace["__getattr__"] = resolve_alias


def publish_functions(module_name: str, *unlisted: Callable[..., object]) -> None:
    """Make the functions in a module's `__all__`, and `unlisted`, pickle as its attributes.

    Classes keep their `__module__`, which `inspect.getsource` needs to find their file.
    """
    namespace = vars(sys.modules[module_name])
    for name in [*namespace["__all__"], *[function.__name__ for function in unlisted]]:
        if isinstance(function := namespace.get(name), FunctionType):
            function.__module__, function.__qualname__ = module_name, name


def get_public_path(cls: type) -> str | None:
    """Return a path such as `nn.Linear`, or None if no public module exports `cls`."""
    package = cls.__module__.partition(".")[0]
    if package not in MIGRATIONS:
        return None
    for module_name in (package, *MIGRATIONS[package].public_submodules):
        namespace = getattr(sys.modules.get(module_name), "__dict__", {})
        if namespace.get(cls.__name__) is cls and cls.__name__ in namespace["__all__"]:
            return sys.intern(f"{module_name}.{cls.__name__}")  # Pickle memoises by identity.
    return None


def get_class_path(cls: type) -> str:
    """Return the public path of `cls` if it has one, otherwise its module and qualified name."""
    return get_public_path(cls) or f"{cls.__module__}.{cls.__qualname__}"


def resolve_public_class(public_path: str) -> type:
    """Import and return the class at `public_path`, such as `nn.Linear`."""
    module_name, _, name = public_path.rpartition(".")
    return cast(type, getattr(import_module(module_name), name))


def create_instance(public_path: str) -> object:
    """Return an uninitialised instance of the class at `public_path`, for pickle to fill."""
    return object.__new__(resolve_public_class(public_path))


def check_state_version(version: int) -> None:
    """Raise `ValueError` if a pickle's state `version` is newer than this release reads."""
    if version > STATE_VERSION:
        raise ValueError(
            f"this pickle has state version {version}, and this chainrule reads versions up to "
            f"{STATE_VERSION}: upgrade chainrule"
        )


def _list_pending_rows[T](
    get_table: Callable[[Migration], Versioned[T]], stored_version: int
) -> list[Mapping[str, T]]:
    """Return the rows of all packages that are newer than `stored_version`, oldest first."""
    check_state_version(stored_version)
    if stored_version == STATE_VERSION:
        return []
    tables = [get_table(migration) for migration in list(MIGRATIONS.values())]
    versions = range(stored_version + 1, STATE_VERSION + 1)
    return [table[version] for version in versions for table in tables if version in table]


def _apply_upgrade(upgrade: Upgrade, state: State) -> State:
    if callable(upgrade):
        return upgrade(state)
    return {upgrade.get(key, key): value for key, value in state.items()}


def upgrade_operation_name(name: str, stored_version: int) -> str:
    """Return the current name of the operation that `stored_version` called `name`."""
    for rows in _list_pending_rows(lambda tables: tables.operation_names, stored_version):
        name = rows.get(name, name)
    return name


def upgrade_operation_parameters(
    name: str, parameters: Mapping[str, object], stored_version: int
) -> Mapping[str, object]:
    """Return the `parameters` of operation `name` with the keys of the current version."""
    for rows in _list_pending_rows(lambda tables: tables.operation_parameters, stored_version):
        if name in rows:
            parameters = _apply_upgrade(rows[name], dict(parameters))
    return parameters


def _upgrade_attributes(cls: type, state: State, stored_version: int) -> State:
    for rows in _list_pending_rows(lambda tables: tables.attributes, stored_version):
        for path in map(get_class_path, reversed(cls.__mro__)):
            if path in rows:
                state = _apply_upgrade(rows[path], state)
    return state


class Picklable:
    """The base of every class whose attributes are pickled by name."""

    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        reduced = super().__reduce_ex__(2)  # Protocols 0 and 1 can store this form too.
        public_path = get_public_path(type(self))
        return reduced if public_path is None else (create_instance, (public_path,), *reduced[2:])

    def __getstate__(self) -> State:
        return _merge_slot_state(super().__getstate__()) | {_VERSION_KEY: STATE_VERSION}

    def __setstate__(self, stored_state: object) -> None:
        state = _merge_slot_state(stored_state)
        stored_version = cast(int, state.pop(_VERSION_KEY, 0))
        for name, value in _upgrade_attributes(type(self), state, stored_version).items():
            if isinstance(slot := getattr(type(self), name, None), MemberDescriptorType):
                slot.__set__(self, value)
            else:  # As pickle does by default: no property or validator runs.
                vars(self)[sys.intern(name)] = value


def _merge_slot_state(state: object) -> State:
    """Python's default state is None, a dict, or a pair of those if the class has slots."""
    parts = state if isinstance(state, tuple) else (state,)
    return {name: value for part in parts if part for name, value in cast(State, part).items()}
