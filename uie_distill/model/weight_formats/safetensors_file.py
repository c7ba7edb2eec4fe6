"""model.safetensors: an 8-byte header size, a JSON header, then raw tensors.

The safetensors library's NumPy loader rejects bfloat16, and its `deserialize` holds the file in memory twice.
"""

import json
import math
from typing import BinaryIO

import numpy as np

from uie_distill.model.weight_formats.arrays import BFLOAT16, read_array

_FLOAT_TYPES: dict[str, np.dtype] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": BFLOAT16,
}
_INDEX_TYPES = ("I64", "I32", "BOOL")  # of buffers such as position_ids


def read_safetensors(file: BinaryIO) -> dict[str, np.ndarray]:
    prefix = file.read(9)
    if not prefix.endswith(b"{"):
        raise ValueError("it does not start with a safetensors header")
    header_size = int.from_bytes(prefix[:8], "little")
    file.seek(8)
    header = json.loads(read_array(file, np.dtype(np.uint8), header_size).tobytes())
    header.pop("__metadata__", None)
    arrays = {}
    for name, entry in header.items():
        if entry["dtype"] in _INDEX_TYPES:
            continue
        if entry["dtype"] not in _FLOAT_TYPES:
            raise NotImplementedError(f"{name} has the type {entry['dtype']}")
        dtype, element_count = _FLOAT_TYPES[entry["dtype"]], math.prod(entry["shape"])
        start, end = entry["data_offsets"]
        if end - start != element_count * dtype.itemsize:
            raise ValueError(f"{name} has {end - start:,} bytes for the shape {entry['shape']}")
        file.seek(8 + header_size + start)
        arrays[name] = read_array(file, dtype, element_count).reshape(entry["shape"])
    return arrays
