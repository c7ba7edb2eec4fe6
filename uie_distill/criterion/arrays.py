"""A caller's lists, arrays and tensors as NumPy arrays."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from uie_distill.criterion.tensor_ops import Tensor, find_tensor_ops

type ArrayLike = Tensor | np.ndarray | Sequence[ArrayLike] | float


class RaggedArray(NamedTuple):
    """Lists of any lengths, one for each sample or each (sample, class), concatenated."""

    items: np.ndarray  # [sum(item_counts), *item_shape]
    item_counts: np.ndarray  # [B] or [B * C]


def convert_to_array(value: ArrayLike, name: str) -> np.ndarray | None:
    """Return `value` as a numeric array on the host, or None if its rows differ in length."""
    ops = find_tensor_ops(value)
    if ops is not None:
        if ops.is_traced(value):
            raise ValueError(
                f"{name} has no values while to_static traces the function, and indices are read on the host. "
                "Call the criterion outside the traced function, or use Criterion(label_format='multi_hot')."
            )
        return ops.to_numpy(value)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):  # ragged rows, or a list of tensors that NumPy cannot read
        return _stack_rows(value, name)
    if array.dtype.kind in "biuf":
        return array
    if array.ndim == 0:
        raise ValueError(f"{name} must hold numbers; found {value!r}.")
    return _stack_rows(array.tolist(), name)


def read_rectangular_array(value: ArrayLike, name: str, shape: Sequence[int]) -> np.ndarray:
    array = convert_to_array(value, name)
    if array is None or array.shape != tuple(shape):
        actual = "rows of different lengths" if array is None else list(array.shape)
        raise ValueError(f"{name} must have the shape {list(shape)}; found {actual}.")
    return array


def read_ragged_array(value: ArrayLike, name: str, outer_shape: list[int], item_shape: list[int]) -> RaggedArray:
    """Read `value` of the shape [*outer_shape, K, *item_shape], where K may differ from list to list."""
    expected = f"{name} must have the shape [{', '.join(map(str, [*outer_shape, 'K', *item_shape]))}]"
    array = convert_to_array(value, name)
    if array is not None:
        item_count = _count_items(list(array.shape), outer_shape, item_shape)
        if item_count is None:
            raise ValueError(f"{expected}; found {list(array.shape)}.")
        return RaggedArray(array.reshape(-1, *item_shape), np.full(prod(outer_shape), item_count))

    if not outer_shape or not isinstance(value, Sequence | np.ndarray):
        raise ValueError(f"{expected}; found {value}.")
    rows = list(value)
    if len(rows) != outer_shape[0]:
        raise ValueError(f"{expected}; found {len(rows)} rows.")
    parts = [read_ragged_array(row, f"{name}[{index}]", outer_shape[1:], item_shape) for index, row in enumerate(rows)]
    items = np.concatenate([part.items for part in parts])
    return RaggedArray(items, np.concatenate([part.item_counts for part in parts]))


def convert_to_integers(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f":
        is_integer = (array == array.round()) & (np.abs(array.astype(np.float64)) < 2**63)
        if not is_integer.all():
            raise ValueError(f"{name} must hold integers; found {array[~is_integer][0]:g}.")
    return array.astype(np.int64)


def check_unit_interval(array: np.ndarray, name: str) -> None:
    is_valid = (array >= 0) & (array <= 1)
    if not is_valid.all():
        raise ValueError(f"{name} must lie in 0..1; found {array[~is_valid][0]}.")


def _count_items(shape: list[int], outer_shape: list[int], item_shape: list[int]) -> int | None:
    """Return K if `shape` is [*outer_shape, K, *item_shape], and otherwise None."""
    axis = len(outer_shape)
    if len(shape) > axis and shape == [*outer_shape, shape[axis], *item_shape]:
        return shape[axis]
    if shape == [*outer_shape[: len(shape) - 1], 0]:  # empty nested lists have no inner axes
        return 0
    return None


def _stack_rows(value: ArrayLike, name: str) -> np.ndarray | None:
    if not isinstance(value, Sequence):
        raise ValueError(f"{name} must be a list, an array or a tensor; found {type(value).__name__}.")
    rows: list[np.ndarray] = []
    for item in value:
        row = convert_to_array(item, name)
        if row is None or (rows and row.shape != rows[0].shape):
            return None
        rows.append(row)
    return np.array(rows)
