"""Gives other packages access to the internal state of a module.

These are functions because a public method could collide with an attribute of a user's subclass.
"""

from autograd import Node
from nn.core.fit_records import OutputKind
from nn.modules.module import Module


def get_scope_name(module: Module) -> str:
    """Return the name of the scope in which `module` creates its nodes."""
    return module._get_scope_name()


def get_state_nodes(module: Module) -> dict[str, Node]:
    """Return the parameters and buffers of `module`, with the keys of `state_dict`."""
    return module._get_state_nodes()


def set_feature_names(module: Module, names: tuple[str, ...] | None) -> None:
    """Make `module` match DataFrame columns to `names`, or by position if `names` is None."""
    module._feature_names = names


def set_output_kind(module: Module, kind: OutputKind | None) -> None:
    """Record that the outputs of `module` are of `kind`, as `fit` does."""
    module._output_kind = kind
