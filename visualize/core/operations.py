"""The operation objects of `nn` that pictures treat specially.

Tables are keyed by these objects, since a user's primitive may have a built-in operation's name.
"""

import nn  # noqa: F401 (it registers the operations of its layers and losses)
from autograd.core.operation import OPERATIONS, Operation

binary_cross_entropy = OPERATIONS["binary_cross_entropy"]
binary_cross_entropy_with_logits = OPERATIONS["binary_cross_entropy_with_logits"]
cross_entropy = OPERATIONS["cross_entropy"]
scale_and_shift = OPERATIONS["scale_and_shift"]


def is_built_in(op: Operation) -> bool:
    """Return whether `op` is declared by `autograd` or `nn`."""
    return OPERATIONS.get(op.name) is op
