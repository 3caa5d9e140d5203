"""`Program`: what `autograd.compile` returns."""

import inspect
import os
import threading
import weakref
from collections.abc import Sequence
from functools import update_wrapper
from types import MethodType
from typing import cast

import numpy as np

from autograd.compiler.function_pickling import dump_function, load_function
from autograd.compiler.listing import Line, format_listing, list_program
from autograd.compiler.signature import (
    Call,
    NodeArguments,
    Signature,
    SignatureMismatchError,
    to_argument,
)
from autograd.compiler.specialization import Specialization
from autograd.core.arrays import Numeric
from autograd.core.mode import get_current_mode
from autograd.core.operands import Operand
from autograd.core.operation import Operation
from autograd.core.pytree import PyTree, flatten
from autograd.core.stored_names import STATE_VERSION, check_state_version, create_instance
from autograd.core.traits import Function
from autograd.graph.active_transforms import ACTIVE_INPUTS
from autograd.graph.node import Node

_MAX_SPECIALIZATIONS = 16
_programs: weakref.WeakSet[Program] = weakref.WeakSet()


def _reset_locks() -> None:
    """The thread that held a program's lock does not exist in a forked child."""
    for program in _programs:
        program._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_locks)


class Program:
    """A compiled function. `autograd.compile` makes one, and it is called as the function is."""

    _traced_attributes = ("_function",)

    def __init__(self, f: Function, example_args: Sequence[object]) -> None:
        if not callable(f):
            raise TypeError(f"compile takes a function and example arguments, not {f!r:.60}")
        is_nested = get_current_mode().trace is not None
        self._initialize(f, () if is_nested else tuple(example_args))
        if not is_nested and (example_args or self._takes_no_arguments()):
            specialization, _, nodes = self._find_specialization(tuple(example_args), False)
            specialization.check_nodes(nodes)

    def _initialize(self, function: Function, example_args: Call) -> None:
        update_wrapper(self, function, updated=())
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function = function
        self._declared = Signature(self.name, example_args, False, True) if example_args else None
        self._specializations: list[Specialization] = []  # The most recently used is first.
        self._lock = threading.RLock()
        _programs.add(self)

    def _takes_no_arguments(self) -> bool:
        if not inspect.isroutine(self._function) or isinstance(
            inspect.unwrap(self._function), Operation
        ):
            return False
        parameters = inspect.signature(self._function).parameters.values()
        return all(p.default is not p.empty for p in parameters)

    def __call__(self, *args: object, **kwargs: object) -> PyTree:
        """Return what the function would, with floats and arrays in place of nodes."""
        if not get_current_mode().is_eager or ACTIVE_INPUTS.get():
            return self._call_function(args, kwargs)
        if kwargs:  # Make the call positional as far as possible, so that either spelling matches.
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            kwargs = bound.kwargs
            args = (*bound.args, kwargs) if kwargs else bound.args
        with self._lock:
            if not kwargs and self._specializations:  # The usual call repeats the previous one.
                latest = self._specializations[0]
                if latest.signature.matches_unchanged(args) and latest.check_guards():
                    return latest.run(args, {})
            specialization, values, nodes = self._find_specialization(args, bool(kwargs))
            return specialization.run(values, nodes)

    def _find_specialization(
        self, call: Call, has_keywords: bool
    ) -> tuple[Specialization, list[Numeric], NodeArguments]:
        """Return a valid specialization for `call`, which is compiled if there is none."""
        known = self._specializations
        for specialization in known:
            signature = specialization.signature
            if signature.has_keywords is not has_keywords:
                continue
            try:
                values, nodes = signature.match(call)
            except SignatureMismatchError:
                continue
            if nodes:
                signature.load_nodes(nodes)
            if specialization.check_guards():
                break
        else:
            signature, values, nodes = self._match_new_signature(call, has_keywords)
            signature.load_nodes(nodes)
            specialization = Specialization(self._function, signature, values)
        if not known or specialization is not known[0]:
            others = [other for other in known if other is not specialization]
            self._specializations = [specialization, *others[: _MAX_SPECIALIZATIONS - 1]]
        return specialization, values, nodes

    def _match_new_signature(
        self, call: Call, has_keywords: bool
    ) -> tuple[Signature, list[Numeric], NodeArguments]:
        if self._declared is not None and not has_keywords:
            try:
                return self._declared, *self._declared.match(call)
            except SignatureMismatchError:
                pass
        signature = Signature(self.name, call, has_keywords, is_declared=False)
        return signature, *signature.match(call)

    def _call_function(self, args: Call, kwargs: dict[str, object]) -> PyTree:
        """Run the function itself, since a transform or `detect_anomaly` must see each step."""
        leaves, rebuild = flatten((args, kwargs))
        args, kwargs = rebuild(map(to_argument, leaves))
        result = self._function(*args, **kwargs)
        if ACTIVE_INPUTS.get():
            return result
        results, rebuild = flatten(result, lists_are_arrays=False)
        return rebuild(map(_export_result, results))

    def __get__(self, instance: object, owner: type | None = None) -> Program | MethodType:
        """Bind like a function, so that `@compile` can decorate a method."""
        return self if instance is None else MethodType(self, instance)

    def listing(self) -> list[Line]:
        """Return the instructions of the latest call that remain after optimisation, in order.

        Raises:
            RuntimeError: If the program has neither example arguments nor a call yet.
        """
        with self._lock:
            if not self._specializations and self._declared is not None:
                self._find_specialization(self._declared.make_example_call(), False)
            if not self._specializations:
                raise RuntimeError(f"{self.name} has not been traced yet: call it first")
            return list_program(self._specializations[0].executable)

    def _format(self, max_lines: int | None) -> str:
        if not self._specializations and self._declared is None:
            return f"program {self.name} (not traced yet)"
        return format_listing(self.name, self.listing(), max_lines)

    def __str__(self) -> str:
        return self._format(None)

    def __repr__(self) -> str:
        return self._format(60)

    def __reduce__(self) -> tuple[object, ...]:
        """Store the function. Machine code suits one processor, so the copy compiles again."""
        example_args = () if self._declared is None else self._declared.make_example_call()
        state = STATE_VERSION, *dump_function((self._function, example_args))
        return create_instance, ("autograd.compiler.Program",), state

    def __setstate__(self, state: tuple[int, bytes, list[object]]) -> None:
        version, data, shared = state
        check_state_version(version)
        self._initialize(*cast(tuple[Function, Call], load_function(data, shared)))


def _export_result(result: Numeric) -> Numeric:
    payload = result.get_state().payload if isinstance(result, Node) else result
    if isinstance(payload, np.ndarray | np.generic) and not payload.ndim:
        return payload.item()
    return payload.copy() if isinstance(payload, np.ndarray | Operand) else payload  # type: ignore[union-attr]
