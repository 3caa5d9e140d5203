"""The types of the plots' arguments."""

from collections.abc import Callable, Sequence
from typing import Protocol

lazy from narwhals.typing import IntoFrame, IntoSeries

from autograd import Node, Tensor
from autograd.core.arrays import Array
from autograd.core.operands import ArrayLike
from nn import History, Module


class Predictor(Protocol):
    """An estimator with scikit-learn's interface."""

    def predict(self, X: Array, /) -> ArrayLike:
        """Return one output, or one row of outputs, for each row of `X`."""


class FittedEstimator(Protocol):
    """An estimator that records its training loss, as scikit-learn's MLPs do."""

    @property
    def loss_curve_(self) -> Sequence[float]:
        """The loss after each epoch."""


type TableLike = ArrayLike | IntoFrame | IntoSeries
type Model = Module | Predictor | Callable[[Array], ArrayLike]
type LossFunction = Callable[[Tensor, Array], Node]
type Activation = str | Module | Callable[[Tensor], ArrayLike]
type LossSource = History | Module | FittedEstimator | TableLike
# ((left, right), (bottom, top))
type Limits = Sequence[Sequence[float]] | Array
