"""The classifier and the regressor."""

from typing import Self

import numpy as np
import numpy.typing as npt

try:
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.metrics import r2_score
    from sklearn.utils import Tags, column_or_1d
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import type_of_target

    from nn.estimators.base import BaseMLP
    from nn.estimators.validation import Features, SparseMatrix, validate_training_data
except ImportError as error:
    raise ImportError(
        'nn.estimators needs scikit-learn 1.10 or later: run `pip install ".[sklearn]"` in the '
        "chainrule directory, or `pip install scikit-learn`"
    ) from error

import autograd as ag
from autograd.core.arrays import FLOAT64, Array
from autograd.core.operands import ArrayLike
from nn.data.tabular import read_table
from nn.estimators.solvers import Solver
from nn.losses.binary import binary_cross_entropy_with_logits
from nn.losses.multiclass import cross_entropy
from nn.losses.regression import mse_loss


def _check_partial_fit_supported(estimator: BaseMLP) -> bool:
    if estimator.early_stopping:
        raise AttributeError("partial_fit does not support early_stopping=True")
    return True


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A multilayer perceptron for binary, multiclass or multilabel classification.

    It takes the parameters of `sklearn.neural_network.MLPClassifier`, except those for "lbfgs",
    and also `dtype`. `__init__` describes them.

    Attributes:
        model_: The trained `nn.MLP`. It returns logits.
        classes_: The class labels, in the order of the columns of `predict_proba`.
        coefs_, intercepts_: Each layer's weights and biases.
        loss_curve_: The training loss of each epoch.
        n_iter_: The number of epochs that the latest call ran.
    """

    def _validate_inputs(
        self, X: object, y: object, is_new: bool, classes: npt.ArrayLike | None
    ) -> tuple[Features, Array]:
        features, targets = validate_training_data(self, X, y, is_new)
        if targets.ndim == 2 and targets.shape[1] == 1:
            targets = column_or_1d(targets, warn=True)
        if targets.dtype == object and None in targets:
            raise ValueError("y has a missing label (None or NaN): fill it in, or drop the row")
        # These dtypes always hold classes, so the slow `type_of_target` can be skipped.
        is_discrete = targets.ndim == 1 and targets.dtype.kind in "iubU"
        target_type = (
            "multiclass" if is_discrete else type_of_target(targets, "y", raise_unknown=True)
        )
        if target_type not in ("binary", "multiclass", "multilabel-indicator"):
            raise ValueError(
                f"Unknown label type: {target_type}. Give a class for each row, or a column of "
                "0 and 1 for each label; to predict numbers, use MLPRegressor"
            )
        if not is_new and self._is_multilabel != (targets.ndim == 2):
            raise ValueError(
                f"y has shape {targets.shape}, but the first call had "
                f"{'one column per label' if self._is_multilabel else 'one class per row'}: "
                "pass y in the same format"
            )
        self._is_multilabel: bool = targets.ndim == 2
        if self._is_multilabel:
            if not np.isin(targets, (0, 1)).all():
                raise ValueError("y has a column for each label, so it must hold 0 and 1 only")
            self._set_output_count(targets.shape[1], is_new)
            self.classes_, self.out_activation_ = np.arange(targets.shape[1]), "logistic"
            return features, targets
        labels, label_indices = np.unique(targets, return_inverse=True)
        if is_new:
            self.classes_ = labels if classes is None else np.unique(classes)
            self.n_outputs_ = len(self.classes_) if len(self.classes_) > 2 else 1
            self.out_activation_ = "logistic" if self.n_outputs_ == 1 else "softmax"
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes must be the same as in the first call: {self.classes_}")
        return features, self._encode_labels(labels)[label_indices]

    def _encode_labels(self, labels: Array) -> Array:
        indices = {label: index for index, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in indices]:
            raise ValueError(f"y has classes {unknown[:6]}, which are not among {self.classes_}")
        return np.array([indices[label] for label in labels.tolist()])

    def _create_solver(self) -> Solver:
        if self.out_activation_ == "softmax":
            return Solver(cross_entropy, loss_scale=1, gradient_scale=1)
        return Solver(binary_cross_entropy_with_logits, self.n_outputs_, self.n_outputs_)

    @available_if(_check_partial_fit_supported)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: ArrayLike | SparseMatrix,
        y: ArrayLike | SparseMatrix,
        classes: npt.ArrayLike | None = None,
    ) -> Self:
        """Train for one more epoch, and return this estimator.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
            y: A class for each row, or a column of 0 and 1 for each label.
            classes: Every class that will ever occur. The first call requires it.
        """
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._fit(X, y, is_partial=True, classes=classes)

    def _decide_classes(self, logits: Array) -> Array:
        if self._is_multilabel:
            return (logits > 0).astype(int)
        if self.n_outputs_ > 1:
            return logits.argmax(1)
        return np.minimum(logits[:, 0] > 0, len(self.classes_) - 1)

    def _score_outputs(self, outputs: Array, targets: Array) -> float:
        is_correct = self._decide_classes(outputs) == targets
        return float(np.mean(is_correct.all(1) if self._is_multilabel else is_correct))

    def predict(self, X: ArrayLike | SparseMatrix) -> Array:
        """Return each row's most probable class, or if multilabel, 0 or 1 for each label.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
        """
        decisions = self._decide_classes(self._validate_and_compute_outputs(X))
        return decisions if self._is_multilabel else self.classes_[decisions]

    def predict_log_proba(self, X: ArrayLike | SparseMatrix) -> Array:
        """Return the logarithm of `predict_proba`, computed without underflow.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
        """
        logits = self._validate_and_compute_outputs(X)
        if self._is_multilabel:
            return np.asarray(-ag.softplus(-logits))
        if self.n_outputs_ == 1 and len(self.classes_) == 2:
            return np.asarray(-ag.softplus(np.hstack([logits, -logits])))
        return np.asarray(ag.log_softmax(logits))

    def predict_proba(self, X: ArrayLike | SparseMatrix) -> Array:
        """Return the probabilities, with a column for each entry of `classes_`.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
        """
        return np.exp(self.predict_log_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A multilayer perceptron for least-squares regression of one or several targets.

    It takes the parameters of `sklearn.neural_network.MLPRegressor`, except `loss` and those for
    "lbfgs", and also `dtype`. `__init__` describes them.

    Attributes:
        model_: The trained `nn.MLP`.
        coefs_, intercepts_: Each layer's weights and biases.
        loss_curve_: The training loss of each epoch.
        n_iter_: The number of epochs that the latest call ran.
    """

    def _validate_inputs(
        self, X: object, y: object, is_new: bool, classes: npt.ArrayLike | None
    ) -> tuple[Features, Array]:
        features, targets = validate_training_data(self, X, y, is_new)
        targets = read_table(
            targets.astype(FLOAT64) if targets.dtype == object else targets, "y", FLOAT64
        )
        self._set_output_count(1 if targets.ndim == 1 else targets.shape[1], is_new)
        self.out_activation_ = "identity"
        return features, targets

    def _create_solver(self) -> Solver:
        return Solver(mse_loss, loss_scale=0.5, gradient_scale=self.n_outputs_ / 2)

    @available_if(_check_partial_fit_supported)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: ArrayLike | SparseMatrix, y: ArrayLike | SparseMatrix) -> Self:
        """Train for one more epoch, and return this estimator.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
            y: The targets, of shape `(n_samples,)` or `(n_samples, n_outputs)`.
        """
        return self._fit(X, y, is_partial=True)

    def _score_outputs(self, outputs: Array, targets: Array) -> float:
        return float(r2_score(targets, outputs))

    def predict(self, X: ArrayLike | SparseMatrix) -> Array:
        """Return the predictions, of shape `(n_samples,)` or `(n_samples, n_outputs)`.

        Args:
            X: The features, of shape `(n_samples, n_features)`: dense, sparse or a DataFrame.
        """
        outputs = self._validate_and_compute_outputs(X)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
