"""The shapes of a training batch: exact, or rounded up to a few static ones that a GPU can capture as graphs."""

import math
from dataclasses import dataclass

import numpy as np

from uie_distill.tokenization.batches import PackedRows

_MIN_TOKEN_STEP = 128
_MIN_STATIC_LENGTH = 64


def _round_up_to_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def pad_array(array: np.ndarray, size: int) -> np.ndarray:
    """Append zeros to `array` along axis 0."""
    padded = np.zeros((size, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


@dataclass(frozen=True)
class Padding:
    static_batch_size: int = 0  # 0 keeps every shape exact
    max_group_cells: int = 1 << 21  # in one padded score tensor [B, L, L] of a loss; the default fits a CPU's cache

    def get_capacity(self, count: int, min_static_capacity: int) -> int:
        """Return the size of an axis for `count` items. It is never 0, on which some of Paddle's kernels fail."""
        if not self.static_batch_size:
            return max(count, 1)
        return _round_up_to_power_of_two(max(count, min_static_capacity))

    def get_padded_length(self, lengths: np.ndarray) -> int:
        return self.get_capacity(int(lengths.max()), _MIN_STATIC_LENGTH)

    def pad_rows(self, rows: PackedRows) -> PackedRows:
        """Append rows of token 0, so that the row count is fixed and the token count is one of eight for each doubling."""
        if not self.static_batch_size:
            return rows
        # With a quarter more rows, no padding row is longer than the static length of the others.
        padding_row_count = self.static_batch_size * 5 // 4 + 4 - len(rows.lengths)
        min_token_count = len(rows.ids) + padding_row_count
        step = max(_round_up_to_power_of_two(min_token_count) // 16, _MIN_TOKEN_STEP)
        token_count = math.ceil(min_token_count / step) * step
        quotient, remainder = divmod(token_count - len(rows.ids), padding_row_count)
        padding_lengths = quotient + (np.arange(padding_row_count) < remainder)
        return PackedRows(pad_array(rows.ids, token_count), np.concatenate([rows.lengths, padding_lengths]))
