"""`autograd.compile`, the first `fit` in a process, and compiled `fit` against our own eager loop.

Rosenbrock takes and returns NumPy arrays on both sides. The eager comparison times whole `fit`
calls of about 0.1 s on the eager side, so tracing is a large part of the compiled figure.
"""

import statistics
import subprocess
import sys

import jax
import numpy as np

import autograd as ag
from benchmarks.bench_fit import BATCHES_PER_EPOCH, CASES, calibrate_epoch_count, make_fit_function
from benchmarks.harness import Row, compare_speed


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


FIRST_FIT_SCRIPT = """
import time, numpy as np, nn
X, y = np.random.default_rng(0).normal(size=(1000, {0})), np.arange(1000) % {1}[-1]
def time_fit():
    start = time.perf_counter()
    nn.fit(nn.MLP({0}, {1}), X, y, loss=nn.cross_entropy, epochs=5, progress=False)
    return time.perf_counter() - start
print(time_fit() - time_fit())
"""


def measure_first_fit(nin, nouts):
    command = [sys.executable, "-c", FIRST_FIT_SCRIPT.format(nin, nouts)]
    overhead = statistics.median(float(subprocess.check_output(command)) for _ in range(3))
    name = "-".join(map(str, [nin, *nouts]))
    return Row(
        f"First fit in a process, extra: {name}, with a short last batch", overhead, target=0.3
    )


def compare_with_eager(case):
    compiled, eager = make_fit_function(case), make_fit_function(case, compile=False)
    epochs = calibrate_epoch_count(eager, 0.1)
    return compare_speed(
        f"fit: {case}",
        lambda: compiled(epochs)[0],
        {"our eager loop": lambda: eager(epochs)[0]},
        target=1,
        tolerance=1e-3,
        steps_per_call=epochs * BATCHES_PER_EPOCH,
        round_count=3,
    )


def measure_rows():
    for size in (10, 1000, 1_000_000):
        x = np.random.default_rng(0).uniform(-1, 1, size)
        program = ag.compile(ag.value_and_grad(rosenbrock), x)
        jitted = jax.jit(jax.value_and_grad(rosenbrock))
        yield compare_speed(
            f"Compiled Rosenbrock value and gradient, {size:,}",
            lambda program=program, x=x: program(x),
            {"JAX": lambda jitted=jitted, x=x: [np.asarray(result) for result in jitted(x)]},
        )
    for sizes in (2, [16, 16, 2]), (64, [64, 10]), (784, [256, 128, 10]):
        yield measure_first_fit(*sizes)
    for case_index in (0, 4, 12, 14, 18, 19):
        yield compare_with_eager(CASES[case_index])
