"""Fully connected layers: `Linear`, and the `MLP` that stacks it."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from autograd import Node, Tensor
from autograd.core.arrays import as_real_array
from autograd.core.operands import NO_PARAMS, ArrayLike
from autograd.graph.fast_paths.tensors import record_tensor
from autograd.ops.linalg import affine
from nn.core.arguments import Seed, check_positive_integer
from nn.modules.activations import RECTIFIERS, ActivationLike, PReLU, make_activation
from nn.modules.conversion import to_input_node
from nn.modules.initialization import Initializer, compute_weight_std, sample_normal_weights
from nn.modules.module import Module, Parameter
from nn.modules.sequential import Sequential


class Linear(Module):
    """Computes `x @ weight.T + bias`.

    Args:
        nin: The number of input features.
        nout: The number of output features.
        bias: Whether to add a bias, which starts at zero.
        mask: Zeros and ones of shape `(nout, nin)`. A weight is fixed at 0 where its mask is 0.
        init: The variance of the normally distributed initial weights: 2 / (nin + nout) for
            "xavier", 2 / nin for "he" and 1 for "normal". A number is the standard deviation.
        dtype: "float64" or "float32". Inputs other than nodes are cast to it.
        seed: The seed of the initial weights.

    Attributes:
        weight: A `Parameter` of shape `(nout, nin)`.
        bias: A `Parameter` of shape `(nout,)`, or None.
    """

    nin: int

    def __init__(
        self,
        nin: int,
        nout: int,
        bias: bool = True,
        *,
        mask: ArrayLike | None = None,
        init: Initializer = "xavier",
        dtype: DTypeLike = "float64",
        seed: Seed = None,
    ) -> None:
        self.nin = check_positive_integer(nin, "nin")
        self.nout = check_positive_integer(nout, "nout")
        std = compute_weight_std(init, self.nin, self.nout)
        weights = std * sample_normal_weights(self.nout, self.nin, seed)
        self.mask = None
        if mask is not None:
            mask = as_real_array(mask)
            if mask.shape != weights.shape or not np.isin(mask, (0, 1)).all():
                raise ValueError(
                    f"mask must hold zeros and ones in the weight's shape (nout, nin) = "
                    f"{weights.shape}; it has shape {mask.shape}"
                )
            self.mask = Tensor(mask, "mask", requires_grad=False, dtype=dtype)
            weights = np.where(mask, weights, 0.0)
        self.weight = Parameter(weights, "W", dtype=dtype)
        self.bias = Parameter(np.zeros(nout), "b", dtype=dtype) if bias else None

    def forward(self, x: ArrayLike) -> Tensor:
        """Map `x` of shape `(..., nin)` to shape `(..., nout)`."""
        if not isinstance(x, Node):
            x = to_input_node(x, self.weight.dtype)
        shape = x.shape
        if shape[-1:] != (self.nin,):
            raise ValueError(f"Linear expected input of shape (..., {self.nin}), got {shape}")
        assert isinstance(x, Tensor)  # A Value has no axis.
        weight = self.weight if self.mask is None else self.weight * self.mask
        if self.bias is None:
            output: Tensor = x @ weight.T
        elif len(shape) == 2:
            output = record_tensor(affine, (x, weight, self.bias), NO_PARAMS)
        else:
            output = x @ weight.T + self.bias
        return output

    def _get_signature(self) -> str | None:
        if self.mask is None:
            return "Linear"
        return f"Linear with mask {zlib.crc32(np.packbits(self.mask.data != 0).tobytes()):08x}"

    def _format_arguments(self) -> str:
        options = ", bias=False" * (self.bias is None) + ", masked" * (self.mask is not None)
        return f"{self.nin}, {self.nout}{options}"


class MLP(Sequential):
    """A multilayer perceptron: `Linear` layers, with an activation after each but the last.

    Args:
        nin: The number of input features.
        nouts: The output size of each layer, such as `[16, 16, 1]`.
        activation: A name such as "relu" or "tanh", a module, a module class, a function, or
            None. Each hidden layer gets its own copy.
        init: As for `Linear`. The default is "he" before a rectifier, and otherwise "xavier".
        dtype: "float64" or "float32".
        seed: The seed of the initial weights and of random activations.
    """

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        activation: ActivationLike = "relu",
        *,
        init: Initializer | None = None,
        dtype: DTypeLike = "float64",
        seed: Seed = None,
    ) -> None:
        super().__init__()
        sizes = check_layer_sizes(nin, nouts)
        rng = np.random.default_rng(seed)
        for depth, (fan_in, fan_out) in enumerate(pairwise(sizes), start=1):
            nonlinearity = make_activation(activation)
            is_hidden = depth < len(sizes) - 1
            is_rectified = is_hidden and isinstance(nonlinearity, RECTIFIERS)
            default_init: Initializer = "he" if is_rectified else "xavier"
            layer_init = default_init if init is None else init
            layer = Linear(fan_in, fan_out, init=layer_init, dtype=dtype, seed=rng)
            for parameter in layer.parameters():
                parameter.label = f"{parameter.label}{depth}"
            self.append(layer)
            if is_hidden:
                if isinstance(nonlinearity, PReLU):
                    slopes = nonlinearity.weight.data
                    nonlinearity.weight = Parameter(slopes, f"slope{depth}", dtype=dtype)
                for stream in nonlinearity._get_random_streams().values():
                    stream.reseed(rng)
                    stream.is_seeded = seed is not None
                self.append(nonlinearity)


def check_layer_sizes(nin: int, nouts: Iterable[int]) -> list[int]:
    """Return `[nin, *nouts]`. Raise ValueError unless each is a positive integer."""
    if not np.iterable(nouts) or not (nouts := list(nouts)):
        raise ValueError(f"nouts must list each layer's size, such as [16, 16, 1], not {nouts!r}")
    return [check_positive_integer(size, "a layer's size") for size in (nin, *nouts)]
