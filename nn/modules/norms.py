"""Normalisation layers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from autograd import Node, Tensor
from autograd.core import eager_jit
from autograd.core.arrays import Array, Numeric, Shape, to_float_dtype
from autograd.core.mode import get_current_mode
from autograd.core.operands import NO_PARAMS, ArrayLike
from autograd.core.operation import define
from autograd.core.traits import Category
from autograd.graph.fast_paths.tensors import record_tensor
from autograd.ops import elementwise as ew
from autograd.ops.summation import sum_array
from nn.core.arguments import Setting, check_fraction, check_non_negative, check_positive_integer
from nn.modules.conversion import to_input_node
from nn.modules.module import Buffer, Module, Parameter

# The standardised input, the reciprocal standard deviation, the mean and the variance.
type Statistics = tuple[Numeric, Numeric, Numeric, Numeric]
# An input and its statistics. Pickles store this parameter under the key `known`.
type StatisticsCache = tuple[Array, Statistics] | None


def _compute_mean(x: Numeric, axes: Shape) -> Numeric:
    total = sum_array(x, axes, True)  # Several times faster than `np.mean` on a small array.
    return total * (total.size / max(x.size, 1))


@eager_jit.compile_always
def _compute_statistics(x: Numeric, axes: Shape, eps: float) -> Statistics:
    mean = _compute_mean(x, axes)
    deviation = x - mean
    variance = _compute_mean(deviation * deviation, axes)
    # If the variance overflows, the numerator is NaN. With 1, every output would silently be 0.
    inverse_std = (1.0 + 0.0 * variance) / np.sqrt(variance + eps)
    return deviation * inverse_std, inverse_std, mean, variance


def _get_statistics(x: Numeric, axes: Shape, eps: float, cache: StatisticsCache) -> Statistics:
    statistics: Statistics = (
        cache[1] if cache and cache[0] is x else _compute_statistics(x, axes, eps)
    )
    return statistics


@eager_jit.compile_always
def _standardize_vjp(g: Numeric, out: Numeric, inverse_std: Numeric, axes: Shape) -> Numeric:
    # The output is invariant to shifting and scaling `x`, so both components are projected out.
    return (g - _compute_mean(g, axes) - out * _compute_mean(g * out, axes)) * inverse_std


@eager_jit.compile_after_warmup
def _multiply_add(x: Numeric, factor: Numeric, shift: Numeric) -> Numeric:
    return x * factor + shift


# fmt: off
_standardize = define(
    "standardize", lambda x, axes, eps, known=None: _get_statistics(x, axes, eps, known)[0],
    lambda g, out, x, axes, eps, known=None:
        _standardize_vjp(g, out, _get_statistics(x, axes, eps, known)[1], axes),
    category=Category.NORMALIZATION, is_composite=True)
_scale_and_shift = ew.define_elementwise(
    "scale_and_shift", _multiply_add, _multiply_add,
    lambda g, out, x, factor, shift: g * factor,
    lambda g, out, x, factor, shift: g * x,
    lambda g, out, x, factor, shift: g, is_composite=True)
# fmt: on


def _record_standardize(x: Node, axes: Shape, eps: float) -> tuple[Tensor, Array, Array]:
    """Return `x` standardised over `axes`, and its mean and variance outside the graph."""
    payload = x.get_state().payload
    statistics = _compute_statistics(payload, axes, eps)
    # The kernel and the VJP both need the statistics, so the node caches them.
    cache = (payload, statistics) if get_current_mode().trace is None else None
    node = record_tensor(_standardize, (x,), {"axes": axes, "eps": eps, "known": cache})
    return node, statistics[2], statistics[3]


def _apply_affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None and bias is not None:
        x = record_tensor(_scale_and_shift, (x, weight, bias), NO_PARAMS)
    elif weight is not None:
        x = x * weight
    elif bias is not None:
        x = x + bias
    return x


class BatchNorm1d(Module):
    """Standardises each feature over the batch, or in evaluation mode by running statistics.

    Args:
        num_features: The number of features or channels, `C`.
        eps: Added to the variance, to avoid division by zero.
        momentum: The weight of each batch in the running statistics. None gives their cumulative
            average.
        affine: Whether to apply a trainable scale `weight` and shift `bias`.
        dtype: "float64" or "float32".
    """

    nin: int
    eps = Setting(check_non_negative)
    momentum = Setting(lambda value, name: None if value is None else check_fraction(value, name))

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        *,
        dtype: DTypeLike = "float64",
    ) -> None:
        self.nin = check_positive_integer(num_features, "num_features")
        self.eps, self.momentum = eps, momentum
        self.weight = Parameter(np.ones(self.nin), "γ", dtype=dtype) if affine else None
        self.bias = Parameter(np.zeros(self.nin), "β", dtype=dtype) if affine else None
        self.running_mean = Buffer(np.zeros(self.nin), "running mean", dtype)
        self.running_var = Buffer(np.ones(self.nin), "running variance", dtype)
        self.num_batches_tracked = Buffer(0)

    def forward(self, x: ArrayLike) -> Tensor:
        """Normalise `x` of shape `(N, C)` or `(N, C, L)`. Training mode updates the statistics."""
        batch = to_input_node(x, self.running_mean.dtype)
        shape = batch.shape
        if len(shape) not in (2, 3) or shape[1] != self.nin:
            raise ValueError(
                f"BatchNorm1d expected input of shape (N, {self.nin}) or (N, {self.nin}, L), got "
                f"{shape}"
            )
        if len(shape) == 3:
            channels_last = batch.mT
            rows = self.forward(channels_last.reshape(-1, self.nin))
            output: Tensor = rows.reshape(channels_last.shape).mT
            return output
        if self.training:
            if (row_count := shape[0]) < 2:
                raise ValueError(
                    f"BatchNorm1d needs at least 2 rows in a training batch, got {row_count}: use "
                    "a larger batch, or call model.eval() or model.predict(X)"
                )
            output, mean, variance = _record_standardize(batch, (0,), self.eps)
            unbiased_variance = variance.ravel() * (row_count / (row_count - 1))
            self._update_running_statistics(mean.ravel(), unbiased_variance)
        else:
            output = (batch - self.running_mean) * (1.0 / ag.sqrt(self.running_var + self.eps))
        return _apply_affine(output, self.weight, self.bias)

    def _update_running_statistics(self, mean: Array, variance: Array) -> None:
        counter = self.num_batches_tracked.get_state()
        counter.payload = counter.payload + 1.0
        momentum = 1.0 / counter.payload if self.momentum is None else self.momentum
        for buffer, statistic in (self.running_mean, mean), (self.running_var, variance):
            state = buffer.get_state()
            average = (1.0 - momentum) * state.payload + momentum * statistic
            state.payload = average.astype(buffer.dtype)

    def _format_arguments(self) -> str:
        return str(self.nin)


class LayerNorm(Module):
    """Standardises each sample over its last axes.

    Args:
        normalized_shape: The size of the last axis, or the sizes of the last several.
        eps: Added to the variance, to avoid division by zero.
        elementwise_affine: Whether to apply a trainable scale `weight` and shift `bias`.
        bias: False omits the shift.
        dtype: "float64" or "float32".
    """

    eps = Setting(check_non_negative)

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = "float64",
    ) -> None:
        sizes = np.atleast_1d(normalized_shape).tolist()
        shape = tuple(check_positive_integer(size, "a size in normalized_shape") for size in sizes)
        self.normalized_shape, self.eps, self.dtype = shape, eps, to_float_dtype(dtype)
        self.weight = Parameter(np.ones(shape), "γ", dtype=dtype) if elementwise_affine else None
        has_bias = elementwise_affine and bias
        self.bias = Parameter(np.zeros(shape), "β", dtype=dtype) if has_bias else None

    def forward(self, x: ArrayLike) -> Tensor:
        """Normalise `x`, whose shape must end in `normalized_shape`."""
        x, axis_count = to_input_node(x, self.dtype), len(self.normalized_shape)
        if x.shape[-axis_count:] != self.normalized_shape:
            sizes = ", ".join(map(str, self.normalized_shape))
            raise ValueError(f"LayerNorm expected input of shape (..., {sizes}), got {x.shape}")
        axes = tuple(range(x.ndim - axis_count, x.ndim))
        return _apply_affine(_record_standardize(x, axes, self.eps)[0], self.weight, self.bias)

    def _format_arguments(self) -> str:
        return str(self.normalized_shape)
