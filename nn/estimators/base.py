"""The training logic that the classifier and the regressor share."""

import copy
import warnings
import zlib
from functools import partial
from typing import Self

import numpy as np
import numpy.typing as npt
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from autograd import Node
from autograd.core.arrays import Array, to_float_dtype
from autograd.core.operands import ArrayLike
from autograd.core.stored_names import Picklable
from autograd.graph.node import make_leaf
from nn.core.arguments import check_bool, check_non_negative, check_positive, check_positive_integer
from nn.core.fit_records import History
from nn.core.state import apply_changes, take_snapshot
from nn.estimators.parameters import Activation, MLPParameters
from nn.estimators.solvers import ConvergenceMonitor, Solver
from nn.estimators.split import ValidationSplit
from nn.estimators.validation import (
    Features,
    SparseMatrix,
    choose_training_dtype,
    densify,
    iterate_dense_chunks,
    validate_features,
)
from nn.modules.activations import make_activation
from nn.modules.evaluation import predict_in_chunks
from nn.modules.linear import MLP, Linear
from nn.training.fit_data import Dataset
from nn.training.fitting import fit

# Tracing a step costs about as much as this many eager steps. `partial_fit` may take fewer.
_MIN_STEPS_TO_COMPILE = 16
_AUTO_BATCH_SIZE = 200


class BaseMLP(MLPParameters, BaseEstimator, Picklable):  # type: ignore[misc]
    """The base class of `MLPClassifier` and `MLPRegressor`."""

    model_: MLP
    _solver: Solver | None
    _target_names: tuple[str, ...] | None = None
    _validation_split: ValidationSplit | None = None

    def _validate_inputs(
        self, X: object, y: object, is_new: bool, classes: npt.ArrayLike | None
    ) -> tuple[Features, Array]:
        """Return the features, and the targets encoded for the loss. Set `n_outputs_`."""
        raise NotImplementedError

    def _create_solver(self) -> Solver:
        raise NotImplementedError

    def _score_outputs(self, outputs: Array, targets: Array) -> float:
        raise NotImplementedError

    def fit(self, X: ArrayLike | SparseMatrix, y: ArrayLike | SparseMatrix) -> Self:
        """Train for at most `max_iter` epochs, and return this estimator.

        After an exception other than KeyboardInterrupt, the estimator is unchanged.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
            y: The targets, of shape `(n_samples,)` or `(n_samples, n_outputs)`.

        Raises:
            ValueError: If a parameter or the data is invalid.
            FloatingPointError: If training diverges or overflows.
        """
        return self._fit(X, y, is_partial=False)

    def _fit(
        self, X: object, y: object, is_partial: bool, classes: npt.ArrayLike | None = None
    ) -> Self:
        is_new = not (self.__sklearn_is_fitted__() and (is_partial or self.warm_start))
        attributes = dict(vars(self))
        checkpoint = [] if is_new else take_snapshot(self._list_state_nodes())
        try:
            features, targets = self._validate_inputs(X, y, is_new, classes)
            if is_new:
                self._build_model(
                    features.shape[1], choose_training_dtype(self.dtype, features, targets)
                )
            else:
                self._check_architecture_unchanged()
            interrupt = self._train(densify(features, self.coefs_[0].dtype), targets, is_partial)
        except BaseException:
            self.__dict__ = attributes
            apply_changes(checkpoint)
            raise
        if interrupt is not None:
            raise interrupt
        if not is_partial and not self._converged:
            message = f"training did not converge in max_iter={self.max_iter} epochs: increase it"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _list_state_nodes(self) -> list[Node]:
        optimizer = self._solver.optimizer if self._solver else None
        optimizer_nodes = optimizer.get_state_nodes().values() if optimizer else ()
        return [*self.model_.parameters(), *optimizer_nodes]

    def _get_hidden_sizes(self) -> list[int]:
        value = self.hidden_layer_sizes
        sizes = value if np.iterable(value) else [value]
        return [check_positive_integer(size, "each of hidden_layer_sizes") for size in sizes]

    def _get_activation(self) -> Activation:
        return "sigmoid" if self.activation == "logistic" else self.activation

    def _check_architecture_unchanged(self) -> None:
        *hidden, last = _list_linear_layers(self.model_)
        dtype = last.weight.dtype
        settings: dict[str, tuple[object, object]] = {
            "hidden_layer_sizes": ([layer.nout for layer in hidden], self._get_hidden_sizes()),
            "dtype": (dtype, dtype if self.dtype == "auto" else to_float_dtype(self.dtype)),
        }
        if hidden:
            activations = self.model_[1], make_activation(self._get_activation())
            settings["activation"] = repr(activations[0]), repr(activations[1])
        for name, (built, requested) in settings.items():
            if built != requested:
                raise ValueError(
                    f"the network was built with {name}={built}, so it cannot continue with "
                    f"{requested}: call fit with warm_start=False to start again"
                )

    def _build_model(self, nin: int, dtype: np.dtype) -> None:
        sizes = [*self._get_hidden_sizes(), self.n_outputs_]
        model = MLP(nin, sizes, self._get_activation(), dtype=dtype, seed=0)
        if hasattr(self, "feature_names_in_"):
            model._feature_names = tuple(self.feature_names_in_)
        self._rng = rng = check_random_state(self.random_state)
        # Glorot initialisation, sampled in scikit-learn's order, so that a seed gives its weights.
        for layer in _list_linear_layers(model):
            bound = np.sqrt((2 if self.activation == "logistic" else 6) / (layer.nin + layer.nout))
            layer.weight.data = rng.uniform(-bound, bound, (layer.nin, layer.nout)).T
            assert layer.bias is not None
            layer.bias.data = rng.uniform(-bound, bound, layer.nout)
        self._solver = self._validation_split = None
        self.loss_curve_: list[float] = []
        self.validation_scores_: list[float] | None = None
        self.n_layers_, self.t_, self.model_ = len(sizes) + 1, 0, model

    def _train(self, X: Array, targets: Array, is_partial: bool) -> KeyboardInterrupt | None:
        """Train, and return a KeyboardInterrupt from after the first step, which keeps progress."""
        epochs = 1 if is_partial else check_positive_integer(self.max_iter, "max_iter")
        compute_score = interrupt = None
        if check_bool(self.early_stopping, "early_stopping"):
            (X, targets), validation = self._split_rows(X, targets)
            compute_score = partial(self._score_rows, *validation)
        requested_size = _AUTO_BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        batch_size = min(len(X), check_positive_integer(requested_size, "batch_size"))
        solver = self._choose_solver(X, targets, is_partial)
        loss = solver.make_loss(self.model_, self.alpha)
        optimizer, schedule = solver.configure_optimizer(self, self.model_, self.t_, len(X))
        monitor = ConvergenceMonitor(self, solver, compute_score)
        initial_step_count = optimizer._step_count.data
        self._solver, self.model_.last_history = solver, None
        is_long_run = epochs * len(X) / batch_size >= _MIN_STEPS_TO_COMPILE
        try:
            fit(
                self.model_, X, targets, loss=loss, optimizer=optimizer, schedule=schedule,
                epochs=epochs, batch_size=batch_size, shuffle=self.shuffle, callbacks=[monitor],
                seed=self._rng.randint(1 << 31), progress="always" if self.verbose else False,
                compile="auto" if is_long_run else False,
            )  # fmt: skip
        except KeyboardInterrupt as error:
            if optimizer._step_count.data == initial_step_count:
                raise
            interrupt = error
            monitor.restore_best_weights()
        except FloatingPointError:  # Its message is for callers of `nn.fit`.
            raise self._build_overflow_error() from None
        self._store_results(solver, monitor, len(X))
        return interrupt

    def _choose_solver(self, X: Array, targets: Array, is_partial: bool) -> Solver:
        """Return a solver. `partial_fit` keeps the optimiser; a warm start, the plateau state."""
        previous = self._solver
        # A copy, so that a failed call leaves the stored solver unchanged.
        solver = copy.copy(previous) if is_partial and previous else self._create_solver()
        checksums = _compute_checksum(X), _compute_checksum(targets)
        solver.objective_key = (
            *checksums,
            check_non_negative(self.alpha, "alpha"),
            self.early_stopping,
        )
        if not is_partial and previous and previous.objective_key == solver.objective_key:
            solver.plateau_state = previous.plateau_state._replace(lr_reductions=0)
        return solver

    def _build_overflow_error(self) -> FloatingPointError:
        dtype_hint = ', or pass dtype="float64"' if self.coefs_[0].dtype == np.float32 else ""
        return FloatingPointError(
            f"training produced NaN or infinity in epoch {len(self._get_latest_losses()) + 1}; "
            "the estimator is unchanged. Scale X and y (StandardScaler), or lower "
            f"learning_rate_init{dtype_hint}"
        )

    def _split_rows(self, X: Array, targets: Array) -> tuple[Dataset, Dataset]:
        """Return `(X, targets)` for training, and for validation."""
        fraction = check_positive(self.validation_fraction, "validation_fraction")
        check_non_negative(fraction, "validation_fraction", below=1)
        if self._solver and self._solver.objective_key[:1] == (_compute_checksum(X),):
            raise ValueError(
                "early_stopping has no rows to validate on, since the previous call trained on "
                "all of X: set early_stopping=True before the first fit, or warm_start=False"
            )
        strata = targets if is_classifier(self) and self.n_outputs_ == 1 else None
        split = self._validation_split or ValidationSplit.create_empty(self._rng)
        with np.errstate(over="ignore"):  # `fit` reports a value that the dtype cannot hold.
            rows = X.astype(self.coefs_[0].dtype, copy=False)
        training, validation, self._validation_split = split.assign_rows(rows, fraction, strata)
        if len(validation) < 2 or not len(training):
            raise ValueError(
                f"early_stopping has {len(training)} rows to train on and {len(validation)} to "
                "validate on, but needs at least 1 and 2: change validation_fraction, or pass "
                "more rows. A warm start never validates on a row that it has trained on"
            )
        return (X[training], targets[training]), (X[validation], targets[validation])

    def _score_rows(self, X: Array, targets: Array) -> float:
        return self._score_outputs(self._compute_outputs(X), targets)

    def _get_latest_losses(self) -> list[float]:
        return (self.model_.last_history or History()).loss

    def _store_results(self, solver: Solver, monitor: ConvergenceMonitor, row_count: int) -> None:
        losses = self._get_latest_losses()
        self.loss_curve_ = self.loss_curve_ + [loss * solver.loss_scale for loss in losses]
        self.n_iter_, self.t_ = len(losses), self.t_ + row_count * len(losses)
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else np.nan
        self.best_loss_ = None if self.early_stopping else min(self.loss_curve_, default=np.nan)
        scores = (self.validation_scores_ or []) + monitor.scores
        self.validation_scores_ = scores if self.early_stopping else None
        self.best_validation_score_ = max(monitor.scores, default=None)
        self._converged, solver.plateau_state = monitor.converged, monitor.get_state()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def coefs_(self) -> tuple[Array, ...]:
        """Each layer's weights, of shape `(inputs, outputs)`. Assign them through `model_`."""
        return tuple(layer.weight.data.T for layer in _list_linear_layers(self.model_))

    @property
    def intercepts_(self) -> tuple[Array, ...]:
        """Each layer's biases. Assign them through `model_`."""
        layers = _list_linear_layers(self.model_)
        return tuple(layer.bias.data for layer in layers if layer.bias is not None)

    def _compute_outputs(self, X: Array) -> Array:
        # A node keeps its dtype, so float64 rows are computed in float64 whatever the weights are,
        # and a row's result does not depend on the other rows in its batch.
        return predict_in_chunks(self.model_, X, lambda rows: make_leaf(rows, requires_grad=False))

    def _validate_and_compute_outputs(self, X: object) -> Array:
        features = validate_features(self, X)
        if isinstance(features, np.ndarray):
            return self._compute_outputs(features)
        return np.concatenate([*map(self._compute_outputs, iterate_dense_chunks(features))])

    def _set_output_count(self, output_count: int, is_new: bool) -> None:
        if not is_new and output_count != self.n_outputs_:
            raise ValueError(
                f"y has {output_count} columns, but the network has {self.n_outputs_} outputs: "
                "call fit with warm_start=False to start again"
            )
        self.n_outputs_: int = output_count


def _compute_checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array))


def _list_linear_layers(model: MLP) -> list[Linear]:
    return [layer for layer in model if isinstance(layer, Linear)]
