"""The tensor operations that Paddle and PyTorch spell differently.

Code that runs on both also uses what they spell alike: arithmetic, comparisons, `shape`, `ndim`, `reshape(list)`,
`unsqueeze(axis)`, `sum(axis)`, `exp()`, `log()` and `detach()`.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

type Tensor = Any  # paddle.Tensor or torch.Tensor; neither framework is imported to name it

MASKED_LOGIT = -1e30  # Its exponential is 0, and it gives no NaN when subtracted from itself. It overflows float16.


class TensorOps(Protocol):
    """A `dtype_name` is "bool", "int32", "int64", "float16", "bfloat16", "float32" or "float64"."""

    def gather_rows(self, x: Tensor, indices: Tensor) -> Tensor:
        """Index axis 0. The result has the shape [*indices.shape, *x.shape[1:]]."""

    def add_at(self, x: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        """Return a copy of `x` with `values` added at the flat `indices`, which may repeat."""

    def cast(self, x: Tensor, dtype_name: str) -> Tensor: ...

    def get_shape(self, x: Tensor) -> list[int]:
        """Raise ValueError if the size of an axis is unknown, as under to_static with an InputSpec of None."""

    def get_dtype_name(self, x: Tensor) -> str: ...

    def get_widest_float(self, like: Tensor) -> str:
        """Return "float64", or "float32" if the device of `like` has no float64."""

    def where(self, mask: Tensor, x: Tensor, y: Tensor | float) -> Tensor:
        """Select `x` where `mask` is true and `y` elsewhere. All three are broadcast."""

    def matmul(self, a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor: ...

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...

    def maximum(self, a: Tensor, b: Tensor) -> Tensor: ...

    def reduce_max(self, x: Tensor, axis: int) -> Tensor: ...

    def relu(self, x: Tensor) -> Tensor: ...

    def softplus(self, x: Tensor) -> Tensor: ...

    def zeros_like(self, x: Tensor) -> Tensor: ...

    def create_range(self, length: int, like: Tensor) -> Tensor:
        """Return 0 .. length - 1 as int64 on the device of `like`, without a host-to-device copy."""

    def from_numpy(self, array: np.ndarray, like: Tensor) -> Tensor:
        """Copy `array` to the device of `like`, keeping the array's dtype."""

    def to_numpy(self, x: Tensor) -> np.ndarray:
        """Copy `x` to the host. NumPy has no bfloat16, so that becomes float32."""

    def copy_to_device(self, x: Tensor, like: Tensor) -> Tensor:
        """Return `x`, which needs no gradient, on the device of `like`."""

    def sum_empty(self, x: Tensor) -> Tensor:
        """Return a float32 0 that depends on `x`, a tensor without elements."""

    def disable_autocast(self, like: Tensor) -> AbstractContextManager[None]: ...

    def is_traced(self, x: Tensor) -> bool:
        """Return whether a compiler is tracing `x`, so that its values cannot be read."""

    def call_untraced[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function`, which uses NumPy, as plain Python even if a compiler is tracing the caller."""


def find_tensor_ops(value: Tensor) -> TensorOps | None:
    """Return the operations of the framework that `value` belongs to, or None if it is not a tensor."""
    # A tensor exists only after its framework was imported, so sys.modules is enough to test for one.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        from uie_distill.criterion.torch_ops import TORCH_OPS

        return TORCH_OPS
    paddle = sys.modules.get("paddle")
    if paddle is not None and isinstance(value, (paddle.Tensor, paddle.static.Variable, paddle.pir.Value)):
        from uie_distill.criterion.paddle_ops import PADDLE_OPS

        return PADDLE_OPS
    return None


def get_tensor_ops(tensor: Tensor) -> TensorOps:
    """Return the operations of the framework that `tensor` belongs to. No other framework is imported."""
    ops = find_tensor_ops(tensor)
    if ops is None:
        raise TypeError(f"Expected a Paddle or PyTorch tensor; found {type(tensor).__name__}.")
    return ops
