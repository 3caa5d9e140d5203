"""Selects the rows of each training step."""

import numpy as np

from autograd.core.arrays import Array

# Short epochs are shuffled in blocks of about this many rows, to amortise NumPy's call overhead.
_ROWS_PER_BLOCK = 1 << 13


class BatchSampler:
    """Splits each epoch into batches.

    An epoch's permutation depends only on `key` and the epoch's index, so training can resume.

    Args:
        row_count: The number of rows in the data set.
        batch_size: The number of rows in a full batch.
        shuffle: Whether to permute the rows in each epoch.
        key: The seed of the permutations.
        min_batch_size: A final batch with fewer rows is merged into the previous one.

    Attributes:
        sizes: The number of rows in each batch of an epoch.
        fractions: Each batch's size as a fraction of the epoch.
        starts: Each batch's offset in the epoch, followed by `row_count`.
    """

    def __init__(
        self, row_count: int, batch_size: int, shuffle: bool, key: int, min_batch_size: int = 1
    ) -> None:
        batch_size = min(batch_size, row_count)
        full_batch_count, remainder = divmod(row_count, batch_size)
        sizes = [batch_size] * full_batch_count + [remainder] * (remainder > 0)
        if sizes[-1] < min_batch_size <= sizes[0]:
            sizes[-2:] = [sizes[-2] + sizes[-1]]
        self.row_count, self.sizes = row_count, np.array(sizes)
        self.fractions = self.sizes / row_count
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])
        self._shuffle = shuffle and len(sizes) > 1
        self.key = key % (1 << 53)  # The optimiser stores it in a float64.
        self._epochs_per_block = max(1, _ROWS_PER_BLOCK // row_count)
        self._cached_block_index = -1
        self._cached_block: Array = np.empty(0)

    def get_row_indices(self, first_epoch: int, epoch_count: int) -> Array:
        """Return the concatenated row indices of `epoch_count` epochs from `first_epoch`."""
        if not self._shuffle:
            return np.tile(np.arange(self.row_count), epoch_count)
        chunks = []
        while epoch_count:
            block_index, offset = divmod(first_epoch, self._epochs_per_block)
            chunks.append(chunk := self._get_block(block_index)[offset : offset + epoch_count])
            first_epoch, epoch_count = first_epoch + len(chunk), epoch_count - len(chunk)
        return np.concatenate(chunks, axis=None) if len(chunks) > 1 else chunks[0].reshape(-1)

    def _get_block(self, block_index: int) -> Array:
        """Return one permutation for each epoch of the block."""
        if block_index != self._cached_block_index:
            block = np.tile(np.arange(self.row_count), (self._epochs_per_block, 1))
            np.random.default_rng([self.key, block_index]).permuted(block, axis=1, out=block)
            self._cached_block_index, self._cached_block = block_index, block
        return self._cached_block
