"""Sample calls of every differentiable operation, each with its equivalent in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

import autograd as ag
from autograd.ops import elementwise, indexing, linalg, shapes

# Domains: each maps standard normal samples to inputs on which an operation is defined.
UNRESTRICTED = np.asarray


def POSITIVE(x):
    return abs(x) + 0.5


def UNIT_INTERVAL(x):
    return 0.9 * np.tanh(x)


def INVERTIBLE(x):
    return x + 4 * np.eye(x.shape[-1]) if x.ndim > 1 and x.shape[-1] == x.shape[-2] else x


def WITH_ZEROS(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 5 < 2, 0.0, x)


@dataclass
class Case:
    """`function` takes nodes, arrays or tracers, and `reference` takes PyTorch's tensors."""

    function: Callable
    reference: Callable
    shapes: tuple
    domain: Callable = UNRESTRICTED

    def make_inputs(self, dtype="float64", seed=0, shapes=None):
        rng = np.random.default_rng(seed)
        samples = [np.asarray(rng.normal(size=shape)) for shape in shapes or self.shapes]
        return [np.asarray(self.domain(x), dtype) for x in samples]


def make_case(f, *shapes, domain=UNRESTRICTED):
    """Return a case whose function `f` is valid in both libraries."""
    return Case(f, f, shapes, domain)


def make_named_case(name, *shapes, domain=UNRESTRICTED, **options):
    """Return a case for the function `name` of both libraries. `options` have NumPy's names."""
    torch_keywords = {"axis": "dim", "keepdims": "keepdim", "ddof": "correction"}
    torch_options = {torch_keywords[key]: value for key, value in options.items()}
    torch_name = {"max": "amax", "min": "amin"}.get(name, name)
    return Case(
        lambda *xs: getattr(ag, name)(*xs, **options),
        lambda *xs: getattr(torch, torch_name)(*xs, **torch_options),
        shapes,
        domain,
    )


def make_reduction_cases(name, **options):
    return [
        make_named_case(name, (2, 3, 4), axis=(0, 1, 2), **options),
        make_named_case(name, (2, 3, 4), axis=-2, **options),
        make_named_case(name, (2, 3, 4), axis=(-1, 0), keepdims=True, **options),
    ]


def make_einsum_case(subscripts, *shapes):
    return Case(
        lambda *xs: ag.einsum(subscripts, *xs), lambda *xs: torch.einsum(subscripts, *xs), shapes
    )


def make_dot_general_case(subscripts, contracting_axes, batch_axes, *shapes):
    params = {"contracting_axes": contracting_axes, "batch_axes": batch_axes}
    return Case(
        lambda *xs: linalg.dot_general(*xs, **params),
        lambda *xs: torch.einsum(subscripts, *xs),
        shapes,
    )


def scatter_parts(a, b):
    parts = [
        indexing.SparseGradient(a, (np.array([2, 2, -4]),)),
        indexing.SparseGradient(b, (slice(1, 3),)),
    ]
    return indexing.scatter(parts, (4, 2))


def scatter_parts_in_torch(a, b):
    return a.new_zeros(4, 2).index_add(0, torch.tensor([2, 2, 0]), a) + F.pad(b, (0, 0, 1, 1))


UNARY_SHAPES, BINARY_SHAPES, TERNARY_SHAPES = ((2, 3),), ((2, 1, 3), (4, 3)), ((2, 3), (3,), (2, 1))
SMOOTH_NAMES = "exp expm1 sin cos arctan sinh cosh tanh sigmoid"

# The first case of each operation must accept floats, and any shapes that broadcast.
ELEMENTWISE = {
    "add": [
        make_case(lambda a, b: a + b, *BINARY_SHAPES),
        make_case(lambda x: 2 + x + x, *UNARY_SHAPES),
    ],
    "sub": [
        make_case(lambda a, b: a - b, *BINARY_SHAPES),
        make_case(lambda x: 2 - x, *UNARY_SHAPES),
    ],
    "mul": [
        make_case(lambda a, b: a * b, *BINARY_SHAPES),
        make_case(lambda x: x * x * 3, *UNARY_SHAPES),
    ],
    "div": [
        make_case(lambda a, b: a / b, *BINARY_SHAPES, domain=POSITIVE),
        make_case(lambda x: 3 / x, *UNARY_SHAPES, domain=POSITIVE),
    ],
    "pow": [
        make_case(lambda a, b: a**b, *BINARY_SHAPES, domain=POSITIVE),
        make_case(lambda x: 2**x, *UNARY_SHAPES),
        *[make_case(lambda x, n=n: x**n, *UNARY_SHAPES) for n in (0, 1, 2, 3, 4, 5)],
        *[
            make_case(lambda x, n=n: x**n, *UNARY_SHAPES, domain=POSITIVE)
            for n in (0.5, 1.5, -1, -2.5)
        ],
    ],
    "neg": [make_case(lambda x: -x, *UNARY_SHAPES)],
    **{
        name: [make_named_case(name, *UNARY_SHAPES)]
        for name in [*SMOOTH_NAMES.split(), "relu", "abs", "sign", "floor"]
    },
    **{
        name: [make_named_case(name, *UNARY_SHAPES, domain=POSITIVE)]
        for name in ("log", "log1p", "sqrt")
    },
    **{
        name: [make_named_case(name, *UNARY_SHAPES, domain=UNIT_INTERVAL)]
        for name in ("tan", "arcsin", "arccos")
    },
    **{name: [make_named_case(name, *BINARY_SHAPES)] for name in ("arctan2", "maximum", "minimum")},
    "log2": [Case(np.log2, torch.log2, UNARY_SHAPES, POSITIVE)],
    "log10": [Case(np.log10, torch.log10, UNARY_SHAPES, POSITIVE)],
    "arctanh": [Case(np.arctanh, torch.arctanh, UNARY_SHAPES, UNIT_INTERVAL)],
    "hypot": [Case(np.hypot, torch.hypot, BINARY_SHAPES)],
    "logaddexp": [Case(np.logaddexp, torch.logaddexp, BINARY_SHAPES)],
    "softplus": [Case(ag.softplus, F.softplus, UNARY_SHAPES)],
    "normal_cdf": [Case(ag.normal_cdf, torch.special.ndtr, UNARY_SHAPES)],
    "leaky_relu": [
        Case(ag.leaky_relu, lambda x, slope: torch.where(x > 0, x, slope * x), BINARY_SHAPES),
        Case(ag.leaky_relu, F.leaky_relu, UNARY_SHAPES),
    ],
    "clip": [
        Case(ag.clip, lambda *xs: torch.clip(*torch.broadcast_tensors(*xs)), TERNARY_SHAPES),
        make_case(lambda x: x.clip(-0.5, 0.5), *UNARY_SHAPES),
        make_case(lambda x: x.clip(max=0.2), *UNARY_SHAPES),
    ],
    "where": [
        Case(
            lambda a, b: ag.where(a > b, a * a, b),
            lambda a, b: (a * a).where(a > b, b),
            BINARY_SHAPES,
        )
    ],
    "gate": [Case(lambda x: elementwise.apply_mask(x, x > 0), lambda x: x * (x > 0), UNARY_SHAPES)],
    "identity": [Case(shapes.identity, torch.clone, UNARY_SHAPES)],
}

MASK = np.array([[True, False, True], [False, False, True], [True, True, False]])
KEYS = [
    1,
    (-1, 2),
    (0, 1, 2),
    (slice(None, None, 2), None, ..., slice(1, 3)),
    [2, 2, -1, 0],
    np.array([[0, 1], [1, 1]]),
    ([0, 0, 2], slice(None), [1, 1, 3]),
    MASK,
    (slice(None), MASK[0]),
    True,
    slice(0, 0),
]
MATMUL_SHAPES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3, 4)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((2, 1, 2, 3), (4, 3, 2)),
    ((2, 0), (0, 3)),
]

TABLE = ELEMENTWISE | {
    **{name: make_reduction_cases(name) for name in ("sum", "mean", "max", "min", "logsumexp")},
    **{
        name: [*make_reduction_cases(name, ddof=0), make_named_case(name, (5,), ddof=1)]
        for name in ("var", "std")
    },
    "prod": [
        make_named_case("prod", (2, 3)),
        make_named_case("prod", (2, 3, 5), axis=-1, keepdims=True),
        make_named_case("prod", (3, 4), axis=1, domain=WITH_ZEROS),
        Case(lambda x: x.prod((0, 2)), lambda x: x.prod(2).prod(0), ((2, 3, 2),)),
    ],
    "norm": [
        Case(ag.norm, torch.linalg.norm, UNARY_SHAPES),
        *[
            Case(
                lambda x, ord=ord, axis=axis: ag.norm(x, ord, axis),
                lambda x, ord=ord, axis=axis: torch.linalg.norm(x, ord, axis),
                ((3, 4),),
            )
            for ord, axis in [(2, 0), (1, 1), (3, 1), (np.inf, -1), (1, None), (-np.inf, None)]
        ],
    ],
    **{
        name: [make_named_case(name, (2, 3, 4), axis=axis) for axis in (0, -1)]
        for name in ("softmax", "log_softmax", "cumsum")
    },
    "matmul": [make_case(lambda a, b: a @ b, *pair) for pair in MATMUL_SHAPES],
    "affine": [Case(linalg.affine, F.linear, ((4, 3), (2, 3), (2,)))],
    "dot": [
        Case(
            lambda a, b: ag.dot(
                [shapes.to_weak_scalar(a), shapes.to_weak_scalar(b), 2],
                [shapes.to_weak_scalar(b)] * 3,
            ),
            lambda a, b: a * b + b * b + 2 * b,
            ((), ()),
        )
    ],
    "dot_general": [
        make_dot_general_case("bik,bkj->bij", ((2,), (1,)), ((0,), (0,)), (2, 3, 4), (2, 4, 2)),
        make_dot_general_case(
            "kbil,jlbk->bij", ((3, 0), (1, 3)), ((1,), (2,)), (2, 3, 2, 4), (2, 4, 3, 2)
        ),
        make_dot_general_case("hki,kjl->hijl", ((1,), (0,)), ((), ()), (2, 3, 2), (3, 2, 2)),
        make_dot_general_case("i,j->ij", ((), ()), ((), ()), (2,), (3,)),
        make_dot_general_case("i,i->", ((0,), (0,)), ((), ()), (3,), (3,)),
    ],
    "einsum": [
        make_einsum_case("ij,jk->ik", (2, 3), (3, 4)),
        make_einsum_case("ji,kj", (3, 2), (4, 3)),
        make_einsum_case("ii->i", (3, 3)),
        make_einsum_case("iij,j->", (3, 3, 2), (2,)),
        make_einsum_case("ij,k->i", (2, 3), (4,)),
        make_einsum_case("...ij,...j->...i", (2, 1, 3, 2), (4, 2)),
        make_einsum_case("ij,ij->j", (1, 3), (2, 3)),
        make_einsum_case("i,ij,j", (2,), (2, 3), (3,)),
        make_einsum_case(",i->i", (), (3,)),
    ],
    "inv": [Case(ag.inv, torch.linalg.inv, ((2, 3, 3),), INVERTIBLE)],
    "solve": [
        Case(ag.solve, torch.linalg.solve, pair, INVERTIBLE)
        for pair in [((3, 3), (3,)), ((2, 3, 3), (3, 2)), ((3, 3), (2, 3, 1)), ((2, 3, 3), (3,))]
    ],
    "slogdet": [
        Case(lambda a: ag.slogdet(a)[1], lambda a: a.slogdet()[1], (shape,), INVERTIBLE)
        for shape in [(3, 3), (2, 3, 3)]
    ],
    "index": [
        *[make_case(lambda x, key=key: x[key], (3, 3, 4)) for key in KEYS],
        make_case(lambda x: x[2] + x[0] * x[1], (3,)),
        Case(lambda x: x[::-1], lambda x: x.flip(0), UNARY_SHAPES),
    ],
    "scatter": [Case(scatter_parts, scatter_parts_in_torch, ((3, 2), (2, 2)))],
    "reshape": [
        make_case(lambda x: x.reshape(3, -1), (2, 3, 2)),
        make_case(lambda x: x.squeeze(), (1, 3, 1)),
        Case(lambda x: x.expand_dims((0, -1)), lambda x: x[None, ..., None], UNARY_SHAPES),
    ],
    "transpose": [
        make_case(lambda x: x.T, *UNARY_SHAPES),
        make_case(lambda x: x.swapaxes(0, -1), (2, 3, 4)),
        Case(lambda x: x.transpose(1, -1, 0), lambda x: x.permute(1, -1, 0), ((2, 3, 4),)),
    ],
    "broadcast_to": [make_case(lambda x: x.broadcast_to((2, 3, 4)), (3, 1))],
    "concatenate": [
        Case(lambda *xs: ag.concatenate(xs, -1), lambda *xs: torch.cat(xs, -1), ((2, 3), (2, 1))),
        Case(lambda x: ag.concatenate([x, x[:0], x]), lambda x: torch.cat([x, x]), UNARY_SHAPES),
    ],
    "stack": [
        Case(lambda *xs: ag.stack(xs, 1), lambda *xs: torch.stack(xs, 1), ((2, 3), (2, 3))),
        Case(lambda *xs: ag.stack(xs), lambda *xs: torch.stack(xs), ((), (), ())),
    ],
    "astype": [Case(lambda x: x.astype("float64"), lambda x: x.double(), UNARY_SHAPES)],
    "to_number": [Case(shapes.to_weak_scalar, torch.clone, ((),))],
}

CASES = {f"{name}-{i}": case for name, cases in TABLE.items() for i, case in enumerate(cases)}
