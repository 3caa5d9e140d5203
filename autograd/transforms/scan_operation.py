"""The operation that stands for a whole `scan` in a trace. Its derivatives are scans too.

Its operands are the carry's first values, the stacked inputs, and the values that the body closes
over: the inputs of the `body` graph, in order. Its results are the carry's last values and the
stacked outputs. The last outputs are the carry at the start of each step, for the derivatives; the
compiler removes them if they are unused.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograd.core.array_type import MULTI_RESULT, ArrayType, get_type
from autograd.core.arrays import Numeric
from autograd.core.batching import BatchedCall
from autograd.core.operands import zeros_like
from autograd.core.operation import define
from autograd.core.traits import Category
from autograd.graph.mask_analysis import is_singular
from autograd.graph.masked import Masked
from autograd.ops.integers import convert
from autograd.ops.multi_result import MultiResult, get_result
from autograd.ops.shapes import broadcast_batch, move_axis, to_weak_scalar
from autograd.tracing.interpreter import interpret
from autograd.tracing.ir import INPUT, Graph
from autograd.tracing.subgraph_trace import SubgraphTrace
from autograd.tracing.tracer import Tracer
from autograd.transforms.batch_trace import BatchTrace
from autograd.transforms.linearization import Linearization

type Leaves = list[Numeric]
type Step = Callable[[Leaves, Leaves], tuple[Leaves, Leaves]]


class Loop(NamedTuple):
    """The one parameter of the scan operation."""

    body: Graph
    carry_count: int
    xs_count: int
    length: int
    reverse: bool
    # Set by the compiler: whether it has decomposed the body, and the IDs of the body's checks.
    is_lowered: bool = False
    checks: tuple[int, ...] = ()

    def split_operands[T](self, operands: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """Return the entries for the carry, for the stacked inputs and for the constants."""
        start, end = self.carry_count, self.carry_count + self.xs_count
        return list(operands[:start]), list(operands[start:end]), list(operands[end:])

    def run_body(self, *inputs: Numeric) -> Leaves:
        values = interpret(self.body.instructions, inputs, [])
        return [values[value_id] for value_id in self.body.results]

    def get_result_types(self) -> list[ArrayType]:
        types = [self.body.instructions[value_id].type for value_id in self.body.results]
        stacked = [ArrayType((self.length, *t.shape), t.dtype) for t in types[self.carry_count :]]
        return types[: self.carry_count] + stacked

    def get_results(self, out: Numeric) -> Leaves:
        results = []
        for index, result_type in enumerate(self.get_result_types()):
            # A weak scalar would make a `Value`, which holds no params.
            array_type = result_type._replace(is_weak_scalar=False)
            result = get_result.bind(out, index=index, result_type=array_type)
            results.append(_cast(result, result_type))
        return results


def trace_scan(
    step: Step, init: Leaves, xs: Leaves, length: int, reverse: bool
) -> tuple[Leaves, Leaves]:
    """Trace `step` once, and apply the scan operation. Return the last carry and the outputs."""
    while True:
        with SubgraphTrace() as trace:
            carry = [trace.add_input(get_type(x)) for x in init]
            sliced = [trace.add_input(ArrayType(x.shape[1:], x.dtype)) for x in xs]
            new_carry, y = step(
                [trace.wrap_like(a.copy(), x) for a, x in zip(carry, init, strict=True)],
                [trace.wrap_like(a, x) for a, x in zip(sliced, xs, strict=True)],
            )
            new_carry = list(map(trace.unwrap_node, new_carry))
            types = [
                old.type if get_type(new).is_weak_scalar else get_type(new)
                for old, new in zip(carry, new_carry, strict=True)
            ]
            if all(old.type == t for old, t in zip(carry, types, strict=True)):
                new_carry = [_cast(x, t) for x, t in zip(new_carry, types, strict=True)]
                body = trace.build_graph([*new_carry, *map(trace.unwrap_node, y), *carry])
                break
        # A Python number in `init` has met an array: trace again, with the array's dtype.
        init = [_cast(x, t) for x, t in zip(init, types, strict=True)]
    loop = Loop(body, len(init), len(xs), length, reverse)
    init = [float(x) if type(x) is int else x for x in init]
    results = loop.get_results(scan_operation.bind(*init, *xs, *trace.captured, loop=loop))
    return results[: len(init)], results[len(init) : len(init) + len(y)]


def _cast(x: Numeric, array_type: ArrayType) -> Numeric:
    if get_type(x) == array_type:
        return x
    return to_weak_scalar(x) if array_type.is_weak_scalar else convert(x, array_type.dtype)


def _run_scan(*operands: Numeric, loop: Loop) -> MultiResult:
    carry, xs, constants = loop.split_operands(operands)
    ys = [np.empty(t.shape, t.dtype) for t in loop.get_result_types()[loop.carry_count :]]
    for index in range(loop.length)[:: -1 if loop.reverse else 1]:
        results = loop.run_body(*carry, *[x[index] for x in xs], *constants)
        carry = results[: loop.carry_count]
        for stacked, y in zip(ys, results[loop.carry_count :], strict=True):
            stacked[index] = y
    return MultiResult(dict(enumerate(carry + ys)))


def _find_floats(values: Sequence[Numeric]) -> list[int]:
    """Return the indices of the values that can have a derivative."""
    return [index for index, x in enumerate(values) if get_type(x).dtype.kind == "f"]


def _linearize_step(loop: Loop, inputs: Leaves, active: Sequence[int]) -> Linearization:
    """Run one step, as a function of the `active` inputs."""

    def run_step(*values: Numeric) -> tuple[Numeric, ...]:
        replaced = dict(zip(active, values, strict=True))
        return tuple(loop.run_body(*[replaced.get(i, x) for i, x in enumerate(inputs)]))

    return Linearization(run_step, [inputs[index] for index in active])


def _mark_seeds(call: Linearization, seeds: Leaves) -> Leaves:
    """A step cannot tell which zeros in its seeds are structural, so it takes all of them to be.

    If no derivative in the step can be infinite, that changes nothing, and masks are left out.
    """
    if any(node.operation and is_singular(node) for node in call.order):
        return seeds
    return [None if seed is None else Masked(seed) for seed in seeds]


def _get_saved_inputs(loop: Loop, out: Numeric, operands: Sequence[Numeric]) -> Leaves:
    """Return the carry and the inputs of every step, stacked."""
    results = loop.get_results(out)
    return results[len(results) - loop.carry_count :] + loop.split_operands(operands)[1]


def _restore_inputs(loop: Loop, saved: Leaves, operands: Sequence[Numeric]) -> Leaves:
    """Return the body's inputs for one step. Stacking has made each weak scalar an array."""
    init, _, constants = loop.split_operands(operands)
    carry = [_cast(x, get_type(first)) for x, first in zip(saved, init, strict=False)]
    return carry + saved[loop.carry_count :] + constants


def _compute_cotangents(
    loop: Loop, g: MultiResult, out: Numeric, operands: Sequence[Numeric]
) -> dict[int, Numeric]:
    """Scan in the other direction, carrying the cotangents of the carry and of the constants."""
    carry_count, stacked_end = loop.carry_count, loop.carry_count + loop.xs_count
    active = _find_floats(operands)
    carried = [index for index in active if not carry_count <= index < stacked_end]
    stacked = [index for index in active if carry_count <= index < stacked_end]
    seeded_outputs = [index for index in g.values if index >= carry_count]

    def step(totals: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        call = _linearize_step(loop, _restore_inputs(loop, x[:stacked_end], operands), active)
        seeds = {i: total for i, total in zip(carried, totals, strict=True) if i < carry_count}
        seeds |= zip(seeded_outputs, x[stacked_end:], strict=True)
        cotangents = call.export(
            call.pull_back(_mark_seeds(call, [seeds.get(i) for i in range(len(call.outputs))]))
        )
        found = dict(zip(active, cotangents, strict=True))
        new_totals = [
            found[index] if index < carry_count else total + found[index]
            for index, total in zip(carried, totals, strict=True)
        ]
        return new_totals, [found[index] for index in stacked]

    init = [
        g.values[i] if i < carry_count and i in g.values else zeros_like(operands[i])
        for i in carried
    ]
    xs = _get_saved_inputs(loop, out, operands) + [g.values[index] for index in seeded_outputs]
    totals, outputs = trace_scan(step, init, xs, loop.length, not loop.reverse)
    return dict(zip(carried + stacked, totals + outputs, strict=True))


def _scan_vjp(
    index: int, g: MultiResult, out: Numeric, operands: Sequence[Numeric], loop: Loop
) -> Numeric:
    if g.operand_cotangents is None:  # One reverse scan serves every operand.
        g.operand_cotangents = _compute_cotangents(loop, g, out, operands)
    return g.operand_cotangents.get(index)


def _scan_jvp(
    tangents: dict[int, Numeric], out: Numeric, operands: Sequence[Numeric], loop: Loop
) -> MultiResult:
    """Scan again, with the carry's tangent beside it. If nothing reads `out`, its scan is dead."""
    init, xs, constants = loop.split_operands(operands)
    carry_count, stacked_end = loop.carry_count, loop.carry_count + loop.xs_count
    carried = _find_floats(init)
    stacked = [index for index in tangents if carry_count <= index < stacked_end]
    constant = [index for index in tangents if index >= stacked_end]
    result_types = loop.get_result_types()
    outputs = [i for i, t in enumerate(result_types) if i >= carry_count and t.dtype.kind == "f"]

    def step(carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        inputs = carry[:carry_count] + x[: len(xs)] + constants
        call = _linearize_step(loop, inputs, carried + stacked + constant)
        seeds = carry[carry_count:] + x[len(xs) :] + [tangents[index] for index in constant]
        found = call.export(call.push_forward(_mark_seeds(call, seeds)))
        new_carry = call.export(call.outputs[:carry_count]) + [found[index] for index in carried]
        return new_carry, [found[index] for index in outputs]

    init_tangents = [tangents[i] if i in tangents else zeros_like(init[i]) for i in carried]
    xs_tangents = [tangents[index] for index in stacked]
    carry, ys = trace_scan(step, init + init_tangents, xs + xs_tangents, loop.length, loop.reverse)
    return MultiResult(dict(zip(carried + outputs, carry[carry_count:] + ys, strict=True)))


def _find_batched_carry(loop: Loop, is_batched: Sequence[bool]) -> list[bool]:
    """Return whether each part of the carry comes to depend on a batched operand."""
    flags = list(is_batched)
    while True:
        batched_ids: set[int] = set()
        for value_id, (op, args, params, _) in enumerate(loop.body.instructions):
            if flags[params["slot"]] if op is INPUT else not batched_ids.isdisjoint(args):
                batched_ids.add(value_id)
        carry_flags = [
            flags[slot] or value_id in batched_ids
            for slot, value_id in enumerate(loop.body.results[: loop.carry_count])
        ]
        if carry_flags == flags[: loop.carry_count]:
            return carry_flags
        flags[: loop.carry_count] = carry_flags


def _batch_scan(call: BatchedCall, loop: Loop) -> MultiResult:
    """Scan the batched body. What is the same for all examples is computed once."""
    init, xs, constants = loop.split_operands(call.args)
    init_flags, xs_flags, constant_flags = loop.split_operands(call.is_batched)
    carry_flags = _find_batched_carry(loop, call.is_batched)
    input_types = loop.body.get_input_types()

    def add_batch_axis(x: Numeric, has_axis: bool, needs_axis: bool = True) -> Numeric:
        return broadcast_batch(x, call.size) if needs_axis and not has_axis else x

    def step(carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        flags = carry_flags + xs_flags + constant_flags
        with BatchTrace(call.size) as trace:
            inputs = enumerate(zip(carry + x + constants, flags, strict=True))
            results = loop.run_body(
                *[Tracer(trace, v, input_types[i]) if flag else v for i, (v, flag) in inputs]
            )
            pairs = [(trace.get_value(r), trace.owns(r)) for r in map(trace.unwrap_node, results)]
        new_carry = [add_batch_axis(*pairs[slot], flag) for slot, flag in enumerate(carry_flags)]
        return new_carry, [add_batch_axis(*pair) for pair in pairs[len(carry) :]]

    init = list(map(add_batch_axis, init, init_flags, carry_flags, strict=True))
    xs = [move_axis(x, 0, 1) if flag else x for x, flag in zip(xs, xs_flags, strict=True)]
    carry, ys = trace_scan(step, init, xs, loop.length, loop.reverse)
    carry = list(map(add_batch_axis, carry, carry_flags, strict=True))
    return MultiResult(dict(enumerate(carry + [move_axis(y, 1, 0) for y in ys])))


scan_operation = define(
    "scan",
    _run_scan,
    category=Category.LOOP,
    variadic_vjp=_scan_vjp,
    jvp=_scan_jvp,
    batch=_batch_scan,
    infer_type=lambda *types, loop: MULTI_RESULT,
    accepts_integers=True,
)
