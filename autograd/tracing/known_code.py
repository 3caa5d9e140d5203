"""Classifies the code and the callables that a traced function reaches."""

import dis
import sys
import sysconfig
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import pairwise
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np


class CodeOrigin(Enum):
    ENGINE = auto()  # Trusted, and reads no attribute of a user's object.
    NETWORKS = auto()  # Trusted, but reads the attributes of models and optimisers.
    STANDARD_LIBRARY = auto()
    USER = auto()  # Third-party packages too: they are analysed like the user's own code.


_PACKAGE_ORIGINS = frozendict(
    autograd=CodeOrigin.ENGINE,
    numpy=CodeOrigin.ENGINE,
    llvmlite=CodeOrigin.ENGINE,
    nn=CodeOrigin.NETWORKS,
)
_STANDARD_LIBRARY_PATHS = (sysconfig.get_path("stdlib"), "<frozen ")

# Whatever these modules change is an argument, which the snapshot covers.
_PURE_MODULES = frozenset({
    "abc", "array", "bisect", "builtins", "cmath", "collections", "collections_abc", "contextlib",
    "contextvars", "copy", "copyreg", "dataclasses", "enum", "fractions", "functools", "heapq",
    "itertools", "math", "numbers", "operator", "re", "statistics", "string", "textwrap", "types",
    "typing",
})  # fmt: skip
_IMPURE_FUNCTIONS = frozendict(
    builtins={"breakpoint", "eval", "exec", "globals", "help", "input", "locals", "open", "print"},
    nn={"fit", "load", "save"},
    numpy={
        "dump", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap", "save",
        "savetxt", "savez", "savez_compressed", "set_printoptions", "seterr", "tofile",
    },
)  # fmt: skip
# Code that mentions one of these can reach attributes whose names it does not mention.
REFLECTION_NAMES = frozenset({
    "__dict__", "asdict", "astuple", "attrgetter", "deepcopy", "delattr", "getattr",
    "hasattr", "methodcaller", "setattr", "vars",
})  # fmt: skip


def get_package(module_name: object) -> str:
    """Return the top-level package of `module_name`. `_operator` counts as `operator`."""
    return str(module_name).partition(".")[0].lstrip("_")


def get_module_origin(module_name: object, filename: str | None = None) -> CodeOrigin:
    """Classify a module. `filename` tells a user's `trace.py` from the standard library's."""
    package = str(module_name).partition(".")[0]
    if package in sys.stdlib_module_names:
        filename = filename or getattr(sys.modules.get(package), "__file__", None)
        if filename is None or filename.startswith(_STANDARD_LIBRARY_PATHS):
            return CodeOrigin.STANDARD_LIBRARY
    return _PACKAGE_ORIGINS.get(package, CodeOrigin.USER)


def get_frame_origin(frame: FrameType) -> CodeOrigin:
    return get_module_origin(frame.f_globals.get("__name__"), frame.f_code.co_filename)


def is_pure_module(module_name: object) -> bool:
    return get_package(module_name) in _PURE_MODULES


def describe_impure_call(function: object) -> str | None:
    """Return the name of `function` unless it is known to be pure, or will be analysed."""
    while isinstance(function, MethodType | partial):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    if isinstance(function, np.ufunc):
        return None
    module_name, name = _identify_callable(function)
    match get_module_origin(module_name):
        case CodeOrigin.USER:
            is_pure = _runs_python_code(function)
        case CodeOrigin.STANDARD_LIBRARY:
            is_pure = is_pure_module(module_name)
        case _:
            is_pure = not module_name.startswith("numpy.random")
    if is_pure and name not in _IMPURE_FUNCTIONS.get(get_package(module_name), ()):
        return None
    if module_name.startswith("numpy.random"):
        return f"np.random.{name}"
    return name if module_name == "builtins" else f"{get_package(module_name)}.{name}"


def _identify_callable(function: object) -> tuple[str, str]:
    """Return the module that defines `function`, and its name."""
    name = getattr(function, "__name__", None)
    if not isinstance(name, str):
        return type(function).__module__, type(function).__name__
    definer = getattr(function, "__objclass__", function)  # Unbound methods of C types have one.
    if isinstance(function, BuiltinFunctionType) and function.__module__ is None:
        receiver = function.__self__
        definer = receiver if isinstance(receiver, type) else type(receiver)
        # An inherited method belongs to the base class, as `append` does in a list's subclass.
        definer = next((base for base in definer.__mro__ if name in vars(base)), definer)
    return getattr(definer, "__module__", None) or type(function).__module__, name


def _runs_python_code(function: object) -> bool:
    if isinstance(function, type):  # Classes made by a `class` statement are mutable heap types.
        return not function.__flags__ & (1 << 8)
    function = getattr(function, "__wrapped__", function)  # As `functools.cache` sets it.
    return isinstance(function, FunctionType) or isinstance(type(function).__call__, FunctionType)


def is_library_instance(value: object) -> bool:
    """Return whether the class of `value`, or one of its bases, is defined in `nn`."""
    bases = type(value).__mro__
    return any(get_module_origin(base.__module__) is CodeOrigin.NETWORKS for base in bases)


def is_user_module(module: ModuleType) -> bool:
    return get_module_origin(module.__name__) is CodeOrigin.USER


class CodeSummary(NamedTuple):
    """The names that a code object mentions, whether or not a call executes them."""

    instructions: tuple[dis.Instruction, ...]
    attribute_names: frozenset[str]  # With the string constants, which `getattr` may receive.
    global_names: frozenset[str]
    imported_modules: frozenset[str]
    # By offset: the attribute's name, and the local variable that it is read from, if it is one.
    attribute_loads: Mapping[int, tuple[str, str | None]]


# Code objects from different files can compare equal, but then their summaries are equal too.
@lru_cache(1024)
def summarize_code(code: CodeType) -> CodeSummary:
    instructions = tuple(dis.get_instructions(code))

    def collect_arguments(*opname_suffixes: str) -> frozenset[str]:
        return frozenset(i.argval for i in instructions if i.opname.endswith(opname_suffixes))

    constants = [
        item
        for constant in code.co_consts
        for item in (constant if isinstance(constant, tuple) else [constant])
        if isinstance(item, str)
    ]
    return CodeSummary(
        instructions,
        collect_arguments("_ATTR", "IMPORT_FROM").union(constants),
        collect_arguments("_GLOBAL", "LOAD_NAME"),
        collect_arguments("IMPORT_NAME"),
        {
            load.offset: (load.argval, None if load.is_jump_target else _get_variable(previous))
            for previous, load in pairwise(instructions)
            if load.opname == "LOAD_ATTR"
        },
    )


def _get_variable(instruction: dis.Instruction) -> str | None:
    if not instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
        return None
    names: str | tuple[str, ...] = instruction.argval  # A superinstruction loads two variables.
    return names if isinstance(names, str) else names[-1]
