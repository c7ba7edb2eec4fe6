"""The layout for attention kernels that take padded rows."""

from typing import NamedTuple

import numpy as np

from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.tokenization.batches import compute_padded_indices, compute_row_starts, compute_token_mask

PADDING_LOGIT = -1e4  # vanishes in softmax, yet fits float16


class PaddedLayout(NamedTuple):
    padded_indices: Tensor  # [B, L], into the packed tokens
    packed_indices: Tensor  # [T], into the padded tokens as [B * L]
    mask: Tensor  # [B, 1, 1, L], added to the scores


def plan_padded_attention(lengths: np.ndarray, padded_length: int) -> PaddedLayout:
    is_token = compute_token_mask(lengths, padded_length)
    return PaddedLayout(
        compute_padded_indices(compute_row_starts(lengths), lengths, padded_length),
        np.flatnonzero(is_token),
        np.where(is_token, 0, PADDING_LOGIT).astype(np.float32)[:, None, None],
    )
