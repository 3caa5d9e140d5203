"""Neural networks on top of `autograd`: layers, losses, optimisers, `fit` and saved weights."""

import importlib
from types import ModuleType

from nn import migration  # noqa: F401 (registers its import hook before any submodule loads)

# isort: split
from autograd.core.stored_names import publish_functions
from nn import datasets, scalar
from nn.core.arguments import Setting
from nn.core.fit_records import History
from nn.losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits, hinge_loss
from nn.losses.metrics import accuracy
from nn.losses.multiclass import cross_entropy
from nn.losses.penalties import l2_penalty
from nn.losses.regression import huber_loss, l1_loss, mse_loss
from nn.modules.activations import (
    ELU,
    GELU,
    Hardtanh,
    Identity,
    Lambda,
    LeakyReLU,
    PReLU,
    ReLU,
    RReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from nn.modules.dropout import Dropout
from nn.modules.embedding import Embedding
from nn.modules.flatten import Flatten
from nn.modules.linear import MLP, Linear
from nn.modules.module import Buffer, Module, Parameter
from nn.modules.norms import BatchNorm1d, LayerNorm
from nn.modules.sequential import Sequential
from nn.optim.clipping import clip_grad_norm_, clip_grad_value_
from nn.optim.optimizer import Optimizer
from nn.optim.optimizers import SGD, Adagrad, Adam, AdamW, RMSprop
from nn.optim.schedules import CosineAnnealingLR, LinearLR, Schedule, StepLR
from nn.serialization.checkpoints import load, save
from nn.training.callbacks import Callback, EarlyStopping, Training
from nn.training.fitting import fit

# fmt: off
__all__ = [
    "ELU", "GELU", "MLP", "SGD", "Adagrad", "Adam", "AdamW", "BatchNorm1d", "Buffer", "Callback",
    "CosineAnnealingLR", "Dropout", "EarlyStopping", "Embedding", "Flatten", "Hardtanh", "History",
    "Identity", "Lambda", "LayerNorm", "LeakyReLU", "Linear", "LinearLR", "Module", "Optimizer",
    "PReLU", "Parameter", "RMSprop", "RReLU", "ReLU", "Schedule", "Sequential", "Setting", "SiLU",
    "Sigmoid", "Softmax", "Softplus", "StepLR", "Tanh", "Training", "accuracy",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "clip_grad_norm_",
    "clip_grad_value_", "cross_entropy", "datasets", "fit", "hinge_loss", "huber_loss", "l1_loss",
    "l2_penalty", "load", "mse_loss", "save", "scalar",
]
# fmt: on


def __getattr__(name: str) -> ModuleType:
    if name == "estimators":  # Loaded on first use, since it needs scikit-learn.
        return importlib.import_module("nn.estimators")
    raise AttributeError(f"module 'nn' has no attribute {name!r}")


publish_functions(__name__)
