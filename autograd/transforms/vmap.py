"""`vmap`: runs a function that is written for one example on a whole batch."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import wraps

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.core.array_type import ArrayType
from autograd.core.arrays import Numeric, get_shape
from autograd.core.mode import get_current_mode
from autograd.core.operands import Operand
from autograd.core.pytree import PyTree, flatten, format_paths
from autograd.graph.node import Node
from autograd.ops.shapes import broadcast_batch, move_axis
from autograd.tracing.errors import TracingError
from autograd.tracing.tracer import Owner, Tracer
from autograd.transforms.batch_trace import BatchTrace
from autograd.transforms.leaves import stack_leaves, to_array_leaf

type AxisSpec = int | Sequence[AxisSpec] | dict[str, AxisSpec] | None


def vmap(
    f: Callable[..., PyTree], in_axes: AxisSpec = 0, out_axes: AxisSpec = 0
) -> Callable[..., PyTree]:
    """Return a function that maps `f` over an axis of its arguments, without a Python loop.

    `f` runs once, on values that stand for every example. Gradients flow through the result.

    Args:
        f: A function of arrays or nodes, or of tuples, lists and dicts of them.
        in_axes: The axis to map over in each positional argument: one integer for all of them, or
            a tuple with an entry for each. `None` shares an argument between the examples. An
            entry may have the structure of its argument. Keyword arguments are mapped over axis 0.
        out_axes: Where the mapped axis goes in each result, in the same form.
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, not {f!r:.60}")

    @wraps(f)
    def mapped_function(*args: PyTree, **kwargs: PyTree) -> PyTree:
        if isinstance(in_axes, tuple | list) and len(in_axes) != len(args):
            raise ValueError(
                f"in_axes has {len(in_axes)} entries, but the call has {len(args)} positional "
                "arguments"
            )
        specs = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
        named = {f"argument {i}": pair for i, pair in enumerate(zip(args, specs, strict=True))}
        named |= {f"argument {name!r}": (value, 0) for name, value in kwargs.items()}
        batches: dict[str, Numeric] = {}
        builders = [_split_argument(name, *pair, batches) for name, pair in named.items()]

        def call_on_example(leaves: Sequence[Numeric]) -> PyTree:
            remaining = iter(leaves)
            values = [build(remaining) for build in builders]
            return f(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

        size = _get_batch_size(batches)
        # detect_anomaly reports the numbers of one operation, so it needs the examples one by one.
        needs_loop = get_current_mode().anomaly_enabled and size
        job = call_on_example, list(batches.values()), size
        outputs = (None if needs_loop else _run_batched(*job)) or _run_loop(*job)
        return _place_outputs(*outputs, size, out_axes)

    return mapped_function


def _expand_axes(name: str, tree: PyTree, spec: AxisSpec, label: str) -> list[int | None]:
    """Return the axis for each leaf of `tree`, given `spec` for a prefix of it."""
    if not isinstance(spec, tuple | list | dict):
        if spec is not None and not isinstance(spec, int | np.integer):
            raise TypeError(f"{label} for {name} must be an integer or None, not {spec!r:.60}")
        return [spec] * len(flatten(tree, lists_are_arrays=False)[0])
    keys = _get_matching_keys(name, tree, spec, label)
    return [a for k in keys for a in _expand_axes(f"{name}[{k!r}]", tree[k], spec[k], label)]


def _get_matching_keys(name: str, tree: PyTree, spec: PyTree, label: str) -> Sequence[PyTree]:
    if isinstance(spec, dict) and isinstance(tree, dict) and spec.keys() == tree.keys():
        return list(tree)
    are_sequences = isinstance(spec, tuple | list) and isinstance(tree, tuple | list)
    if are_sequences and len(spec) == len(tree):
        return range(len(tree))
    raise ValueError(f"{label} {spec!r:.60} does not match the structure of {name}")


def _split_argument(
    name: str, tree: PyTree, spec: AxisSpec, batches: dict[str, Numeric]
) -> Callable[[Iterator[Numeric]], PyTree]:
    """Add the mapped leaves of `tree` to `batches`. Return a function that rebuilds one example."""
    if spec is None:
        return lambda leaves: tree
    if isinstance(spec, tuple | list | dict):
        keys = _get_matching_keys(name, tree, spec, "in_axes")
        parts = {k: _split_argument(f"{name}[{k!r}]", tree[k], spec[k], batches) for k in keys}
        if isinstance(tree, dict):
            return lambda leaves: {key: build(leaves) for key, build in parts.items()}
        make = getattr(type(tree), "_make", type(tree))
        return lambda leaves: make([build(leaves) for build in parts.values()])
    (axis,) = _expand_axes(name, None, spec, "in_axes")
    entries, rebuild = flatten(tree)
    for path, entry in zip(format_paths(name, tree), entries, strict=True):
        if entry is not None:
            batch = to_array_leaf(entry, path)
            ndim = len(get_shape(batch))
            if not -ndim <= operator.index(axis) < ndim:  # type: ignore[arg-type]
                raise ValueError(
                    f"vmap cannot map {path} of shape {get_shape(batch)} over axis {axis}: set its "
                    "entry of in_axes to None to share it"
                )
            batches[path] = move_axis(batch, axis % ndim, 0)  # type: ignore[operator]
    return lambda leaves: rebuild([None if x is None else next(leaves) for x in entries])


def _get_batch_size(batches: dict[str, Numeric]) -> int:
    sizes = {name: get_shape(batch)[0] for name, batch in batches.items()}
    if not sizes:
        raise ValueError("vmap needs at least one argument whose entry of in_axes is not None")
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{name} has size {size}" for name, size in sizes.items())
        raise ValueError(f"vmap needs one size along the mapped axes, but {listed}")
    return next(iter(sizes.values()))


# The function's result, its leaves, and whether each has the batch axis in front.
type _Outputs = tuple[PyTree, list[Numeric], list[bool]]


def _run_batched(
    function: Callable[[Sequence[Numeric]], PyTree], batches: list[Numeric], size: int
) -> _Outputs | None:
    """Return None if the function indexes a list or a plain array, which take no tracer."""
    with BatchTrace(size) as trace:
        examples = []
        for batch in batches:
            tracer = Tracer(trace, batch, ArrayType(batch.shape[1:], batch.dtype), Owner.CALLER)
            examples.append(trace.wrap_like(tracer, batch))
        try:
            result = function(examples)
        except TracingError:
            if not trace.has_concrete_index or trace.is_compiling or not size:
                raise
            return None
        leaves = [trace.unwrap_node(x) for x in flatten(result, lists_are_arrays=False)[0]]
        is_batched = [trace.owns(leaf) for leaf in leaves]
        values = [trace.get_value(leaf) for leaf in leaves]
    return result, values, is_batched


def _run_loop(
    function: Callable[[Sequence[Numeric]], PyTree], batches: list[Numeric], size: int
) -> _Outputs:
    results = [function([batch[index] for batch in batches]) for index in range(size)]
    columns = zip(*[flatten(result, lists_are_arrays=False)[0] for result in results], strict=True)
    leaves = [stack_leaves(column) for column in columns]
    return results[0], leaves, [True] * len(leaves)


def _place_outputs(
    result: PyTree, leaves: list[Numeric], is_batched: list[bool], size: int, out_axes: AxisSpec
) -> PyTree:
    paths = format_paths("the result", result, lists_are_arrays=False)
    axes = _expand_axes("the result", result, out_axes, "out_axes")
    outputs: list[Numeric] = []
    for path, leaf, has_batch_axis, axis in zip(paths, leaves, is_batched, axes, strict=True):
        if leaf is not None and axis is not None:
            leaf = leaf if has_batch_axis else broadcast_batch(to_array_leaf(leaf, path), size)
            leaf = move_axis(leaf, 0, normalize_axis_index(axis, leaf.ndim, f"out_axes for {path}"))
            if not isinstance(leaf, Node) and _may_be_shared(leaf, outputs):
                leaf = leaf.copy()
        elif leaf is not None and has_batch_axis:
            # A loop has stacked every result, so only the values show whether they differ.
            if isinstance(leaf, Tracer) or not np.all(leaf == leaf[:1]):
                raise ValueError(f"out_axes is None for {path}, but it differs between examples")
            leaf = leaf[0]
        outputs.append(leaf)
    return flatten(result, lists_are_arrays=False)[1](outputs)


def _may_be_shared(leaf: Numeric, earlier_outputs: list[Numeric]) -> bool:
    """Return whether `leaf` may be a view of an argument, or is returned twice."""
    if isinstance(leaf, Operand):
        return True
    return leaf.base is not None or any(leaf is output for output in earlier_outputs)
