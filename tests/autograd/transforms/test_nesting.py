"""Random nests of transforms, against PyTorch with Python loops in place of `vmap` and `scan`.

Each wrapper turns a function of a state `x` and a closed-over `w` into another such function.
"""

from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd as ag


def scan_with_torch(step, carry, xs, reverse=False):
    ys = []
    for x in reversed(xs) if reverse else xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, torch.stack(ys[::-1] if reverse else ys)


OURS = SimpleNamespace(
    array=np.array,
    sin=ag.sin,
    where=ag.where,
    softmax=ag.softmax,
    grad=ag.grad,
    jvp=ag.jvp,
    jacobian=ag.jacobian,
    vmap=ag.vmap,
    scan=ag.scan,
    compile=ag.compile,
)
TORCH = SimpleNamespace(
    array=lambda x: torch.tensor(x, dtype=torch.float64),
    sin=torch.sin,
    where=torch.where,
    softmax=lambda x: x.softmax(-1),
    grad=torch.func.grad,
    jvp=torch.func.jvp,
    jacobian=torch.func.jacrev,
    vmap=lambda f: lambda xs: torch.stack([f(x) for x in xs]),
    scan=scan_with_torch,
    compile=lambda f: f,
)
ROWS = [[0.3, -0.5], [0.8, 0.4], [-0.6, 0.7]]
BASES = {
    "elementwise": lambda lib: lambda x, w: lib.sin(x * w[0]) * x[1] + w[1],
    "product": lambda lib: lambda x, w: lib.softmax(x @ w) * (w @ x),
    "selection": lambda lib: (
        lambda x, w: lib.where(x > 0, x * x, lib.sin(w[0] * x)) / (2 + w[1] ** 2)
    ),
}


def wrap_in_scan(lib, f, reverse):
    def run(x, w):
        carry, ys = lib.scan(lambda c, r: (lib.sin(f(c + r, w)), c * r), x, w, reverse=reverse)
        return carry + ys[0] * ys[1]

    return run


WRAPPERS = {
    "grad x": lambda lib, f: lambda x, w: lib.grad(lambda x: lib.sin(f(x, w)).sum())(x),
    "grad w": lambda lib, f: lambda x, w: lib.grad(lambda w: lib.sin(f(x, w)).sum())(w)[0],
    "jvp": lambda lib, f: lambda x, w: lib.jvp(f, (x, w), (w[0], lib.array(ROWS[:2])))[1],
    "jacobian": lambda lib, f: lambda x, w: lib.jacobian(lambda x: f(x, w))(x) @ x,
    "vmap x": lambda lib, f: lambda x, w: lib.vmap(lambda x: f(x, w))(x * lib.array(ROWS)).mean(0),
    "vmap w": lambda lib, f: lambda x, w: lib.vmap(lambda r: f(x, w + r))(lib.array(ROWS)).mean(0),
    "scan": lambda lib, f: wrap_in_scan(lib, f, reverse=False),
    "reverse scan": lambda lib, f: wrap_in_scan(lib, f, reverse=True),
    "compile": lambda lib, f: lib.compile(f),
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(BASES)),
    st.lists(st.sampled_from(sorted(WRAPPERS)), min_size=2, max_size=3),
    st.booleans(),
)
def test_a_random_nest_agrees_with_pytorch(base, wrappers, is_compiled):
    results = []
    for lib in OURS, TORCH:
        function = BASES[base](lib)
        for name in wrappers + ["compile"] * is_compiled:
            function = WRAPPERS[name](lib, function)
        results.append(function(lib.array([0.7, -0.2]), lib.array([[0.5, -0.9], [0.1, 0.6]])))
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-12)
