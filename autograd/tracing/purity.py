"""Traces a function, and establishes that the trace can stand for later calls.

That holds if the function calls nothing impure, changes no Python state, and finds the state that
it reads unchanged. The one write that a program can repeat is an assignment to an attribute that
the function does not read first, as in `self.activation = y`.
"""

import contextvars
import re
from collections.abc import Callable, Collection, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from autograd.core.mode import get_current_mode
from autograd.core.operands import Operand
from autograd.core.pytree import flatten
from autograd.core.traits import Function
from autograd.graph.node import Node, make_leaf
from autograd.tracing.errors import ImpureBodyError, TracingError
from autograd.tracing.guards import Guards, is_plain_value
from autograd.tracing.known_code import REFLECTION_NAMES, summarize_code
from autograd.tracing.monitor import Monitor, format_location
from autograd.tracing.saved_state import SavedAttribute, SavedState
from autograd.tracing.snapshot import Snapshot
from autograd.tracing.stateful_trace import StatefulTrace, TraceResult


class AttributeStore(NamedTuple):
    """An assignment that a program repeats after each run."""

    attribute: SavedAttribute
    build_value: Callable[[], object]

    def apply(self) -> None:
        self.attribute.write(self.build_value())


class PureTrace(NamedTuple):
    trace_result: TraceResult
    stores: Sequence[AttributeStore]


def trace_pure_function(
    trace: StatefulTrace, guards: Guards, function: Function, *args: object
) -> PureTrace:
    """Trace `function(*args)`, and add to `guards` what it read. Raise if it is impure."""
    overwritten: list[SavedAttribute] = []
    while True:
        analysis = _Analysis(trace, function, overwritten)
        trace_result = trace.run(analysis.run, *args)
        if overwritten or not analysis.may_read_stores():
            break
        # Now that the assigned attributes are known, run again and watch for reads of them.
        overwritten = [store.attribute for store in analysis.stores]
    analysis.snapshot.add_guards(guards, [store.attribute for store in analysis.stores])
    guards.require("{}().grad_enabled == {}", get_current_mode, get_current_mode().grad_enabled)
    for read, value in trace.assumptions:
        guards.require("{}() == {}", read, value)
    return PureTrace(trace_result, analysis.stores)


def call_without_side_effects[T](function: Callable[..., T], *args: object) -> T:
    """Call a loop's body. If it changes Python state, undo that and raise `ImpureBodyError`."""
    snapshot = Snapshot(function)
    try:
        result = Monitor(snapshot, error_type=ImpureBodyError).call(function, *args)
    finally:
        changes = snapshot.find_changes()
        for change in changes:
            change.restore()
    if changes:
        raise ImpureBodyError
    return result


class _Analysis:
    """One monitored run of a function."""

    def __init__(
        self, trace: StatefulTrace, function: Function, overwritten: Collection[SavedAttribute]
    ) -> None:
        self._recorder, self._function = trace, function
        self.snapshot = Snapshot(function)
        self._monitor = Monitor(self.snapshot, overwritten)
        self.stores: list[AttributeStore] = []

    def run(self, *args: object) -> object:
        return contextvars.copy_context().run(self._run_and_restore, args)

    def _run_and_restore(self, args: tuple[object, ...]) -> object:
        changes = None
        try:
            results = self._monitor.call(self._function, *args)
            changes = self.snapshot.find_changes()
            self.stores = list(map(self._convert_to_store, changes))
        finally:
            for change in self.snapshot.find_changes() if changes is None else changes:
                change.restore()
        return results

    def may_read_stores(self) -> bool:
        names = {store.attribute.name for store in self.stores}
        loads = {
            instruction.argval
            for code in self._monitor.analysed_code
            for instruction in summarize_code(code).instructions
            if instruction.opname in ("LOAD_ATTR", "LOAD_GLOBAL")
        }
        return bool(names) and not loads.isdisjoint(names | REFLECTION_NAMES)

    def _convert_to_store(self, change: SavedState) -> AttributeStore:
        if isinstance(change, SavedAttribute) and not isinstance(change.owner, ModuleType):
            entries, rebuild = flatten(change.read(), lists_are_arrays=False)
            if all(map(_is_storable, entries)):
                builders = [self._export_entry(entry) for entry in entries]
                return AttributeStore(change, lambda: rebuild([build() for build in builders]))
        raise TracingError(
            f"{self._locate_change(change)} changes `{change.path}`, which a compiled function "
            "cannot repeat on each call. Return the new value, or keep it in the .data of a node "
            "that is made outside the function, such as an nn.Buffer"
        )

    def _export_entry(self, entry: object) -> Callable[[], object]:
        """Return a function that gives the value that `entry` had in the latest run."""
        if isinstance(entry, np.ndarray):
            return entry.copy
        if not isinstance(entry, Operand) or (
            isinstance(entry, Node) and self._recorder.capture_node(entry) is not entry
        ):
            return lambda: entry
        if not isinstance(entry, Node):
            output = self._recorder.add_output(entry)
            return lambda: output.data.copy() if output.shape else output.item()
        label, output = entry.label, self._recorder.add_output(entry.payload)
        gradient = (
            None if entry.grad_payload is None else self._recorder.add_output(entry.grad_payload)
        )

        def build_node() -> Node:
            node: Node = make_leaf(output.payload, label, requires_grad=False)
            node.grad_payload = None if gradient is None else gradient.payload
            return node

        return build_node

    def _locate_change(self, change: SavedState) -> str:
        """Return the user's line that assigns the last name in `change.path`, or mentions it."""
        name = re.findall(r"\w+", re.sub(r"\[.*?\]", "", change.path))[-1]
        mentions = [
            (not instruction.opname.startswith("STORE"), format_location(code, line_number))
            for code in self._monitor.user_code
            for instruction in summarize_code(code).instructions
            if instruction.argval == name and (line_number := instruction.line_number)
        ]
        return min(mentions, key=lambda mention: mention[0])[1] if mentions else "the function"


def _is_storable(entry: object) -> bool:
    if isinstance(entry, Node):
        return not entry.is_parameter
    return isinstance(entry, Operand | np.ndarray) or is_plain_value(entry)
