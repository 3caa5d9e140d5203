"""Optimisers, with PyTorch's arguments and arithmetic.

Each is one pure function, `update`, that runs on arrays eagerly and on tracers when compiled.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

import autograd as ag
from autograd import Node
from autograd.core.arrays import Array
from nn.core.arguments import Setting, check_bool, check_fraction, check_non_negative, check_number
from nn.optim.optimizer import Moments, Optimizer

# Below this, `eps` can round to 0 in float32 once Adam has scaled it.
_MIN_SAFE_EPS = 1e-25


def _update_average(average: Array, weighted_term: Array, decay: float) -> Array:
    """Return the new moving average. A `decay` of 0 discards an infinite one, avoiding 0 × inf."""
    return decay * average + weighted_term if decay else weighted_term


def _compute_denominator(square: Array, eps: float, eps_scale: float = 1.0) -> Array:
    """Return `sqrt(square) + eps * eps_scale`, or infinity (a step of 0) where that is 0."""
    denominator: Array = np.sqrt(square) + eps * eps_scale
    if eps < _MIN_SAFE_EPS:
        denominator = ag.where(denominator == 0.0, math.inf, denominator)
    return denominator


class SGD(Optimizer):
    """Stochastic gradient descent, optionally with momentum.

    Args:
        parameters: The leaf `Value`s and `Tensor`s to train, such as `model.parameters()`.
        lr: The learning rate.
        momentum: The decay factor of the momentum buffer. 0 disables it.
        dampening: The buffer accumulates `(1 - dampening) * g` after the first step.
        weight_decay: The coefficient of an L2 penalty.
        nesterov: Whether to use Nesterov momentum. It requires `momentum` and no `dampening`.
        maximize: Whether to ascend the gradient.
    """

    moments = ("momentum_buffer",)
    momentum, dampening, nesterov = (
        Setting(check_non_negative),
        Setting(check_number),
        Setting(check_bool),
    )

    def __init__(
        self,
        parameters: Iterable[Node],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, maximize)
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                "nesterov=True requires momentum > 0 and dampening=0, got "
                f"momentum={momentum} and dampening={dampening}"
            )
        self.momentum, self.dampening, self.nesterov = momentum, dampening, nesterov

    def get_active_moments(self) -> tuple[str, ...]:
        """Return the momentum buffer's name, unless `momentum` is 0."""
        return self.moments if self.momentum else ()

    def update(self, p: Array, g: Array, state: Moments, lr: float, step: float) -> Array:
        """Return `p` after one SGD step. See `Optimizer.update` for the arguments."""
        if self.momentum:
            term = g * ag.where(step > 1.0, 1.0 - self.dampening, 1.0) if self.dampening else g
            velocity = state["momentum_buffer"] = self.momentum * state["momentum_buffer"] + term
            g = g + self.momentum * velocity if self.nesterov else velocity
        new_p: Array = p - lr * g
        return new_p


def _check_betas(pair: Sequence[float], name: str) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise ValueError(f"{name} must be two numbers, such as (0.9, 0.999), got {pair!r:.60}")
    return check_non_negative(pair[0], f"{name}[0]", 1), check_non_negative(
        pair[1], f"{name}[1]", 1
    )


class Adam(Optimizer):
    """Adam: steps scaled by bias-corrected moving averages of the gradient and its square.

    Args:
        parameters: The leaf `Value`s and `Tensor`s to train, such as `model.parameters()`.
        lr: The learning rate.
        betas: The decay rates of the moving averages of the gradient and of its square.
        eps: Added to the denominator for numerical stability.
        weight_decay: The coefficient of an L2 penalty.
        amsgrad: Whether to divide by the running maximum of the second moment.
        maximize: Whether to ascend the gradient.
    """

    moments = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    betas, eps, amsgrad = Setting(_check_betas), Setting(check_non_negative), Setting(check_bool)
    _adds_eps_after_correction = True

    def __init__(
        self,
        parameters: Iterable[Node],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, maximize)
        self.betas, self.eps, self.amsgrad = betas, eps, amsgrad

    def get_active_moments(self) -> tuple[str, ...]:
        """Return the names of both moments, and with `amsgrad` that of the running maximum."""
        return self.moments if self.amsgrad else self.moments[:2]

    def update(self, p: Array, g: Array, state: Moments, lr: float, step: float) -> Array:
        """Return `p` after one Adam step. See `Optimizer.update` for the arguments."""
        beta1, beta2 = self.betas
        mean = state["exp_avg"] = beta1 * state["exp_avg"] + (1.0 - beta1) * g
        square = _update_average(state["exp_avg_sq"], (1.0 - beta2) * g * g, beta2)
        state["exp_avg_sq"] = square
        if self.amsgrad:
            square = state["max_exp_avg_sq"] = np.maximum(state["max_exp_avg_sq"], square)
        # Bias correction is applied to the scalars, which saves two passes over the arrays.
        correction = (1.0 - beta2**step) ** 0.5
        step_size = lr * correction / (1.0 - beta1**step)
        eps_scale = correction if self._adds_eps_after_correction else 1.0
        new_p: Array = p - step_size * mean / _compute_denominator(square, self.eps, eps_scale)
        return new_p


class AdamW(Adam):
    """Adam with decoupled weight decay, which shrinks the weights and not the gradient.

    Args:
        parameters: The leaf `Value`s and `Tensor`s to train, such as `model.parameters()`.
        lr: The learning rate.
        betas: The decay rates of the moving averages of the gradient and of its square.
        eps: Added to the denominator for numerical stability.
        weight_decay: Each step multiplies the weights by `1 - lr * weight_decay`.
        amsgrad: Whether to divide by the running maximum of the second moment.
        maximize: Whether to ascend the gradient.
    """

    def __init__(
        self,
        parameters: Iterable[Node],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    def apply_weight_decay(self, p: Array, g: Array, lr: float) -> tuple[Array, Array]:
        """Return `p` scaled by `1 - lr * weight_decay`, and `g` unchanged."""
        return p * (1.0 - lr * self.weight_decay), g


class RMSprop(Optimizer):
    """RMSprop: the gradient divided by the root of a moving average of its square.

    Args:
        parameters: The leaf `Value`s and `Tensor`s to train, such as `model.parameters()`.
        lr: The learning rate.
        alpha: The decay rate of the moving average of the squared gradient.
        eps: Added to the denominator for numerical stability.
        weight_decay: The coefficient of an L2 penalty.
        momentum: The decay factor of the momentum buffer. 0 disables it.
        centered: Whether to normalise by the gradient's variance instead of its second moment.
        maximize: Whether to ascend the gradient.
    """

    moments = ("square_avg", "grad_avg", "momentum_buffer")
    alpha, eps = Setting(check_fraction), Setting(check_non_negative)
    momentum, centered = Setting(check_non_negative), Setting(check_bool)

    def __init__(
        self,
        parameters: Iterable[Node],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, maximize)
        self.alpha, self.eps = alpha, eps
        self.momentum, self.centered = momentum, centered

    def get_active_moments(self) -> tuple[str, ...]:
        """Return the names of the moments that `centered` and `momentum` require."""
        is_active = (True, self.centered, self.momentum)
        return tuple(compress(self.moments, is_active))

    def update(self, p: Array, g: Array, state: Moments, lr: float, step: float) -> Array:
        """Return `p` after one RMSprop step. See `Optimizer.update` for the arguments."""
        alpha = self.alpha
        variance = _update_average(state["square_avg"], (1.0 - alpha) * g * g, alpha)
        state["square_avg"] = variance
        if self.centered:
            mean = state["grad_avg"] = alpha * state["grad_avg"] + (1.0 - alpha) * g
            # Rounding can make the difference negative, and overflow can make it inf - inf.
            squared_mean = ag.where(variance < math.inf, mean * mean, 0.0)
            variance = np.maximum(variance - squared_mean, 0.0)
        direction = g / _compute_denominator(variance, self.eps)
        if self.momentum:
            direction = state["momentum_buffer"] = (
                self.momentum * state["momentum_buffer"] + direction
            )
        return p - lr * direction


class Adagrad(Optimizer):
    """Adagrad: the gradient divided by the root of the sum of its past squares.

    Args:
        parameters: The leaf `Value`s and `Tensor`s to train, such as `model.parameters()`.
        lr: The learning rate.
        lr_decay: The rate of step t is `lr / (1 + (t - 1) * lr_decay)`.
        weight_decay: The coefficient of an L2 penalty.
        initial_accumulator_value: The initial sum of squared gradients.
        eps: Added to the denominator for numerical stability.
        maximize: Whether to ascend the gradient.
    """

    moments = ("sum",)
    lr_decay, eps = Setting(check_non_negative), Setting(check_non_negative)

    def __init__(
        self,
        parameters: Iterable[Node],
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, maximize)
        self.lr_decay, self.eps = lr_decay, eps
        for total in self._moments["sum"]:
            total.data = check_non_negative(initial_accumulator_value, "initial_accumulator_value")

    def update(self, p: Array, g: Array, state: Moments, lr: float, step: float) -> Array:
        """Return `p` after one Adagrad step. See `Optimizer.update` for the arguments."""
        total = state["sum"] = state["sum"] + g * g
        decayed_lr = lr / (1.0 + (step - 1.0) * self.lr_decay)
        new_p: Array = p - decayed_lr * g / _compute_denominator(total, self.eps)
        return new_p
