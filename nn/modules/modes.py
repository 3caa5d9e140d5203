"""Training and evaluation mode: the flag, its context-local override, and overrides of `train`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import ClassVar, Self
lazy import annotationlib
lazy import inspect

from nn.core.arguments import check_bool


@dataclass
class EvaluationContext:
    """Overrides every module's `training` flag in one `contextvars` context.

    Assigning the flags instead would let one thread's `predict` re-enable dropout during another's.
    """

    # A thread or task that starts in the context keeps a copy of it after it exits.
    is_active: bool = True
    # By module id, the flags that `train` methods assigned while `is_capturing` was true.
    flags: dict[int, bool] = field(default_factory=dict)
    is_capturing: bool = False


EVALUATION_CONTEXT = ContextVar[EvaluationContext | None]("evaluation_context", default=None)
# The ids of the modules whose `train` is running. Modules can refer to each other in a cycle.
_ANCESTORS = ContextVar[frozenset[int]]("ancestors", default=frozenset())
_MODE_PARAMETER_NAMES = ("mode", "training", "is_training", "flag")


class ModeMixin:
    """The base class that gives `Module` its `training` flag, `train` and `eval`."""

    _training = True
    _any_subclass_overrides_train: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if cls.train is not ModeMixin.train:
            ModeMixin._any_subclass_overrides_train = True

    @property
    def training(self) -> bool:
        """Whether the module is in training mode. Assigning it does not affect submodules."""
        context = EVALUATION_CONTEXT.get()
        if context is None or not context.is_active:
            return self._training
        return context.flags.get(id(self), False)

    @training.setter
    def training(self, mode: bool) -> None:
        mode, context = check_bool(mode, "training"), EVALUATION_CONTEXT.get()
        if context is not None and context.is_active and context.is_capturing:
            context.flags[id(self)] = mode
        else:
            self._training = mode

    def train(self, mode: bool = True) -> Self:
        """Set `training`, and call `train` on each submodule. Subclasses may override it.

        Args:
            mode: True for training mode, or False for evaluation mode.

        Returns:
            This module.
        """
        _propagate_mode(self, mode)
        return self

    def eval(self) -> Self:
        """Put this module and its submodules in evaluation mode, and return this module."""
        set_mode(self, False)
        return self

    def _get_children(self) -> Sequence[ModeMixin]:
        raise NotImplementedError


@contextmanager
def evaluation_mode() -> Iterator[None]:
    """Put every module in evaluation mode, for the current thread and the `with` block only."""
    context = EvaluationContext()
    token = EVALUATION_CONTEXT.set(context)
    try:
        yield
    finally:
        context.is_active = False
        EVALUATION_CONTEXT.reset(token)


def get_train_override(module: ModeMixin) -> Callable[[bool], object] | None:
    """Return a user's `train(mode)`. A `train(X, y)` or `train(epochs=10)` is not an override."""
    method = module.train
    function = getattr(method, "__func__", method)
    if function is ModeMixin.train or not inspect.isfunction(function):
        return None
    if "train" in vars(module):  # As in `layer.train = lambda mode: layer`.
        return method
    signature = inspect.signature(method, annotation_format=annotationlib.Format.STRING)
    takes_mode = any(
        p.name in _MODE_PARAMETER_NAMES or isinstance(p.default, bool) or p.kind is p.VAR_POSITIONAL
        for p in list(signature.parameters.values())[:1]
    )
    is_training_loop = not {"fit", "backward"}.isdisjoint(function.__code__.co_names)
    return method if takes_mode and not is_training_loop else None


def set_mode(module: ModeMixin, mode: bool) -> None:
    """Call the override of `train` in `module` with `mode`, or else the base implementation."""
    if (override := get_train_override(module)) is not None:
        override(mode)
    else:
        _propagate_mode(module, mode)


def _propagate_mode(module: ModeMixin, mode: bool) -> None:
    """Set the flag of `module`, then the mode of each of its children."""
    module.training = mode
    if not (children := module._get_children()):
        return
    ancestors = _ANCESTORS.get() | {id(module)}
    context = copy_context()  # It is discarded, so an interrupt cannot leave `_ANCESTORS` set.
    context.run(_ANCESTORS.set, ancestors)
    for child in children:
        if id(child) not in ancestors:
            context.run(set_mode, child, mode)
