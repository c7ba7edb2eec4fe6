"""The span operators in NumPy. On a CPU, its small operations cost less than any framework's."""

from collections.abc import Sequence

import numpy as np

from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.model.operators import Layers, SpanOperators
from uie_distill.model.weights import Weights


def create_numpy_layers(weights: Weights) -> Layers[SpanOperators]:
    """The matrices of linear layers are stored by column, the order in which a vector product reads them fastest."""
    linear_weight_names = {name.removesuffix(".bias") + ".weight" for name in weights if name.endswith(".bias")}
    parameters = weights | {name: np.asfortranarray(weights[name]) for name in linear_weight_names}
    return Layers(NumpyOperators(), parameters)


class NumpyOperators(SpanOperators):
    """BLAS orders its sums by the shapes of a product. Both products here keep a text's scores independent of its batch."""

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return (x[:, None] @ weight)[:, 0] + bias  # one product of the same shape for each row

    def gather_rows(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.take(indices, axis=0)

    def where(self, mask: Tensor, x: Tensor, y: Tensor | float) -> Tensor:
        return np.where(mask, x, np.asarray(y, x.dtype))

    def matmul(self, a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
        product = np.matmul(a, b.swapaxes(-1, -2) if transpose_b else b, dtype=np.float64)
        return product.astype(np.float32)  # rounding hides the order

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return np.concatenate(tensors, axis)

    def maximum(self, a: Tensor, b: Tensor) -> Tensor:
        return np.maximum(a, b)

    def reduce_max(self, x: Tensor, axis: int) -> Tensor:
        return x.max(axis)

    def relu(self, x: Tensor) -> Tensor:
        return np.maximum(x, 0)

    def tanh(self, x: Tensor) -> Tensor:
        return np.tanh(x)

    def create_range(self, length: int, like: Tensor) -> Tensor:
        return np.arange(length)

    def find_nonzero(self, mask: Tensor) -> Tensor:
        return np.flatnonzero(mask)

    def transfer_arrays[T](self, tree: T) -> T:
        return tree

    def to_numpy(self, x: Tensor) -> np.ndarray:
        return np.asarray(x)
