"""scikit-learn estimators on top of `fit`, with the parameters of scikit-learn's own MLPs."""

from nn.estimators.mlp import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
