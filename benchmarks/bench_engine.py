"""Scalar graphs against micrograd, and tensor operations against PyTorch eager.

The moons rows build the hinge loss of a 2-16-16-1 ReLU network on 100 points and run `backward`,
with the garbage collector on and each run freeing the last one's graph. Memory is tracemalloc's
peak. Import time is what a new interpreter takes for `import autograd` once NumPy is loaded.
Each tensor row is one operation in float64, forward and backward from a fixed cotangent,
after a warm-up of 0.2 s for the eager JIT.
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import micrograd.engine
import micrograd.nn
import numpy as np
import torch

import autograd
import nn.scalar
from autograd import Tensor, Value
from benchmarks.harness import Row, Workload, compare_speed, measure_peak_megabytes, warm_up

SIZES = [2, 16, 16, 1]


def make_hinge_step(value_class: type, model, weights) -> Workload:
    X, classes = nn.datasets.moons(100, seed=0)
    points, signs = X.tolist(), (2.0 * classes - 1).tolist()

    def step() -> tuple[float, list[float]]:
        for weight in weights:
            weight.grad = 0
        scores = [model([value_class(x) for x in point]) for point in points]
        loss = sum((1 + -y * s).relu() for y, s in zip(signs, scores, strict=True)) * 0.01
        loss.backward()
        return loss.data, [weight.grad for weight in weights]

    return step


def make_operator_step(value_class: type) -> Workload:
    rng = np.random.default_rng(0)
    layers = [
        [[value_class(w) for w in row] for row in rng.uniform(-1, 1, (nout, nin + 1)).tolist()]
        for nin, nout in pairwise(SIZES)
    ]

    def model(x):
        for layer in layers:
            x = [sum((w * xi for w, xi in zip(row, x, strict=False)), row[-1]) for row in layer]
            x = x if layer is layers[-1] else [z.relu() for z in x]
        return x[0]

    return make_hinge_step(
        value_class, model, [w for layer in layers for row in layer for w in row]
    )


def make_module_step(value_class: type, mlp_class: type) -> Workload:
    model = mlp_class(SIZES[0], SIZES[1:])
    weights = model.parameters()
    for weight, initial_value in zip(
        weights, np.random.default_rng(0).uniform(-1, 1, 337), strict=True
    ):
        weight.data = float(initial_value)
    return make_hinge_step(value_class, model, weights)


def measure_import_seconds() -> float:
    code = "import numpy, time; t = time.perf_counter(); import autograd; "
    command = [sys.executable, "-c", code + "print(time.perf_counter() - t)"]
    # The first run fills the bytecode cache, as installation would.
    with tempfile.TemporaryDirectory() as cache_directory:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache_directory}
        durations = [float(subprocess.check_output(command, env=env)) for _ in range(6)]
    return statistics.median(durations[1:])


def differentiate_formula(value_class: type) -> tuple[float, float]:
    a, b = value_class(-4.0), value_class(2.0)
    c = (a * b + b**3 - a).relu() / (b + 1)
    c.backward()
    return a.grad, b.grad


def measure_scalar_graphs() -> Iterator[Row]:
    peer_class = micrograd.engine.Value
    operator_step, peer = make_operator_step(Value), make_operator_step(peer_class)
    yield compare_speed("Moons loss, bare operators", operator_step, {"micrograd": peer}, target=5)
    yield Row(
        "Moons loss, memory",
        measure_peak_megabytes(operator_step),
        "micrograd",
        measure_peak_megabytes(peer),
        3,
        "MB",
    )
    peers = {"micrograd": make_module_step(peer_class, micrograd.nn.MLP)}
    yield compare_speed(
        "Moons loss, nn.scalar.MLP", make_module_step(Value, nn.scalar.MLP), peers, target=30
    )
    peers = {"micrograd": partial(differentiate_formula, peer_class)}
    yield compare_speed(
        "A formula of seven operations", partial(differentiate_formula, Value), peers
    )
    yield Row("import autograd, after NumPy", measure_import_seconds(), target=0.03)


# Each takes the library, then two square matrices.
TENSOR_OPERATIONS = {
    "a * b": lambda library, a, b: a * b,
    "a + row": lambda library, a, b: a + b[0],
    "a @ b": lambda library, a, b: a @ b,
    "relu": lambda library, a, b: a.relu(),
    "tanh": lambda library, a, b: a.tanh(),
    "sigmoid": lambda library, a, b: a.sigmoid(),
    "maximum": lambda library, a, b: library.maximum(a, b),
    "mean(0)": lambda library, a, b: a.mean(0),
    "softmax": lambda library, a, b: a.softmax(-1),
    "concatenate": lambda library, a, b: library.concatenate([a, b]),
}


def compare_tensor_operation(name: str, size: int) -> Row:
    rng = np.random.default_rng(0)
    f, arrays = TENSOR_OPERATIONS[name], rng.normal(size=(2, size, size))
    chainrule_leaves = [Tensor(x) for x in arrays]
    torch_leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
    cotangent = rng.normal(size=f(autograd, *chainrule_leaves).shape)

    def run(library, leaves, cotangent):
        leaves[0].grad = leaves[1].grad = None
        f(library, *leaves).backward(cotangent)
        return leaves[0].grad

    peers = {"PyTorch": partial(run, torch, torch_leaves, torch.tensor(cotangent))}
    return compare_speed(
        f"{name}, {size}×{size}",
        warm_up(partial(run, autograd, chainrule_leaves, cotangent)),
        peers,
        round_count=3,
    )


def measure_rows() -> Iterator[Row]:
    # Otherwise each full collection also traverses the objects of PyTorch's modules.
    gc.freeze()
    yield from measure_scalar_graphs()
    for size in (8, 500):
        for name in TENSOR_OPERATIONS:
            yield compare_tensor_operation(name, size)
