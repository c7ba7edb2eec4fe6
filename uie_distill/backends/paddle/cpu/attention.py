"""Multi-head attention on packed rows, without padding, and its gradient."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from uie_distill.backends.paddle.cpu import kernels, products
from uie_distill.backends.paddle.cpu.autograd import Result
from uie_distill.backends.paddle.cpu.memory import allocate

_MAX_GROUP_CELLS = 128 * 128  # of one head's scores; a larger group falls out of the cache


class RowGroup(NamedTuple):
    """Consecutive rows of one length, which share each kernel call."""

    row_count: int
    length: int


def group_rows(lengths: np.ndarray) -> list[RowGroup]:
    """Each distinct group needs its own compiled kernels, so row counts are powers of two."""
    groups = []
    for length, rows in groupby(lengths.tolist()):
        remaining_count = len(list(rows))
        max_count = max(_MAX_GROUP_CELLS // length**2, 1)
        while remaining_count:
            row_count = 1 << (min(remaining_count, max_count).bit_length() - 1)
            groups.append(RowGroup(row_count, length))
            remaining_count -= row_count
    return groups


def _split_heads(x: np.ndarray, groups: list[RowGroup], head_count: int) -> Iterator[np.ndarray]:
    """Yield each group's part of `x` [T, width] as a view [rows, heads, length, head size]."""
    start = 0
    for row_count, length in groups:
        end = start + row_count * length
        yield x[start:end].reshape(row_count, length, head_count, -1).swapaxes(1, 2)
        start = end


def attend(query: np.ndarray, key: np.ndarray, value: np.ndarray, groups: list[RowGroup], head_count: int) -> Result:
    """The scores are float32. Everything else has the type of the inputs."""

    def split(*arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        return zip(*(_split_heads(array, groups, head_count) for array in arrays), strict=True)

    scale = kernels.Operation("linear", alpha=(query.shape[1] // head_count) ** -0.5)
    context = allocate(query.shape, query.dtype)
    inputs_by_group = list(split(query, key, value))
    probabilities_by_group = []
    for (queries, keys, values), contexts in zip(inputs_by_group, _split_heads(context, groups, head_count), strict=True):
        scores = allocate((*queries.shape[:3], keys.shape[2]))
        products.multiply_batches(queries, keys.swapaxes(2, 3), scores, scale)
        probabilities = kernels.apply_softmax(scores, query.dtype)
        products.multiply_batches(probabilities, values, contexts)
        probabilities_by_group.append(probabilities)

    def backpropagate(gradient: np.ndarray) -> list[np.ndarray]:
        input_gradients = [allocate(gradient.shape, gradient.dtype) for _ in range(3)]
        parts = zip(inputs_by_group, probabilities_by_group, split(gradient, *input_gradients), strict=True)
        for (queries, keys, values), probabilities, gradients in parts:
            context_gradient, query_gradient, key_gradient, value_gradient = gradients
            score_gradient = allocate(probabilities.shape, gradient.dtype)
            products.multiply_batches(probabilities.swapaxes(2, 3), context_gradient, value_gradient)
            products.multiply_batches(context_gradient, values.swapaxes(2, 3), score_gradient, scale)
            kernels.backpropagate_softmax(probabilities, score_gradient)
            products.multiply_batches(score_gradient, keys, query_gradient)
            products.multiply_batches(score_gradient.swapaxes(2, 3), queries, key_gradient)
        return input_gradients

    return Result(context, backpropagate)
