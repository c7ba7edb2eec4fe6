"""Memory for the kernels: aligned arrays, on huge pages where Linux grants them."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from uie_distill.backends.paddle.cpu.onednn import FLOAT32

_CACHE_LINE_BYTES = 64
# Within the thresholds of `machine.keep_freed_memory`: 32 MB for one block, and 1 GB in all.
_HEAP_BLOCK_BYTES = 30 << 20
_HEAP_BLOCK_COUNT = 32


def allocate(shape: Sequence[int], dtype: np.dtype = FLOAT32) -> np.ndarray:
    """Return an uninitialized array that starts at a cache line, so that no vector load spans two."""
    buffer = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE_BYTES)


def request_huge_pages() -> None:
    """Mark the unused end of the heap for transparent huge pages, which spare the kernels most TLB misses.

    NumPy marks each array of 4 MB or more. After `keep_freed_memory` the mark outlasts the array, and serves the smaller
    ones that later take its address. The blocks are never written, so they use address space but no memory.
    """
    with suppress(MemoryError):  # under a limit on address space
        blocks = [np.empty(_HEAP_BLOCK_BYTES, np.uint8) for _ in range(_HEAP_BLOCK_COUNT)]
        del blocks
