"""Selects how a call is recorded and how a backward pass runs, from the mode and the graph.

The plain cases are `record_operation` and `backpropagate`. This module adds traces, anomaly
detection and structural zeros.
"""

from collections.abc import Container, Sequence

from autograd.core.arrays import Numeric
from autograd.core.mode import Origin, get_current_mode
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.graph import anomaly
from autograd.graph.backward import GetArguments, Gradients, backpropagate
from autograd.graph.mask_analysis import has_mask_source
from autograd.graph.masked_pass import propagate_masked
from autograd.graph.node import Node, make_constant, make_result, record_operation


def record(op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
    """Apply `op` to `args`, which include a node, in the current mode."""
    mode = get_current_mode()
    if mode.is_eager:
        return record_operation(op, args, params)
    trace, scope = mode.trace, mode.scope
    if trace is not None and trace.level:
        return trace.record(op, args, params)
    if trace is not None and not mode.anomaly_enabled:
        node = trace.record_scalar(op, args, params, mode)
        if node is not None:
            return node
    parents = [arg if isinstance(arg, Node) else make_constant(arg) for arg in args]
    inputs = [(x if trace is None else trace.capture_node(x)).payload for x in parents]
    if mode.anomaly_enabled:
        result = anomaly.call_checked(op, parents, inputs, params)
        scope = Origin(anomaly.format_user_line(), scope)
    else:
        result = op.bind(*inputs, **params)  # The payloads may be tracers.
    return make_result(op, parents, inputs, params, result, scope)


def propagate(
    seeds: Gradients,
    order: Sequence[Node],
    get_arguments: GetArguments | None = None,
    targets: Container[Node] | None = None,
) -> Gradients:
    """As `backpropagate`, in the current mode. The caller must silence NumPy's warnings."""
    mode = get_current_mode()
    if mode.trace is not None and get_arguments is None and not mode.anomaly_enabled:
        gradients = mode.trace.propagate_scalars(seeds, order, targets)
        if gradients is not None:
            return gradients
    if has_mask_source(seeds.values(), order):
        # A selection such as `where` makes zeros that must stay zero when multiplied by infinity.
        return propagate_masked(seeds, order, get_arguments, targets)
    if mode.anomaly_enabled:
        return anomaly.backpropagate_checked(seeds, order, get_arguments, targets)
    return backpropagate(seeds, order, get_arguments, targets)
