"""What the readers share."""

import os
from typing import BinaryIO

import numpy as np

BFLOAT16 = np.dtype("<u2")  # NumPy lacks the type; Paddle also stores its bits as uint16


def convert_to_float32(array: np.ndarray) -> np.ndarray:
    if array.dtype == BFLOAT16:  # the upper half of a float32
        bits = array.astype(np.uint32)
        bits <<= 16
        return bits.view(np.float32)
    return array.astype(np.float32, copy=False)


def read_array(file: BinaryIO, dtype: np.dtype, element_count: int) -> np.ndarray:
    """Read a flat array at the file's position. The size is checked first, so a corrupt count allocates nothing."""
    file_size = os.fstat(file.fileno()).st_size
    end = file.tell() + element_count * dtype.itemsize
    if end > file_size:
        raise ValueError(f"it is truncated: it has {file_size:,} bytes, expected at least {end:,}")
    return np.fromfile(file, dtype, element_count)
