"""Derive the formula of a VJP by running the engine's own VJP on symbols."""

from collections.abc import Callable, Sequence
from typing import overload

import numpy as np

from autograd.core.arrays import Shape, get_shape
from autograd.core.operands import Operand, Params, ones_like
from autograd.core.operation import Operation
from autograd.core.traits import Category
from autograd.graph.cotangents import sum_to_shape
from autograd.numpy_api.operators import Indexable, Operators
from autograd.ops import elementwise as ew
from autograd.ops import reductions, shapes
from autograd.ops.indexing import SparseGradient
from autograd.transforms.custom import Primitive
from visualize.core.operations import is_built_in
from visualize.core.value_formatting import Payload
from visualize.formulas.definitions import (
    format_call,
    format_literal,
    format_node_name,
    format_operation,
    format_scatter,
)
from visualize.formulas.expressions import ATOM, POWER, Formula, format_payload, join_formulas
from visualize.graph.snapshot import GraphSnapshot

MAX_FORMULA_LENGTH, MAX_OPERANDS = 400, 1000
ZERO, ONE, TWO = Formula("0", "0"), Formula("1", "1"), Formula("2", "2")
_ORDER_PRESERVING_VIEWS = {shapes.identity, shapes.reshape_operation, shapes.broadcast_operation}
STRUCTURAL_ZERO_REMARK = (
    "A zero from a selection or a constant factor stays 0, even times inf or nan."
)


class Symbol(Operators, Indexable):
    """A payload, and a formula that evaluates to it. Like a tracer, it records comparisons too."""

    __slots__ = ("formula", "is_one", "precision", "value")
    level = 0  # Dispatch compares the levels of the operands.

    def __init__(
        self, value: Payload, formula: Formula, precision: int, is_one: bool = False
    ) -> None:
        self.value, self.formula, self.precision, self.is_one = value, formula, precision, is_one

    @property
    def shape(self) -> Shape:
        """The shape of `value`."""
        return np.shape(self.value)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The dtype of `value`."""
        return np.result_type(self.value)

    @property
    def is_weak_scalar(self) -> bool:
        """Whether `value` is a Python float."""
        return type(self.value) is float

    __and__ = __rand__ = ew.logical_and
    __or__ = __ror__ = ew.logical_or

    def __invert__(self) -> Symbol:
        inverted: Symbol = ew.equal(self, 0.0)
        return inverted

    def __bool__(self) -> bool:
        return bool(self.value)

    def apply_operation(
        self, op: Operation, args: Sequence[Payload | Symbol], params: Params
    ) -> Symbol:
        """Return the symbol for `op(*args, **params)`, with trivial factors simplified."""
        if not (is_built_in(op) or isinstance(op, Primitive)):
            raise TypeError(f"{op.name} wraps code that takes only arrays, and has no formula")
        operands = [make_symbol(arg, self.precision) for arg in args]
        value = op(*[operand.value for operand in operands], **params)
        if operands[0].is_one and op.category is Category.VIEW:
            return make_ones(value, self.precision)
        if equal := _find_equal_operand(op, operands, np.shape(value)):
            return Symbol(value, equal[0].formula, self.precision, equal[0].is_one)
        formula = _format_simplified(op, operands, params, np.shape(value))
        if len(formula.text) > MAX_FORMULA_LENGTH:
            raise ValueError(f"{op.name} has no formula of at most {MAX_FORMULA_LENGTH} characters")
        return Symbol(value, formula, self.precision)


def make_symbol(x: Payload | Symbol, precision: int) -> Symbol:
    """Return `x` as a symbol. A constant is formatted to `precision` significant digits."""
    if isinstance(x, Symbol):
        return x
    if isinstance(x, Operand):
        raise TypeError("a VJP that closes over a node has no formula")
    if np.ndim(x):
        return Symbol(x, format_literal(x), precision)
    return Symbol(x, format_payload(x, precision), precision, is_one=bool(x == 1))


def make_ones(value: Payload, precision: int) -> Symbol:
    """Return the symbol for `value`, all of whose elements are 1."""
    shape = np.shape(value)
    formula = format_call("ones", format_literal(shape)) if shape else ONE
    return Symbol(value, formula, precision, is_one=True)


def _find_equal_operand(op: Operation, operands: list[Symbol], shape: Shape) -> list[Symbol]:
    """Return the operands that equal the result, such as `x` in `1 × x`."""
    match op, operands:
        case ew.mul, [left, right]:
            candidates = [left] * right.is_one + [right] * left.is_one
        case ((ew.div | ew.power), [left, right]):
            candidates = [left] * right.is_one
        case ew.apply_mask, [x, condition] if not condition.shape:
            candidates = [x] * bool(condition)
        case ew.select, [condition, x, y] if not condition.shape:
            candidates = [x if condition else y]
        case _, [x] if op.category is Category.CAST or op in _ORDER_PRESERVING_VIEWS:
            candidates = [x]
        case _:
            candidates = []
    return [candidate for candidate in candidates if candidate.shape == shape]


def _format_simplified(
    op: Operation, operands: list[Symbol], params: Params, shape: Shape
) -> Formula:
    formulas = [operand.formula for operand in operands]
    match op, formulas:
        case ew.add, [left, right] if left == right:
            return TWO if left == ONE else join_formulas([TWO, left], "×")
        case ew.mul, [left, right] if left == right:
            base = left.parenthesize(ATOM)
            return Formula(f"{base.text}²", f"{{{base.latex}}}^2", POWER)
        case ew.mul, [left, right] if left.text == "-1":
            return format_operation(ew.neg, [right], params, len(shape))
        case ew.apply_mask, _ if not shape:
            return ZERO
    return format_operation(op, formulas, params, operands[0].ndim)


class _LazyInputs(Sequence[Payload | Symbol]):
    """Inputs that are built on access. The VJP of a long dot product reads only one."""

    def __init__(self, length: int, make_input: Callable[[int], Payload | Symbol]) -> None:
        self._indices, self._make_input = range(length), make_input

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, key: int) -> Payload | Symbol: ...
    @overload
    def __getitem__(self, key: slice) -> list[Payload | Symbol]: ...
    def __getitem__(self, key: int | slice) -> Payload | Symbol | list[Payload | Symbol]:
        if isinstance(key, slice):
            return list(map(self._make_input, self._indices[key]))
        return self._make_input(self._indices[key])


def _apply_symbolic_vjp(
    snapshot: GraphSnapshot, edge: int, cotangent: Symbol
) -> Payload | Symbol | SparseGradient:
    """Call the VJP of `edge` directly, so that NaN handling does not appear in the formula."""
    node, operand_index = snapshot.get_consumer(edge)
    op, target, precision = node.operation, int(snapshot.targets[edge]), cotangent.precision
    assert op is not None
    sources, payloads = snapshot.sources[snapshot.first_edge[target] :], node.saved_inputs

    def make_input(i: int, payload: Payload) -> Payload | Symbol:
        if snapshot.is_literal[i]:
            return payload
        return Symbol(payload, format_node_name(snapshot, i, precision), precision)

    out = make_input(target, node.saved_output)
    inputs = _LazyInputs(len(payloads), lambda k: make_input(int(sources[k]), payloads[k]))
    result: Payload | Symbol | SparseGradient = 0.0
    if op is reductions.prod_operation and np.all(node.saved_output):
        # The engine's VJP avoids this division, and is too long to read.
        axes = node.params["axes"]
        kept_shape = [1 if axis in axes else n for axis, n in enumerate(get_shape(payloads[0]))]
        result = (cotangent * out).reshape(kept_shape) / inputs[0]
    elif op.variadic_vjp is not None:
        result = op.variadic_vjp(operand_index, cotangent, out, inputs, **node.params)
    elif (vjp := op.vjps[operand_index]) is not None:
        result = vjp(cotangent, out, *inputs, **node.params)
    return result


def derive_vjp(
    snapshot: GraphSnapshot, edge: int, precision: int, upstream: Formula | None
) -> Symbol | None:
    """Return the cotangent of `edge`, where `upstream` names the gradient of its target.

    With `upstream=None` that gradient is 1, which gives a scalar's local derivative. Return None if
    the VJP cannot run on symbols, or if its formula is too long.
    """
    node, operand_index = snapshot.get_consumer(edge)
    if len(node.saved_inputs) > MAX_OPERANDS:
        return None
    cotangent = make_ones(ones_like(node), precision)
    gradient = snapshot.gradients[snapshot.targets[edge]]
    if upstream is not None:
        cotangent = Symbol(
            0.0 * cotangent.value if gradient is None else gradient, upstream, precision
        )
    operand = node.saved_inputs[operand_index]
    with np.errstate(all="ignore"):
        try:
            result = _apply_symbolic_vjp(snapshot, edge, cotangent)
            if isinstance(result, SparseGradient):
                values = make_symbol(result.g, precision)
                value = np.zeros(get_shape(operand))
                np.add.at(value, result.key, values.value)
                return Symbol(
                    value, format_scatter(values.formula, result.key, value.shape), precision
                )
            return make_symbol(sum_to_shape(make_symbol(result, precision), operand), precision)
        except TypeError, AttributeError, IndexError, ValueError, ArithmeticError:
            return None  # A user's VJP may accept only floats and arrays.


def format_vjp(
    snapshot: GraphSnapshot, edge: int, precision: int, upstream: Formula | None = None
) -> Formula | None:
    """Return the formula of `derive_vjp` for the same arguments, or None."""
    symbol = derive_vjp(snapshot, edge, precision, upstream)
    return None if symbol is None else symbol.formula
