"""The human-readable listing of a program."""

from collections.abc import Sequence
from typing import NamedTuple

from autograd.compiler.passes.tape import TAPE
from autograd.compiler.runtime.executable import Executable
from autograd.core.operation import Operation
from autograd.graph.node import Node
from autograd.tracing.ir import INPUT, LITERAL, Instruction
from autograd.tracing.stateful_trace import InputBinding

_MAX_LABEL_LENGTH = 29
_MAX_SHOWN_OPERANDS = 6


class Line(NamedTuple):
    """One instruction or output of a program."""

    name: str
    op: str  # An operation's name, "argument", "state", "constant", "return" or "update".
    operands: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str
    kernel: int | None = None  # Lines with the same index are fused into one kernel.
    detail: str = ""
    operation: Operation | None = None  # None for an input, a constant, an update or a result.


class _InputNames:
    """Names each input after its node's label if that is short and unique, or else its slot."""

    def __init__(self, bindings: Sequence[InputBinding]) -> None:
        self._bindings = bindings
        self._node_names: dict[Node, str] = {}
        self._used_names: set[str] = set()

    def get_name(self, slot: int) -> str:
        binding = self._bindings[slot]
        if (node := binding.node) is None:
            return f"{'x' if binding.constant is None else 'c'}{slot}"
        if node not in self._node_names:
            label = node.label or ""
            is_readable = 0 < len(label) <= _MAX_LABEL_LENGTH and label.isprintable()
            name = label if is_readable and label not in self._used_names else f"s{slot}"
            self._node_names[node] = name
            self._used_names.add(name)
        return self._node_names[node] + (".grad" if binding.field == "grad_payload" else "")


def _classify_input(binding: InputBinding) -> str:
    if binding.node is not None:
        return "state"
    return "argument" if binding.constant is None else "constant"


def _format_params(instruction: Instruction) -> str:
    if instruction.op is TAPE:
        return f"{len(instruction.params['operands']):,} scalar operations"
    return " ".join(
        f"{name}={' '.join(repr(value).split()):.40}"
        for name, value in instruction.params.items()
        if name in ("axes", "axis", "key")
    )


def list_program(executable: Executable) -> list[Line]:
    """Return a line for each live instruction of `executable`, and then for each output."""
    (graph,), executor = executable.graphs, executable.executor
    kernel_indices = executor.plan.graph_plans[0].group_indices if executor else {}
    input_names = _InputNames(executable.bindings)
    lines: dict[int, Line] = {}
    for value_id in graph.find_live_values():
        op, args, params, (shape, dtype, _) = instruction = graph.instructions[value_id]
        if op is LITERAL:
            name, op_name = repr(float(params["value"])), "constant"
        elif op is INPUT:
            name = input_names.get_name(params["slot"])
            op_name = _classify_input(executable.bindings[params["slot"]])
        else:
            name, op_name = f"%{value_id}", op.name
        operands = tuple([lines[arg].name for arg in args])
        kernel, detail = kernel_indices.get(value_id), _format_params(instruction)
        operation = None if op in (LITERAL, INPUT) else op
        line = Line(name, op_name, operands, shape, str(dtype), kernel, detail, operation)
        lines[value_id] = line

    def make_output_line(name: str, op_name: str, value_id: int) -> Line:
        source = lines[value_id]
        return Line(name, op_name, (source.name,), source.shape, source.dtype)

    updates = [
        make_output_line(f"{input_names.get_name(slot)}′", "update", value_id)
        for slot, value_id in graph.updates
    ]
    results = [
        make_output_line(f"result {index}" if len(graph.results) > 1 else "result", "return", each)
        for index, each in enumerate(graph.results)
    ]
    return [*lines.values(), *updates, *results]


def format_listing(name: str, lines: Sequence[Line], max_lines: int | None = None) -> str:
    """Return the text of the program `name`, truncated to `max_lines` of its `lines`."""
    kernel_count = len({line.kernel for line in lines} - {None})
    summary = f" ({kernel_count} kernel{'s' * (kernel_count != 1)})" if kernel_count else ""
    lines = [line for line in lines if line.op != "constant" or line.shape]
    rows = list(map(_format_line, lines[:max_lines]))
    if omitted_count := len(lines) - len(rows):
        rows.append(f"  ... and {omitted_count:,} more lines: print() shows them all")
    return "\n".join([f"program {name}{summary}", *rows])


def _format_line(line: Line) -> str:
    operands = list(line.operands[:_MAX_SHOWN_OPERANDS])
    operands += ["..."] * (len(line.operands) > _MAX_SHOWN_OPERANDS)
    call = line.op + (f"({', '.join(operands)})" if operands else "")
    text = f"  {line.name}: {line.dtype}{list(line.shape) or ''} = {call} {line.detail}".rstrip()
    return text if line.kernel is None else f"{text:<64} # kernel {line.kernel}"
