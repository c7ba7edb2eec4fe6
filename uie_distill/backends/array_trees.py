"""A batch is a tree of NumPy arrays, nested in lists and tuples. As one buffer, it reaches a GPU in one transfer."""

from collections.abc import Callable, Iterable

import numpy as np

from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.model.operators import ArrayTree


def map_arrays(function: Callable[[np.ndarray], Tensor], tree: ArrayTree) -> ArrayTree:
    if isinstance(tree, np.ndarray):
        return function(tree)
    if not isinstance(tree, list | tuple):
        return tree
    items = [map_arrays(function, item) for item in tree]
    is_named_tuple = hasattr(tree, "_fields")
    return type(tree)(*items) if is_named_tuple else type(tree)(items)


def list_arrays(tree: ArrayTree) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    map_arrays(arrays.append, tree)
    return arrays


def replace_arrays[T](tree: T, tensors: Iterable[Tensor]) -> T:
    """Return `tree` with `tensors`, in the order of `list_arrays`, in place of its arrays."""
    remaining = iter(tensors)
    replaced: T = map_arrays(lambda _: next(remaining), tree)
    return replaced


def describe_shapes(tree: ArrayTree) -> str:
    """Return a key that is equal for trees that differ only in the contents of their arrays."""
    return repr(map_arrays(lambda array: (array.shape, array.itemsize), tree))
