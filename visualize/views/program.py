"""Draw a compiled program: its instructions, or its kernels if the instructions do not fit."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from visualize.core.notation import format_operation_symbol, is_ordered
from visualize.core.options import Style
from visualize.core.text import format_count, format_shape, sanitize_label
from visualize.core.value_formatting import ValueLabel
from visualize.layout.graphviz import LayoutTooLargeError
from visualize.layout.scene import Box, BoxKind, Edge, Scene
from visualize.picture.detail_level import (
    MAX_BOXES,
    MAX_FITTED_BOXES,
    arrange_scene,
    try_arrange_scene,
)
from visualize.render.diagram import Diagram, build_diagram
lazy from autograd.compiler.listing import Line

_TERMINAL_KINDS: dict[str, tuple[BoxKind, str]] = {
    "argument": ("input", "argument"),
    "state": ("parameter", "state value"),
    "constant": ("constant", "constant"),
    "update": ("parameter", "update"),
    "return": ("output", "result"),
}
# The box of each line, as a key that sorts topologically. None omits the line.
type BoxKeys = list[tuple[int, int, str] | None]


@runtime_checkable
class ListableProgram(Protocol):
    """A compiled `Program`. Importing that class would load the compiler."""

    def listing(self) -> Sequence[Line]:
        """Return one line for each instruction."""


def _get_role(line: Line) -> str | None:
    """Return the key of `line` in `_TERMINAL_KINDS`, or None if it applies an operation."""
    return line.op if line.operation is None else None


def _generate_box_keys(
    lines: Sequence[Line], operands: list[list[int]], fold: bool
) -> Iterator[BoxKeys]:
    """Yield coarser groupings: a box for each line, for each kernel, then a few equal parts."""
    if len(lines) <= (MAX_FITTED_BOXES if fold else MAX_BOXES):
        yield [(1, i, "") for i in range(len(lines))]
    if not fold:
        raise LayoutTooLargeError(f"it has {len(lines):,} lines, and the limit is {MAX_BOXES:,}")
    terminal_keys: BoxKeys = [
        None if _get_role(line) == "constant" else (2 * bool(line.operands), 0, line.op)
        for line in lines
    ]
    instruction_indices = [i for i, line in enumerate(lines) if _get_role(line) is None]
    keys = list(terminal_keys)
    for i in instruction_indices:  # A view has no kernel, and joins the box of its base.
        kernel = lines[i].kernel
        base_key = keys[operands[i][0]] if operands[i] else None
        keys[i] = base_key if kernel is None else (1, kernel, "")
    if any(lines[i].kernel is not None for i in instruction_indices):
        yield keys
        # Nearly every kernel reads the state, so omitting it removes most edges.
        keyed_lines = zip(keys, lines, strict=True)
        yield [None if _get_role(line) in ("state", "update") else key for key, line in keyed_lines]
    for part_count in (6, 3, 1):
        keys = list(terminal_keys)
        for rank, i in enumerate(instruction_indices):
            keys[i] = (1, rank * part_count // len(instruction_indices), "")
        yield keys


def _build_box(lines: list[Line]) -> Box:
    first = lines[0]
    if role := _get_role(first):
        kind, noun = _TERMINAL_KINDS[role]
        count = sum(_get_role(line) == role for line in lines)
        if count == 1:
            return Box(kind, sanitize_label(first.name))
        details = [f"{sanitize_label(first.name, 10)}, …"]
        return Box(kind, format_count(count, noun), details, is_stack=True)
    kernels = {line.kernel for line in lines if line.kernel is not None}
    kernel = f"kernel {min(kernels)}" if len(kernels) == 1 else ""
    if len(lines) == 1:
        tooltip = sanitize_label(f"{first.name} {first.dtype} {first.detail}", 200)
        op = first.operation
        title = format_operation_symbol(op) if op else sanitize_label(first.op)
        return Box("op", title, top_annotation=kernel, tooltip=tooltip, is_ordered=is_ordered(op))
    kernel_lines = [line for line in lines if line.kernel is not None] or lines
    operation_counts = Counter(line.op for line in kernel_lines).most_common()
    details = [
        sanitize_label(op, 14) + f" ×{count:,}" * (count > 1) for op, count in operation_counts[:4]
    ]
    details += ["…"] * (len(operation_counts) > 4)
    return Box("group", kernel or format_count(len(lines), "op"), details)


def _build_scene(lines: Sequence[Line], operands: list[list[int]], keys: BoxKeys) -> Scene | None:
    """Return the scene that groups `lines` by `keys`, or None if it is empty or has a cycle."""
    box_indices: dict[Hashable, int] = {
        key: i for i, key in enumerate(sorted(set(filter(None, keys))))
    }
    members: list[list[Line]] = [[] for _ in box_indices]
    sizes = Counter(keys)
    edge_values: dict[tuple[int, int, int], dict[int, None]] = {}
    for line, key, sources in zip(lines, keys, operands, strict=True):
        if key is not None:
            members[box_indices[key]].append(line)
            for operand_index, j in enumerate(sources):
                if keys[j] not in (None, key):
                    # x·x has two edges.
                    port = operand_index if sizes[key] == sizes[keys[j]] == 1 else 0
                    edge_key = box_indices[keys[j]], box_indices[key], port
                    edge_values.setdefault(edge_key, {})[j] = None
    if not members or any(source > target for source, target, _ in edge_values):
        return None
    edges = []
    for (source, target, _), values in edge_values.items():
        shape = lines[next(iter(values))].shape
        text = (
            format_count(len(values), "value") if len(values) > 1 else shape and format_shape(shape)
        )
        edges.append(Edge(source, target, ValueLabel(captions=[text]) if text else None))
    return Scene([_build_box(group) for group in members], edges)


def draw_program(lines: Sequence[Line], style: Style, fold: bool, has_legend: bool) -> Diagram:
    """Draw the listing `lines`. `fold` and `has_legend` are `draw`'s options."""
    line_indices: dict[str, int] = {}
    operands = []
    for i, line in enumerate(lines):
        operands.append([line_indices[name] for name in line.operands])
        line_indices[line.name] = i
    layout = None
    for keys in _generate_box_keys(lines, operands, fold):
        is_small = not fold or len(set(keys)) <= MAX_FITTED_BOXES
        if is_small and (scene := _build_scene(lines, operands, keys)):
            layout = try_arrange_scene(scene, style) if fold else arrange_scene(scene, style)
            if layout:
                break
    if layout is None:
        raise ValueError("this program computes nothing, so there is nothing to draw")
    scene = layout.scene
    summary = format_count(sum(_get_role(line) is None for line in lines), "operation")
    scene.description, scene.has_legend = f"compiled program, {summary}", has_legend
    if kernel_count := len({line.kernel for line in lines} - {None}):
        summary += f" in {format_count(kernel_count, 'kernel')}. A kernel is one native loop"
    scene.notes = [f"{summary}. The edges give shapes."]
    if len(scene.boxes) < len(lines):
        scene.notes.append("Folded, and some inputs are left out: listing() has every line.")
    return build_diagram(layout, style.theme)
