"""A program is never silently stale, and a failure changes nothing."""

import itertools
import math
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.special

import autograd as ag
import nn
from autograd import Tensor, Value


def test_closed_over_nodes_numbers_and_arrays_are_live(backend):
    w, b, scale, offsets = Tensor([1.0, 2.0]), Value(3.0), 2.0, np.array([0.0, 1.0])
    program = ag.compile(lambda x: (w * x).sum() * scale + b.data + offsets, 1.0)
    assert program(1.0).tolist() == [9, 10]
    w.data, b.data, scale, offsets[:] = [10, 20], 0, 100.0, 50
    assert program(2).tolist() == [6050, 6050]


def test_gradients_accumulate_and_clear_as_they_do_eagerly(backend):
    w, v = Tensor([1.0, 2.0]), Value(3.0)
    accumulate = ag.compile(lambda: ((w * w).sum() * v).backward())
    assert not w.has_grad and not v.has_grad
    assert accumulate() is None
    accumulate()
    assert (w.grad.tolist(), v.grad) == ([12, 24], 10)
    ag.compile(nn.SGD([w, v], lr=1).zero_grad)()
    accumulate()
    assert (w.grad.tolist(), v.grad) == ([6, 12], 5)


def test_updates_may_swap_and_transpose(backend):
    a, b = Tensor([[1.0, 2.0], [3.0, 4.0]]), Tensor(np.eye(2))

    def f():
        old = a.data
        a.data, b.data = b.data + a.data.T, a.data
        return old

    program = ag.compile(f)
    assert program().tolist() == [[1, 2], [3, 4]]
    assert program().tolist() == [[2, 3], [2, 5]]
    assert (a.data.tolist(), b.data.tolist()) == ([[3, 4], [6, 9]], [[2, 3], [2, 5]])


def test_a_whole_training_step_follows_the_optimisers_state(backend):
    X, y = nn.datasets.moons(16)
    runs = []
    for compiled in (True, False):
        model = nn.Sequential(nn.Linear(2, 5, seed=0), nn.Dropout(seed=1), nn.Linear(5, 2, seed=2))
        optimizer = nn.Adam(model.parameters(), lr=0.1)

        def step(X, y, model=model, optimizer=optimizer):
            loss = nn.cross_entropy(model(X), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.data

        run = ag.compile(step, X, y) if compiled else step
        losses = [float(run(X, y)), float(step(X, y))]
        optimizer.lr = 0.5
        runs.append([*losses, float(run(X, y)), float(run(X, 1 - y)), *model[0].bias.data])
    np.testing.assert_allclose(*runs, rtol=1e-10)


def test_node_arguments_receive_their_updates(backend):
    program = ag.compile(lambda x: (x * x).sum().backward(), Tensor([0.0, 0.0]))
    x = Tensor([1.0, 2.0])
    program(x)
    assert x.grad.tolist() == [2, 4]
    with pytest.raises(TypeError, match="also reaches"):
        ag.compile(lambda a, b: (a * b).sum().backward(), Tensor([0.0]), Tensor([0.0]))(
            *[Tensor([1.0])] * 2
        )


def test_results_belong_to_the_caller(backend):
    w = Tensor([1.0, 2.0])

    def f(x):
        w.data += x
        return w, x, x

    program, x = ag.compile(f, np.zeros(2)), np.ones(2)
    first = program(x)
    for result in first:
        result *= 10
    assert x.tolist() == [1, 1]
    assert program(x)[0].tolist() == [3, 4]
    assert [result.tolist() for result in first] == [[20, 30], [10, 10], [10, 10]]


def test_arguments_may_have_any_array_like_type(backend):
    program = ag.compile(
        lambda d, k: {"y": d["x"] @ d["x"].T * k}, {"x": np.eye(2, 3, dtype=int)}, 1
    )
    x = np.arange(6.0).reshape(2, 3) / 2
    for given in (
        x,
        x.tolist(),
        np.asfortranarray(x),
        x.astype(">f4"),
        Tensor(x, requires_grad=False),
    ):
        np.testing.assert_array_equal(program({"x": given}, np.float32(0.5))["y"], x @ x.T / 2)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((np.ones(4),), ValueError, r"\(4,\).*\(3,\).*compile it again"),
        ((1.0,), ValueError, "compile it again"),
        ((), TypeError, "laid out"),
        ((np.ones(3), 1), TypeError, "laid out"),
        ((["a", "b", "c"],), TypeError, "real numbers"),
        ((np.ones(3) * 1j,), TypeError, "real numbers"),
        ((Tensor(np.ones(3)),), TypeError, r"tracked.*\.data"),
    ],
)
def test_invalid_arguments(args, error, message):
    with pytest.raises(error, match=message):
        ag.compile(ag.sum, np.ones(3))(*args)


COUNTER, RNG = itertools.count(), np.random.default_rng(0)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x > 0 else -x, "branch.*where"),
        (lambda x: max(x, 0), "branch.*maximum"),
        (lambda x: float(x.data), "Python number"),
        (lambda x: x.item(), "Python number"),
        (lambda x: math.exp(x.data), "Python number"),
        (lambda x: f"{x:.2f}", "Python number"),
        (lambda x: np.array(x.data), "NumPy array"),
        (lambda x: ag.stack([x, x])[ag.stack([x, x]) > 0], "mask.*where"),
        (lambda x: x * next(COUNTER), "iterator `COUNTER`"),
        (lambda x: x + RNG.normal(size=3), "np.random.normal"),
    ],
)
def test_untraceable_code_is_refused_and_changes_nothing(f, message):
    w = Value(2.0)

    def spoiling():
        w.data += 1
        (w * w).backward()
        return f(w * 1)

    with pytest.raises(TypeError, match=message):
        ag.compile(spoiling)
    assert (w.data, w.has_grad) == (2.0, False)


def test_a_leaked_tracer_is_refused():
    def raise_with_result(x):
        raise RuntimeError(Value(1.0) * x)

    with pytest.raises(RuntimeError) as raised:
        ag.compile(raise_with_result, 1.0)
    kept = raised.value.args
    for use in (lambda v: v + 1, lambda v: v.tanh(), Value.item, pickle.dumps, bool):
        with pytest.raises(TypeError, match="leaked"):
            use(kept[0])
    with pytest.raises(TypeError, match="leaked"):
        ag.compile(lambda x: x * kept[0], 1.0)


@pytest.mark.parametrize("bad", [3, -4, 0.5, 1e18, -1e300, np.nan, np.inf])
def test_an_invalid_index_is_an_error_that_changes_nothing(bad, backend):
    table = Tensor(np.arange(6.0).reshape(3, 2))

    def f(rows):
        table[rows].sum().backward()
        table.data -= table.grad

    program = ag.compile(f, np.array([0, 1]))
    with pytest.raises(IndexError):
        program([0, bad])
    assert not table.has_grad
    program([-1, 2])
    assert table.data.tolist() == [[0, 1], [2, 3], [2, 3]]


def test_an_invalid_label_raises_the_eager_error(backend):
    program = ag.compile(nn.cross_entropy, np.zeros((2, 3)), np.array([0, 1]))
    with pytest.raises(ValueError, match="3 is not a class"):
        program(np.zeros((2, 3)), [0, 3])


def test_operations_with_no_native_lowering_run_through_numpy(backend):
    erf = ag.primitive(
        "erf",
        scipy.special.erf,
        lambda g, out, x: g * 2 * scipy.special.exp10(-x * x / math.log(10)) / math.sqrt(math.pi),
    )
    f = ag.value_and_grad(lambda a: ag.solve(a, erf(a[0] * 2)).sum())
    program, a = ag.compile(f, np.eye(2)), np.array([[0.3, 0.1], [0.2, 0.9]])
    for ours, theirs in zip(program(a), f(a), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        program(np.zeros((2, 2)))


def test_a_primitive_whose_shape_changes_is_refused():
    positives = ag.primitive("positives", lambda x: x[x > 0], None)
    with pytest.raises(ValueError, match="shape cannot depend"):
        ag.compile(positives, np.ones(3))([1, -1, -1])


def test_a_program_can_be_called_while_tracing():
    w = Value(2.0)
    inner = ag.compile(lambda x: x * w, 1.0)
    outer = ag.compile(lambda x: inner(x + 1) + 1, 1.0)
    w.data = 10
    assert outer(2.0) == 31


def test_threads_may_share_a_program():
    program, wrong = ag.compile(lambda x: (x @ x).sum(), np.ones((40, 40))), []

    def work(k):
        wrong.extend(k for _ in range(300) if program(np.full((40, 40), k)) != 40**3 * k * k)

    threads = [threading.Thread(target=work, args=(k,)) for k in (1.0, 2.0, 3.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_too_long_a_trace_is_refused(monkeypatch):
    monkeypatch.setattr("autograd.tracing.graph_trace.MAX_INSTRUCTIONS", 100)
    with pytest.raises(ValueError, match="use tensors"):
        ag.compile(lambda x: sum(x * i for i in range(100)), 1.0)


def test_dead_and_repeated_instructions_are_removed_and_the_rest_is_fused():
    def f(x):
        ag.sin(x)
        return (ag.exp(x) + ag.exp(x)).sum()

    text = str(ag.compile(f, np.ones(5)))
    assert "sin" not in text and text.count("exp(") == 1 and "(1 kernel)" in text


def test_a_system_that_forbids_generated_code_runs_through_numpy():
    code = """
import ctypes, sys, numpy as np, autograd as ag, nn
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1  # Linux's policy, for this process alone.
if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
    sys.exit(77)
x = np.linspace(-1, 1, 100_000)
assert np.array_equal(ag.tanh(x), np.tanh(x)) and ag.compile(ag.grad(ag.exp), 1.0)(0.0) == 1
assert not nn.fit(nn.MLP(1, [1]), x[:9], x[:9], loss=nn.mse_loss, epochs=1).compiled
"""
    status = subprocess.run([sys.executable, "-c", code], timeout=60).returncode
    if status == 77:
        pytest.skip("this system has no such policy")
    assert status == 0


def test_a_child_forked_while_another_thread_runs_a_program_can_run_it():
    code = """
import os, signal, threading, autograd as ag
parent_id, entered, released = os.getpid(), threading.Event(), threading.Event()
def block_in_parent(x):
    if x == 1 and os.getpid() == parent_id:
        entered.set()
        released.wait()
    return 2 * x
program = ag.compile(ag.primitive("block_in_parent", block_in_parent, None), 0.0)
threading.Thread(target=program, args=(1.0,)).start()
entered.wait()
if os.fork() == 0:
    signal.alarm(20)
    os._exit(program(3.0) != 6)
released.set()
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True, timeout=60)
