"""Operations along axes."""

from autograd.ops.reductions.basic import (
    cumsum,
    cumsum_operation,
    max,
    max_operation,
    mean,
    mean_operation,
    min,
    min_operation,
    prod,
    prod_operation,
    sum,
    sum_operation,
)
from autograd.ops.reductions.exponential import (
    log_softmax,
    log_softmax_operation,
    logsumexp,
    logsumexp_operation,
    softmax,
    softmax_operation,
)
from autograd.ops.reductions.norms import (
    norm,
    norm_operation,
    std,
    std_operation,
    var,
    var_operation,
)

# fmt: off
__all__ = [
    "cumsum", "cumsum_operation", "log_softmax", "log_softmax_operation", "logsumexp",
    "logsumexp_operation", "max", "max_operation", "mean", "mean_operation", "min", "min_operation",
    "norm", "norm_operation", "prod", "prod_operation", "softmax", "softmax_operation", "std",
    "std_operation", "sum", "sum_operation", "var", "var_operation",
]
# fmt: on
