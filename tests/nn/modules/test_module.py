"""`Module`: parameter discovery, state, copying and `predict`."""

import copy
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import autograd as ag
import nn
from tests.nn.helpers import (
    X,
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_stateful_model,
    train_model,
)


class SharedAndNested(nn.Module):
    def __init__(self):
        self.shared = nn.Linear(2, 2, seed=0)
        self.stack = [self.shared, (nn.Linear(2, 2, bias=False, seed=1),)]
        self.heads = {"out": nn.Linear(2, 2, seed=2), "owner": self}
        self.heads["out"].weight = self.shared.weight

    def forward(self, x):
        hidden = self.stack[1][0](self.stack[0](x).tanh())
        return self.heads["out"](hidden) + self.shared(x)  # With a skip connection.


@pytest.mark.parametrize("compile", [False, True])
def test_shared_and_nested_parameters_are_found_once_and_stepped_once(compile):
    model = SharedAndNested()
    names = ["shared.weight", "shared.bias", "stack.1.0.weight", "heads.out.bias"]
    assert [name for name, _ in model.named_parameters()] == names
    nn.mse_loss(model(X), X).backward()
    expected = [p.data - 0.1 * p.grad for p in model.parameters()]
    optimizer = nn.SGD(model.parameters() * 2, lr=0.1)
    options = {"epochs": 1, "batch_size": None, "compile": compile}
    train_model(model, (X, X), loss=nn.mse_loss, optimizer=optimizer, **options)
    for parameter, value in zip(model.parameters(), expected, strict=True):
        assert_close(parameter.data, value)


@each_compile_mode
@pytest.mark.parametrize("model_class", [nn.MLP, nn.scalar.MLP])
def test_hidden_layer_with_one_unit(model_class, compile):
    model = model_class(2, [1, 2], "tanh", seed=0)
    assert len(model([1.0, 2.0])) == 2
    history = train_model(model, epochs=20, compile=compile)
    assert history.loss[-1] < history.loss[0]


def test_state_dict_is_a_copy_and_loads_atomically():
    model, initial_state = make_mlp(), make_mlp().state_dict()
    model.state_dict()["0.weight"][:] = 9
    other = make_mlp(1).state_dict()
    for invalid_state in (
        other | {"2.bias": np.ones(3)},
        other | {"x": 1},
        {"0.bias": other["0.bias"]},
    ):
        with pytest.raises(ValueError, match="build the one"):
            model.load_state_dict(invalid_state)
    assert_equal(model.state_dict(), initial_state)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@each_compile_mode
def test_copy_resumes_training_like_the_original(duplicate, compile):
    model = make_stateful_model()
    train_model(model, compile=compile)
    clone = duplicate(model)
    for module in model, clone:
        train_model(module, compile=compile, seed=None)
    assert_equal(model.state_dict(), clone.state_dict())


def test_predict_returns_arrays_in_evaluation_mode_without_side_effects():
    model = make_stateful_model()
    initial_state, outputs = model.state_dict(), model.predict(X)
    assert type(outputs) is np.ndarray
    assert outputs.flags.writeable
    assert all(module.training for module in model.modules())
    assert_equal(model.state_dict(), initial_state)
    assert_close(model.predict(X[3]), outputs[3])
    assert model.predict(X[:0]).shape == (0, 2)
    assert_equal(outputs, model.eval()(X).data)


@pytest.mark.parametrize(
    "last_layer", [nn.Softmax(), nn.Softmax(0), nn.Lambda(lambda x: x - x.mean())]
)
def test_chunked_predict_equals_one_forward_pass(last_layer):
    model = nn.Sequential(nn.MLP(2, [100, 3], seed=0), last_layer)
    rows = np.random.default_rng(0).normal(size=(2500, 2))
    assert_close(model.predict(rows), model(rows).data)


def test_predict_bounds_the_memory_of_hidden_activations():
    model, rows = nn.MLP(2, [200, 1]), np.ones((50_000, 2))
    tracemalloc.start()
    model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 200 * 8 / 10


def test_overwritten_input_does_not_change_the_gradient():
    layer, buffer = nn.Linear(2, 1), np.ones((1, 2))
    output = layer(buffer)
    buffer[:] = 5
    output.sum().backward()
    assert layer.weight.grad.tolist() == [[1, 1]]


def test_updating_a_parameter_in_place_needs_no_grad():
    layer = nn.Linear(1, 1)
    with pytest.raises(RuntimeError, match="no_grad"):
        layer.bias -= 1
    with ag.no_grad():
        layer.bias -= 1
    assert (layer.parameters()[1].item(), layer.bias.requires_grad) == (-1, True)


def test_sequential_slicing_repr_and_validation():
    model = nn.MLP(2, [3, 1], nn.LeakyReLU(0.2))
    assert model[:2].parameters() == model.parameters()[:2]
    assert "(0): Linear(2, 3)\n  (1): LeakyReLU(negative_slope=0.2)" in repr(model)
    with pytest.raises(TypeError, match="one per argument"):
        nn.Sequential([nn.ReLU()])


def test_optional_dependencies_load_lazily_and_are_named_if_missing():
    program = """
import sys
sys.modules["sklearn"] = None
import nn
assert not {"llvmlite", "tqdm", "pandas", "autograd.compiler"} & set(sys.modules)
nn.datasets.xor()
nn.estimators
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "export_state",
    [lambda model, _: model.state_dict(), lambda _, optimizer: optimizer.state_dict(),
     lambda model, _: pickle.dumps(model)],
)  # fmt: skip
def test_compiled_function_cannot_export_the_state(export_state):
    model = nn.Linear(2, 1)
    optimizer = nn.Adam(model.parameters())
    with pytest.raises(TypeError, match=r"a compiled function cannot|calls pickle.dumps"):
        ag.compile(lambda x: export_state(model, optimizer) and x, 1.0)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copy_in_a_compiled_function_reads_the_current_weights(duplicate):
    weight = nn.Parameter([1.0, 2.0])
    program = ag.compile(lambda x: duplicate(weight) * x, 1.0)
    weight.data = [3.0, 4.0]
    assert program(2.0).tolist() == [6.0, 8.0]
