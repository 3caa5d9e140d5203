"""The interface of `Module`, for the code that `Module` itself imports."""

from collections.abc import Sequence
from typing import Protocol

from autograd import Node
from autograd.core.operands import ArrayLike
from autograd.graph.random_stream import RandomStream


class ModuleLike(Protocol):
    """The members of `Module` that data loading and evaluation use. `Module` documents them."""

    @property
    def nin(self) -> int | None: ...

    @property
    def _feature_names(self) -> tuple[str, ...] | None: ...

    @property
    def _target_names(self) -> tuple[str, ...] | None: ...

    def __call__(self, batch: object, /) -> ArrayLike: ...

    def parameters(self) -> Sequence[Node]: ...

    def named_modules(self) -> Sequence[tuple[str, ModuleLike]]: ...

    def _list_members(self) -> Sequence[tuple[str, object]]: ...

    def _get_state_nodes(self) -> dict[str, Node]: ...

    def _get_random_streams(self) -> dict[str, RandomStream]: ...

    def _mixes_samples(self) -> bool: ...
