"""A user's own classes and functions. The fixtures name this module, so it cannot move."""

import numpy as np

import autograd as ag
import nn


def compute_arcsinh_vjp(g, out, x):
    return g / ag.cosh(out)


def compute_square(x):
    return x * x


class AnnotatedValue(ag.Value):
    pass


class Residual(nn.Module):
    def __init__(self, width):
        self.layers = {"inner": nn.Linear(width, width, seed=3)}
        self.gain = nn.Parameter(np.full(width, 0.5))
        self.offset = nn.Buffer(np.linspace(0, 1, width))
        self.frozen = nn.Parameter(np.ones(width))
        self.frozen.requires_grad = False

    def forward(self, x):
        return x * self.frozen + self.gain * self.layers["inner"](x).tanh() + self.offset


class SignMomentum(nn.Optimizer):
    moments = ("average",)
    beta = nn.Setting(lambda value, name: float(value))

    def __init__(self, parameters, lr=0.01, beta=0.9):
        super().__init__(parameters, lr)
        self.beta = beta

    def update(self, p, g, state, lr, step):
        state["average"] = self.beta * state["average"] + (1 - self.beta) * g
        return p - lr * np.tanh(state["average"])


class HarmonicSchedule(nn.Schedule):
    def rate(self, epochs):
        return self.base_lr / (1 + epochs)


class TrainingKeeper(nn.Callback):
    def __call__(self, training):
        self.training = training
