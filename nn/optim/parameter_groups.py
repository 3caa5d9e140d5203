"""Applies an optimiser's elementwise update to a group of parameters.

A NumPy call has about a microsecond of overhead, so scalars and small arrays are updated as one
concatenated vector. These groups are internal, and unrelated to PyTorch's `param_groups`.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, product, repeat, starmap
from operator import attrgetter, getitem, is_

import numpy as np

from autograd import Node, astype, stack
from autograd.core.arrays import Array
from autograd.core.mode import NodeState, get_current_mode
from autograd.ops.shapes import to_weak_scalar
from nn.core.state import Changes

MIN_LARGE_SIZE = 16384

# Maps `(p, g, *moments, lr, step)` to the new `[p, *moments]`.
type UpdateRule = Callable[..., list[Array]]
# A column for each quantity (parameter, gradient, each moment), with a row for each parameter.
type Columns[T] = Sequence[Sequence[T]]

_get_payload, _get_gradient = attrgetter("payload"), attrgetter("grad_payload")
_reshape: Callable[..., Array] = np.ndarray.reshape


def _apply_rule(rule: UpdateRule, arrays: Sequence[Array], lr: float, step: float) -> list[Array]:
    """Return the results of `rule`, in the dtype of the parameter `arrays[0]`."""
    dtype = arrays[0].dtype
    return [x if x.dtype == dtype else astype(x, dtype) for x in rule(*arrays, lr, step)]


class ParameterGroup:
    """Parameters of one dtype, each updated by its own call of the rule.

    Args:
        columns: The parameters, then one column of nodes for each moment.
    """

    def __init__(self, columns: Columns[Node]) -> None:
        self.columns = columns

    def compute_changes(self, rule: UpdateRule, lr: float, step: float) -> Changes:
        """Return the assignments that update the parameters and moments by `rule`."""
        states: Columns[NodeState] = self.columns
        if (trace := get_current_mode().trace) is not None:
            states = [[*map(trace.capture_node, column)] for column in self.columns]
        inputs = [[*map(_get_payload, column)] for column in states]
        inputs.insert(1, [*map(_get_gradient, states[0])])
        outputs = self._compute_outputs(rule, inputs, lr, step)
        changes: Changes = []
        for column, payloads in zip(self.columns, outputs, strict=True):
            changes += zip(column, repeat("payload"), payloads)
        return changes

    def _compute_outputs(
        self, rule: UpdateRule, inputs: Columns[Array], lr: float, step: float
    ) -> Columns[Array | float]:
        rows = [_apply_rule(rule, arrays, lr, step) for arrays in zip(*inputs, strict=True)]
        return list(zip(*rows, strict=True))


class ScalarGroup(ParameterGroup):
    """`Value` parameters, stacked into one vector."""

    def _compute_outputs(
        self, rule: UpdateRule, inputs: Columns[Array], lr: float, step: float
    ) -> Columns[float]:
        if get_current_mode().trace is None:
            return [output.tolist() for output in rule(*map(np.array, inputs), lr, step)]
        return [[*map(to_weak_scalar, output)] for output in rule(*map(stack, inputs), lr, step)]


class ConcatenatedGroup(ParameterGroup):
    """Small `Tensor` parameters, concatenated into one vector. It is never used under a trace."""

    def __init__(self, columns: Columns[Node]) -> None:
        super().__init__(columns)
        bounds = pairwise(accumulate([p.size for p in columns[0]], initial=0))
        self._slices = [slice(start, stop) for start, stop in bounds]
        self._nodes = [node for column in columns for node in column]
        self._shapes = [node.shape for node in self._nodes]
        # The previous step's vector for each column, and the views of them that became payloads.
        self._cache: tuple[list[Array], Sequence[Array | None]] = [], [None]

    def compute_changes(self, rule: UpdateRule, lr: float, step: float) -> Changes:
        """Return the assignments that update the parameters and moments by `rule`."""
        vectors, views = self._cache
        if not all(map(is_, map(_get_payload, self._nodes), views, strict=False)):
            vectors = [np.concatenate([*map(_get_payload, c)], None) for c in self.columns]
        gradient = np.concatenate([*map(_get_gradient, self.columns[0])], None)
        vectors = _apply_rule(rule, [vectors[0], gradient, *vectors[1:]], lr, step)
        segments = starmap(getitem, product(vectors, self._slices))
        views = [*map(_reshape, segments, self._shapes, strict=False)]
        self._cache = vectors, views
        return [*zip(self._nodes, repeat("payload"), views)]


def is_large(parameter: Node) -> bool:
    """Return whether `parameter` is large enough to justify compiling a native update kernel."""
    return parameter.size >= MIN_LARGE_SIZE


def select_group_class(parameter: Node) -> type[ParameterGroup]:
    """Return the class of group that updates `parameter` fastest."""
    if parameter.is_weak_scalar:
        return ScalarGroup
    if get_current_mode().trace is not None or is_large(
        parameter
    ):  # The compiler fuses its own loops.
        return ParameterGroup
    return ConcatenatedGroup
