"""`vmap` of indexing with random keys equals a loop, in its values and its gradients."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd as ag
from autograd.ops.indexing import index

BATCH_SIZE = 2
# Equal sizes would hide a wrong order of axes from the shape checks.
TABLE_SHAPE = (3, 4, 5, 6)
INDEX_SHAPES = [(), (1,), (7,), (2, 1), (2, 7)]  # They broadcast with each other.


@dataclass
class Argument:
    """An entry of a key that is an argument of the mapped function."""

    indices: np.ndarray
    is_batched: bool


@st.composite
def generate_keys(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def generate_entry(axis_size):
        kinds = ["batched", "shared", "constant", "slice", "full slice", "integer", "mask"]
        kind = draw(st.sampled_from(kinds))
        if kind.endswith("slice"):
            return draw(st.slices(axis_size)) if kind == "slice" else slice(None)
        if kind == "integer":
            return int(rng.integers(-axis_size, axis_size))
        if kind == "mask":  # With one true element, so that it broadcasts with any index array.
            return np.arange(axis_size) == rng.integers(axis_size)
        shape = (BATCH_SIZE,) * (kind == "batched") + draw(st.sampled_from(INDEX_SHAPES))
        indices = np.asarray(rng.integers(-axis_size, axis_size, shape))
        return indices if kind == "constant" else Argument(indices, kind == "batched")

    ndim = len(TABLE_SHAPE)
    start, stop = sorted(draw(st.integers(0, ndim)) for _ in range(2))
    key = [generate_entry(size) for size in TABLE_SHAPE[:start]]
    if draw(st.booleans()):  # The ellipsis stands for axes `start:stop`, which may be none.
        key += [..., *map(generate_entry, TABLE_SHAPE[stop:])]
    else:
        key += map(generate_entry, TABLE_SHAPE[start:stop])
    for entry in draw(st.lists(st.sampled_from([None, None, True]), max_size=2)):
        key.insert(draw(st.integers(0, len(key))), entry)
    return key


def check_key(key, is_table_batched, transform=lambda function: function):
    arguments = [entry for entry in key if isinstance(entry, Argument)]
    is_table_batched |= not any(argument.is_batched for argument in arguments)
    rng = np.random.default_rng(0)
    table = rng.normal(size=(BATCH_SIZE,) * is_table_batched + TABLE_SHAPE)
    args = [table, *[argument.indices for argument in arguments]]
    flags = [is_table_batched, *[argument.is_batched for argument in arguments]]
    in_axes = tuple(0 if is_batched else None for is_batched in flags)

    def fill_key(indices):
        remaining = iter(indices)
        return tuple(next(remaining) if isinstance(entry, Argument) else entry for entry in key)

    # The reference uses NumPy alone.
    results, gradients = [], np.zeros((BATCH_SIZE, *TABLE_SHAPE))
    for row in range(BATCH_SIZE):
        example, *indices = [x[row] if flag else x for x, flag in zip(args, flags, strict=True)]
        results.append(example[fill_key(indices)])
        np.add.at(gradients[row], fill_key(indices), np.cos(results[-1]))

    def select(table, *indices):
        return index(table, fill_key(indices))

    def compute_all(*args):
        mapped = ag.vmap(select, in_axes)
        return (
            mapped(*args),
            ag.grad(lambda *args: ag.sum(ag.sin(mapped(*args))))(*args),
            ag.vmap(ag.grad(lambda *args: ag.sum(ag.sin(select(*args)))), in_axes)(*args),
        )

    expected = np.stack(results), gradients if is_table_batched else gradients.sum(0), gradients
    for actual, reference in zip(transform(compute_all)(*args), expected, strict=True):
        assert_allclose(actual, reference, 1e-9, 1e-12, strict=True)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(generate_keys(), st.booleans())
def test_random_keys(key, is_table_batched):
    check_key(key, is_table_batched)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(generate_keys(), st.booleans())
def test_random_keys_compiled(key, is_table_batched):
    check_key(key, is_table_batched, ag.compile)


@pytest.mark.parametrize("is_table_batched", [False, True])
def test_every_key_of_three_entries(is_table_batched):
    batched = Argument(np.array([[0, 2, 2], [1, -1, 0]]), is_batched=True)
    entries = [batched, np.array([[1], [0]]), 1, slice(1, None), None, ...]
    for key in itertools.product(entries, repeat=3):
        if sum(entry is ... for entry in key) <= 1:
            check_key(key, is_table_batched)
