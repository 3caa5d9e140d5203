"""Networks with micrograd's interface, in which each weight is a separate `Value`."""

import random
from collections.abc import Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd import Node, Tensor, Value, stack
from autograd.core.arrays import FLOAT64, get_shape
from autograd.core.mode import Scope, get_current_mode
from autograd.core.operands import ArrayLike, Operand
from autograd.graph.fast_paths.values import make_dot_product
from autograd.graph.node import make_constant
from autograd.ops.linalg import affine
from autograd.ops.shapes import to_weak_scalar
from nn.core.arguments import Seed, check_positive_integer
from nn.modules.activations import (
    Activation,
    ActivationLike,
    PReLU,
    ReLU,
    RReLU,
    Sigmoid,
    Softmax,
    Tanh,
    make_activation,
)
from nn.modules.conversion import to_input_node
from nn.modules.linear import MLP as TensorMLP
from nn.modules.linear import Linear, check_layer_sizes
from nn.modules.module import Module
from nn.modules.sequential import Sequential

__all__ = ["MLP", "Layer", "Module", "Neuron", "Weight"]

MAX_WEIGHTS = 2_000_000
_SINGLE_NODE_ACTIVATIONS = ReLU, Tanh, Sigmoid


class Weight(Value):
    """A `Value` that its module trains and saves.

    Args:
        data: The initial value.
        label: The name in printed output and in visualisations.
        requires_grad: False freezes the weight. It can be assigned later.
    """

    __slots__ = ()
    is_parameter = True


class Neuron(Module):
    """Computes `activation(w · x + b)`.

    Args:
        nin: The number of inputs.
        nonlin: Whether to apply the activation.
        activation: As for `nn.MLP`, except for `PReLU`, `RReLU` and `Softmax`.
        seed: The seed of the initial weights. None uses the `random` module, as micrograd does.

    Attributes:
        w: The weights, initially uniform in [-1, 1].
        b: The bias, initially 0.
    """

    nin: int

    def __init__(
        self,
        nin: int,
        nonlin: bool = True,
        *,
        activation: ActivationLike = "relu",
        seed: Seed | random.Random = None,
    ) -> None:
        self.nin, self.name = check_positive_integer(nin, "nin"), "Neuron"
        rng: random.Random | ModuleType = _make_generator(seed) or random
        self.w: list[Value] = [Weight(rng.uniform(-1, 1), f"w{i + 1}") for i in range(nin)]
        self.b: Value = Weight(0, "b")
        self.nonlin = nonlin
        self.activation = (
            activation if isinstance(activation, Module) else make_activation(activation)
        )
        if not _is_scalar_activation(self.activation):
            raise ValueError(f"a scalar network cannot use {self.activation!r}: use nn.MLP")

    def activate[T: Node](self, z: T) -> T:
        """Return the activation of the weighted sum `z`, or `z` if `nonlin` is false."""
        output: T = self.activation.forward(z) if self.nonlin else z
        return output

    def forward(self, x: ArrayLike) -> Value | Tensor:
        """Return a `Value` for one sample `x`, or a tensor of shape `(N, 1)` for `N` rows."""
        if type(x) is not _Sample and _is_batch(x):
            return _forward_batch([self], x)
        z: Value = make_dot_product(_make_sample(x, len(self.w)))((*self.w, self.b))
        return self.activate(z)

    def _get_scope_name(self) -> str:
        return self.name

    def _get_signature(self) -> str | None:
        return "Neuron" if self.nonlin else "linear Neuron"

    def __repr__(self) -> str:
        return f"{type(self.activation).__name__ if self.nonlin else 'Linear'}Neuron({len(self.w)})"


class Layer(Module):
    """A fully connected layer of `Neuron`s.

    Args:
        nin: The number of inputs.
        nout: The number of neurons.
        nonlin: Whether to apply the activation.
        activation: As for `Neuron`.
        seed: As for `Neuron`.

    Raises:
        ValueError: `nin * nout` exceeds 2,000,000.
    """

    nin: int

    def __init__(
        self,
        nin: int,
        nout: int,
        nonlin: bool = True,
        *,
        activation: ActivationLike = "relu",
        seed: Seed | random.Random = None,
    ) -> None:
        if check_positive_integer(nin, "nin") * check_positive_integer(nout, "nout") > MAX_WEIGHTS:
            raise ValueError(
                f"a scalar layer holds at most {MAX_WEIGHTS:,} weights, not {nin:,} × {nout:,}: "
                "use nn.MLP"
            )
        self.nin, self.name = nin, "Layer"
        rng, shared = _make_generator(seed), make_activation(activation)
        self.neurons = [Neuron(nin, nonlin, activation=shared, seed=rng) for _ in range(nout)]
        for index, neuron in enumerate(self.neurons, start=1):
            neuron.name = f"Neuron {index}"

    def forward(self, x: ArrayLike) -> Value | list[Value] | Tensor:
        """Return a `Value` for each neuron (without the list if there is one) for one sample `x`.

        For `N` rows, return a tensor of shape `(N, nout)`.
        """
        if _is_batch(x):
            return _forward_batch(self.neurons, x)
        sample, mode = _make_sample(x, self.nin), get_current_mode()
        outputs: list[Value] = []
        dot, nin, is_eager = make_dot_product(sample), self.nin, mode.records_eagerly
        for neuron in self.neurons:
            is_simple = (
                type(neuron) is Neuron and type(neuron.activation) in _SINGLE_NODE_ACTIVATIONS
            )
            can_inline = is_eager and is_simple and len(neuron.w) == nin
            if not can_inline or "forward" in neuron.__dict__:
                outputs.append(neuron(sample))
                continue
            # `Module.__call__` costs as much as the arithmetic, so set the scopes directly.
            z = dot((*neuron.w, neuron.b))
            outputs.append(output := neuron.activate(z))
            z.creation_scope = output.creation_scope = Scope(neuron.name, mode.scope)
        return outputs[0] if len(outputs) == 1 else outputs

    def _get_scope_name(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Layer of [{', '.join(map(repr, self.neurons))}]"


class MLP(Module):
    """A multilayer perceptron of scalar `Layer`s. The last has no activation.

    Args:
        nin: The number of inputs.
        nouts: The number of neurons in each layer, such as `[4, 4, 1]`.
        activation: As for `Neuron`.
        seed: As for `Neuron`.
    """

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        activation: ActivationLike = "relu",
        *,
        seed: Seed | random.Random = None,
    ) -> None:
        sizes, rng = check_layer_sizes(nin, nouts), _make_generator(seed)
        self.layers = [
            Layer(fan_in, fan_out, depth < len(sizes) - 1, activation=activation, seed=rng)
            for depth, (fan_in, fan_out) in enumerate(pairwise(sizes), start=1)
        ]
        for depth, layer in enumerate(self.layers, start=1):
            layer.name = f"Layer {depth}"

    def forward(self, x: ArrayLike) -> Value | list[Value] | Tensor:
        """Return the output of the last layer: `Value`s for one sample, or a tensor for rows."""
        output: Value | list[Value] | Tensor = self.layers[0](x)
        for layer in self.layers[1:]:
            output = layer(output)
        return output

    @classmethod
    def from_tensor(cls, mlp: Sequential) -> MLP:
        """Return a scalar MLP with a copy of the weights of `mlp`.

        Args:
            mlp: `Linear` layers with biases and no mask, each followed by at most one activation.

        Raises:
            ValueError: `mlp` is empty, or has a layer with no scalar equivalent.
        """
        linears: list[Linear] = []
        activations: list[Module | None] = []
        for module in mlp:
            if isinstance(module, Linear) and module.mask is None and module.bias is not None:
                linears.append(module)
                activations.append(None)
            elif linears and activations[-1] is None and _is_scalar_activation(module):
                activations[-1] = module
            else:
                raise ValueError(
                    f"{module!r} has no scalar equivalent here: a scalar MLP has dense Linear "
                    "layers with biases, each followed by at most one elementwise activation"
                )
        if not linears:
            raise ValueError("a scalar MLP needs at least one Linear layer")
        network = cls(linears[0].nin, [linear.nout for linear in linears], seed=0)
        _copy_metadata(mlp, network)
        for layer, linear, activation in zip(network.layers, linears, activations, strict=True):
            shared = make_activation(activation)
            assert linear.bias is not None
            rows = zip(layer.neurons, linear.weight.data, linear.bias.data, strict=True)
            for neuron, weights, bias in rows:
                neuron.nonlin, neuron.activation = activation is not None, shared
                neuron.b.data = bias
                for weight, value in zip(neuron.w, weights, strict=True):
                    weight.data = value
        return network

    def to_tensor(self, dtype: DTypeLike = "float64") -> TensorMLP:
        """Return an `nn.MLP` with a copy of the weights.

        Args:
            dtype: "float64" or "float32".

        Raises:
            ValueError: The neurons of one layer have different activations.
        """
        sizes = [len(layer.neurons) for layer in self.layers]
        network = TensorMLP(self.layers[0].nin, sizes, dtype=dtype, seed=0)
        _copy_metadata(self, network)
        linears, network.layers = network.layers[::2], []
        for layer, linear in zip(self.layers, linears, strict=True):
            if len({repr(n.activation) if n.nonlin else "" for n in layer.neurons}) > 1:
                raise ValueError(f"{layer.name} mixes activations, but nn.MLP has one per layer")
            assert isinstance(linear, Linear) and linear.bias is not None
            linear.weight.data = [[w.data for w in neuron.w] for neuron in layer.neurons]
            linear.bias.data = [neuron.b.data for neuron in layer.neurons]
            network.append(linear)
            if layer.neurons[0].nonlin:
                network.append(make_activation(layer.neurons[0].activation))
        return network

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(repr, self.layers))}]"


def _make_generator(seed: Seed | random.Random) -> random.Random | None:
    if seed is None or isinstance(seed, random.Random):
        return seed
    return random.Random(int(np.random.default_rng(seed).integers(1 << 62)))


def _is_batch(x: ArrayLike) -> bool:
    if isinstance(x, list | tuple):
        return bool(x) and (isinstance(x[0], list | tuple) or get_shape(x[0]) != ())
    return len(get_shape(x)) > 1


class _Sample(tuple[Value, ...]):
    """The features of one sample, followed by the constant 1 that the bias multiplies."""

    __slots__ = ()


def _make_sample(x: ArrayLike, nin: int) -> _Sample:
    if isinstance(x, _Sample):
        sample = x
    else:
        sample = _Sample([*map(_to_value, x if np.iterable(x) else [x]), make_constant(1.0)])
    if len(sample) - 1 != nin:
        raise ValueError(f"scalar layer expected input of shape ({nin},), got ({len(sample) - 1},)")
    return sample


def _to_value(x: Any) -> Value:
    if isinstance(x, Value):
        return x
    value: Value = to_weak_scalar(x) if isinstance(x, Node) else Value(x, requires_grad=False)
    return value


def _forward_batch(neurons: Sequence[Neuron], x: ArrayLike) -> Tensor:
    """Apply `neurons` to the rows of `x` as one matrix product, differentiably in each weight."""
    batch = x if isinstance(x, Operand) else to_input_node(x, FLOAT64)
    nin = neurons[0].nin
    if batch.shape[1:] != (nin,):
        raise ValueError(f"scalar layer expected input of shape (N, {nin}), got {batch.shape}")
    weights = stack([w for neuron in neurons for w in neuron.w]).reshape(len(neurons), nin)
    z: Tensor = affine(batch, weights, stack([neuron.b for neuron in neurons]))
    if len({neuron.activation if neuron.nonlin else None for neuron in neurons}) == 1:
        return neurons[0].activate(z)
    output: Tensor = stack([neuron.activate(z[:, j]) for j, neuron in enumerate(neurons)], axis=1)
    return output


def _is_scalar_activation(module: Module) -> bool:
    return isinstance(module, Activation) and not isinstance(module, PReLU | RReLU | Softmax)


def _copy_metadata(source: Module, destination: Module) -> None:
    destination._feature_names = source._feature_names
    destination._target_names = source._target_names
    destination._output_kind = source._output_kind
