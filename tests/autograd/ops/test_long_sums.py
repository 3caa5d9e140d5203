"""Long float32 sums equal float64 sums to float32 precision, in any memory order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn

ROW_COUNT = 300_000
X = np.full((ROW_COUNT, 2), 0.1, "float32")
X[::2] = 0.3


def test_mean_of_four_million_rows():
    assert_allclose(ag.Tensor(np.full((4_000_000, 2), 0.1, "float32")).mean(0).data, 0.1, 1e-6)


def differentiate_bias(x, shape):
    return ag.grad(lambda bias: ag.sum((x + bias) * x))(np.zeros(shape, x.dtype))


FUNCTIONS = {
    **{
        name: lambda x, name=name: getattr(ag, name)(x, axis=0)
        for name in ("sum", "mean", "var", "std", "norm", "logsumexp", "softmax", "cumsum")
    },
    "1-norm": lambda x: ag.norm(x, 1, 0),
    "transposed": lambda x: ag.sum(x.T, 1),
    "middle axis": lambda x: ag.sum(x.reshape(2, -1, 2), 1),
    "outer axes": lambda x: ag.sum(x.reshape(-1, 2, 2), (0, 2)),
    "einsum": lambda x: ag.einsum("ij->j", x),
    "bias gradient": lambda x: differentiate_bias(x, 2),
    "row gradient": lambda x: differentiate_bias(x, (1, 2)),
    "sequence bias gradient": lambda x: differentiate_bias(x.reshape(3, -1, 2), 2),
    "log_softmax gradient": lambda x: ag.vjp(lambda z: ag.log_softmax(z, 0), x)[1](x)[0],
    "cross_entropy": lambda x: nn.cross_entropy(x, np.zeros(ROW_COUNT, int)),
}


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_float32_matches_float64(name, is_compiled):
    f = FUNCTIONS[name]
    result = (ag.compile(f, X) if is_compiled else f)(X)
    assert_allclose(result, f(X.astype("float64")), 1e-5)
    assert np.ndim(result) == 0 or result.dtype == "float32"


def test_batch_norm_statistics():
    layer = nn.BatchNorm1d(2, momentum=1.0, dtype="float32")
    layer(X)
    assert_allclose(layer.running_mean.data, X.mean(0, "float64"), 1e-6)
    assert_allclose(layer.running_var.data, X.var(0, "float64", ddof=1), 1e-5)
