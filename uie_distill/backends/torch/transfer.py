"""Copying a tree of arrays to a GPU in one transfer."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch

from uie_distill.backends.array_trees import list_arrays, replace_arrays

_ALIGNMENT = 16  # bytes


def _list_offsets(arrays: Sequence[np.ndarray]) -> list[int]:
    """Return each array's offset in the buffer, and then the buffer's size."""
    return [0, *accumulate(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]


def pack_arrays(arrays: Sequence[np.ndarray], is_pinned: bool) -> torch.Tensor:
    """PyTorch does not reuse a pinned buffer before its transfer has finished, so the caller need not wait."""
    offsets = _list_offsets(arrays)
    buffer = torch.empty(offsets[-1], dtype=torch.uint8, pin_memory=is_pinned)
    memory = buffer.numpy()
    for array, offset in zip(arrays, offsets, strict=False):
        np.ndarray(array.shape, array.dtype, memory, offset)[...] = array
    return buffer


def unpack_arrays[T](tree: T, buffer: torch.Tensor) -> T:
    """Return `tree` with views of `buffer` in place of its arrays."""
    arrays = list_arrays(tree)
    tensors = []
    for array, offset in zip(arrays, _list_offsets(arrays), strict=False):
        dtype = getattr(torch, array.dtype.name)
        tensors.append(buffer[offset : offset + array.nbytes].view(dtype).view(array.shape))
    return replace_arrays(tree, tensors)
