"""Activation functions as modules. Each accepts tensors, `Value`s, arrays and floats."""

import copy
import math
import operator
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from autograd.core import eager_jit
from autograd.core.arrays import FLOAT64, Numeric, get_shape
from autograd.core.operands import ArrayLike, as_operand
from autograd.graph.random_stream import RandomStream
from autograd.ops import elementwise as ew
from nn.core.arguments import Seed, Setting, check_number, check_positive, check_positive_integer
from nn.core.provenance import is_built_in
from nn.modules.module import LayerOutput, Module, Parameter

# A key of `ACTIVATIONS`, a module, a module class, a function, or None for the identity.
type ActivationLike = str | Module | type[Module] | Callable[..., ArrayLike] | None


class Activation(Module):
    """The base class of the activation modules."""

    def _get_signature(self) -> str | None:
        return repr(self) if is_built_in(self) else None


class Identity(Activation):
    """Returns its input."""

    def forward[T](self, x: T) -> T:
        """Return `x` unchanged."""
        return x


class Lambda(Activation):
    """Wraps a function as a layer, as in `Lambda(autograd.cos)`.

    Args:
        function: Takes the layer's input, and returns its output.
    """

    def __init__(self, function: Callable[..., ArrayLike]) -> None:
        self.function = function

    def forward(self, x: ArrayLike) -> ArrayLike:
        """Return `function(x)`."""
        return self.function(x)


class ReLU(Activation):
    """The rectified linear unit."""

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `max(x, 0)`."""
        # The method skips the operation's dispatch.
        output: LayerOutput = x.relu() if isinstance(x, ag.Node) else ag.relu(x)
        return output


class LeakyReLU(Activation):
    """A rectifier with a fixed slope for negative inputs.

    Args:
        negative_slope: The slope where the input is negative.
    """

    negative_slope = Setting(check_number)

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x` where it is positive, and `negative_slope * x` elsewhere."""
        output: LayerOutput = ag.leaky_relu(x, self.negative_slope)
        return output


class PReLU(Activation):
    """A leaky ReLU with a trainable slope.

    Args:
        num_parameters: 1 for a shared slope, or the number of channels (the input's axis 1).
        init: The initial slope.
        dtype: "float64" or "float32".
    """

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, *, dtype: DTypeLike = "float64"
    ) -> None:
        slope_count = check_positive_integer(num_parameters, "num_parameters")
        slopes = np.full(slope_count, check_number(init, "init"))
        self.weight = Parameter(slopes, "slope", dtype=dtype)

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x` where it is positive, and `weight * x` elsewhere."""
        x = as_operand(x)
        shape, slope_count = get_shape(x), self.weight.size
        if slope_count == 1:
            slopes = self.weight if shape else self.weight[0]
        else:
            sample_shape = shape[1:] or shape
            if sample_shape[:1] != (slope_count,):
                raise ValueError(
                    f"PReLU expected input of shape (N, {slope_count}, ...), got {shape}"
                )
            slopes = self.weight.reshape((slope_count,) + (1,) * (len(sample_shape) - 1))
        output: LayerOutput = ag.leaky_relu(x, slopes)
        return output


class RReLU(Activation):
    """A leaky ReLU with uniformly random slopes in training mode, and their mean in evaluation.

    Args:
        lower: The minimum slope.
        upper: The maximum slope.
        seed: The seed of the slopes.
    """

    lower, upper = Setting(check_number), Setting(check_number)

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, *, seed: Seed = None) -> None:
        if not lower <= upper:
            raise ValueError(f"RReLU expected lower <= upper, got {lower=} and {upper=}")
        self.lower, self.upper = lower, upper
        self.stream = RandomStream(seed)

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x` where it is positive, and `x` times a slope for each element elsewhere."""
        x = as_operand(x)
        dtype = getattr(x, "dtype", FLOAT64)
        quantile = self.stream.uniform(get_shape(x), dtype) if self.training else 0.5
        output: LayerOutput = ag.leaky_relu(x, self.lower + (self.upper - self.lower) * quantile)
        return output


@eager_jit.compile_always
def _elu_kernel(x: Numeric, alpha: Numeric) -> Numeric:
    return ag.relu(x) + alpha * ag.expm1(ew.apply_mask(x, x < 0.0))


def _elu_vjp(g: Numeric, out: Numeric, x: Numeric, alpha: Numeric) -> Numeric:
    # `out + alpha` is the same derivative, but cancels to 0 for very negative `x`.
    return g * ag.where(x > 0.0, 1.0, alpha * ag.exp(ag.where(x > 0.0, 0.0, x)))


_elu = ew.define_elementwise("elu", _elu_kernel, _elu_kernel, _elu_vjp, None, is_composite=True)


class ELU(Activation):
    """The exponential linear unit.

    Args:
        alpha: The output tends to `-alpha` as the input tends to negative infinity.
    """

    alpha = Setting(check_number)

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
        output: LayerOutput = _elu(x, self.alpha)
        return output


def _check_approximation(value: object, name: str) -> str:
    if value not in ("none", "tanh"):
        raise ValueError(f"{name} must be 'none' or 'tanh', not {value!r}")
    return str(value)


class GELU(Activation):
    """The Gaussian error linear unit.

    Args:
        approximate: "none" for the exact normal CDF, or "tanh" for its tanh approximation.
    """

    approximate = Setting(_check_approximation)

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self.approximate = approximate

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x` times the standard normal CDF of `x`."""
        z = as_operand(x)
        if self.approximate == "none":
            output: LayerOutput = z * ag.normal_cdf(z)
        else:
            output = 0.5 * z * (1.0 + ag.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z**3)))
        return output


class SiLU(Activation):
    """The sigmoid linear unit, also known as swish."""

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x * sigmoid(x)`."""
        z = as_operand(x)
        output: LayerOutput = z * ag.sigmoid(z)
        return output


class Sigmoid(Activation):
    """The logistic function."""

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `1 / (1 + exp(-x))`."""
        output: LayerOutput = ag.sigmoid(x)
        return output


class Tanh(Activation):
    """The hyperbolic tangent."""

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `tanh(x)`."""
        output: LayerOutput = ag.tanh(x)
        return output


# As in PyTorch, and unlike `clip`, its gradient is 0 exactly at a bound.
_hardtanh = ew.define_elementwise(
    "hardtanh", ag.clip, ag.clip,
    lambda g, out, x, low, high: ew.apply_mask(g, (low < x) & (x < high)), None, None,
    is_piecewise_linear=True, is_composite=True)  # fmt: skip


class Hardtanh(Activation):
    """A piecewise linear approximation of tanh.

    Args:
        min_val: The minimum output.
        max_val: The maximum output, which must be greater than `min_val`.
    """

    min_val, max_val = Setting(check_number), Setting(check_number)

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        if not min_val < max_val:
            raise ValueError(f"Hardtanh expected min_val < max_val, got {min_val=} and {max_val=}")
        self.min_val, self.max_val = min_val, max_val

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `x` clipped to `[min_val, max_val]`."""
        output: LayerOutput = _hardtanh(x, self.min_val, self.max_val)
        return output


@eager_jit.compile_always
def _softplus_kernel(x: Numeric, beta: Numeric, threshold: Numeric) -> Numeric:
    scaled = x * beta
    return ag.where(scaled > threshold, x, ag.softplus(scaled) * (1.0 / beta))


def _softplus_vjp(
    g: Numeric, out: Numeric, x: Numeric, beta: Numeric, threshold: Numeric
) -> Numeric:
    scaled = x * beta
    return ag.where(scaled > threshold, g, g * ag.sigmoid(scaled))


_softplus = ew.define_elementwise(
    "scaled_softplus", _softplus_kernel, _softplus_kernel, _softplus_vjp, None, None,
    is_composite=True)  # fmt: skip


class Softplus(Activation):
    """A smooth approximation of ReLU.

    Args:
        beta: The positive scale of the input. A larger value is closer to ReLU.
        threshold: The output is `x` itself where `beta * x` exceeds this.
    """

    beta, threshold = Setting(check_positive), Setting(check_number)

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `log(1 + exp(beta * x)) / beta`."""
        output: LayerOutput = _softplus(x, self.beta, self.threshold)
        return output


class Softmax(Activation):
    """Converts logits to probabilities.

    Args:
        dim: The axis along which the outputs sum to 1. Its size must be at least 2.
    """

    dim = Setting(lambda axis, name: operator.index(axis))

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Return `exp(x) / exp(x).sum(dim)`."""
        x = as_operand(x)
        if not (shape := get_shape(x)) or shape[self.dim] == 1:
            raise ValueError(
                f"Softmax over one unit is always 1 (input shape {shape}, dim={self.dim}): use "
                "Sigmoid, or an output unit for each class"
            )
        output: LayerOutput = ag.softmax(x, self.dim)
        return output

    def _mixes_samples(self) -> bool:
        return self.dim == 0 or self.dim < -1

    def _get_signature(self) -> str | None:
        return "Softmax"  # For 2-D input, dim=1 and dim=-1 are equivalent.


ACTIVATIONS: dict[str, Callable[[], Module]] = {
    "relu": ReLU, "leaky_relu": LeakyReLU, "prelu": PReLU, "rrelu": RReLU, "elu": ELU,
    "gelu": GELU, "silu": SiLU, "sigmoid": Sigmoid, "tanh": Tanh, "hardtanh": Hardtanh,
    "softplus": Softplus, "identity": Identity,
}  # fmt: skip

# These roughly halve the variance of their input, which He initialisation compensates for.
RECTIFIERS = (ReLU, LeakyReLU, PReLU, RReLU, ELU, GELU, SiLU, Softplus)


def make_activation(activation: ActivationLike) -> Module:
    """Return a new module for `activation`. A module is deep-copied, and a function is wrapped."""
    if activation is None:
        return Identity()
    if isinstance(activation, str):
        if activation not in ACTIVATIONS:
            names = ", ".join(ACTIVATIONS)
            raise ValueError(f"unknown activation {activation!r}: choose from {names}")
        return ACTIVATIONS[activation]()
    if isinstance(activation, Module):
        return copy.deepcopy(activation)
    if not callable(activation):
        raise TypeError(
            f"activation must be a name, a module or a function, not {activation!r:.60}"
        )
    return activation() if isinstance(activation, type) else Lambda(activation)
