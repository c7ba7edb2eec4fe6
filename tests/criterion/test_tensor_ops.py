"""The operations that the model's heads use give NumPy's results on both frameworks."""

import numpy as np
import pytest

from uie_distill.criterion.tensor_ops import get_tensor_ops

VALUES = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


def test_operations_equal_those_of_numpy(framework):
    x = framework.create_tensor(VALUES)
    ops = get_tensor_ops(x)
    indices, mask = np.array([[2, 0], [2, 1]]), np.array([[[True]], [[False]]])
    results = [
        (ops.gather_rows(x, ops.from_numpy(indices, x)), VALUES[indices]),
        (ops.where(ops.from_numpy(mask, x), x, x[0]), np.where(mask, VALUES, VALUES[0])),
        (ops.where(ops.from_numpy(mask, x), x, -1.5), np.where(mask, VALUES, np.float32(-1.5))),
        (ops.matmul(x, x, transpose_b=True), VALUES @ VALUES.T),
        (ops.concat((x, x), 1), np.concatenate([VALUES, VALUES], 1)),
        (ops.maximum(x, x[0]), np.maximum(VALUES, VALUES[0])),
        (ops.softplus(x), np.logaddexp(0, VALUES)),
        (ops.create_range(3, x), np.arange(3)),
        (ops.from_numpy(VALUES[::-1], x), VALUES[::-1]),
        (ops.cast(x > 0, "int64"), (VALUES > 0).astype(np.int64)),
    ]
    for tensor, expected in results:
        actual = ops.to_numpy(tensor)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_an_array_has_no_tensor_operations():
    with pytest.raises(TypeError, match="found ndarray"):
        get_tensor_ops(VALUES)
