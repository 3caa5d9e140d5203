"""`scan`: a Python loop eagerly, and one operation in a program, with the same results."""

import numpy as np
import pytest
import scipy.special
import torch
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor

RNG = np.random.default_rng(0)
XS = RNG.normal(size=(5, 3))


@pytest.fixture(params=["eager", "compiled"])
def wrap(request):
    return ag.compile if request.param == "compiled" else lambda function: function


def list_operations(program):
    return [line.op for line in program.listing()]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum(reverse, wrap):
    def accumulate(xs):
        return ag.scan(lambda total, x: (total + x, total + x), np.zeros(3), xs, reverse=reverse)

    total, sums = wrap(accumulate)(XS)
    assert_allclose(total, XS.sum(0))
    assert_allclose(sums, XS[::-1].cumsum(0)[::-1] if reverse else XS.cumsum(0))


def test_pytrees_swaps_and_integers(wrap):
    def take_step(carry, x):
        (a, b), count = carry["pair"], carry["count"]
        return {"count": count + x["flag"], "pair": (b, a + b)}, (None, a, count % 2 == 0)

    def run(flags):
        init = {"pair": (0.0, 1.0), "count": np.int64(0)}
        return ag.scan(take_step, init, {"flag": flags, "unused": None})

    carry, (nothing, fibonacci, is_even) = wrap(run)(np.array([True, False, True, True, True]))
    assert (carry, nothing) == ({"pair": (5, 8), "count": 4}, None)
    assert fibonacci.tolist() == [0, 1, 1, 2, 3]
    assert_array_equal(is_even, np.array([True, False, False, True, False]), strict=True)


def test_a_python_number_takes_the_dtype_of_the_data(wrap):
    run = wrap(lambda xs: ag.scan(lambda total, x: (total + x.sum(), total + x), 0, xs)[1])
    sums = run(XS.astype(np.float32))
    assert sums.dtype == np.float32
    assert_allclose(sums[-1], XS[:-1].sum() + XS[-1], 1e-5)


def test_length_zero(wrap):
    def run(init, xs):
        return ag.scan(lambda carry, x: (carry * x, ag.outer(carry, x)), init, xs)

    carry, ys = wrap(run)(XS[0], XS[:0])
    assert carry.tolist() == XS[0].tolist() and ys.shape == (0, 3, 3)
    assert wrap(ag.grad(lambda init: run(init, XS[:0])[0].sum()))(XS[0]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("width", [2, 24])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_recurrence_over_closed_over_parameters_agrees_with_pytorch(width, dtype, wrap):
    arrays = [RNG.normal(size=s).astype(dtype) / 3 for s in [(width, width), (9, width), (width,)]]
    tokens = RNG.integers(9, size=(6, 5))
    weight, table, bias = parameters = [nn.Parameter(array) for array in arrays]

    def run(tokens):
        def take_step(hidden, token):
            hidden = (hidden @ weight + table[token] + bias).tanh()
            return hidden, hidden.softmax(-1)[:, 0]

        hidden, ys = ag.scan(take_step, np.zeros((5, width), dtype), tokens)
        (hidden.sum() + (ys**2).sum()).backward()

    wrap(run)(tokens)
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    hidden, loss = torch.zeros(5, width, dtype=leaves[0].dtype), 0
    for token in tokens:
        hidden = (hidden @ leaves[0] + leaves[1][token] + leaves[2]).tanh()
        loss = loss + (hidden.softmax(-1)[:, 0] ** 2).sum()
    (loss + hidden.sum()).backward()
    for parameter, leaf in zip(parameters, leaves, strict=True):
        assert_allclose(parameter.grad, leaf.grad, atol=1e-4 if dtype == "float32" else 1e-12)


def test_each_step_is_in_the_eager_graph():
    carry, _ = ag.scan(lambda carry, x: ((carry * x).tanh(), None), Tensor(XS[0]), XS)
    steps = [node.scope for node in ag.topological_order(carry) if node.op == "tanh"]
    assert [scope.name for scope in set(steps)] == ["step"] * len(XS)


def test_a_program_has_the_same_instructions_for_any_length():
    def compile_gradient(length):
        def run(rate):
            return ag.scan(lambda x, _: (rate * x * (1 - x), None), 0.5, length=length)[0]

        return ag.compile(ag.grad(run), 2.5)

    short, long = compile_gradient(10), compile_gradient(1_000_000)
    assert list_operations(short) == list_operations(long)
    assert long(2.5) == pytest.approx(1 / 2.5**2)  # The fixed point is 1 - 1 / rate.


def test_a_bad_index_in_a_step_is_the_eager_error(wrap):
    run = wrap(lambda table, rows: ag.scan(lambda c, i: (c + table[i], None), 0.0, rows)[0])
    assert run(XS[0], np.array([0, -1])) == pytest.approx(XS[0, 0] + XS[0, -1])
    with pytest.raises(IndexError):
        run(XS[0], np.array([0, 3]))


def test_a_primitive_in_the_body(wrap):
    erf = ag.primitive(
        "erf", scipy.special.erf, lambda g, out, x: g * np.exp(-x * x) * 2 / np.pi**0.5
    )
    gradient = ag.grad(lambda x: ag.scan(lambda x, _: (erf(x), None), x, length=3)[0])
    assert wrap(gradient)(0.3) == pytest.approx(ag.grad(lambda x: erf(erf(erf(x))))(0.3))


def test_an_unused_output_with_an_infinite_derivative_contributes_nothing(wrap):
    def run(x):
        return ag.scan(
            lambda c, _: ((2 * c[0], ag.sqrt(c[0] - c[0] + c[1])), None), (x, 0.0), length=3
        )[0][0]

    assert wrap(ag.grad(run))(1.0) == 8


@pytest.mark.parametrize("effect", ["dropout", "counter", "iterator", "in place"])
def test_a_body_with_a_side_effect_is_unrolled(effect):
    def build():
        dropout = nn.Dropout(seed=0)

        def run(xs):
            count, scales, total = 0, iter(range(9)), xs[0] * 0

            def count_steps(x):
                nonlocal count
                count += 1
                return x * count

            def add_in_place(x):
                return total.__iadd__(x) * 1

            transform = {
                "dropout": dropout,
                "counter": count_steps,
                "iterator": lambda x: x * next(scales),
                "in place": add_in_place,
            }[effect]
            return ag.scan(lambda carry, x: (carry, transform(x)), 0.0, xs)[1]

        return run

    program, expected = ag.compile(build(), XS), build()(XS)
    assert_allclose(program(XS), expected.data if effect == "dropout" else expected)
    assert "scan" not in list_operations(program)


def test_updating_the_carry_in_place_leaves_init_and_earlier_outputs_alone(wrap):
    def take_step(total, x):
        total += x
        return total, total

    init = np.zeros(3)
    assert_allclose(wrap(lambda init, xs: ag.scan(take_step, init, xs)[1])(init, XS), XS.cumsum(0))
    assert not init.any()


@pytest.mark.parametrize(
    ("step", "init", "keywords", "error", "message"),
    [
        (
            lambda c, x: ((c[0], x), None),
            (0.0, 0.0),
            {},
            ValueError,
            r"carry\[1\] .*\[\] to .*\[3\]",
        ),
        (
            lambda c, x: (c * x, None),
            np.ones(3, "f"),
            {},
            TypeError,
            r"carry from float32.*float64",
        ),
        (lambda c, x: (c + x, None), np.ones(3, int), {}, TypeError, r"carry from int64.*float64"),
        (lambda c, x: ((c, c), None), 0.0, {}, TypeError, r"structure \(\*, \*\), but init has \*"),
        (lambda c, x: c, 0.0, {}, TypeError, r"pair \(carry, y\)"),
        (lambda c, x: (c, x), 0.0, {"length": 4}, ValueError, r"length is 4, len\(xs\) is 5"),
        (lambda c, x: (c, x), 0.0, {"xs": (XS, XS.T)}, ValueError, r"len\(xs\[1\]\) is 3"),
        (lambda c, x: (c, x), 0.0, {"xs": 1.0}, ValueError, "first axis in xs"),
        (lambda c, x: (c, x), 0.0, {"xs": None}, ValueError, "xs or length"),
        (lambda c, x: (c, x), 0.0, {"xs": None, "length": -1}, ValueError, "at least 0"),
    ],
)
def test_errors_name_the_argument(step, init, keywords, error, message, wrap):
    with pytest.raises(error, match=message):
        wrap(lambda xs: ag.scan(step, init, **{"xs": xs} | keywords))(XS)


@pytest.mark.parametrize("size", [2, 3, 4, 7, 40])
def test_a_batch_of_loops_for_each_native_form(size, backend):
    def solve(rates, start):
        def take_step(state, x):
            mixed = ag.stack([state[1] * x, ag.where(state[0] > 0, state[0], -1.0)]) * rates
            return (mixed + state.max() * state[::-1]).tanh(), ag.log1p(state @ state)

        return ag.scan(take_step, start, XS[:, 0])[1]

    def compute_total(rates, starts):
        ys = ag.vmap(solve, (None, 0))(rates, starts)
        return (ys * ys.T[:, ::-1].T).sum()

    args = RNG.normal(size=2), RNG.normal(size=(size, 2))
    for function in ag.grad(compute_total), ag.hessian(compute_total), ag.grad(compute_total, 1):
        assert_allclose(ag.compile(function)(*args), function(*args), 1e-9, 1e-12)
