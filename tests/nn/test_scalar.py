"""`nn.scalar` matches micrograd, and converts to and from tensor networks."""

import numpy as np
import pytest

import autograd as ag
import nn
from tests.nn.helpers import X, assert_close, assert_equal, make_mlp, train_model, y

MICROGRAD_PROGRAM = """
import random
random.seed(7)

class Scaled(Module):
    def __init__(self):
        self.body, self.gain = MLP(2, [6, 4, 1]), Value(0.5)
    def __call__(self, x):
        return self.gain * self.body(x)
    def parameters(self):
        return self.body.parameters() + [self.gain]

model = Scaled()
results = [len(model.parameters()), Neuron(2, nonlin=False)([1, -2]).data]
results += [unit.data for unit in Layer(2, 3)([Value(1), 2.5])]
descriptions = [repr(model.body), str(model.body.layers[0].neurons[0])]
for step in range(8):
    scores = list(map(model, [list(map(Value, row)) for row in X]))
    margins = [(1 + -label * score).relu() for label, score in zip(y, scores)]
    loss = sum(margins) / len(margins) + 1e-3 * sum(p**2 for p in model.parameters())
    model.zero_grad()
    loss.backward()
    for p in model.parameters():
        p.data -= (0.5 - step / 20) * p.grad
    results += [loss.data, sum((s.data > 0) == (label > 0) for s, label in zip(scores, y))]
results += [w.grad for w in model.body.layers[0].neurons[1].w]
"""


def test_micrograd_program_runs_with_only_its_imports_changed():
    runs = []
    for engine, networks in ("micrograd.engine", "micrograd.nn"), ("autograd", "nn.scalar"):
        runs.append({"X": X[:20], "y": 2 * y[:20] - 1})
        imports = f"from {engine} import Value\nfrom {networks} import MLP, Layer, Module, Neuron"
        exec(imports + MICROGRAD_PROGRAM, runs[-1])
    assert_close(runs[1]["results"], runs[0]["results"])
    assert runs[1]["descriptions"] == runs[0]["descriptions"]


@pytest.mark.parametrize("activation", ["relu", "tanh", "gelu", "elu", "hardtanh", ag.cos, None])
def test_scalar_and_tensor_networks_agree(activation):
    tensor = nn.MLP(2, [3, 4, 2], activation, seed=0)
    scalar = nn.scalar.MLP.from_tensor(tensor)
    loss = nn.cross_entropy(tensor(X[0]), 1)
    loss.backward()
    scalar_loss = nn.cross_entropy(scalar(X[0].tolist()), 1)
    scalar_loss.backward()
    assert_close(scalar_loss.data, loss.data)
    assert_close([[w.grad for w in n.w] for n in scalar.layers[0].neurons], tensor[0].weight.grad)
    assert_close(scalar.predict(X), tensor.predict(X))
    assert_equal(scalar.to_tensor().predict(X), tensor.predict(X))


@pytest.mark.parametrize("layers", [[], [nn.Linear(2, 2), nn.Dropout()], [nn.Linear(2, 2, False)]])
def test_from_tensor_rejects_unsupported_layers(layers):
    with pytest.raises(ValueError, match="scalar MLP"):
        nn.scalar.MLP.from_tensor(nn.Sequential(*layers))


class PerSampleModel(nn.scalar.Module):
    def __init__(self):
        self.network = nn.scalar.MLP.from_tensor(make_mlp())

    def forward(self, x):
        first, second = x
        return self.network([first, second])


@pytest.mark.parametrize("compile", ["auto", True])
def test_fit_calls_a_custom_scalar_model_per_sample(compile):
    custom, tensor = PerSampleModel(), make_mlp()
    assert_close(train_model(custom, compile=compile).loss, train_model(tensor, compile=False).loss)
    assert_close(custom.predict(X), tensor.predict(X))


def test_seed_determines_the_weights():
    first, same, other = (nn.scalar.MLP(2, [3, 1], seed=s).predict(X) for s in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)
