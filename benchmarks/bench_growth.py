"""How time and memory scale with problem size.

Each figure is the cost at ten times the baseline size over the cost at the baseline, so 10 is
linear. Memory is tracemalloc's peak, excluding the input.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import autograd
import nn
from autograd import Tensor, Value
from benchmarks.harness import Row, Workload, measure_interleaved, measure_peak_megabytes
from nn.estimators import MLPClassifier

FEATURE_COUNT = 100


def make_chain(node_class: type, length: int) -> Workload:
    def workload() -> None:
        y = node_class(0.5)
        for _ in range(length):
            y = y * 0.5 + 1
        y.backward()

    return workload


def make_fan_in(count: int) -> Workload:
    return lambda: autograd.stack([Value(1.0) for _ in range(count)]).sum().backward()


def make_data(row_count: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(0).normal(size=(row_count, FEATURE_COUNT))
    return X, X[:, :3].argmax(1)


def make_fit(row_count: int, widths: list[int], compile: bool) -> Workload:
    model, (X, y) = nn.MLP(FEATURE_COUNT, [*widths, 3], seed=0), make_data(row_count)
    options = {"epochs": 2, "progress": False, "compile": compile}
    return partial(nn.fit, model, X, y, loss=nn.cross_entropy, **options)


def make_predict(row_count: int) -> Workload:
    return partial(nn.MLP(FEATURE_COUNT, [32, 3], seed=0).predict, make_data(row_count)[0])


def make_estimator_fit(row_count: int) -> Workload:
    return partial(MLPClassifier(tol=1e9, n_iter_no_change=1).fit, *make_data(row_count))


def make_round_trip(build: Callable[[int], nn.Module], size: int) -> Workload:
    model = build(size)

    def workload() -> None:
        with tempfile.TemporaryDirectory() as directory:
            nn.save(model, Path(directory, "model"))
            nn.load(model, Path(directory, "model"))

    return workload


def make_scalar_step(unit_count: int) -> Workload:
    model = nn.scalar.MLP(10, [unit_count, 1], seed=0)
    optimizer = nn.Adam(model.parameters())
    return lambda: (model([1.0] * 10).backward(), optimizer.step())


def make_compilation(length: int) -> Workload:
    def f(y: Value) -> Value:
        for _ in range(length):
            y = autograd.tanh(y * 0.5 + 1)
        return y

    return partial(autograd.compile, autograd.grad(f), 0.5)


# A description, the baseline size, and a function from the size to the workload.
CASES: list[tuple[str, int, Callable[[int], Workload]]] = [
    ("depth of a Value chain", 5000, partial(make_chain, Value)),
    ("depth of a Tensor chain", 1000, partial(make_chain, Tensor)),
    ("depth of a gradient, compiling", 1000, make_compilation),
    ("inputs of one stack", 2000, make_fan_in),
    ("rows, compiled fit", 20_000, lambda n: make_fit(n, [32], True)),
    ("rows, eager fit", 2000, lambda n: make_fit(n, [32], False)),
    ("rows, predict", 20_000, make_predict),
    ("rows, MLPClassifier.fit", 20_000, make_estimator_fit),
    ("hidden units, compiled fit", 200, lambda n: make_fit(2000, [n], True)),
    ("hidden units, eager fit", 200, lambda n: make_fit(1000, [n], False)),
    ("layers, compiled fit", 5, lambda n: make_fit(2000, [32] * n, True)),
    ("layers, eager fit", 5, lambda n: make_fit(320, [32] * n, False)),
    ("units of a scalar network, one step", 200, make_scalar_step),
    ("hidden units, save and load", 2000,
     partial(make_round_trip, lambda n: nn.MLP(FEATURE_COUNT, [n, 3]))),
    ("units of a scalar network, save and load", 100,
     partial(make_round_trip, lambda n: nn.scalar.MLP(10, [n, 1]))),
]  # fmt: skip


def measure_rows() -> Iterator[Row]:
    for description, size, build in CASES:
        baseline, scaled = build(size), build(10 * size)
        durations = measure_interleaved({"baseline": baseline, "scaled": scaled}, 3)
        memory_ratio = measure_peak_megabytes(scaled) / measure_peak_megabytes(baseline)
        label = description[0].upper() + description[1:]
        label += f": {size:,} to {10 * size:,} (memory {memory_ratio:.1f}×)"
        yield Row(label, durations["scaled"] / durations["baseline"], unit="×")
