"""Matches an optimiser's parameters with those of a saved state, which holds no names.

Values identify the parameters once the weights are loaded. Before that, only their order of
creation is known, which is enough to detect a different order but not to correct it.
"""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from autograd import Node
from autograd.core.arrays import Array, as_real_array

IDENTITY_KEYS = ("parameter_checksums", "parameter_ranks")


def rank_by_creation(parameters: Sequence[Node]) -> list[int]:
    """Return for each parameter how many of the others were created before it."""
    ranks = {
        number: rank for rank, number in enumerate(sorted(p.sequence_number for p in parameters))
    }
    return [ranks[parameter.sequence_number] for parameter in parameters]


@np.errstate(over="ignore")
def identify_parameters(parameters: Sequence[Node]) -> dict[str, Array]:
    """Return each parameter's checksum and creation rank, under `IDENTITY_KEYS`."""
    # In float32, so that the checksums survive loading the weights into a model of either dtype.
    checksums = [zlib.crc32(np.asarray(p.data, "<f4", order="C").data) for p in parameters]
    columns = checksums, rank_by_creation(parameters)
    return {key: np.array(x, np.int64) for key, x in zip(IDENTITY_KEYS, columns, strict=True)}


def match_keys[Key: (str, tuple[int, ...])](
    saved: Sequence[Key], current: Sequence[Key]
) -> list[int]:
    """Pair both sequences in sorted order, and return the saved index for each current one."""
    saved_order = sorted(range(len(saved)), key=saved.__getitem__)
    current_order = sorted(range(len(current)), key=current.__getitem__)
    return [index for _, index in sorted(zip(current_order, saved_order, strict=True))]


def match_parameters(parameters: Sequence[Node], state: Mapping[str, object]) -> Sequence[int]:
    """Return the index that each of `parameters` has in `state`."""
    saved = [as_real_array(state.get(key, ())) for key in IDENTITY_KEYS]
    if any(column.shape != (len(parameters),) for column in saved):
        return range(len(parameters))  # An older state, or a mismatch that is reported later.
    saved_checksums, saved_ranks = (column.tolist() for column in saved)
    checksums, ranks = (column.tolist() for column in identify_parameters(parameters).values())
    if sorted(checksums) == sorted(saved_checksums):
        # Equal values, such as biases that are still 0, are distinguished by rank.
        saved_keys: list[tuple[int, ...]] = list(zip(saved_checksums, saved_ranks, strict=True))
        return match_keys(saved_keys, list(zip(checksums, ranks, strict=True)))
    if ranks != saved_ranks:
        raise ValueError(
            "this optimiser lists its parameters in another order than the saved one did: pass "
            "them in the same order, or first load the model's weights that were saved with it"
        )
    return range(len(parameters))
