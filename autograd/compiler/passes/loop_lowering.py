"""Lowers the body of a `scan` to the back end's operations, and removes what nothing reads."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from autograd.core.array_type import make_ones
from autograd.core.arrays import Numeric
from autograd.ops.multi_result import get_result
from autograd.tracing.ir import INPUT, FrozenParams, Graph, Instruction
from autograd.tracing.stateful_trace import InputBinding, StatefulTrace
from autograd.tracing.tracer import Tracer
from autograd.transforms.scan_operation import Loop, scan_operation

# An unrolled body folds these into its code, which removes the selects on constant masks.
_MAX_INLINED_CONSTANT_SIZE = 64


class _CheckedTrace(Protocol):
    def lift(self, value: Numeric) -> Tracer: ...

    def add_check(self, check: Tracer, error_count: Numeric) -> None: ...


def lower_scan(
    trace: _CheckedTrace, body_trace: StatefulTrace, operands: Sequence[Numeric], loop: Loop
) -> Numeric:
    """Trace the body again in `body_trace`, which decomposes it, and emit the scan in `trace`.

    If the body has checks, a last output counts each step's failures.
    """
    input_types = loop.body.get_input_types()
    inputs = [
        body_trace.bind_input(make_ones(input_types[slot]), InputBinding())
        for slot in range(len(operands))
    ]
    # A scalar constant may allow rewrites, as the exponent 2.0 does.
    first_constant = loop.carry_count + loop.xs_count
    for slot in range(first_constant, len(operands)):
        inputs[slot] = operands[slot] if type(operands[slot]) is float else inputs[slot]
    result = body_trace.run(loop.run_body, *inputs)
    body_trace.close()
    results = (
        result.results if result.error_count is None else (*result.results, result.error_count)
    )
    constants = [binding.constant for binding in body_trace.bindings[len(operands) :]]
    instructions = [body_trace.instructions[i] for i in range(len(body_trace.instructions))]
    for value_id, (op, _, params, _) in enumerate(instructions):
        if op is INPUT and params["slot"] >= first_constant:
            value = [*operands, *constants][params["slot"]]
            if isinstance(value, np.ndarray) and value.size <= _MAX_INLINED_CONSTANT_SIZE:
                known = FrozenParams(params | {"value": value})
                instructions[value_id] = instructions[value_id]._replace(params=known)
    body = Graph(tuple(instructions), results)
    lowered = loop._replace(body=body, is_lowered=True, checks=result.checks)
    out = scan_operation.bind(*map(trace.lift, [*operands, *constants]), loop=lowered)
    if result.error_count is not None:
        index = len(results) - 1
        counts = get_result.bind(out, index=index, result_type=lowered.get_result_types()[index])
        trace.add_check(counts, counts.sum())
    return out


def prune_loops(graph: Graph, extra_roots: Sequence[int] = ()) -> Graph:
    """Return `graph` without dead values, also among the operands and results of its scans.

    It keeps what `extra_roots` need, and returns their new IDs after the results.
    """
    instructions = list(graph.instructions)
    live = {*graph.outputs, *extra_roots}
    readers: dict[int, list[int]] = {}  # For each scan, its live `get_result` instructions.
    for value_id in reversed(range(len(instructions))):
        if value_id in live:
            op, args, _, _ = instructions[value_id]
            if op is get_result:
                readers.setdefault(args[0], []).append(value_id)
            elif op is scan_operation:
                _prune_scan(instructions, value_id, readers[value_id])
            live.update(instructions[value_id].args)
    new_ids = {old_id: new_id for new_id, old_id in enumerate(sorted(live))}
    return Graph(
        tuple([
            instructions[i]._replace(args=tuple([new_ids[arg] for arg in instructions[i].args]))
            for i in new_ids
        ]),
        tuple([new_ids[value_id] for value_id in (*graph.results, *extra_roots)]),
        tuple([(slot, new_ids[value_id]) for slot, value_id in graph.updates]),
        None if graph.error_count is None else new_ids[graph.error_count],
    )  # fmt: skip


def _prune_scan(instructions: list[Instruction], value_id: int, readers: Sequence[int]) -> None:
    """Replace the scan `value_id` with one that computes only what its `readers` read."""
    scan = instructions[value_id]
    loop: Loop = scan.params["loop"]
    needed = {instructions[reader].params["index"] for reader in readers}
    while True:  # A part of the carry is needed if a needed result reads it.
        indices = sorted(needed)
        results = tuple([loop.body.results[index] for index in indices])
        body = prune_loops(Graph(loop.body.instructions, results), loop.checks)
        used_slots = body.get_input_types().keys()
        carried = {slot for slot in used_slots if slot < loop.carry_count}
        if carried <= needed:
            break
        needed |= carried
    slots = sorted({*used_slots, *(index for index in needed if index < loop.carry_count)})
    renumbered = [
        i._replace(params=FrozenParams(i.params | {"slot": slots.index(i.params["slot"])}))
        if i.op is INPUT
        else i
        for i in body.instructions
    ]
    carry_count = sum(slot < loop.carry_count for slot in slots)
    pruned = loop._replace(
        body=Graph(tuple(renumbered), body.results[: len(indices)]),
        checks=body.results[len(indices) :],
        carry_count=carry_count,
        xs_count=sum(slot < loop.carry_count + loop.xs_count for slot in slots) - carry_count,
    )
    args = tuple([scan.args[slot] for slot in slots])
    instructions[value_id] = scan._replace(args=args, params=FrozenParams({"loop": pruned}))
    for reader in readers:
        old = instructions[reader]
        params = FrozenParams(old.params | {"index": indices.index(old.params["index"])})
        instructions[reader] = old._replace(params=params)
