"""Pickles a registered operation by its name."""

import copyreg
from importlib import import_module

from autograd.core.operation import OPERATIONS, Operation
from autograd.core.stored_names import STATE_VERSION, upgrade_operation_name


def load_operation(stored_name: str, state_version: int = 0) -> Operation:
    """Return the operation that a pickle of `state_version` calls `stored_name`."""
    if upgrade_operation_name(stored_name, state_version) not in OPERATIONS:
        import_module("nn")  # It defines the operations of losses, activations and norms.
    return OPERATIONS[upgrade_operation_name(stored_name, state_version)]


copyreg.pickle(Operation, lambda op: (load_operation, (op.name, STATE_VERSION)))
