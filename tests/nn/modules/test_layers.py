"""Layers and activations, compared with PyTorch."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import nn
from tests.nn.helpers import (
    assert_close,
    assert_equal,
    copy_to_torch,
    each_compile_mode,
    train_model,
)

LAYERS = [
    ("Linear", (4, 3)), ("Linear", (4, 1, False)), ("ReLU", ()), ("LeakyReLU", (0.2,)),
    ("PReLU", ()), ("PReLU", (4, 0.1)), ("ELU", (0.7,)), ("GELU", ()), ("GELU", ("tanh",)),
    ("SiLU", ()), ("Sigmoid", ()), ("Tanh", ()), ("Hardtanh", (-0.5, 2.0)), ("Softplus", ()),
    ("Softplus", (3.0, 2.0)), ("Softmax", (-1,)), ("Softmax", (0,)), ("Identity", ()),
    ("Flatten", ()), ("BatchNorm1d", (4,)), ("BatchNorm1d", (4, 1e-3, None, False)),
    ("LayerNorm", (4,)), ("LayerNorm", (4, 1e-2, False)), ("LayerNorm", (4, 1e-5, True, False)),
]  # fmt: skip


def assert_matches_torch(layer, torch_layer, x, rng):
    tensor, torch_tensor = ag.Tensor(x), torch.tensor(x, requires_grad=True)
    layer.zero_grad(), torch_layer.zero_grad()
    output, expected = layer(tensor), torch_layer(torch_tensor)
    cotangent = rng.normal(size=output.shape)
    output.backward(cotangent), expected.backward(torch.tensor(cotangent))
    assert_close(output, expected)
    assert_close(tensor.grad, torch_tensor.grad)
    assert_close(
        {name: p.grad for name, p in layer.named_parameters()},
        {name: p.grad for name, p in torch_layer.named_parameters()},
    )
    assert_close(layer.state_dict(), dict(torch_layer.state_dict()))


@pytest.mark.parametrize(("name", "arguments"), LAYERS, ids=str)
@given(rows=st.integers(2, 150), is_3d=st.booleans(), seed=st.integers(0, 99))
def test_value_gradient_and_state_match_pytorch(name, arguments, rows, is_3d, seed):
    rng = np.random.default_rng(seed)
    layer = getattr(nn, name)(*arguments)
    for parameter in layer.parameters():
        parameter.data = rng.normal(size=parameter.shape)
    torch_layer = copy_to_torch(layer, getattr(torch.nn, name)(*arguments))
    for mode in True, True, False:
        x = rng.normal(scale=3, size=(rows, 4, 4) if is_3d else (rows, 4))
        assert_matches_torch(layer.train(mode), torch_layer.train(mode), x, rng)


@pytest.mark.parametrize(
    "name", ["ReLU", "LeakyReLU", "RReLU", "ELU", "GELU", "SiLU", "Hardtanh", "Softplus"]
)
def test_breakpoints_and_extreme_inputs_match_pytorch(name):
    x = np.array([-800.0, -1, 0, 1, 20, 21, 800])
    layer, torch_layer = getattr(nn, name)().eval(), getattr(torch.nn, name)().eval()
    assert_matches_torch(layer, torch_layer, x, np.random.default_rng(0))
    for number in x:
        value = ag.Value(number)
        assert_close(layer(value).data, torch_layer(torch.tensor(number)))


@pytest.mark.parametrize(
    ("name", "arguments"), [*LAYERS, ("Dropout", (0.3,)), ("RReLU", ())], ids=str
)
def test_numpy_scalars_never_promote_float32(name, arguments):
    arguments = [np.float64(x) if type(x) is float else x for x in arguments]
    accepts_dtype = name in ("Linear", "PReLU", "BatchNorm1d", "LayerNorm")
    layer = getattr(nn, name)(*arguments, **({"dtype": "float32"} if accepts_dtype else {}))
    for key, value in list(vars(layer).items()):
        if type(value) is float:
            setattr(layer, key, np.float64(value))
    x = ag.Tensor(np.arange(12, dtype=np.float32).reshape(3, 4))
    assert layer(x).dtype == layer.eval()(x).dtype == np.float32
    assert all(array.dtype != np.float64 for array in layer.state_dict().values())


@pytest.mark.parametrize(
    "layer", [nn.BatchNorm1d(3), nn.LayerNorm(3), nn.ELU(), nn.GELU(), nn.SiLU()], ids=repr
)
def test_second_derivatives_and_tangents_match_pytorch(layer):
    arguments = [3] if layer.parameters() else []
    torch_layer = copy_to_torch(layer, getattr(torch.nn, type(layer).__name__)(*arguments))
    x, v = np.random.default_rng(0).normal(size=(2, 4, 3))
    for parameter in layer.parameters():
        parameter.requires_grad = False
    expected = torch.autograd.functional.hessian(
        lambda x: (torch_layer(x) ** 3).sum(), torch.tensor(x)
    )
    assert_close(ag.hessian(lambda x: (layer(x) ** 3).sum())(x), expected, 1e-7)
    expected = torch.autograd.functional.jvp(torch_layer, torch.tensor(x), torch.tensor(v))[1]
    assert_close(ag.jvp(layer, (x,), (v,))[1], expected)


def test_embedding_matches_pytorch_with_repeated_rows():
    layer = nn.Embedding(5, 3, seed=0)
    torch_layer = copy_to_torch(layer, torch.nn.Embedding(5, 3))
    rows = [[4, 0], [4, 2]]
    output, expected = layer(rows), torch_layer(torch.tensor(rows))
    (output**2).sum().backward(), (expected**2).sum().backward()
    assert_close(output, expected)
    assert_close(layer.weight.grad, torch_layer.weight.grad)


@pytest.mark.parametrize("index", [-1, 5, 1.5, math.nan])
def test_embedding_rejects_an_invalid_index(index):
    with pytest.raises(IndexError, match="rows 0 to 4"):
        nn.Embedding(5, 3)([0, index])


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_dropout_zeroes_a_fraction_p_and_preserves_the_mean(p):
    layer, x = nn.Dropout(p, seed=0), ag.Tensor(np.ones((200, 100)))
    output = layer(x)
    output.sum().backward()
    assert np.mean(output.data == 0) == pytest.approx(p, abs=0.01)
    assert output.data.mean() == pytest.approx(float(p < 1), abs=0.02)
    assert_equal(x.grad, output.data)
    assert layer.eval()(x) is x


def test_random_layers_resample_reproducibly():
    x = -np.ones(5000)
    first, same_seed = nn.RReLU(0.1, 0.3, seed=1), nn.RReLU(0.1, 0.3, seed=1)
    slopes = -first(x)
    assert_equal(slopes, -same_seed(x))
    assert abs(np.corrcoef(slopes, first(x))[0, 1]) < 0.05
    assert (slopes.min(), slopes.mean(), slopes.max()) == pytest.approx((0.1, 0.2, 0.3), abs=0.005)


@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({}, 2 / 300), ({"activation": "tanh"}, 2 / 500), ({"init": "xavier"}, 2 / 500),
        ({"init": "normal"}, 1), ({"activation": "tanh", "init": "he"}, 2 / 300),
        ({"init": 0.1}, 0.01),
    ],
)  # fmt: skip
def test_initial_variance_matches_the_activation(options, variance):
    weights = nn.MLP(300, [200, 1], seed=0, **options)[0].weight.data
    assert weights.var() == pytest.approx(variance, rel=0.03)


@each_compile_mode
@pytest.mark.parametrize("optimizer_class", [nn.SGD, nn.Adam, nn.AdamW, nn.RMSprop, nn.Adagrad])
def test_masked_weights_stay_zero(optimizer_class, compile):
    layer = nn.Linear(2, 2, mask=np.eye(2, dtype=bool), seed=0)
    initial_weight = layer.weight.data
    train_model(
        layer, optimizer=optimizer_class(layer.parameters(), weight_decay=0.1), compile=compile
    )
    assert_equal(layer.weight.data != initial_weight, np.eye(2, dtype=bool))
    assert layer.weight.data[0, 1] == layer.weight.data[1, 0] == 0


@pytest.mark.parametrize("model_class", [nn.MLP, nn.scalar.MLP])
@pytest.mark.parametrize("shape", [(2,), (4,), (5, 2), (5, 4), (3, 1)])
def test_wrong_feature_count_is_an_error(model_class, shape):
    model = model_class(3, [2, 1])
    for run in model, model.predict:
        with pytest.raises(ValueError, match=r"expected input of shape \((3,|N, 3|\.\.\., 3)\)"):
            run(np.ones(shape).tolist())


@pytest.mark.parametrize("x", [np.ones((3, 1)), [2.0], 2.0])
def test_softmax_over_one_unit_is_an_error(x):
    with pytest.raises(ValueError, match="always 1"):
        nn.Softmax()(x)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Linear(0, 2), "nin"),
        (lambda: nn.Linear(2, 2.5), "nout"),
        (lambda: nn.Linear(np.int32(100_000), np.int32(100_000)), "limit"),
        (lambda: nn.Linear(2, 3, mask=np.ones((2, 3))), "mask"),
        (lambda: nn.Linear(2, 3, init="glorot"), "xavier"),
        (lambda: nn.MLP(2, 3), "nouts"),
        (lambda: nn.MLP(2, [3, 1], "rleu"), "choose from"),
        (lambda: nn.Dropout(1.5), "between 0 and 1"),
        (lambda: setattr(nn.Dropout(), "p", "0.1"), "number"),
        (lambda: nn.GELU("fast"), "tanh"),
        (lambda: nn.BatchNorm1d(2)(np.ones((1, 2))), "at least 2 rows"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 2))), r"\(3, 2\)"),
    ],
)
def test_invalid_arguments_are_rejected(build, message):
    with pytest.raises(ValueError, match=message):
        build()
