"""VJPs applied to `Masked` gradients, so that a structural zero times infinity is zero.

`where(x > 0, sqrt(x), x)` at -9 has the gradient 1: the NaN is in a branch that was not selected.
`cos(sqrt(x))` at 0 has the gradient NaN: sin(0) is an arithmetic zero, and 0 would be wrong.

An eager pass uses masks only after plain IEEE arithmetic has produced a NaN.
"""

from collections.abc import Container, Iterable, Sequence
from math import isnan

import numpy as np

from autograd.core.arrays import Numeric, get_shape
from autograd.core.mode import get_current_mode, override_mode
from autograd.core.operands import Operand
from autograd.core.traits import Category
from autograd.graph.anomaly import backpropagate_checked
from autograd.graph.backward import GetArguments, Gradients, backpropagate
from autograd.graph.cotangents import apply_vjp
from autograd.graph.mask_analysis import (
    MaskPlan,
    can_block_nan,
    is_contraction,
    is_product,
    is_selection,
)
from autograd.graph.masked import (
    Mask,
    Masked,
    find_nonzeros,
    get_value,
    make_indicator,
    make_masked,
    mask_zeros,
    reduce_mask,
)
from autograd.graph.node import Node
from autograd.ops import elementwise as ew
from autograd.ops import linalg
from autograd.ops.indexing import SparseGradient
from autograd.ops.multi_result import MultiResult
from autograd.ops.shapes import reshape

# The operands of products whose zeros do not make another operand's derivative zero.
_NON_FACTORS = {(ew.div, 1), (ew.power, 0), (linalg.affine, 2), (ew.leaky_relu_operation, 0)}
# They mix elements only within a lane: the elements whose indices differ only along `axes`.
_LANEWISE_CATEGORIES = (Category.REDUCTION, Category.NORMALIZATION)

_MAX_ARGMAX_SIZE = 256


class MaskedVjps:
    """Applies each node's VJPs to `Masked` gradients. Without a `plan`, constants get no masks."""

    def __init__(self, plan: MaskPlan | None, arguments: GetArguments | None = None) -> None:
        self._plan = plan
        self._arguments = arguments

    def adds_zeros(self, node: Node) -> bool:
        """Return whether the selection or constant factors of `node` narrow the mask."""
        return self._plan is None or self._plan.adds_zeros(node)

    def get_arguments(self, node: Node) -> tuple[Numeric, Sequence[Numeric]]:
        """Return the output and inputs of `node`, with the zeros of constant factors masked."""
        out, inputs = (
            (node.saved_output, node.saved_inputs)
            if self._arguments is None
            else self._arguments(node)
        )
        op = node.operation
        if self._plan is None or not is_product(op):
            return out, inputs
        if is_contraction(op) and not self.adds_zeros(node):
            return out, inputs
        operands = list(inputs)
        for index, parent in enumerate(node.parents):
            if parent.requires_grad or (op, index) in _NON_FACTORS:
                continue
            mask = find_nonzeros(inputs[index])
            if mask is not True and op is ew.div:  # Its VJP reads `out`, not the numerator.
                out = make_masked(out, mask)
            elif mask is not True:
                operands[index] = Masked(inputs[index], mask)
        return out, operands

    def apply_vjp(
        self, node: Node, index: int, g: Masked, out: Numeric, inputs: Sequence[Numeric]
    ) -> Numeric:
        """Return the masked cotangent of parent `index`. `get_arguments` gives `out, inputs`."""
        op, params = node.operation, node.params
        assert op is not None
        if op.category is Category.LOOP:  # Masks do not cross a loop's boundary.
            cotangent = apply_vjp(op, index, get_value(g), out, inputs, params)
            return (
                cotangent
                if cotangent is None or isinstance(cotangent, MultiResult)
                else Masked(cotangent)
            )
        if self._plan is not None and not self._plan.keeps_mask(node):
            g = Masked(g.value)
        narrows_mask = is_selection(op) and self.adds_zeros(node)
        has_masked_factor = is_product(op) and Masked in map(type, (out, *inputs))
        is_lanewise = op.is_elementwise or (
            op.category in _LANEWISE_CATEGORIES and not op.is_linear
        )
        if narrows_mask or has_masked_factor or not is_lanewise:
            cotangent = apply_vjp(op, index, g, out, inputs, params)
            if cotangent is None or isinstance(cotangent, SparseGradient):
                return cotangent
            if op.is_elementwise and not self.adds_zeros(node):
                return Masked(get_value(cotangent), g.mask)
            return mask_zeros(cotangent)
        # The VJP may branch to avoid an overflow, which makes no structural zero.
        cotangent = apply_vjp(op, index, g.value, out, inputs, params)
        if cotangent is None:
            return None
        if op.is_piecewise_linear:
            return Masked(cotangent, g.mask)
        return make_masked(
            cotangent, g.mask if op.is_elementwise else _mask_lanes(node, g, inputs[0])
        )


def _mask_lanes(node: Node, g: Masked, x: Numeric) -> Mask:
    """Return the mask for `x` of an operation, such as softmax, that mixes elements along axes."""
    axes = node.params["axes"]
    if isinstance(g.mask, bool) or g.shape == get_shape(x):
        return reduce_mask(g, axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(get_shape(x))]
    return find_nonzeros(reshape(make_indicator(g), shape))


def mask_seed(seed: Numeric) -> Masked:
    """Mark the zeros of `seed` as structural, unless it is a variable of an outer derivative."""
    return Masked(seed) if getattr(seed, "requires_grad", False) else mask_zeros(seed)


def backpropagate_masked(
    seeds: Gradients,
    order: Sequence[Node],
    vjps: MaskedVjps,
    targets: Container[Node] | None = None,
) -> dict[Node, Masked]:
    """As `backpropagate`, with a mask beside each gradient."""
    masked_seeds = {node: mask_seed(seed) for node, seed in seeds.items()}
    if not get_current_mode().anomaly_enabled:
        return backpropagate(masked_seeds, order, vjps.get_arguments, targets, vjps.apply_vjp)
    # A product of nodes is NaN until its mask is applied, so check only the finished gradients.
    with override_mode(anomaly_enabled=False):
        return backpropagate_checked(
            masked_seeds, order, vjps.get_arguments, targets, vjps.apply_vjp
        )


def propagate_masked(
    seeds: Gradients,
    order: Sequence[Node],
    arguments: GetArguments | None,
    targets: Container[Node] | None,
) -> Gradients:
    """As `backpropagate`, for a graph that may have structural zeros."""
    if can_defer_masks(seeds.values(), arguments is not None):
        gradients = backpropagate(seeds, order, arguments, targets)
        for node, g in gradients.items():
            # A NaN reaches the leaves unless a selection blocks it, so other nodes need no test.
            # Nor does the last node, whose gradient is its seed.
            is_result = node.operation is None or targets is not None
            if (is_result or (node is not order[-1] and can_block_nan(node))) and contains_nan(g):
                break
        else:
            return gradients
    masked = backpropagate_masked(
        seeds, order, MaskedVjps(MaskPlan(order, seeds), arguments), targets
    )
    return {node: get_value(g) for node, g in masked.items()}


class EdgeGradients:
    """The gradient that the masked pass sends along each edge, for pictures of a graph."""

    def __init__(self, seeds: Gradients, order: Sequence[Node]) -> None:
        self._vjps = MaskedVjps(MaskPlan(order, seeds))
        self._gradients = backpropagate_masked(seeds, order, self._vjps)

    def compute_cotangent(self, node: Node, index: int) -> Numeric | SparseGradient | None:
        """Return the cotangent that `node` sends to its parent `index`, or None."""
        arguments = self._vjps.get_arguments(node)
        cotangent = self._vjps.apply_vjp(node, index, self._gradients[node], *arguments)
        if isinstance(cotangent, SparseGradient):
            return cotangent._replace(g=get_value(cotangent.g))
        return None if cotangent is None else cotangent.value


def can_defer_masks(seeds: Iterable[Numeric | None], builds_graph: bool) -> bool:
    """Return whether a pass can run without masks first, and be repeated if it gives a NaN.

    A trace has no values to test, and `detect_anomaly` would raise first. Gradients that form a
    graph need their masks even when finite, because their own derivatives may not be.
    """
    mode = get_current_mode()
    if builds_graph or (not mode.is_eager and (mode.is_compiling or mode.anomaly_enabled)):
        return False
    for seed in seeds:  # noqa: SIM110 (a generator adds 3% to a small pass)
        if isinstance(seed, Operand) and seed.is_node:
            return False
    return True


def contains_nan(x: Numeric) -> bool:
    """Return whether `x` has a NaN. A node counts as one: its own derivative may be NaN."""
    if type(x) is np.ndarray:
        if 0 < x.size <= _MAX_ARGMAX_SIZE:  # `argmax` finds a NaN, with less overhead than `dot`.
            return isnan(x.item(x.argmax()))
        flat = x if x.ndim == 1 else x.ravel("K")
        return isnan(flat.dot(flat))  # The fastest pass over an array that NumPy has.
    if hasattr(x, "is_node"):  # A tracer of `vmap`, or a node in one.
        return bool(x.is_node) or contains_nan(x.value)
    return bool(x != x)
