"""Translates the names in older pickles of `nn` objects. `Migration` defines the tables.

Stored names are history: after a move or a rename, change only the current side of a row.
"""

from typing import cast

from autograd.core.stored_names import Migration, State, register_migration

PUBLIC_NAMES = {
    "activations": (
        "ELU GELU Hardtanh Identity Lambda LeakyReLU PReLU RReLU ReLU SiLU Sigmoid Softmax "
        "Softplus Tanh"
    ),
    "arguments": "Setting",
    "callbacks": "Callback EarlyStopping History Training",
    "clipping": "clip_grad_norm_ clip_grad_value_",
    "layers": "MLP Dropout Embedding Flatten Linear",
    "losses": (
        "accuracy binary_cross_entropy binary_cross_entropy_with_logits cross_entropy hinge_loss "
        "huber_loss l1_loss l2_penalty mse_loss"
    ),
    "module": "Buffer Module Parameter Sequential",
    "norms": "BatchNorm1d LayerNorm",
    "optimizer": "Optimizer",
    "optimizers": "SGD Adagrad Adam AdamW RMSprop",
    "saving": "load save",
    "schedules": "CosineAnnealingLR LinearLR Schedule StepLR",
    "training": "fit",
}

PRIVATE_NAMES = {
    "activations": {"Activation": "nn.modules.activations.Activation"},
    "estimator_split": {"ValidationSplit": "nn.estimators.split.ValidationSplit"},
    "solvers": {
        "InverseScaling": "nn.estimators.solvers.InverseScaling",
        "Plateau": "nn.estimators.solvers.ConvergenceMonitor",
        "Solver": "nn.estimators.solvers.Solver",
        "Standing": "nn.estimators.solvers.PlateauState",
        "UncorrectedEpsilonAdam": "nn.estimators.solvers.UncorrectedEpsilonAdam",
        "VelocitySGD": "nn.estimators.solvers.VelocitySGD",
    },
}


def upgrade_early_stopping(state: State) -> State:
    """A snapshot holds `(node, slot name, payload)` tuples, and the slot was named `_data`."""
    snapshot = cast(list[tuple[object, str, object]], state.get("_best_state", []))
    state = {"_stalled_epochs" if key == "_waited" else key: value for key, value in state.items()}
    return state | {"_best_state": [(node, "payload", payload) for node, _, payload in snapshot]}


def add_missing_cache(parameters: State) -> State:
    """0.1.0 did not cache the log-probabilities of `cross_entropy`."""
    return {"known": None} | parameters


register_migration(
    Migration(
        "nn",
        PUBLIC_NAMES,
        PRIVATE_NAMES,
        public_submodules=("nn.scalar", "nn.estimators"),
        attributes={
            1: {
                "nn.EarlyStopping": upgrade_early_stopping,
                "nn.Optimizer": {
                    "_behind": "_skipped_indices",
                    "_epochs": "_epoch_count",
                    "_missed": "_skip_counts",
                    "_native_recipes": "_kernel_keys",
                    "_steps": "_step_count",
                    "_undecayed": "_decay_exempt",
                },
                "nn.estimators.base.BaseMLP": {"_kept_solver": "_solver"},
                "nn.estimators.solvers.Solver": {"standing": "plateau_state"},
            }
        },
        operation_parameters={1: {"cross_entropy": add_missing_cache}},
    )
)
