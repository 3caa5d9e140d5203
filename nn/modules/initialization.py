"""Random initial weights."""

import math
from numbers import Real
from typing import Literal

import numpy as np

from autograd.core.arrays import Array
from nn.core.arguments import Seed

# The name of a scheme, or a standard deviation.
type Initializer = Literal["xavier", "he", "normal"] | float

MAX_WEIGHTS = 1 << 28  # For one layer: 2 GiB of float64.


def sample_normal_weights(row_count: int, column_count: int, seed: Seed) -> Array:
    """Return a standard normal matrix. Raise ValueError if it would exceed `MAX_WEIGHTS`."""
    if row_count * column_count > MAX_WEIGHTS:
        raise ValueError(
            f"{row_count:,} × {column_count:,} weights exceed the limit of {MAX_WEIGHTS:,} for "
            "one layer: reduce its size"
        )
    return np.random.default_rng(seed).standard_normal((row_count, column_count))


def compute_weight_std(init: Initializer, fan_in: int, fan_out: int) -> float:
    """Return the standard deviation that `init` specifies for a layer of these sizes."""
    schemes = {
        "xavier": math.sqrt(2 / (fan_in + fan_out)),
        "he": math.sqrt(2 / fan_in),
        "normal": 1.0,
    }
    if isinstance(init, str) and init in schemes:
        return schemes[init]
    if isinstance(init, Real) and 0 <= float(init) < math.inf:
        return float(init)
    raise ValueError(
        f"init must be 'xavier', 'he', 'normal' or a standard deviation, not {init!r:.60}"
    )
