"""Seeded random array programs, with padded widths, mixed types, views and special values."""

import random

import numpy as np

import autograd as ag

LENGTHS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
SPECIAL = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan]
UNARY = [ag.tanh, ag.relu, ag.sigmoid, ag.softplus, ag.abs, ag.sin, ag.arctan, ag.normal_cdf]
UNARY += [lambda x: -x, lambda x: x**2, lambda x: 0.5 * x + 1, lambda x: ag.clip(x, -1, 2)]
UNARY += [lambda x: ag.exp(-abs(x)), lambda x: ag.log1p(abs(x)), lambda x: ag.sqrt(x * x + 1)]
UNARY += [lambda x: ag.astype(x, "float32"), lambda x: ag.astype(x, "float64")]
BINARY = [np.add, np.subtract, np.multiply, np.maximum, np.minimum]
BINARY += [lambda a, b: a / (b * b + 1), lambda a, b: ag.where(a > 0.123, b, a)]


def _key(rng, shape):
    def entry(n):
        start, step = rng.randrange(n), rng.choice([1, 1, 2, -1])
        return rng.choice([slice(None), slice(start, None, step), start - n, slice(0, start + 1)])

    key = [entry(n) for n in shape[: rng.randint(0, len(shape))]]
    key.insert(
        rng.randint(0, len(key)), rng.choice([None, ...]) if len(key) == len(shape) else None
    )
    return tuple(key)


def _step(rng, x):
    """A function of one or two arrays that may suit `x`."""
    axis, keepdims = rng.randrange(max(x.ndim, 1)), rng.random() < 0.5
    axes = tuple(a for a in range(x.ndim) if rng.random() < 0.6)
    reduce = rng.choice([ag.sum, ag.sum, ag.mean, ag.max, ag.min, ag.logsumexp])
    order, key = rng.sample(range(x.ndim), x.ndim), _key(rng, x.shape)
    rows = (
        np.array([rng.randrange(-len(x), len(x)) for _ in range(rng.randint(1, 5))])
        if x.ndim
        else 0
    )
    unary, binary = rng.choice(UNARY), rng.choice(BINARY)
    choices = [
        (4, lambda a, b: unary(a)),
        (10, binary),
        (3, lambda a, b: reduce(a, axes, keepdims=keepdims)),
        (1, lambda a, b: ag.softmax(a, axis)),
        (2, lambda a, b: a.transpose(order)),
        (2, lambda a, b: a[key]),
        (1, lambda a, b: a[rows]),
        (1, lambda a, b: a.reshape(x.shape[::-1])),
        (1, lambda a, b: ag.cumsum(a, axis)),
        (2, lambda a, b: ag.concatenate([a, b], axis)),
        (2, lambda a, b: ag.stack([a, b], axis)),
        (6, lambda a, b: a @ b),
        (4, lambda a, b: a @ b.T),
        (4, lambda a, b: ag.relu(a.T @ b) + 1),
    ]
    return rng.choices([f for _, f in choices], [weight for weight, _ in choices])[0]


def random_program(seed):
    """`(f, arrays)`, where `f(*arrays)` gives some intermediate results and a gradient for each."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    lengths = rng.sample(LENGTHS, 3)
    dtypes = rng.choice([["float32"], ["float64"], ["float32", "float64"]])
    arrays = []
    for _ in range(rng.randint(2, 4)):
        shape = rng.choices(lengths, k=rng.choice([0, 1, 2, 2, 2, 2, 3]))
        array = np.array(numbers.normal(size=shape), rng.choice(dtypes))
        if seed % 3 == 0:
            array.flat[rng.randrange(array.size)] = rng.choice(SPECIAL)
        arrays.append(array)

    samples, steps = [ag.Tensor(np.ones_like(x)) for x in arrays], []
    while len(steps) < 8:
        first, second = (int(len(samples) * rng.random() ** 0.7) for _ in range(2))
        step = _step(rng, samples[first])
        try:
            result = step(samples[first], samples[second])
        except ValueError, IndexError:  # The shapes are incompatible.
            continue
        if result.size < 5000:
            samples.append(result)
            steps.append((step, first, second))
    shown = [len(samples) - 1, len(samples) - 2, rng.randrange(len(samples))]
    weights = [numbers.normal(size=samples[i].shape).astype(samples[i].dtype) for i in shown]

    def forward(*values):
        values = list(values)
        for step, first, second in steps:
            values.append(step(values[first], values[second]))
        return tuple(values[i] for i in shown)

    def f(*values):
        with np.errstate(all="ignore"):
            results, pullback = ag.vjp(forward, *values)
            return *results, *pullback(tuple(weights))

    is_single = any(sample.dtype == np.float32 for sample in samples)
    return f, arrays, 2e-4 if is_single else 1e-10


def assert_close(ours, theirs, tolerance):
    for mine, other in zip(ours, theirs, strict=True):
        assert np.shape(mine) == np.shape(other)
        assert not np.ndim(mine) or mine.dtype == other.dtype
        finite = np.abs(other)[np.isfinite(other)] if np.ndim(other) else [abs(other)]
        scale = max(1.0, np.nan_to_num(np.max(finite, initial=0), posinf=0))
        np.testing.assert_allclose(mine, other, tolerance, tolerance * scale)
