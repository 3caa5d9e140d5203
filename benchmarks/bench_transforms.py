"""Compiled `scan` and `vmap` against jitted JAX, and scalar tracing against CasADi, in float64.

Both sides run the same source. The ODE rows differentiate an RK4 solution with respect to its
parameters, with the state as a length-2 array or as a tuple of two scalars. chainrule takes and
returns NumPy arrays. JAX has its arguments on the device and dispatches synchronously. Its calls
run with and without loop unrolling, its Jacobians in both modes, and the fastest counts.

A compile time runs from the Python function to its first result. Each sample comes from a new
process, so that no cache holds the function. Both sides first compile a different function there,
which excludes imports and the initialisation of LLVM.

`python -m benchmarks.bench_transforms GROUP...` runs some of the `GROUPS`.
"""

import gc
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import casadi
import jax
import jax.numpy as jnp
import numpy as np

import autograd as ag
from benchmarks.casadi_functions import build_casadi_function
from benchmarks.harness import Row, assert_close, compare_speed, print_groups

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # Faster for short calls.

UNROLL_FACTORS = (1, 4)
COMPILE_SAMPLE_COUNT = 3
STEP_SIZE = 0.02
INITIAL_STATE = (1.0, 0.5)
BATCH_SIZE = 512


class Ode(NamedTuple):
    name: str
    derivative: Callable  # (array namespace, x, y, parameters) -> (dx/dt, dy/dt)
    parameters: tuple[float, ...]
    step_count: int

    def __str__(self):
        return f"{self.name}, {self.step_count:,} RK4 steps"


def compute_population_rates(xp, prey, predators, p):
    return p[0] * prey - p[1] * prey * predators, p[2] * prey * predators - p[3] * predators


def compute_pendulum_rates(xp, angle, velocity, p):
    return velocity, -p[0] * xp.sin(angle) - p[1] * velocity


LOTKA_VOLTERRA = Ode("Lotka-Volterra", compute_population_rates, (1.5, 1.0, 0.8, 1.2), 300)
PENDULUM = Ode("pendulum", compute_pendulum_rates, (9.81, 0.1), 1000)


def solve_with_array_state(xp, scan, ode, p):
    def derivative(state):
        return xp.stack(ode.derivative(xp, state[0], state[1], p))

    def step(state, _):
        k1 = derivative(state)
        k2 = derivative(state + STEP_SIZE / 2 * k1)
        k3 = derivative(state + STEP_SIZE / 2 * k2)
        k4 = derivative(state + STEP_SIZE * k3)
        state = state + STEP_SIZE / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, state

    return scan(step, np.array(INITIAL_STATE), length=ode.step_count)[1]


def solve_with_tuple_state(xp, scan, ode, p):
    def step(state, _):
        x, y = state
        dx1, dy1 = ode.derivative(xp, x, y, p)
        dx2, dy2 = ode.derivative(xp, x + STEP_SIZE / 2 * dx1, y + STEP_SIZE / 2 * dy1, p)
        dx3, dy3 = ode.derivative(xp, x + STEP_SIZE / 2 * dx2, y + STEP_SIZE / 2 * dy2, p)
        dx4, dy4 = ode.derivative(xp, x + STEP_SIZE * dx3, y + STEP_SIZE * dy3, p)
        x = x + STEP_SIZE / 6 * (dx1 + 2 * dx2 + 2 * dx3 + dx4)
        y = y + STEP_SIZE / 6 * (dy1 + 2 * dy2 + 2 * dy3 + dy4)
        return (x, y), (x, y)

    return xp.stack(scan(step, INITIAL_STATE, length=ode.step_count)[1], 1)


SOLVERS = {"array state": solve_with_array_state, "tuple state": solve_with_tuple_state}


def make_ode_loss(solve, ode):
    """Return the mean squared error between the trajectory `solve(p)` and fixed observations."""
    observations = np.random.default_rng(0).uniform(0, 2, (ode.step_count, 2))
    return lambda p: ((solve(p) - observations) ** 2).mean()


def bind_chainrule(solver, ode):
    return partial(solver, ag, ag.scan, ode)


def bind_jax(solver, ode, unroll=1):
    return partial(solver, jnp, partial(jax.lax.scan, unroll=unroll), ode)


def compile_chainrule(function, *args):
    return partial(ag.compile(function, *args), *args)


def compile_jax(function, *args):
    jitted, device_args = jax.jit(function), jax.device_put(args)

    def call():
        result = jitted(*device_args)
        # The method has less overhead than the function, which traverses a pytree.
        return jax.block_until_ready(result) if type(result) is list else result.block_until_ready()

    return call


def build_ode_gradient(solver, ode):
    loss = make_ode_loss(bind_chainrule(solver, ode), ode)
    return compile_chainrule(ag.grad(loss), np.array(ode.parameters))


def build_jax_ode_gradient(solver, ode, unroll=1):
    loss = make_ode_loss(bind_jax(solver, ode, unroll), ode)
    return compile_jax(jax.grad(loss), np.array(ode.parameters))


def time_first_results(builders, warmup_case, case):
    """Return (seconds, result) for each builder's first call on `case`. Run in a new process."""
    samples = []
    for build in builders:
        build(warmup_case)()
        gc.collect()
        gc.freeze()  # Otherwise a full collection traverses the other side's modules too.
        start = time.perf_counter()
        result = build(case)()
        samples.append((time.perf_counter() - start, jax.device_get(result)))
    return samples


def compare_compile_time(label, build, peer_name, build_peer, warmup_case, case, target):
    durations = []
    for _ in range(COMPILE_SAMPLE_COUNT):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            future = pool.submit(time_first_results, (build, build_peer), warmup_case, case)
            (duration, result), (peer_duration, peer_result) = future.result()
        assert_close(result, peer_result, 1e-7, f"{label}: chainrule and {peer_name} disagree")
        durations.append((duration, peer_duration))
    duration, peer_duration = map(statistics.median, zip(*durations, strict=True))
    return Row(label, duration, peer_name, peer_duration, target)


def measure_ode_compilation():
    for state_name, solver in SOLVERS.items():
        yield compare_compile_time(
            f"Gradient, compiling: {LOTKA_VOLTERRA}, {state_name}",
            partial(build_ode_gradient, solver),
            "JAX",
            partial(build_jax_ode_gradient, solver),
            warmup_case=PENDULUM,
            case=LOTKA_VOLTERRA,
            target=2,
        )


def format_jax_name(name, unroll):
    return name if unroll == 1 else f"{name}, unrolled"


def measure_ode_gradients():
    for ode in LOTKA_VOLTERRA, PENDULUM:
        for state_name, solver in SOLVERS.items():
            peers = {
                format_jax_name("JAX", unroll): build_jax_ode_gradient(solver, ode, unroll)
                for unroll in UNROLL_FACTORS
            }
            label = f"Gradient, a call: {ode}, {state_name}"
            yield compare_speed(
                label, build_ode_gradient(solver, ode), peers, target=2, round_count=3
            )


def measure_ode_jacobians():
    for ode in LOTKA_VOLTERRA, PENDULUM:
        parameters = np.array(ode.parameters)
        for state_name, solver in SOLVERS.items():
            workload = compile_chainrule(ag.jacobian(bind_chainrule(solver, ode)), parameters)
            peers = {
                format_jax_name(f"JAX {jacobian.__name__}", unroll): compile_jax(
                    jacobian(bind_jax(solver, ode, unroll)), parameters
                )
                for jacobian in (jax.jacfwd, jax.jacrev)
                for unroll in UNROLL_FACTORS
            }
            label = f"Jacobian, a call: {ode}, {state_name}"
            yield compare_speed(label, workload, peers, target=2, round_count=3)


def compute_sample_loss(xp, layers, x, y):
    for weight, bias in layers[:-1]:
        x = xp.tanh(x @ weight + bias)
    weight, bias = layers[-1]
    return ((x @ weight + bias - y) ** 2).sum()


def measure_per_sample_gradients():
    rng = np.random.default_rng(0)
    for sizes in (8, 16, 16, 1), (32, 64, 64, 10):
        layers = [
            (rng.normal(size=(nin, nout)) / nin**0.5, rng.normal(size=nout))
            for nin, nout in pairwise(sizes)
        ]
        X, y = rng.normal(size=(BATCH_SIZE, sizes[0])), rng.normal(size=(BATCH_SIZE, sizes[-1]))
        gradients = ag.vmap(ag.grad(partial(compute_sample_loss, ag)), (None, 0, 0))
        jax_gradients = jax.vmap(jax.grad(partial(compute_sample_loss, jnp)), (None, 0, 0))
        yield compare_speed(
            f"Per-sample gradients: {'-'.join(map(str, sizes))}, {BATCH_SIZE} rows",
            compile_chainrule(gradients, layers, X, y),
            {"JAX": compile_jax(jax_gradients, layers, X, y)},
            target=2,
            round_count=3,
        )


SCALAR_PARAMETERS = np.random.default_rng(0).uniform(-1, 1, 100)


def compute_scalar_recurrence(sin, operation_count, p):
    x, total = p[0], p[1]
    for index in range(operation_count // 5):  # Five operations per iteration, excluding indexing.
        x = sin(p[index % 100] * x + p[index % 97])
        total = total + x * x
    return total


def build_scalar_program(with_gradient, operation_count):
    function = partial(compute_scalar_recurrence, ag.sin, operation_count)
    if with_gradient:
        function = ag.value_and_grad(function)
    return compile_chainrule(function, SCALAR_PARAMETERS)


def build_casadi_program(with_gradient, operation_count):
    function = partial(compute_scalar_recurrence, casadi.sin, operation_count)
    return build_casadi_function(function, SCALAR_PARAMETERS, with_gradient)


def measure_scalar_compilation(operation_count=50_000):
    for outputs, with_gradient in ("value", False), ("value and gradient", True):
        yield compare_compile_time(
            f"Compiling {operation_count:,} scalar operations on p[i]: {outputs}",
            partial(build_scalar_program, with_gradient),
            "CasADi",
            partial(build_casadi_program, with_gradient),
            warmup_case=operation_count // 10,
            case=operation_count,
            target=1,
        )


GROUPS = {
    "compile": measure_ode_compilation,
    "gradient": measure_ode_gradients,
    "jacobian": measure_ode_jacobians,
    "per_sample": measure_per_sample_gradients,
    "scalar": measure_scalar_compilation,
}


def measure_rows():
    for measure_group in GROUPS.values():
        yield from measure_group()


if __name__ == "__main__":
    print_groups(GROUPS, sys.argv[1:])
