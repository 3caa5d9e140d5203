"""Translates the names in older pickles of `autograd` objects. `Migration` defines the tables.

Stored names are history: after a move or a rename, change only the current side of a row.
"""

from autograd.core.stored_names import Migration, register_migration

PUBLIC_NAMES = {
    "backward": "topological_order",
    "checking": "gradcheck numerical_grad",
    "custom": "primitive",
    "elementwise": "clip leaky_relu where",
    "linalg": "dot einsum outer slogdet solve",
    "mode": "detect_anomaly no_grad scope",
    "node": "Node",
    "reductions": "cumsum log_softmax logsumexp max mean min norm prod softmax std sum var",
    "shapes": (
        "astype broadcast_to concatenate expand_dims ravel reshape squeeze stack swapaxes transpose"
    ),
    "tensor": "Tensor",
    "transforms": "grad hessian jacobian jvp value_and_grad vjp",
    "value": "Value",
}

PRIVATE_NAMES = {
    "anomaly": {"Origin": "autograd.core.mode.Origin"},
    "custom": {"Primitive": "autograd.transforms.custom.Primitive"},
    "draws": {"RandomStream": "autograd.graph.random_stream.RandomStream"},
    "indexing": {"Slot": "autograd.ops.indexing.KeyPlaceholder"},
    "linalg": {"SlogdetResult": "autograd.ops.linalg.SlogdetResult"},
    "mode": {"Scope": "autograd.core.mode.Scope"},
    "operation": {"_operation_named": "autograd.load_operation"},
    "pickling": {"restore_node": "autograd.graph.pickling.load_unversioned_node"},
}

register_migration(Migration("autograd", PUBLIC_NAMES, PRIVATE_NAMES))
