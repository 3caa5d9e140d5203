"""Format an operation as a formula, with every parameter that affects its result."""

from collections.abc import Sequence

import numpy as np

from autograd.core.arrays import Shape
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from autograd.ops import indexing, linalg, shapes
from visualize.core import operations
from visualize.core.notation import format_index_entry, is_neuron
from visualize.core.text import sanitize_label
from visualize.formulas.expressions import (
    ATOM,
    COMPARISON,
    POWER,
    PRODUCT,
    SUM,
    Formula,
    Infix,
    format_derivative,
    format_payload,
    format_text,
    format_variable,
    join_formulas,
)
from visualize.graph.snapshot import GraphSnapshot

MAX_LISTED_OPERANDS, MAX_INLINE_ELEMENTS = 8, 24

_INFIX_SIGNS: dict[Operation, Infix] = {ew.add: "+", ew.sub: "−", ew.mul: "×", linalg.matmul: "@"}
_COMPARISONS = {
    ew.less: ("<", r"\lt"),
    ew.less_equal: ("<=", r"\le"),
    ew.equal: ("==", "="),
    ew.not_equal: ("!=", r"\ne"),
    ew.logical_and: ("&", r"\land"),
    ew.logical_or: ("|", r"\lor"),
}
# Caches, and parameters that follow from the operands.
_OMITTED_PARAMETERS = {"known", "hard", "edges"}
_DEFAULT_PARAMETERS = {"keepdims": False, "ddof": 0}


def format_literal(value: object) -> Formula:
    """Return a constant in Python syntax. A large array is described by its shape."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > MAX_INLINE_ELEMENTS:
            return format_text(
                f"<{'mask' if value.dtype == bool else 'array'} of shape {value.shape}>"
            )
        return format_text(f"array({value.tolist()})" if value.ndim else repr(value.item()))
    return format_text(repr(str(value) if isinstance(value, np.dtype) else value))


def _join_arguments(arguments: Sequence[Formula], opening: str, closing: str) -> Formula:
    if len(arguments) > MAX_LISTED_OPERANDS:
        arguments = [*arguments[:3], Formula("…", r"\dots")]
    text, latex = ", ".join(x.text for x in arguments), r",\, ".join(x.latex for x in arguments)
    return Formula(f"{opening}{text}{closing}", rf"\left{opening}{latex}\right{closing}")


def format_call(name: str, *arguments: Formula, **keywords: object) -> Formula:
    """Return the call `name(*arguments, **keywords)`."""
    named = [format_text(f"{key}={format_literal(value).text}") for key, value in keywords.items()]
    function = format_text(sanitize_label(name, 40))
    argument_list = _join_arguments([*arguments, *named], "(", ")")
    return Formula(function.text + argument_list.text, rf"{function.latex}\!{argument_list.latex}")


def format_subscript(base: Formula, key: Sequence[object], prefix: str = "") -> Formula:
    """Return `base[key]`, with `prefix` before the opening bracket."""
    entries = ", ".join(format_index_entry(entry, MAX_INLINE_ELEMENTS) for entry in key)
    return _append_suffix(base, format_text(f"{prefix}[{entries or '()'}]"))


def format_scatter(cotangent: Formula, key: Sequence[object], shape: Shape) -> Formula:
    """Return `cotangent` added into zeros at `key`, in JAX's notation."""
    region = format_subscript(format_call("zeros", format_literal(shape)), key, ".at")
    return _append_suffix(region, format_call(".add", cotangent))


def _append_suffix(base: Formula, suffix: Formula) -> Formula:
    base = base.parenthesize(ATOM)
    return Formula(base.text + suffix.text, base.latex + suffix.latex)


def _format_transpose(matrix: Formula) -> Formula:
    matrix = matrix.parenthesize(ATOM)
    return Formula(f"{matrix.text}.T", rf"{{{matrix.latex}}}^\top")


def _format_operator(op: Operation, operands: Sequence[Formula]) -> Formula | None:
    """Return the formula of an operation that is written with operators, else None."""
    match op, operands:
        case _, [_, _] if op in _INFIX_SIGNS:
            return join_formulas(operands, _INFIX_SIGNS[op])
        case ew.div, [numerator, denominator]:
            text = f"{numerator.parenthesize(PRODUCT).text} ÷ {denominator.parenthesize(ATOM).text}"
            return Formula(text, rf"\frac{{{numerator.latex}}}{{{denominator.latex}}}", PRODUCT)
        case ew.power, [base, exponent]:
            text = f"{base.parenthesize(ATOM).text} ** {exponent.parenthesize(ATOM).text}"
            return Formula(text, f"{{{base.parenthesize(ATOM).latex}}}^{{{exponent.latex}}}", POWER)
        case ew.neg, [x]:
            return Formula(
                f"-{x.parenthesize(PRODUCT).text}", f"-{x.parenthesize(PRODUCT).latex}", SUM
            )
        case ((shapes.identity | shapes.to_weak_scalar), [x]):
            return x
        case linalg.affine, [x, weight, bias]:
            return join_formulas([join_formulas([x, _format_transpose(weight)], "@"), bias], "+")
        case operations.scale_and_shift, [x, factor, shift]:
            return join_formulas([join_formulas([x, factor], "×"), shift], "+")
        case linalg.scalar_dot, _ if len(operands) <= MAX_LISTED_OPERANDS:
            pairs = zip(operands, operands[len(operands) // 2 :], strict=False)
            return join_formulas([join_formulas(pair, "×") for pair in pairs], "+")
        case _, [left, right] if op in _COMPARISONS:
            sign, latex = _COMPARISONS[op]
            left, right = (x.parenthesize(POWER if sign in "&|" else SUM) for x in (left, right))
            text = f"{left.text} {sign} {right.text}"
            return Formula(text, f"{left.latex} {latex} {right.latex}", COMPARISON)
    return None


def format_operation(
    op: Operation, operands: Sequence[Formula], params: Params, rank: int
) -> Formula:
    """Return `op` applied to `operands`. `rank` is the first operand's number of axes."""
    if formula := _format_operator(op, operands):
        return formula
    first = operands[0]
    keywords = {
        key: value
        for key, value in params.items()
        if key not in _OMITTED_PARAMETERS
        and not (key in _DEFAULT_PARAMETERS and value == _DEFAULT_PARAMETERS[key])
    }
    match op, keywords:
        case indexing.index_operation, {"key": key}:
            return format_subscript(first, key)
        case indexing.scatter_operation, {"keys": keys, "shape": shape}:
            cotangents = zip(operands, keys, strict=False)
            return join_formulas(
                [format_scatter(cotangent, key, shape) for cotangent, key in cotangents], "+"
            )
        case shapes.transpose_operation, {"axes": (1, 0)}:
            return _format_transpose(first)
        case (
            (shapes.transpose_operation, {"axes": argument})
            | ((shapes.reshape_operation | shapes.broadcast_operation), {"shape": argument})
            | (shapes.astype_operation, {"dtype": argument})
        ):
            return format_call(op.name, first, format_literal(argument))
        case ((shapes.concatenate_operation | shapes.stack_operation), {"axis": axis}):
            return format_call(op.name, _join_arguments(operands, "[", "]"), axis=axis)
        case linalg.einsum_operation, {"terms": terms, "result": result}:
            return format_call(op.name, format_literal(f"{','.join(terms)}->{result}"), *operands)
        case ew.apply_mask, _ if len(operands) == 2:
            return format_call("where", operands[1], first, Formula("0", "0"))
        case linalg.log_abs_det, _:
            return _append_suffix(format_call(op.name, first), format_text(".logabsdet"))
        case ((operations.binary_cross_entropy | operations.binary_cross_entropy_with_logits), _):
            keywords["reduction"] = "none"
        case operations.cross_entropy, {"scale": scale}:
            del keywords["scale"]
            if scale is None or scale == 1:
                keywords["reduction"] = "none" if scale is None else "sum"
        case _, {"axes": axes}:
            del keywords["axes"]
            # Only reductions, which have `keepdims`, default to all axes.
            if len(axes) < rank or "keepdims" not in params:
                keywords = {"axis": axes[0] if len(axes) == 1 else axes} | keywords
    return format_call(op.name, *operands, **keywords)


def format_node_name(snapshot: GraphSnapshot, i: int, precision: int) -> Formula:
    """Return the name of node `i`, or its value if it is a literal."""
    if snapshot.is_literal[i]:
        return format_payload(snapshot.values[i], precision)
    return format_variable(snapshot.get_name(i))


def format_total_derivative(snapshot: GraphSnapshot, i: int) -> Formula:
    """Return the symbol for the derivative of the root with respect to node `i`."""
    return format_derivative(snapshot.get_name(snapshot.root), snapshot.get_name(i))


def format_node(snapshot: GraphSnapshot, i: int, operands: Sequence[Formula]) -> Formula:
    """Return the operation of node `i` applied to `operands`."""
    node = snapshot.nodes[i]
    if is_neuron(node) and len(operands) <= MAX_LISTED_OPERANDS:
        *weights, bias = operands[: len(operands) // 2]
        pairs = zip(weights, operands[len(operands) // 2 :], strict=False)
        return join_formulas([*(join_formulas(pair, "×") for pair in pairs), bias], "+")
    assert node.operation is not None
    return format_operation(node.operation, operands, node.params, np.ndim(node.saved_inputs[0]))


def format_definition(snapshot: GraphSnapshot, i: int, precision: int) -> Formula:
    """Return how node `i` was computed, in the names of its operands."""
    edges = range(snapshot.first_edge[i], snapshot.first_edge[i + 1])[: MAX_LISTED_OPERANDS + 1]
    sources = snapshot.sources[edges].tolist()
    return format_node(snapshot, i, [format_node_name(snapshot, s, precision) for s in sources])
