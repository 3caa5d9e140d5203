"""The constructor parameters of the estimators, which are those of scikit-learn's MLPs."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from autograd import Node
from nn.modules.module import Module

type Activation = str | Module | type[Module] | Callable[[Node], Node] | None


class MLPParameters:
    """Stores the parameters unchanged, as scikit-learn requires. `fit` validates them."""

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: Activation = "relu",
        *,
        solver: Literal["adam", "sgd"] = "adam",
        alpha: float = 1e-4,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: Literal["constant", "invscaling", "adaptive"] = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        dtype: Literal["auto", "float32", "float64"] = "auto",
    ) -> None:
        """Store the parameters.

        Args:
            hidden_layer_sizes: The width of each hidden layer.
            activation: "identity", "logistic", "tanh", "relu", or any that `nn.MLP` accepts.
            solver: "adam" or "sgd".
            alpha: The coefficient of the L2 penalty, which is divided by the batch size.
            batch_size: The number of rows per step. "auto" is `min(200, n_samples)`.
            learning_rate: The schedule for "sgd": "constant", "invscaling" or "adaptive".
            learning_rate_init: The initial learning rate.
            power_t: The exponent of "invscaling".
            max_iter: The maximum number of epochs in a call of `fit`.
            shuffle: Whether to permute the rows in each epoch.
            random_state: Seeds the weights, the validation split and the shuffling.
            tol: The minimum improvement of the loss, or of the validation score.
            verbose: Whether to show a progress bar.
            warm_start: Whether `fit` continues from the weights of the previous call.
            momentum: The momentum of "sgd", between 0 and 1.
            nesterovs_momentum: Whether "sgd" uses Nesterov momentum.
            early_stopping: Whether to hold out rows, and stop when their score stops improving.
            validation_fraction: The fraction of rows that `early_stopping` holds out.
            beta_1: The decay rate of Adam's first moment.
            beta_2: The decay rate of Adam's second moment.
            epsilon: Added to Adam's denominator for numerical stability.
            n_iter_no_change: The maximum number of consecutive epochs without improvement.
            dtype: The dtype to train in. "auto" is float32, or float64 for data beyond ±2**24.
        """
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.dtype = dtype
