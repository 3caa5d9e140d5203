"""`scan`: a loop with a carried state. Eagerly it is a Python loop; compiled, one operation."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from autograd.core.array_type import ArrayType, get_type, make_zeros
from autograd.core.arrays import Numeric, get_shape
from autograd.core.mode import get_current_mode, scope
from autograd.core.pytree import PyTree, flatten, format_paths, get_structure
from autograd.tracing.errors import ImpureBodyError
from autograd.transforms.leaves import stack_leaves, to_array_leaf
lazy from autograd.tracing.purity import call_without_side_effects
lazy from autograd.transforms.scan_operation import Leaves, trace_scan


def scan(
    f: Callable[[PyTree, PyTree], tuple[PyTree, PyTree]],
    init: PyTree,
    xs: PyTree = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[PyTree, PyTree]:
    """Run `carry, y = f(carry, x)` for each `x` along the first axis of `xs`.

    Under `compile`, `f` is traced once, and the loop runs in native code.

    Args:
        f: Returns the next carry, with the structure, shapes and dtypes of `init`, and an output,
            which may be `None`. It may close over tracked nodes.
        init: The first carry: a number, an array or a node, or a tuple, list or dict of them.
        xs: Arrays or nodes with one length, in any such structure; or `None`.
        length: The number of steps. It is required if `xs` is `None`.
        reverse: Whether to go from the last `x` to the first. The outputs keep the order of `xs`.

    Returns:
        The last carry, and the outputs stacked along a new first axis.
    """
    body = _Body(f, init, xs)
    step_count = _get_step_count(body.xs, length)
    if not step_count:
        carry, ys = body.init, _make_empty_outputs(body)
    elif get_current_mode().is_compiling:
        try:
            carry, ys = trace_scan(
                body.call_pure, body.init, [*body.xs.values()], step_count, reverse
            )
        except ImpureBodyError:  # Each step has its own side effects, so each has to be traced.
            carry, ys = _run_loop(body, step_count, reverse)
    else:
        carry, ys = _run_loop(body, step_count, reverse)
    return body.rebuild_carry(carry), body.rebuild_output(ys)


class _Leaves:
    """The leaves of a pytree other than `None`, by path."""

    def __init__(self, name: str, tree: PyTree, lists_are_arrays: bool = False) -> None:
        self._entries, self._rebuild = flatten(tree, lists_are_arrays)
        self._name, self._tree, self._lists_are_arrays = name, tree, lists_are_arrays
        self.values = [entry for entry in self._entries if entry is not None]

    def format_paths(self) -> list[str]:
        paths = format_paths(self._name, self._tree, self._lists_are_arrays)
        return [path for path, x in zip(paths, self._entries, strict=True) if x is not None]

    def rebuild(self, values: Sequence[Numeric]) -> PyTree:
        remaining = iter(values)
        return self._rebuild([None if x is None else next(remaining) for x in self._entries])


class _Body:
    """The user's function, on flat lists of leaves, with its results checked."""

    _traced_attributes = ("_function",)

    def __init__(self, function: Callable[..., PyTree], init: PyTree, xs: PyTree) -> None:
        if not callable(function):
            raise TypeError(f"scan takes a function f(carry, x), not {function!r:.60}")
        self._function = function
        self._carry, self._xs = _Leaves("carry", init), _Leaves("xs", xs, lists_are_arrays=True)
        self._carry_structure = get_structure(init)
        self._output: _Leaves | None = None
        self.init = [
            x if type(x) in (float, int) else to_array_leaf(x, path)
            for path, x in zip(self._carry.format_paths(), self._carry.values, strict=True)
        ]
        paths = self._xs.format_paths()
        self.xs = {p: to_array_leaf(x, p) for p, x in zip(paths, self._xs.values, strict=True)}
        self.rebuild_carry = self._carry.rebuild

    def __call__(self, carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        result = self._function(self._carry.rebuild(carry), self._xs.rebuild(x))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"scan's f must return a pair (carry, y), not {result!r:.60}")
        new_carry, y = result
        if (structure := get_structure(new_carry)) != self._carry_structure:
            new_carry = self._reorder_carry(new_carry, structure)
        new_leaves = _Leaves("carry", new_carry).values
        for index, (old, new) in enumerate(zip(carry, new_leaves, strict=True)):
            self._check_carry_type(index, get_type(old), get_type(new))
        self._output = _Leaves("y", y)
        return new_leaves, self._output.values

    def call_pure(self, carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        return call_without_side_effects(self, carry, x)

    def _reorder_carry(self, carry: PyTree, structure: object) -> PyTree:
        """Return `carry` with the keys of its dicts in the order of `init`'s."""
        paths = format_paths("carry", carry, lists_are_arrays=False)
        entries = dict(zip(paths, flatten(carry, lists_are_arrays=False)[0], strict=True))
        leaves = {path: entry for path, entry in entries.items() if entry is not None}
        expected_paths = self._carry.format_paths()
        if leaves.keys() != set(expected_paths):
            raise TypeError(
                f"scan's f returned a carry with the structure {structure}, but init has "
                f"{self._carry_structure}"
            )
        return self._carry.rebuild([leaves[path] for path in expected_paths])

    def _check_carry_type(self, index: int, old: ArrayType, new: ArrayType) -> None:
        # A Python number takes the dtype of whatever it meets.
        has_same_dtype = old.dtype == new.dtype or old.is_weak_scalar or new.is_weak_scalar
        if old.shape != new.shape or not has_same_dtype:
            path = self._carry.format_paths()[index]
            raise (TypeError if old.shape == new.shape else ValueError)(
                f"scan's f changed {path} from {old} to {new}: give init the shape and dtype "
                "that f returns"
            )

    def rebuild_output(self, ys: Leaves) -> PyTree:
        assert self._output is not None
        return self._output.rebuild(ys)


def _get_step_count(xs: dict[str, Numeric], length: int | None) -> int:
    lengths = {} if length is None else {"length": operator.index(length)}
    for path, x in xs.items():
        if not get_shape(x):
            raise ValueError(f"scan needs a first axis in {path}, which is a scalar")
        lengths[f"len({path})"] = get_shape(x)[0]
    if not lengths:
        raise ValueError("scan needs xs or length")
    step_count = min(lengths.values())
    if len(set(lengths.values())) > 1 or step_count < 0:
        listed = ", ".join(f"{name} is {value}" for name, value in lengths.items())
        raise ValueError(f"scan needs one length of at least 0, but {listed}")
    return step_count


def _run_loop(body: _Body, step_count: int, reverse: bool) -> tuple[Leaves, Leaves]:
    # An update in place of the carry must not reach the caller's `init`, or an earlier output.
    carry, outputs = body.init, []
    for index in range(step_count)[:: -1 if reverse else 1]:
        with scope("step"):
            carry, y = body(_copy_arrays(carry), _copy_arrays([x[index] for x in body.xs.values()]))
        outputs.append(y)
    columns = zip(*outputs[:: -1 if reverse else 1], strict=True)
    return carry, [stack_leaves(column) for column in columns]


def _copy_arrays(leaves: Leaves) -> Leaves:
    return [x if not get_shape(x) or getattr(x, "is_node", False) else x.copy() for x in leaves]


def _make_empty_outputs(body: _Body) -> Leaves:
    """Return outputs of length 0. Only a call of the function tells their shapes."""
    x = [make_zeros(ArrayType(x.shape[1:], x.dtype)) for x in body.xs.values()]
    with np.errstate(all="ignore"):
        _, y = body(_copy_arrays(body.init), _copy_arrays(x))
    return [np.zeros((0, *t.shape), t.dtype) for t in map(get_type, y)]
