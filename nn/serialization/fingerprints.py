"""JSON summaries of functions and constants, by which `load` compares two models.

No user code runs, since it may have side effects or read weights that are not loaded yet.
"""

import builtins
import dis
import inspect
import json
import math
import sys
import sysconfig
import zlib
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from autograd import Node
from autograd.core.arrays import Array
from autograd.core.operation import Operation
from autograd.transforms.custom import Primitive
from nn.modules.module import Buffer, Module, is_parameter_node

type Json = bool | int | float | str | Sequence[Json] | dict[str, Json] | None

# The summary of mutable state and of opaque objects. It matches every summary.
WILDCARD = "any value"
_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_MUTATIONS = frozenset({
    "STORE_SLICE", "STORE_SUBSCR",
    "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update",
})  # fmt: skip
_OPERATOR_PREFIXES = ("BINARY_", "UNARY_", "COMPARE_", "CONTAINS_", "IS_OP", "POP_JUMP_")
_MAX_DEPTH = 16
_MAX_LISTED_ITEMS = 32


def is_built_in_function(function: FunctionType) -> bool:
    """Return whether `function` is defined in `autograd` or `nn`."""
    return function.__globals__.get("__name__", "").partition(".")[0] in ("autograd", "nn")


def summarize_value(value: object) -> Json:
    """Return a summary of `value` that is independent of the process, names and the dtype."""
    return _Summarizer().summarize(value)


def summarize_attributes(instance: object, method: object) -> dict[str, Json]:
    """Summarise each attribute of `instance` that `method` and its helpers read but never write."""
    return _Summarizer().summarize_attributes(instance, method)


def compute_code_checksum(function: FunctionType) -> str:
    """Return a checksum of the operators and operands of `function`, without resolving globals."""
    return _compute_checksum(_Summarizer().list_tokens(function.__code__, {}))


def is_equivalent(saved: Json, current: Json) -> bool:
    """Return whether the summaries `saved` and `current` match, up to float32 rounding."""
    if WILDCARD in (saved, current):
        return True
    match saved, current:
        case {"python": first}, {"python": second} if first != second:
            return True  # Bytecode is not comparable between Python versions.
        case {"projection": float(first), "norm": float(norm)}, {"projection": float(second)}:
            assert isinstance(saved, dict) and isinstance(current, dict)
            return saved["shape"] == current["shape"] and abs(first - second) <= 1e-5 * norm
        case dict(first), dict(second):
            return first.keys() == second.keys() and all(
                is_equivalent(first[key], second[key]) for key in first
            )
        case list(first), list(second):
            return len(first) == len(second) and all(map(is_equivalent, first, second, strict=True))
        case float(first), float(second):
            return math.isclose(first, second, rel_tol=1e-7)
    return saved == current


def _compute_checksum(summary: Json) -> str:
    return f"{zlib.crc32(json.dumps(summary).encode()):08x}"


def _summarize_array(array: Array) -> Json:
    values = np.array(array, np.float64, order="C").ravel() + 0.0  # The sum turns -0.0 into 0.0.
    if (values == np.rint(values)).all():  # Masks and indices must match exactly.
        return {"shape": list(array.shape), "crc32": zlib.crc32(values.astype("<f8").data)}
    # Other constants vary in their last bits with the dtype and the processor.
    values = np.arcsinh(np.nan_to_num(values, nan=-1e30, posinf=1e20, neginf=-1e20))
    projection = values @ np.cos(np.arange(values.size))
    norm = np.linalg.norm(values)
    return {"shape": list(array.shape), "projection": float(projection), "norm": float(norm)}


def _list_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code` and of the functions nested in it."""
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _list_instructions(instruction.argval)


def _list_methods(cls: type, name: str) -> list[FunctionType]:
    """Return each method or property getter named `name` in `cls` and its bases."""
    members = [vars(base).get(name) for base in cls.__mro__]
    getters = [member.fget if isinstance(member, property) else member for member in members]
    return [inspect.unwrap(getter) for getter in getters if isinstance(getter, FunctionType)]


def _list_reachable_instructions(cls: type, method: object) -> list[dis.Instruction]:
    """Return the instructions of `method` and of the user's methods of `cls` that it names."""
    instructions: list[dis.Instruction] = []
    methods = [inspect.unwrap(method)] if isinstance(method, FunctionType) else []
    for function in methods:  # A worklist: the loop appends to it.
        if is_built_in_function(function):
            continue
        for instruction in _list_instructions(function.__code__):
            instructions.append(instruction)
            if instruction.opname in ("LOAD_ATTR", "LOAD_SUPER_ATTR"):
                methods += [x for x in _list_methods(cls, instruction.argval) if x not in methods]
    return instructions


def _select_constants(
    values: dict[str, object], instructions: Sequence[dis.Instruction], store_opnames: Sequence[str]
) -> dict[str, object]:
    """Drop the entries of `values` that `instructions` may rebind or mutate."""
    stored_names = {
        instruction.argval for instruction in instructions if instruction.opname in store_opnames
    }
    mutates = not _MUTATIONS.isdisjoint(
        instruction.argval if instruction.opname == "LOAD_ATTR" else instruction.opname
        for instruction in instructions
    )
    return {
        name: value
        for name, value in values.items()
        if name not in stored_names
        and not (mutates and isinstance(value, list | dict | np.ndarray))
    }


class _Summarizer:
    def __init__(self) -> None:
        self.function_indices: dict[FunctionType, int] = {}
        self.depth = 0

    def summarize(self, value: object) -> Json:
        if self.depth == _MAX_DEPTH:  # A container or an instance can contain itself.
            return WILDCARD
        self.depth += 1
        summary = (
            self._summarize_callable(value) if callable(value) else self._summarize_data(value)
        )
        self.depth -= 1
        return summary

    def _summarize_data(self, value: object) -> Json:
        match value:
            case np.generic():
                return self.summarize(value.item())
            case Enum():
                return value.name
            case float() if not math.isfinite(value):
                return repr(value)
            case None | int() | float():
                return value
            case str():  # As a checksum, to keep a user's text out of the file.
                return WILDCARD if value in ("float32", "float64") else _compute_checksum(value)
            case slice() | range():
                return self.summarize([value.start, value.stop, value.step])
            case dict():
                return self.summarize([*value.items()])
            case list() | tuple():
                items = list(map(self.summarize, value))
                if items and all(item == WILDCARD for item in items):
                    return WILDCARD
                if len(items) <= _MAX_LISTED_ITEMS:
                    return items
                is_numeric = all(isinstance(item, int | float) for item in items)
                return _summarize_array(np.array(items)) if is_numeric else _compute_checksum(items)
            case Node() if not (value.op or is_parameter_node(value) or isinstance(value, Buffer)):
                return self.summarize(value.data)
            case np.ndarray() if value.dtype.kind in "biuf":
                return _summarize_array(value) if value.ndim else self.summarize(value.item())
            case ModuleType():
                return value.__name__.partition(".")[0]
        return WILDCARD

    def _summarize_callable(self, value: object) -> Json:
        match value:
            case Module() | type():  # Submodules are described under their own names.
                return WILDCARD
            case Primitive():
                return self.summarize(value.definition[1])
            case Operation():
                return value.name
            case partial():
                keywords = sorted(value.keywords.items())
                return [self.summarize(part) for part in (value.func, value.args, keywords)]
            case MethodType():
                attributes = self.summarize_attributes(value.__self__, value.__func__)
                return [self.summarize(value.__func__), attributes]
            case FunctionType():
                return self._summarize_function(value)
        name = getattr(value, "__name__", None)  # Ufuncs and functions written in C have one.
        if isinstance(name, str):
            return name
        return self.summarize(MethodType(type(value).__call__, value))

    def _summarize_function(self, function: FunctionType) -> Json:
        if function in self.function_indices:
            return f"function {self.function_indices[function]}"
        self.function_indices[function] = len(self.function_indices)
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        # A cell is empty until the enclosing function assigns its variable.
        closure = {name: cell.cell_contents for name, cell in cells if cell != CellType()}
        if is_built_in_function(function) or code.co_filename.startswith(_LIBRARY_DIRECTORIES):
            # A library's code changes between releases, so only what it wraps is compared.
            wrapped = [value for value in closure.values() if callable(value)]
            is_wrapper = wrapped and "<locals>" in code.co_qualname
            return self.summarize(wrapped) if is_wrapper else function.__name__
        instructions = list(_list_instructions(code))
        variables = function.__globals__ | closure
        constants = _select_constants(variables, instructions, ("STORE_GLOBAL", "STORE_DEREF"))
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return {
            "python": _PYTHON_VERSION,
            "code": self.list_tokens(code, constants),
            "defaults": list(map(self.summarize, defaults)),
        }

    def list_tokens(self, code: CodeType, constants: dict[str, object]) -> list[Json]:
        """Return the operands and operators of `code`. Other opcodes vary with its formatting."""
        tokens: list[Json] = []
        local_indices = {name: index for index, name in enumerate(code.co_varnames)}
        for instruction in _list_instructions(code):
            opname, argument = instruction.opname, instruction.argval
            if opname == "LOAD_GLOBAL" or (opname == "LOAD_DEREF" and argument in code.co_freevars):
                value = constants.get(argument, getattr(builtins, argument, ...))
                is_module = isinstance(value, Module)
                tokens.append(type(value).__name__ if is_module else self.summarize(value))
            elif "_FAST" in opname or opname == "LOAD_DEREF":
                for name in argument if isinstance(argument, tuple) else (argument,):
                    index = local_indices.setdefault(name, len(local_indices))
                    tokens.append(f"local {index}")
            elif opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                tokens.append(self.summarize(argument))
            elif opname in ("LOAD_ATTR", "LOAD_COMMON_CONSTANT", "CALL", "CALL_KW"):
                tokens.append(str(argument))
            elif opname.startswith(_OPERATOR_PREFIXES):
                is_jump = instruction.opcode in dis.hasjump  # Its argument is an offset.
                tokens.append(opname if is_jump else instruction.argrepr or opname)
        return tokens

    def summarize_attributes(self, instance: object, method: object) -> dict[str, Json]:
        instructions = _list_reachable_instructions(type(instance), method)
        names = {
            instruction.argval for instruction in instructions if instruction.opname == "LOAD_ATTR"
        }
        values = {name: inspect.getattr_static(instance, name, ...) for name in sorted(names)}
        values = {name: x for name, x in values.items() if not _list_methods(type(instance), name)}
        constants = _select_constants(values, instructions, ("STORE_ATTR",))
        summaries = {name: self.summarize(value) for name, value in constants.items()}
        return {name: summary for name, summary in summaries.items() if summary != WILDCARD}
