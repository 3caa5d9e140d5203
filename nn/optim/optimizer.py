"""The base class of optimisers: parameters, state and `step`."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from autograd import Node, Tensor, Value
from autograd.core.arrays import Array, as_real_array
from autograd.core.mode import get_current_mode
from autograd.core.operands import zeros_like
from autograd.core.stored_names import Picklable
from autograd.graph.node import make_leaf
from autograd.ops.shapes import to_weak_scalar
from nn.core.arguments import (
    Setting,
    check_bool,
    check_non_negative,
    format_settings,
    get_declared_settings,
    get_settings,
)
from nn.core.provenance import is_built_in
from nn.core.state import (
    Changes,
    apply_changes,
    check_keys,
    prepare_node_changes,
    prepare_setting_changes,
)
from nn.optim.parameter_groups import (
    ParameterGroup,
    ScalarGroup,
    UpdateRule,
    is_large,
    select_group_class,
)
from nn.optim.parameter_order import IDENTITY_KEYS, identify_parameters, match_parameters
lazy from autograd import compiler

type Moments = dict[str, Array]
# Active moment names, whether each parameter is updated, whether `weight_decay` is non-zero, the
# parameters that are exempt from it, and the indices of parameters that have skipped a step.
type _PlanKey = tuple[tuple[str, ...], list[bool], bool, frozenset[Node], frozenset[int]]
# The arguments of `_compile_kernel`.
type _KernelKey = tuple[type, tuple[object, ...], np.dtype, bool]

# A native kernel is specialised on the settings. If they keep changing, NumPy is the fallback.
MAX_NATIVE_KERNELS = 8


def list_unique_leaves(parameters: Node | Iterable[Node]) -> list[Node]:
    """Return `parameters` without duplicates, or raise TypeError if one is not a leaf node."""
    nodes = [parameters] if isinstance(parameters, Node) else list(parameters)
    for node in nodes:
        if not isinstance(node, Node) or node.operation is not None:
            raise TypeError(
                f"parameters must be leaf Values or Tensors, got {node!r:.60}: "
                "pass model.parameters()"
            )
    return list(dict.fromkeys(nodes))


class Optimizer(Picklable):
    """The base class of optimisers.

    A subclass declares its `Setting`s, names its `moments` and implements `update`.

    Args:
        parameters: The leaf `Value`s and `Tensor`s to train, such as `model.parameters()`.
        lr: The learning rate.
        weight_decay: The coefficient of an L2 penalty.
        maximize: Whether to ascend the gradient.

    Attributes:
        moments: The names of the state arrays that it keeps for each parameter, initially zero.
    """

    moments: ClassVar[tuple[str, ...]] = ()
    weight_decay = Setting(check_non_negative)
    maximize = Setting(check_bool)
    _plan: _UpdatePlan | None = None
    _untraced_attributes = ("_skipped_indices", "_kernel_keys", "_plan")

    def __init__(
        self,
        parameters: Iterable[Node],
        lr: float,
        weight_decay: float = 0.0,
        maximize: bool = False,
    ) -> None:
        self.parameters = list_unique_leaves(parameters)
        if not self.parameters:
            raise ValueError(
                f"{type(self).__name__} got no parameters: wrap a module's weights in nn.Parameter"
            )
        self.weight_decay, self.maximize = weight_decay, maximize
        self._decay_exempt: frozenset[Node] = frozenset()
        self._kernel_keys: set[_KernelKey] = set()
        # State that changes between steps is in leaves, which compiled programs read and update.
        self._lr = Value(check_non_negative(lr, "lr"), requires_grad=False)
        self._step_count = Value(0, requires_grad=False)
        self._moments: dict[str, list[Node]] = {
            name: [make_leaf(zeros_like(p), None, False) for p in self.parameters]
            for name in self.moments
        }
        # How many steps each parameter has skipped, and the indices where that is not 0.
        self._skip_counts = Tensor(np.zeros(len(self.parameters)), requires_grad=False)
        self._skipped_indices: frozenset[int] = frozenset()
        # `fit` derives each epoch's permutation from these, so a second call continues the first.
        self._epoch_count = Value(0, requires_grad=False)
        self._shuffle_key = Value(0, requires_grad=False)

    @property
    def lr(self) -> float:
        """The learning rate. It can be assigned between steps, in compiled training too."""
        lr: float = self._lr.data
        return lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr.data = check_non_negative(lr, "lr") if get_current_mode().trace is None else lr

    def exempt_from_decay(self, parameters: Node | Iterable[Node]) -> Self:
        """Exclude parameters from weight decay, and return this optimiser.

        Args:
            parameters: Some of its parameters, such as the biases.

        Raises:
            ValueError: If one of them is not a parameter of this optimiser.
        """
        exempt = self._decay_exempt.union(list_unique_leaves(parameters))
        if unknown := exempt.difference(self.parameters):
            raise ValueError(
                f"exempt_from_decay expected this optimiser's own parameters, got {len(unknown)} "
                "that it does not train: pass a subset of optimizer.parameters"
            )
        self._decay_exempt = exempt
        return self

    def update(self, p: Array, g: Array, state: Moments, lr: float, step: float) -> Array:
        """Return the new value of a parameter. Subclasses implement it.

        It must be elementwise, since `p` may be several parameters concatenated. In compiled
        training its arguments are tracers.

        Args:
            p: The current value.
            g: The gradient, with `maximize` and `weight_decay` applied.
            state: The moments by name. Assign their new values to it.
            lr: The learning rate.
            step: The parameter's update count, starting at 1.
        """
        raise NotImplementedError

    def get_active_moments(self) -> tuple[str, ...]:
        """Return the names in `moments` that `update` uses with the current settings."""
        return self.moments

    def apply_weight_decay(self, p: Array, g: Array, lr: float) -> tuple[Array, Array]:
        """Return `(p, g)` after weight decay, which by default is the gradient of an L2 penalty.

        Args:
            p: The parameter's value.
            g: Its gradient.
            lr: The learning rate.
        """
        return p, g + self.weight_decay * p

    def zero_grad(self) -> None:
        """Clear the gradient of every parameter."""
        for parameter in self.parameters:
            parameter.get_state().grad_payload = None

    def step(self) -> None:
        """Update the parameters. As in PyTorch, skip those that are frozen or have no gradient."""
        plan = self._get_plan()
        lr, step = self._lr.get_state().payload, self._step_count.get_state().payload + 1.0
        changes: Changes = [(self._step_count, "payload", step)]
        for group, has_decay, skipped_index in plan.groups:
            rule: UpdateRule = partial(self._run_update, plan.moments, has_decay)
            if not plan.is_built_in:
                rule = partial(_call_on_copies, rule)
            elif plan.uses_native_kernels and type(group) is not ScalarGroup:
                rule = self._get_kernel(plan, group, has_decay) or rule
            group_step = step
            if skipped_index is not None:
                group_step = step - to_weak_scalar(self._skip_counts.data[skipped_index])
            changes += group.compute_changes(rule, lr, group_step)
        if inactive := plan.inactive_indices:
            increments = np.bincount(inactive, minlength=len(self.parameters)).astype(float)
            changes.append((self._skip_counts, "payload", self._skip_counts.data + increments))
            if not self._skipped_indices.issuperset(inactive):
                changes.append((self, "_skipped_indices", self._skipped_indices.union(inactive)))
        apply_changes(changes)
        if (trace := get_current_mode().trace) is not None:
            # Only the final value needs a guard: subtracting a skip count of 0 changes nothing.
            trace.assume(lambda: self._skipped_indices)

    def _get_plan(self) -> _UpdatePlan:
        names = self.get_active_moments()
        is_tracing = get_current_mode().trace is not None
        if is_tracing:
            is_active = [p.requires_grad and p.has_grad for p in self.parameters]
        else:
            is_active = [p.requires_grad and p.grad_payload is not None for p in self.parameters]
        key = names, is_active, self.weight_decay != 0, self._decay_exempt, self._skipped_indices
        if is_tracing:
            return _UpdatePlan(self, key)
        if self._plan is None or self._plan.key != key:
            self._plan = _UpdatePlan(self, key)
        return self._plan

    def _get_kernel(
        self, plan: _UpdatePlan, group: ParameterGroup, has_decay: bool
    ) -> UpdateRule | None:
        key: _KernelKey = type(self), plan.get_settings(self), group.columns[0][0].dtype, has_decay
        if len(self._kernel_keys) < MAX_NATIVE_KERNELS:
            self._kernel_keys.add(key)
        return _compile_kernel(*key) if key in self._kernel_keys else None

    def _run_update(
        self, names: tuple[str, ...], has_decay: bool, p: Array, g: Array, *rest: Any
    ) -> list[Array]:
        """Adapt `update` to the flat signature of an `UpdateRule`."""
        *moments, lr, step = rest
        g = -g if self.maximize else g
        if has_decay:
            p, g = self.apply_weight_decay(p, g, lr)
        state = dict(zip(names, moments, strict=True))
        return [self.update(p, g, state, lr, step), *state.values()]

    def get_state_nodes(self, moments: Iterable[str] | None = None) -> dict[str, Node]:
        """Return the leaves that hold its learning rate, counters and moments, by state key.

        Args:
            moments: The names of the moments to include. By default, the active ones.
        """
        nodes: dict[str, Node] = {
            "lr": self._lr,
            "step": self._step_count,
            "missed_steps": self._skip_counts,
            "epoch": self._epoch_count,
            "shuffle_key": self._shuffle_key,
        }
        for name in self.get_active_moments() if moments is None else moments:
            nodes |= {f"{index}.{name}": node for index, node in enumerate(self._moments[name])}
        return nodes

    def state_dict(self) -> dict[str, Array]:
        """Return copies of its settings, counters and moments, and an identifier per parameter."""
        return self._collect_state() | identify_parameters(self.parameters)

    def _collect_state(self) -> dict[str, Array]:
        state = {name: node.get_state().payload for name, node in self.get_state_nodes().items()}
        state |= get_settings(self)
        state["exempt_from_decay"] = [p in self._decay_exempt for p in self.parameters]
        return {name: np.array(value, order="C") for name, value in state.items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Restore the settings, counters and moments.

        If the parameters are listed in another order, load the model's weights first.

        Args:
            state: A result of `state_dict`.

        Raises:
            ValueError: If a key, shape or setting is invalid. Nothing is changed then.
        """
        apply_changes(self._prepare_load(state, match_parameters(self.parameters, state)))

    def _prepare_load(
        self, state: Mapping[str, ArrayLike], saved_indices: Sequence[int]
    ) -> Changes:
        """Return the changes that load `state`, where parameter i has index `saved_indices[i]`."""
        preview = copy.copy(self)  # The new settings determine which moments to expect.
        apply_changes(prepare_setting_changes(preview, state))
        nodes = preview.get_state_nodes()
        optional_keys = ("exempt_from_decay", *IDENTITY_KEYS)  # 0.1.0 and 0.2.0 wrote none of them.
        required_keys = [key for key in state if key not in optional_keys]
        check_keys(nodes | get_settings(self), required_keys, "optimiser")
        state = _reorder_state(state, preview.get_active_moments(), saved_indices)
        all_nodes = self.get_state_nodes(self.moments)
        check_non_negative(np.asarray(state["lr"]), "lr")
        changes = [
            *prepare_node_changes(nodes, state, "optimiser"),
            *prepare_setting_changes(self, state),
            *[(x, "payload", zeros_like(x)) for name, x in all_nodes.items() if name not in nodes],
            (self, "_skipped_indices", frozenset(np.flatnonzero(state["missed_steps"]).tolist())),
        ]
        if "exempt_from_decay" in state:
            exempt = frozenset(compress(self.parameters, np.asarray(state["exempt_from_decay"])))
            changes.append((self, "_decay_exempt", exempt))
        return changes

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_plan": None, "_kernel_keys": set()}  # Caches.

    def __repr__(self) -> str:
        return f"{type(self).__name__}(lr={self.lr}, {format_settings(self)})"


def _reorder_state(
    state: Mapping[str, ArrayLike], moments: Iterable[str], saved_indices: Sequence[int]
) -> dict[str, ArrayLike]:
    """Return `state` with each per-parameter entry moved to the parameter's current index."""
    reordered = dict(state)
    for name in moments:
        for index, saved_index in enumerate(saved_indices):
            reordered[f"{index}.{name}"] = state[f"{saved_index}.{name}"]
    for key in state.keys() & {"missed_steps", "exempt_from_decay"}:
        array = as_real_array(state[key])
        if array.shape != (len(saved_indices),):
            raise ValueError(
                f"{key} has shape {array.shape} in the state, but this optimiser has "
                f"{len(saved_indices)} parameters: build the one that it was saved from"
            )
        reordered[key] = array[list(saved_indices)]
    return reordered


class _UpdatePlan:
    """The partition of an optimiser's parameters into groups. It is valid while `key` is equal."""

    def __init__(self, optimizer: Optimizer, key: _PlanKey) -> None:
        self.key, self.is_built_in = key, is_built_in(optimizer)
        self.get_settings = attrgetter(*get_settings(optimizer))
        self.moments, is_active, has_decay, decay_exempt, skipped_indices = key
        self.inactive_indices = [index for index, active in enumerate(is_active) if not active]
        partition: dict[tuple[type[ParameterGroup], np.dtype, bool, int | None], list[int]] = {}
        for index, p in compress(enumerate(optimizer.parameters), is_active):
            # A parameter that has skipped a step has its own step count, and so its own group.
            skipped_index = index if index in skipped_indices else None
            is_decayed = has_decay and p not in decay_exempt
            group_key = select_group_class(p), p.dtype, is_decayed, skipped_index
            partition.setdefault(group_key, []).append(index)
        columns = [optimizer.parameters, *[optimizer._moments[name] for name in self.moments]]
        self.groups = [
            (cls([[column[i] for i in indices] for column in columns]), is_decayed, skipped_index)
            for (cls, _, is_decayed, skipped_index), indices in partition.items()
        ]
        # Small parameters share the kernel that a large one justifies compiling.
        self.uses_native_kernels = get_current_mode().trace is None and any(
            map(is_large, compress(optimizer.parameters, is_active))
        )


def _call_on_copies(rule: UpdateRule, *arguments: Array | float) -> list[Array]:
    """Protect payloads, which graphs share, from a user's `update` that writes `p -= ...`."""
    return rule(*[x if isinstance(x, float) else x.copy() for x in arguments])


@lru_cache(64)
def _compile_kernel(
    cls: type, settings: tuple[object, ...], dtype: np.dtype, has_decay: bool
) -> UpdateRule | None:
    """Return the update as one fused native loop, or None without llvmlite."""
    if not compiler.has_native_code():
        return None
    # It has only settings, so that the cache holds no weights.
    optimizer: Optimizer = object.__new__(cls)
    vars(optimizer).update(zip(get_declared_settings(cls), settings, strict=True))
    names = optimizer.get_active_moments()
    rule = partial(optimizer._run_update, names, has_decay)
    return compiler.FusedFunction(rule, dtype, array_count=2 + len(names), scalar_count=2)
