"""The context-local settings for new nodes: gradients, anomaly detection, trace and scope."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, Protocol

from autograd.core.arrays import Numeric
from autograd.core.operands import Operand, Params
from autograd.core.operation import Operation
from autograd.core.stored_names import Picklable

_allocate = object.__new__
_SETTINGS = ("grad_enabled", "anomaly_enabled", "trace", "scope")
_get_settings = attrgetter(*_SETTINGS)
_NO_CHANGES: Mapping[str, object] = frozendict()


class Scope(Picklable):
    """One execution of a `with scope(name)` block. Entering the block again creates another.

    Args:
        name: The label of the group in pictures.
        parent: The enclosing scope, or None.
    """

    __slots__ = ("name", "parent")

    def __init__(self, name: str, parent: Scope | None) -> None:
        self.name = name
        self.parent = parent

    def __repr__(self) -> str:
        return f"Scope({self.name!r})"


class Origin(Scope):
    """The source line that created a node under `detect_anomaly`, as `name`.

    It is stored in the node's scope slot, with the real scope as `parent`, to save a slot.
    """

    __slots__ = ()


class NodeState(Protocol):
    """The mutable part of a node: the node itself, or a trace's private substitute for it."""

    payload: Numeric
    grad_payload: Numeric


class ActiveTrace(Protocol):
    """The interface through which `compile`, `vmap` and `scan` intercept nodes."""

    level: int  # 0 for `compile`, which is always outermost.
    is_compiling: bool

    def record(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """Apply `op` to arguments that include a node. Only for a `level` above 0."""

    def capture_node(self, node: Operand) -> NodeState:
        """Return the state that the traced function reads and writes instead of `node`'s own."""

    def has_grad(self, node: Operand) -> bool:
        """Return whether `node` has a gradient at this point of the traced function."""

    def assume[T](self, read: Callable[[], T]) -> T:
        """Return `read()`. The trace is valid only while `read()` gives an equal value."""

    def record_scalar(
        self, op: Operation, args: Sequence[Numeric], params: Params, mode: Mode
    ) -> Operand | None:
        """Return the node for `op(*args, **params)` if a fast path for scalars applies, or None."""

    def propagate_scalars(
        self,
        seeds: dict[Numeric, Numeric],
        order: Sequence[Numeric],
        targets: Container[Numeric] | None,
    ) -> dict[Numeric, Numeric] | None:
        """Return the result of `backpropagate` if a fast path for scalars applies, or None."""


class Mode:
    """The current settings. Each block creates a new one, and restores `outer` when it exits.

    An asyncio task, or a thread under `-X thread_inherit_context=1`, copies the context that it
    starts in, so it can outlive the block whose mode it inherited. `expire` handles that case.
    """

    __slots__ = (
        "anomaly_enabled",
        "changes",
        "grad_enabled",
        "inner_blocks",
        "is_eager",
        "outer",
        "records_eagerly",
        "scope",
        "trace",
        "trace_level",
    )
    outer: Mode
    changes: Mapping[str, object]  # The settings that do not come from `outer`.

    def __init__(
        self,
        grad_enabled: bool,
        anomaly_enabled: bool,
        trace: ActiveTrace | None,
        scope: Scope | None,
    ) -> None:
        self.grad_enabled = grad_enabled
        self.anomaly_enabled = anomaly_enabled
        self.trace = trace
        self.trace_level = 0 if trace is None else trace.level
        self.scope = scope
        # One flag for a hot path to test, so that the features cost nothing when off.
        self.is_eager = not anomaly_enabled and trace is None
        self.records_eagerly = grad_enabled and self.is_eager
        self.inner_blocks: set[Mode] = set()  # The open blocks that copied these settings.

    @property
    def is_compiling(self) -> bool:
        """Whether values are symbolic, and so cannot be inspected."""
        return self.trace is not None and self.trace.is_compiling

    def enter_scope(self, name: str) -> Mode:
        """Return this mode inside a new scope called `name`. The caller must `expire` it."""
        # This runs for every module call, and the two constructors would take twice as long.
        inner, scope = _allocate(Mode), _allocate(Scope)
        scope.name, scope.parent = name, self.scope
        inner.grad_enabled, inner.anomaly_enabled = self.grad_enabled, self.anomaly_enabled
        inner.trace_level = self.trace_level
        inner.is_eager, inner.records_eagerly = self.is_eager, self.records_eagerly
        inner.trace, inner.scope = self.trace, scope
        inner.outer, inner.inner_blocks = self, self.inner_blocks
        return inner

    def expire(self) -> None:
        """Make every context that still holds this mode read the settings of `outer`."""
        self.changes = _NO_CHANGES
        self.__class__ = _DelegatingMode


def _make_delegating_property(name: str) -> property:
    def get_setting(mode: Mode) -> object:
        while type(mode) is _DelegatingMode:
            if name in (changes := mode.changes):
                return changes[name]
            mode = mode.outer
        return getattr(mode, name)

    return property(get_setting)


class _DelegatingMode(Mode):
    """A mode whose block, or an enclosing one, has exited, which makes its slots stale.

    Changing the class updates all the settings at once, and adds no test to an ordinary read.
    """

    __slots__ = ()
    grad_enabled, anomaly_enabled, trace, scope = map(_make_delegating_property, _SETTINGS)
    trace_level = property(lambda self: 0 if self.trace is None else self.trace.level)
    is_eager = property(lambda self: not self.anomaly_enabled and self.trace is None)
    records_eagerly = property(lambda self: self.grad_enabled and self.is_eager)


MODE = ContextVar("mode", default=Mode(True, False, None, None))  # noqa: B039 (it never expires)
get_current_mode = MODE.get


def _run_block(**changes: object) -> Iterator[None]:
    """Apply `changes` to the current mode, and undo them after the `yield`."""
    outer = get_current_mode()
    while type(outer) is _DelegatingMode and not outer.changes:
        outer = outer.outer
    settings: Iterator[Any] = map(changes.get, _SETTINGS, _get_settings(outer), strict=True)
    mode = Mode(*settings)
    mode.outer, mode.changes = outer, changes
    try:
        outer.inner_blocks.add(mode)
        if type(outer) is _DelegatingMode:
            mode.__class__ = _DelegatingMode
        MODE.set(mode)
        yield
    finally:
        MODE.set(outer)
        mode.expire()
        outer.inner_blocks.discard(mode)
        if mode.inner_blocks:
            _invalidate_inner_blocks(mode)


def _invalidate_inner_blocks(mode: Mode) -> None:
    """Make the blocks that other threads and tasks still have open keep only their own changes."""
    for inner in mode.inner_blocks.copy():
        inner.__class__ = _DelegatingMode
        _invalidate_inner_blocks(inner)


override_mode = contextmanager(_run_block)


def no_grad() -> AbstractContextManager[None]:
    """Return a context manager, also usable as a decorator, that disables graph recording.

    Inside it, results do not require gradients, and `w -= step` updates the leaf `w` in place.
    """
    return override_mode(grad_enabled=False)


def detect_anomaly() -> AbstractContextManager[None]:
    """Return a context manager that checks every operation, forward and backward.

    Inside it, the first NaN or new infinity raises a `FloatingPointError` that names the
    operation, its inputs and the source line.
    """
    return override_mode(anomaly_enabled=True)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Group the nodes created inside the block, so that a picture can fold them into one box.

    Args:
        name: The label of the group. A node's `.scope` holds it.
    """
    yield from _run_block(scope=Scope(str(name), get_current_mode().scope))
