"""`load` refuses a model that computes another function, and accepts one that computes the same."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn
from tests.nn.helpers import assert_close, assert_equal

INPUTS = np.random.default_rng(0).normal(size=(4, 4))


def build_model(*layers, seed=0):
    return nn.Sequential(nn.Linear(4, 4, seed=seed), *layers)


def build_scaler(factor):
    return lambda x: x * factor


class Scale(nn.Module):
    def __init__(self, factor, seed=0):
        self.factor, self.seed, self.call_count, self.shapes = factor, seed, 0, []

    def forward(self, x):
        self.call_count += 1
        return self.multiply(x)

    def multiply(self, x):
        return x * self.factor


class Shift(nn.Module):
    amount = nn.Setting()

    def __init__(self, amount):
        self.amount = amount

    def forward(self, x):
        return x + self.amount


class Square(nn.Module):
    def forward(self, x):
        return x * x


class RenamedSquare(nn.Module):
    def forward(self, inputs):
        return inputs * inputs


class Cube(nn.Module):
    def forward(self, x):
        return x * x * x


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Power:
    def __init__(self, exponent):
        self.exponent = exponent

    def __call__(self, x):
        return x**self.exponent


def square(values):
    """A docstring and line breaks are not part of the function."""
    return (
        values  # This comment keeps the line break.
        * values
    )


def build_norm(*args, **kwargs):
    return nn.LayerNorm(*args, elementwise_affine=False, **kwargs)


SHARED_TANH = nn.Tanh()
DIFFERENT_LAYERS = {
    "LayerNorm eps": ([nn.LayerNorm(4)], [nn.LayerNorm(4, eps=0.1)], "eps=1e-05 in the file"),
    "BatchNorm1d eps": ([nn.BatchNorm1d(4)], [nn.BatchNorm1d(4, eps=0.1)], "eps=0.1 in this"),
    "missing norm": ([build_norm(4)], [], r"LayerNorm\(\) in the file, but absent"),
    "extra norm": ([], [build_norm(4)], "absent in the file"),
    "norm axes": ([build_norm(4)], [build_norm((4, 4))], "normalized_shape"),
    "Flatten": ([nn.Flatten()], [], "Flatten"),
    "Softmax axis": ([nn.Softmax(0)], [nn.Softmax(-1)], "dim=0"),
    "GELU form": ([nn.GELU()], [nn.GELU("tanh")], "approximate"),
    "second use of a layer": ([SHARED_TANH, SHARED_TANH], [SHARED_TANH], "layer '2'"),
    "missing Lambda": ([nn.Lambda(ag.cos)], [], "Lambda"),
    "user class": ([Square()], [Cube()], "Square"),
    "missing user class": ([Square()], [], "Square"),
    "user forward": ([Residual(nn.Tanh())], [nn.Sequential(nn.Tanh())], "Residual"),
    "user Setting": ([Shift(1)], [Shift(2)], "amount=1.0"),
    "user attribute": ([Scale(2)], [Scale(3)], "factor=2"),
    "user array": ([Scale(INPUTS[0])], [Scale(INPUTS[0, ::-1])], "factor"),
    "user mask": ([Scale(np.eye(4))], [Scale(np.tri(4))], "factor"),
    "user Tensor": ([Scale(ag.Tensor(INPUTS))], [Scale(ag.Tensor(INPUTS.T))], "factor"),
}
DIFFERENT_FUNCTIONS = {
    "operations": (ag.cos, ag.sin),
    "ufuncs": (np.cos, np.sin),
    "methods": (ag.Tensor.relu, ag.Tensor.tanh),
    "library functions": (ag.softmax, ag.log_softmax),
    "constants": (lambda x: x * 2, lambda x: x * 3),
    "signs": (lambda x: x * -1, lambda x: x * 1),
    "operators": (lambda x: x * x, lambda x: x + x),
    "operand order": (lambda x: 1 - x, lambda x: x - 1),
    "comparisons": (lambda x: ag.where(x > 0, x, 0), lambda x: ag.where(x < 0, x, 0)),
    "attributes": (lambda x: x.tanh(), lambda x: x.relu()),
    "slices": (lambda x: x[:, :2], lambda x: x[:, 2:]),
    "keywords": (lambda x: x.sum(axis=0), lambda x: x.sum(axis=1)),
    "defaults": (lambda x, k=2: x * k, lambda x, k=3: x * k),
    "closures": (build_scaler(2.0), build_scaler(2.5)),
    "helpers": (lambda x: square(x), lambda x: abs(x)),
    "partials": (partial(ag.softmax, axis=0), partial(ag.softmax, axis=1)),
    "instances": (Power(2), Power(3)),
    "modules": (nn.ReLU(), nn.Tanh()),
    "primitives": (ag.primitive("f", np.cos, None), ag.primitive("f", np.sin, None)),
}
DIFFERENT_LAYERS |= {
    f"Lambda {name}": ([nn.Lambda(first)], [nn.Lambda(second)], "function")
    for name, (first, second) in DIFFERENT_FUNCTIONS.items()
}
EQUIVALENT_LAYERS = {
    "dropout rate": ([nn.Dropout(0.1)], [nn.Dropout(0.5)]),
    "norm momentum": ([nn.BatchNorm1d(4)], [nn.BatchNorm1d(4, momentum=None)]),
    "shared activation": ([SHARED_TANH, SHARED_TANH], [nn.Tanh(), nn.Tanh()]),
    "ufunc and operation": ([nn.Lambda(np.cos)], [nn.Lambda(ag.cos)]),
    "renamed function": ([nn.Lambda(lambda x: x * x)], [nn.Lambda(square)]),
    "closure and literal": ([nn.Lambda(build_scaler(2.0))], [nn.Lambda(lambda x: x * 2.0)]),
    "renamed class": ([Square()], [RenamedSquare()]),
    "counter and unread attribute": ([Scale(2, seed=0)], [Scale(2, seed=1)]),
    "float32 constant": ([Scale(INPUTS)], [Scale(INPUTS.astype("float32"))]),
    "float32 number": ([Scale(0.1)], [Scale(np.float32(0.1))]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("case", DIFFERENT_LAYERS)
def test_different_function_is_rejected(path, case):
    saved_layers, layers, message = DIFFERENT_LAYERS[case]
    saved, model = build_model(*saved_layers), build_model(*layers, seed=1)
    nn.save(saved, path)
    initial_state = model.state_dict()
    with pytest.raises(ValueError, match=f"{message}.*check_settings=False"):
        nn.load(model, path)
    assert_equal(model.state_dict(), initial_state)
    nn.load(model, path, check_settings=False)
    assert_equal(model.state_dict(), saved.state_dict())
    nn.load(saved, path)


@pytest.mark.parametrize("case", EQUIVALENT_LAYERS)
def test_equivalent_function_loads(path, case):
    saved_layers, layers = EQUIVALENT_LAYERS[case]
    saved, model = build_model(*saved_layers), build_model(*layers, seed=1)
    expected = saved.predict(INPUTS)
    nn.save(saved, path)
    nn.load(model, path)
    assert_close(model.predict(INPUTS), expected, 1e-6)


def test_scalar_activation_function_is_compared(path):
    nn.save(nn.scalar.MLP(2, [3, 1], ag.cos), path)
    with pytest.raises(ValueError, match="function"):
        nn.load(nn.scalar.MLP(2, [3, 1], ag.sin), path)


def test_function_is_not_called_and_its_state_is_not_compared(path):
    def build_stateful_model(seed):
        calls, call_count, layer = [], 0, nn.Linear(4, 4, seed=seed)

        def apply_tied_weight(x, depth=1):
            nonlocal call_count
            call_count += 1
            calls.append(call_count)
            return apply_tied_weight(x @ layer.weight, depth - 1) if depth else x

        return nn.Sequential(layer, nn.Lambda(apply_tied_weight)), calls

    (saved, saved_calls), (model, calls) = build_stateful_model(0), build_stateful_model(1)
    expected = saved.predict(INPUTS)
    nn.save(saved, path)
    nn.load(model, path)
    assert (saved_calls, calls) == ([1, 2], [])
    assert_equal(model.predict(INPUTS), expected)


def test_text_that_a_function_reads_stays_out_of_the_file(path):
    secret = "correct horse battery staple"
    nn.save(build_model(nn.Lambda(lambda x: x * len(secret))), path)
    assert secret.encode() not in path.read_bytes()


def test_function_from_another_process_matches(path):
    script = (
        "import sys, autograd as engine, nn\n"
        "slope = 0.5\n"
        "layer = nn.Lambda(lambda v: engine.where(v > 0, v, slope * engine.expm1(v)))\n"
        "nn.save(nn.Sequential(nn.Linear(4, 4, seed=0), layer), sys.argv[1])\n"
    )
    subprocess.run([sys.executable, "-c", script, path], cwd=Path(__file__).parents[3], check=True)
    model = build_model(nn.Lambda(lambda x: ag.where(x > 0, x, 0.5 * ag.expm1(x))), seed=1)
    nn.load(model, path)
    assert_equal(model.state_dict(), build_model().state_dict())


def test_version_1_file_without_a_description_is_still_checked():
    model = nn.Sequential(
        nn.Linear(2, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Dropout(), nn.Linear(5, 2)
    )
    with pytest.raises(ValueError, match=r"RReLU.* in the file, but Tanh"):
        nn.load(model, Path(__file__).with_name("format_version_1.safetensors"))
