"""One recorded call of a function, and the reverse and forward sweeps over its graph."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.mode import get_current_mode, override_mode
from autograd.core.operands import Operand, as_operand, ones_like, zeros_like
from autograd.core.pytree import PyTree, flatten
from autograd.core.traits import Category, Function
from autograd.graph.active_transforms import ACTIVE_INPUTS, is_being_differentiated
from autograd.graph.backward import backpropagate
from autograd.graph.cotangents import apply_vjp, sum_to_shape
from autograd.graph.dispatch import propagate
from autograd.graph.mask_analysis import MaskPlan, has_mask_source
from autograd.graph.masked import Masked, get_value
from autograd.graph.masked_pass import (
    MaskedVjps,
    backpropagate_masked,
    can_defer_masks,
    contains_nan,
    mask_seed,
)
from autograd.graph.node import Node, get_sequence_number, make_leaf, next_sequence_number
from autograd.ops.indexing import to_dense
from autograd.ops.multi_result import get_result
from autograd.ops.shapes import identity

_is_node = Node.__instancecheck__


def as_payload(x: Numeric) -> Numeric:
    """Return a private copy of `x` as a float, an array or a tracer. A node stays as it is."""
    x = as_operand(x)
    return x if type(x) is float or isinstance(x, Node) else x.copy()


def _make_input(x: Numeric) -> Numeric:
    """Return a new node for `x`. A new one for each call keeps nested derivatives apart."""
    if isinstance(x, Node):
        trace = get_current_mode().trace
        if x.requires_grad and trace is not None and x.trace_level < trace.level:
            return make_leaf(x, x.label)  # From outside a `vmap` or `scan`, it is a payload.
        return identity(x) if x.requires_grad else make_leaf(x.get_state().payload, x.label)
    return make_leaf(x)


def _as_output(result: Numeric) -> Numeric:
    if isinstance(result, Node):
        return result
    if result is None:
        raise TypeError("the function returned None: return what is to be differentiated")
    result = as_payload(result)
    return result if isinstance(result, Node) else make_leaf(result, None, False)


class Linearization:
    """Runs `f(*primals)` once, and then computes its VJPs and JVPs."""

    def __init__(
        self,
        f: Function,
        primals: Sequence[Numeric],
        has_aux: bool = False,
        copies_inputs: bool = True,
    ) -> None:
        """Without `copies_inputs`, the primals are tracked leaves, and every use of them counts."""
        leaves, self.rebuild_inputs = flatten(tuple(primals))
        leaves = list(map(as_payload, leaves))
        self.has_node_inputs = any(map(_is_node, leaves))
        mode = get_current_mode()
        self._grad_enabled = mode.grad_enabled
        self._first_sequence_number = next_sequence_number()
        with nullcontext() if mode.grad_enabled else override_mode(grad_enabled=True):
            self.inputs: list[Node] = list(map(_make_input, leaves)) if copies_inputs else leaves
            with ACTIVE_INPUTS.set((*ACTIVE_INPUTS.get(), *self.inputs)):
                result = f(*self.rebuild_inputs(self.inputs))
            if has_aux:
                if not isinstance(result, tuple) or len(result) != 2:
                    raise TypeError("with has_aux=True, the function must return (value, aux)")
                result, self._aux = result
            results, self.rebuild_outputs = flatten(result)
            self.outputs: list[Node] = list(map(_as_output, results))
        self._last_sequence_number = next_sequence_number()
        self._input_set = set(self.inputs)
        self.order, self._linked = self._find_dependents(self.outputs)
        if self.has_node_inputs and copies_inputs:
            self._reject_closures(leaves)
        if len(self.order) < len(self.inputs):
            self._reject_inner_backward()

    def _reject_closures(self, primals: Sequence[Numeric]) -> None:
        """Raise if `f` was given a node, but reads it from a model or a closure instead.

        Only uses of the argument are differentiated, so the derivative would be 0 or incomplete.
        """
        used_inputs = self._input_set.intersection(self.order)
        for primal, node in zip(primals, self.inputs, strict=True):
            if not isinstance(primal, Node):
                continue
            while primal.operation is identity:  # An enclosing transform's input, as in `hessian`.
                primal = primal.parents[0]
            is_used = node in used_inputs
            if is_used and not primal.is_parameter:
                continue
            if primal not in (self._operands_read if is_used else self._ancestors_read):
                continue
            # In grad(lambda x: grad(lambda y: x)(x)), the inner derivative really is 0.
            with override_mode(grad_enabled=True):
                if is_being_differentiated(primal):
                    continue
            name = f"the node {primal.label!r}" if primal.label else "a node"
            raise ValueError(
                f"{name} of shape {primal.shape} is passed as an argument, but the function reads "
                "it from a model or a closure, and only uses of the argument are differentiated. "
                "Compute from the argument (`layer.weight = w`), or call backward() and read "
                ".grad. To hold the other uses constant, pass its .detach()"
            )

    @cached_property
    def _operands_read(self) -> set[Node]:
        """The nodes that `f` made or read, other than through its arguments."""
        return self._find_ancestors(self._first_sequence_number)

    @cached_property
    def _ancestors_read(self) -> set[Node]:
        return self._find_ancestors(0)

    def _find_ancestors(self, first_sequence_number: int) -> set[Node]:
        """Search back from the outputs. Stop at aliases, and before `first_sequence_number`."""
        found, pending = set(self.outputs), list(self.outputs)
        while pending:
            node = pending.pop()
            if node.sequence_number >= first_sequence_number and node.operation is not identity:
                pending += set(node.parents) - found
                found.update(node.parents)
        return found

    def _reject_inner_backward(self) -> None:
        if any(
            node.sequence_number > self._first_sequence_number and node.grad_payload is not None
            for node in self.inputs
        ):
            raise TypeError(
                "the function calls backward() on its argument, and .grad holds plain numbers, so "
                "its derivative would be 0: use grad inside the function instead"
            )

    def _find_dependents(self, results: Sequence[Node]) -> tuple[list[Node], set[Node]]:
        """Return the ancestors of `results` that depend on the inputs, in order, and the linked.

        A linked node depends on a tracked node from outside the call, so whatever is computed from
        it must stay in the graph.
        """
        start, inputs = self._first_sequence_number, self._input_set
        # A node older than this call cannot depend on its inputs, so the search stops there.
        found = list({node for node in results if node.requires_grad})
        seen, has_other_sources = set(found), False
        for node in found:  # The list grows as it is read.
            if node.sequence_number < start or (node.operation is None and node not in inputs):
                has_other_sources = True
                continue
            for parent in node.parents:
                if parent.requires_grad and parent not in seen:
                    seen.add(parent)
                    found.append(parent)
        found.sort(key=get_sequence_number)
        if not has_other_sources:
            return found, set()
        order, active, linked = [], set(inputs), set()
        for node in found:
            if node.sequence_number < start or (
                node.operation is None and self._is_outer_leaf(node)
            ):
                linked.add(node)
            for parent in node.parents:
                if parent in active:
                    active.add(node)
                if parent in linked:
                    linked.add(node)
            if node in active:
                order.append(node)
        return order, linked if self._grad_enabled else set()

    @property
    def is_linked(self) -> bool:
        """Whether `f` read tracked nodes from outside, so that its derivatives are a graph."""
        return bool(self._linked)

    def _is_outer_leaf(self, new_leaf: Node) -> bool:
        """A leaf that `f` makes for itself is a constant, unless it is a parameter."""
        return new_leaf.is_parameter or new_leaf.sequence_number > self._last_sequence_number

    def _get_vjp_arguments(self, node: Node) -> tuple[Numeric, Sequence[Numeric]]:
        """Return the output and inputs for the VJPs of `node`: nodes if linked, or payloads."""
        if node not in self._linked:
            return node.saved_output, node.saved_inputs
        inputs = [
            _restore_payload(p, x) for p, x in zip(node.parents, node.saved_inputs, strict=True)
        ]
        return _restore_payload(node, node.saved_output), inputs

    def export(self, results: Sequence[Numeric], linked: set[Node] | None = None) -> list[Numeric]:
        """Return `results` as plain values, unless they are linked or the inputs were nodes."""
        if linked is None and (nodes := [x for x in results if isinstance(x, Node)]):
            linked = self._find_dependents(nodes)[1]
        if not linked:
            return list(map(self._detach, results))
        return [x if isinstance(x, Node) and x in linked else self._detach(x) for x in results]

    def _detach(self, x: Numeric) -> Numeric:
        if isinstance(x, Node):
            x = x.get_state().payload
        if self.has_node_inputs:
            return make_leaf(x, None, False)
        if type(x) is float:
            return x
        return x.copy() if x.shape or isinstance(x, Operand) else float(x)

    def export_outputs(self) -> PyTree:
        return self.rebuild_outputs(self.export(self.outputs, self._linked))

    def export_aux(self) -> PyTree:
        leaves, rebuild = flatten(self._aux, lists_are_arrays=False)
        exported = iter(self.export([leaf for leaf in leaves if isinstance(leaf, Node)]))
        return rebuild(next(exported) if isinstance(leaf, Node) else leaf for leaf in leaves)

    def _sum_seeds(self, seeds: Sequence[Numeric]) -> dict[Node, Numeric]:
        """Return the seed of each output node. One node may be returned more than once."""
        totals: dict[Node, Numeric] = {}
        for node, seed in zip(self.outputs, seeds, strict=True):
            if seed is not None:
                totals[node] = totals[node] + seed if node in totals else seed
        return totals

    @np.errstate(all="ignore")
    def pull_back(self, seeds: Sequence[Numeric]) -> list[Numeric]:
        """Return the cotangent of each input, given that of each output or None for zero."""
        arguments = self._get_vjp_arguments if self._linked else None
        found = propagate(self._sum_seeds(seeds), self.order, arguments, self._input_set)
        return [found[node] if node in found else zeros_like(node) for node in self.inputs]

    @np.errstate(all="ignore")
    def push_forward(self, seeds: Sequence[Numeric]) -> list[Numeric]:
        """Return the tangent of each output, given that of each input or None for zero."""
        if has_mask_source(seeds, self.order):
            if can_defer_masks(seeds, self.is_linked):
                tangents = self._sweep_forward(seeds, None)
                if not any(map(contains_nan, tangents)):
                    return tangents
            rules = MaskedVjps(MaskPlan(self.order, is_forward=True), self._get_vjp_arguments)
            masked_seeds = [None if seed is None else mask_seed(seed) for seed in seeds]
            return [get_value(tangent) for tangent in self._sweep_forward(masked_seeds, rules)]
        return self._sweep_forward(seeds, None)

    def _sweep_forward(self, seeds: Sequence[Numeric], rules: MaskedVjps | None) -> list[Numeric]:
        tangents = dict(zip(self.inputs, seeds, strict=True))
        get_arguments = self._get_vjp_arguments if rules is None else rules.get_arguments
        for node in self.order:
            if node not in self._input_set:
                given = enumerate(map(tangents.get, node.parents))
                active = [(i, tangent) for i, tangent in given if tangent is not None]
                if active:
                    out, inputs = get_arguments(node)
                    tangents[node] = _compute_tangent(node, active, out, inputs, rules)
        found = [tangents.get(node) for node in self.outputs]
        return [zeros_like(n) if t is None else t for n, t in zip(self.outputs, found, strict=True)]

    def transpose(self, seeds: Sequence[Numeric], is_masked: bool) -> Numeric:
        """Apply the transpose of a VJP that was recorded as a function of `g`.

        The constants of that graph are local derivatives, so their zeros are arithmetic.
        """
        arguments = self._get_vjp_arguments if self._linked else None
        output_seeds, retained = self._sum_seeds(seeds), self._input_set
        if is_masked:
            found = backpropagate_masked(
                output_seeds, self.order, MaskedVjps(None, arguments), retained
            )
        else:
            found = backpropagate(output_seeds, self.order, arguments, retained)
        return found.get(self.inputs[0])


def _restore_payload(node: Node, payload: Numeric) -> Numeric:
    """Return `node` with the `payload` of the forward pass, even if `.data` has changed since."""
    if not node.requires_grad:
        return payload
    if node.get_state().payload is payload:
        return node
    alias = identity(node)
    alias.payload = alias.saved_output = payload
    return alias


def _compute_tangent(
    node: Node,
    active: Sequence[tuple[int, Numeric]],
    out: Numeric,
    inputs: Sequence[Numeric],
    rules: MaskedVjps | None,
) -> Numeric:
    """Return the tangent of `node`, given the index and the tangent of each `active` input."""
    op, params = node.operation, node.params
    assert op is not None
    if op.is_elementwise:
        # Multiplying by the local derivative is the same in both directions.
        if rules is None:
            terms = [apply_vjp(op, i, tangent, out, inputs, params) for i, tangent in active]
        else:
            terms = [rules.apply_vjp(node, i, tangent, out, inputs) for i, tangent in active]
    elif op.jvp is not None:
        if op.category is Category.LOOP:  # Masks do not cross a loop's boundary.
            active = [(i, get_value(tangent)) for i, tangent in active]
        terms = [op.jvp(dict(active), out, inputs, **params)]
    elif op.is_linear or op.is_multilinear:
        terms = [op.bind(*inputs[:i], tangent, *inputs[i + 1 :], **params) for i, tangent in active]
    else:
        # A VJP is linear in g, so its own VJP with respect to g is the JVP.
        def apply_vjps(g: Numeric) -> tuple[Numeric, ...]:
            found = [(apply_vjp(op, i, g, out, inputs, params), inputs[i]) for i, _ in active]
            return tuple(sum_to_shape(0.0 if s is None else to_dense(s, x), x) for s, x in found)

        transposed = Linearization(apply_vjps, [ones_like(node)])
        terms = [transposed.transpose([tangent for _, tangent in active], rules is not None)]
    terms = [term for term in terms if term is not None]
    if rules is not None and op is get_result:
        terms = [Masked(term) for term in terms]
    return sum_to_shape(sum(terms[1:], terms[0]), node.saved_output) if terms else None
