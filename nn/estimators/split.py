"""The validation split of `early_stopping`, which persists across warm starts."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable

type Indices = NDArray[np.intp]
type RowKeys = NDArray[np.uint64]

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def compute_row_keys(X: Array) -> RowKeys:
    """Return a hash of each row's values. Equal rows get distinct keys, in order of occurrence."""
    keys = np.zeros(len(X), np.uint64)
    for column in X.T:
        keys = (keys ^ column.view(f"u{X.itemsize}")) * _ODD_MULTIPLIER
        keys ^= keys >> np.uint64(29)
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    occurrences = np.arange(len(X)) - np.searchsorted(sorted_keys, sorted_keys)
    keys[order] += occurrences.astype(np.uint64) * _ODD_MULTIPLIER
    return keys


@dataclass(frozen=True)
class ValidationSplit(Picklable):
    """The rows that earlier calls of `fit` trained on and held out, identified by their values."""

    initial_rng: np.random.RandomState
    training_keys: RowKeys
    validation_keys: RowKeys

    @classmethod
    def create_empty(cls, rng: np.random.RandomState) -> Self:
        """Return a split with no rows assigned, which will sample from a copy of `rng`."""
        return cls(copy.deepcopy(rng), np.empty(0, np.uint64), np.empty(0, np.uint64))

    def assign_rows(
        self, X: Array, fraction: float, strata: Array | None
    ) -> tuple[Indices, Indices, Self]:
        """Return the training indices, the validation indices, and the split that includes `X`.

        Args:
            X: The rows to assign. Those seen before keep their assignment.
            fraction: The fraction of new rows to validate on.
            strata: Labels to stratify by, or None.
        """
        keys = compute_row_keys(X)
        is_held_out = np.isin(keys, self.validation_keys)
        is_trained = np.isin(keys, self.training_keys) & ~is_held_out
        new_rows = np.flatnonzero(~(is_held_out | is_trained))
        # With the same generator state, rescaled or augmented rows get the same assignment too.
        rng = copy.deepcopy(self.initial_rng)
        if len(new_rows) == len(X):
            training, validation = train_test_split(
                new_rows, test_size=fraction, random_state=rng, stratify=strata
            )
        else:  # There may be too few new rows to stratify, or to put one in each set.
            validation_count = round(len(new_rows) * fraction)
            validation, training = np.split(rng.permutation(new_rows), [validation_count])
        extended = replace(
            self,
            training_keys=np.concatenate([self.training_keys, keys[training]]),
            validation_keys=np.concatenate([self.validation_keys, keys[validation]]),
        )
        training = np.concatenate([_sort_like(self.training_keys, keys, is_trained), training])
        return training, np.concatenate([np.flatnonzero(is_held_out), validation]), extended


def _sort_like(stored_keys: RowKeys, keys: RowKeys, mask: NDArray[np.bool_]) -> Indices:
    """Return the indices in `mask`, in the order of `stored_keys`, which is shuffled."""
    rows = np.flatnonzero(mask)
    _, stored_indices, indices = np.intersect1d(stored_keys, keys[rows], return_indices=True)
    return rows[indices[np.argsort(stored_indices)]]
