"""The derivative transforms in float64, against the faster of PyTorch's two eager interfaces.

Both sides take and return NumPy arrays, as a call from SciPy would, and the gradient rows
first run for 0.2 s, so that the eager JIT compiles its kernels. The PyTorch interfaces are
`torch.autograd`, vectorised where it can be, and `torch.func`. The row reads sum 10,000 single
rows of a tensor and run `backward`; the time should scale with the rows read, not with
the tensor's size.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.autograd import functional

import autograd
from autograd import Tensor
from benchmarks.harness import Row, Workload, compare_speed, measure_interleaved, warm_up


def rosenbrock(x):
    return (100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2).sum()


def apply_two_layers(weight, x):
    return (weight @ (weight @ x).tanh()).tanh()


def wrap_numpy_output(workload: Workload) -> Workload:
    def convert(x):
        return tuple(map(convert, x)) if isinstance(x, tuple) else x.detach().numpy()

    return lambda: convert(workload())


def measure_gradient(size: int, target: float) -> Row:
    x = np.random.default_rng(0).uniform(-1, 1, size)

    def run_torch_autograd():
        leaf = torch.from_numpy(x).requires_grad_()
        value = rosenbrock(leaf)
        return value, *torch.autograd.grad(value, leaf)

    torch_value_and_grad = torch.func.grad_and_value(rosenbrock)
    peers = {
        "torch.autograd": wrap_numpy_output(run_torch_autograd),
        "torch.func": wrap_numpy_output(lambda: torch_value_and_grad(torch.from_numpy(x))[::-1]),
    }
    workload = warm_up(partial(autograd.value_and_grad(rosenbrock), x))
    return compare_speed(f"value_and_grad, Rosenbrock of {size:,}", workload, peers, target=target)


def measure_transforms(size: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    weight, (x, v) = rng.normal(size=(size, size)) / size**0.5, rng.normal(size=(2, size))
    f, torch_f = (
        partial(apply_two_layers, weight),
        partial(apply_two_layers, torch.from_numpy(weight)),
    )
    torch_x, torch_v = torch.from_numpy(x), torch.from_numpy(v)

    def compare_transform(
        label: str, workload: Workload, torch_autograd: Workload, torch_func: Workload
    ) -> Row:
        peers = {
            "torch.autograd": wrap_numpy_output(torch_autograd),
            "torch.func": wrap_numpy_output(torch_func),
        }
        return compare_speed(f"{label} of {size}", workload, peers, round_count=3)

    yield compare_transform(
        "vjp, two layers",
        lambda: autograd.vjp(f, x)[1](v)[0],
        lambda: functional.vjp(torch_f, torch_x, torch_v)[1],
        lambda: torch.func.vjp(torch_f, torch_x)[1](torch_v)[0],
    )
    yield compare_transform(
        "jvp, two layers",
        lambda: autograd.jvp(f, (x,), (v,)),
        lambda: functional.jvp(torch_f, torch_x, torch_v),
        lambda: torch.func.jvp(torch_f, (torch_x,), (torch_v,)),
    )
    yield compare_transform(
        "jacobian, two layers",
        lambda: autograd.jacobian(f)(x),
        lambda: functional.jacobian(torch_f, torch_x, vectorize=True),
        lambda: torch.func.jacrev(torch_f)(torch_x),
    )
    yield compare_transform(
        "hessian, Rosenbrock",
        lambda: autograd.hessian(rosenbrock)(x),
        lambda: functional.hessian(rosenbrock, torch_x, vectorize=True),
        lambda: torch.func.hessian(rosenbrock)(torch_x),
    )
    yield compare_transform(
        "Hessian-vector product, Rosenbrock",
        lambda: autograd.jvp(autograd.grad(rosenbrock), (x,), (v,))[1],
        lambda: functional.vhp(rosenbrock, torch_x, torch_v)[1],
        lambda: torch.func.jvp(torch.func.grad(rosenbrock), (torch_x,), (torch_v,))[1],
    )


def read_rows(table: Tensor, row_count: int) -> None:
    table.grad = None
    sum(table[i] for i in range(row_count)).sum().backward()


def measure_row_reads() -> Iterator[Row]:
    small, large = (Tensor(np.ones((size, 16))) for size in (10_000, 100_000))
    workloads = {
        "Read 1,000 rows of 100,000, then backward": partial(read_rows, large, 1_000),
        "Read 10,000 rows of 100,000, then backward": partial(read_rows, large, 10_000),
        "Read 10,000 rows of 10,000, then backward": partial(read_rows, small, 10_000),
    }
    for label, seconds in measure_interleaved(workloads, 3).items():
        yield Row(label, seconds)


def measure_rows() -> Iterator[Row]:
    yield measure_gradient(10, target=2)
    yield measure_gradient(1_000, target=2)
    yield measure_gradient(1_000_000, target=1)
    yield from measure_row_reads()
    yield from measure_transforms(5)
    yield from measure_transforms(200)
