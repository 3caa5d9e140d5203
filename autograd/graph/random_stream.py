"""`RandomStream`: the state of a layer's counter-based random number generator."""

import copy
import secrets
from collections.abc import Sequence
from typing import Self

import numpy as np
lazy from numpy.random import BitGenerator, Generator, SeedSequence

from autograd.core.arrays import DType, Numeric, Shape
from autograd.core.stored_names import Picklable
from autograd.graph.value import Value
from autograd.ops.random import uniform

type Seed = int | np.integer | Sequence[int] | SeedSequence | BitGenerator | Generator | None


class RandomStream(Picklable):
    """A source of uniform numbers in [0, 1). Its state is two untracked leaves.

    Args:
        seed: Anything that `np.random.default_rng` accepts. If None, the key is random.
    """

    is_seeded = True  # For pickles that do not record it.

    def __init__(self, seed: Seed = None) -> None:
        self.key = Value(secrets.randbits(32), requires_grad=False)
        self.count = Value(0, requires_grad=False)
        self.is_seeded = False
        if seed is not None:
            self.reseed(seed)

    def reseed(self, seed: Seed) -> None:
        """Derive a new key from `seed`."""
        self.key.data = np.random.default_rng(seed).integers(2**32 - 1)
        self.is_seeded = True

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Copy a seeded stream. An unseeded one gets a new key, so the copies are independent."""
        duplicate = memo[id(self)] = copy.copy(self)
        duplicate.key, duplicate.count = copy.deepcopy((self.key, self.count), memo)
        if not self.is_seeded:
            duplicate.key.data = secrets.randbits(32)
        return duplicate

    def uniform(self, shape: Shape, dtype: DType) -> Numeric:
        """Return the next array of uniform numbers, with this `shape` and `dtype`."""
        self.count.data += 1.0
        return uniform(self.key.data, self.count.data, shape=shape, dtype=dtype)
