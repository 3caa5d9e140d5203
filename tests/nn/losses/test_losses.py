"""Loss functions, compared with PyTorch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import nn
from tests.nn.helpers import assert_close


def compute_torch_hinge_loss(prediction, target, reduction):
    zeros = torch.zeros_like(prediction)
    return F.margin_ranking_loss(prediction, zeros, target, margin=1, reduction=reduction)


def sample_normal(rng, shape):
    return rng.normal(scale=2, size=shape)


def sample_probability(rng, shape):
    return rng.uniform(size=shape)


ELEMENTWISE = {
    "mse_loss": (sample_normal, sample_normal),
    "l1_loss": (sample_normal, sample_normal),
    "huber_loss": (sample_normal, sample_normal),
    "hinge_loss": (sample_normal, lambda rng, shape: rng.choice([-1.0, 1.0], shape)),
    "binary_cross_entropy": (sample_probability, sample_probability),
    "binary_cross_entropy_with_logits": (sample_normal, sample_probability),
}
each_loss = pytest.mark.parametrize("name", ELEMENTWISE)
reductions = st.sampled_from(["mean", "sum", "none"])


def compute_value_and_gradient(loss, prediction, target, compiled=False):
    f = ag.value_and_grad(loss)
    arguments = np.array(prediction, float), np.array(target, float)
    return (ag.compile(f, *arguments) if compiled else f)(*arguments)


def assert_matches_torch(name, prediction, target, reduction, rng):
    tensor, torch_tensor = ag.Tensor(prediction), torch.tensor(prediction, requires_grad=True)
    tracks_target = target.dtype.kind == "f" and name != "hinge_loss"
    target_operand = ag.Tensor(target) if tracks_target else target
    torch_target = torch.tensor(target, requires_grad=tracks_target)
    loss = getattr(nn, name)(tensor, target_operand, reduction)
    expected = getattr(F, name, compute_torch_hinge_loss)(
        torch_tensor, torch_target, reduction=reduction
    )
    cotangent = rng.normal(size=loss.shape)
    loss.backward(cotangent), expected.backward(torch.tensor(cotangent))
    assert_close(loss, expected)
    assert_close(tensor.grad, torch_tensor.grad)
    if tracks_target:
        assert_close(target_operand.grad, torch_target.grad)


@each_loss
@given(st.lists(st.integers(1, 30), min_size=1, max_size=2), reductions, st.integers(0, 99))
def test_value_and_gradient_match_pytorch(name, shape, reduction, seed):
    rng = np.random.default_rng(seed)
    assert_matches_torch(
        name, *(sample(rng, shape) for sample in ELEMENTWISE[name]), reduction, rng
    )


@given(st.integers(1, 90), st.integers(2, 12), st.booleans(), reductions, st.integers(0, 99))
def test_cross_entropy_matches_pytorch(row_count, class_count, is_soft, reduction, seed):
    rng = np.random.default_rng(seed)
    target = (
        sample_probability(rng, (row_count, class_count))
        if is_soft
        else rng.integers(class_count, size=row_count)
    )
    assert_matches_torch(
        "cross_entropy", sample_normal(rng, (row_count, class_count)), target, reduction, rng
    )


def test_cross_entropy_hessian_matches_pytorch():
    logits, target = sample_normal(np.random.default_rng(0), (3, 4)), np.array([0, 3, 3])
    expected = torch.autograd.functional.hessian(
        lambda x: F.cross_entropy(x, torch.tensor(target)), torch.tensor(logits)
    )
    assert_close(ag.hessian(nn.cross_entropy)(logits, target), expected)


@pytest.mark.parametrize("name", [*ELEMENTWISE, "cross_entropy"])
def test_list_of_values_matches_a_tensor(name):
    rng, loss = np.random.default_rng(0), getattr(nn, name)
    samplers = ELEMENTWISE.get(name, (sample_normal, lambda rng, shape: np.array(2)))
    prediction, target = (sample(rng, 5) for sample in samplers)
    values = [ag.Value(x) for x in prediction]
    result = loss(values, target.tolist())
    result.backward()
    expected, gradient = compute_value_and_gradient(loss, prediction, target)
    assert isinstance(result, ag.Value)
    assert_close(result.data, expected)
    assert_close([value.grad for value in values], gradient)


@pytest.mark.parametrize("name", [*ELEMENTWISE, "cross_entropy"])
@pytest.mark.parametrize("dtype", [np.float64, np.int64, bool])
def test_targets_never_promote_float32(name, dtype):
    prediction = ag.Tensor(np.full((3, 2), 0.5, np.float32))
    assert getattr(nn, name)(prediction, np.ones((3, 2), dtype)).dtype == np.float32


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("loss", "prediction", "target", "value", "gradient"),
    [
        (nn.cross_entropy, [1000, 0], 1, 1000, [1, -1]),
        (nn.cross_entropy, [[-1e30, 1e30]], [1], 0, [[0, 0]]),
        (nn.cross_entropy, [-math.inf, 0, 0], [0, 1, 0], math.log(2), [0, -0.5, 0.5]),
        (nn.cross_entropy, [[-math.inf, 0, 0]], [1], math.log(2), [[0, -0.5, 0.5]]),
        (nn.binary_cross_entropy_with_logits, [0], [0], math.log(2), [0.5]),
        (nn.binary_cross_entropy_with_logits, [40], [0], 40, [1]),
        (nn.binary_cross_entropy_with_logits, [-1000], [1], 1000, [-1]),
        (nn.binary_cross_entropy, [0, 1], [0, 1], 0, [0, 0]),
        (nn.binary_cross_entropy, [0], [1], 100, [-1e12]),
    ],
)
def test_extreme_predictions(loss, prediction, target, value, gradient, compiled):
    result = compute_value_and_gradient(loss, prediction, target, compiled)
    assert_close(result[0], value)
    assert_close(result[1], gradient)


@each_loss
def test_column_and_vector_match_row_by_row(name):
    rng, loss = np.random.default_rng(0), getattr(nn, name)
    prediction, target = (sample(rng, 4) for sample in ELEMENTWISE[name])
    assert loss(prediction[:, None], target) == loss(prediction, target[:, None])
    assert loss(prediction[:, None], target) == loss(prediction, target)


@pytest.mark.parametrize("name", [*ELEMENTWISE, "cross_entropy"])
@pytest.mark.parametrize(
    "shapes", [((4, 2), (2,)), ((4, 2), (1, 2)), ((4, 3), (4, 2)), ((4, 2), ())]
)
def test_shape_mismatch_reports_both_shapes(name, shapes):
    with pytest.raises(ValueError, match="shape") as error:
        getattr(nn, name)(ag.Tensor(np.ones(shapes[0])), np.ones(shapes[1]))
    assert all(str(shape) in str(error.value) for shape in shapes)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("loss", "valid", "invalid", "message"),
    [
        *[(nn.cross_entropy, [0], [x], f"{x} is not a class") for x in (-1, 2, 1.5, math.nan)],
        (nn.cross_entropy, [[0, 1]], [[-1, 2]], "between 0 and 1"),
        (nn.binary_cross_entropy, [[0, 1]], [[-1, 1]], r"\(y \+ 1\) / 2"),
        (nn.binary_cross_entropy_with_logits, [[0, 1]], [[-1, 1]], r"\(y \+ 1\) / 2"),
        (nn.hinge_loss, [[-1, 1]], [[0, 1]], r"2 \* y - 1"),
    ],
)
def test_out_of_range_targets_are_rejected(loss, valid, invalid, message, compiled):
    prediction = np.full((1, 2), 0.5)
    loss = ag.compile(loss, prediction, np.array(valid, float)) if compiled else loss
    with pytest.raises(ValueError, match=message):
        loss(prediction, np.array(invalid))


def test_invalid_arguments_suggest_a_fix():
    with pytest.raises(ValueError, match="binary_cross_entropy_with_logits"):
        nn.cross_entropy(np.ones((3, 1)), [0, 0, 0])
    with pytest.raises(ValueError, match="Sigmoid"):
        nn.binary_cross_entropy([2.0], [1])
    with pytest.raises(ValueError, match="reduction"):
        nn.mse_loss([1.0], [1.0], "average")
    with pytest.raises(ValueError, match="at least one"):
        nn.mse_loss([], [])


def test_l2_penalty_takes_values_and_tensors_together():
    value, tensor = ag.Value(3), ag.Tensor([1, 2])
    penalty = nn.l2_penalty([value, tensor])
    penalty.backward()
    assert (penalty.item(), value.grad, tensor.grad.tolist()) == (14, 6, [2, 4])
