"""TensorOps for PyTorch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor


class TorchOps:
    def gather_rows(self, x: Tensor, indices: Tensor) -> Tensor:
        # The gradient of x[indices] sorts the indices on a GPU; that of index_select is one kernel.
        return x.index_select(0, indices.reshape(-1)).reshape([*indices.shape, *x.shape[1:]])

    def add_at(self, x: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        return x.reshape(-1).index_add(0, indices.reshape(-1), values.reshape(-1).to(x.dtype)).reshape(x.shape)

    def cast(self, x: Tensor, dtype_name: str) -> Tensor:
        dtype: torch.dtype = getattr(torch, dtype_name)
        return x.to(dtype)

    def get_shape(self, x: Tensor) -> list[int]:
        return list(x.shape)

    def get_dtype_name(self, x: Tensor) -> str:
        return str(x.dtype).removeprefix("torch.")

    def get_widest_float(self, like: Tensor) -> str:
        return "float32" if like.device.type == "mps" else "float64"

    def where(self, mask: Tensor, x: Tensor, y: Tensor | float) -> Tensor:
        return torch.where(mask, x, y if isinstance(y, Tensor) else x.new_full((), y))

    def matmul(self, a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
        return torch.matmul(a, b.mT if transpose_b else b)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(tensors), axis)

    def maximum(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b)

    def reduce_max(self, x: Tensor, axis: int) -> Tensor:
        return x.amax(axis)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu()

    def softplus(self, x: Tensor) -> Tensor:
        return torch.nn.functional.softplus(x)

    def zeros_like(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x)

    def create_range(self, length: int, like: Tensor) -> Tensor:
        return torch.arange(length, device=like.device)

    def from_numpy(self, array: np.ndarray, like: Tensor) -> Tensor:
        return torch.tensor(np.asarray(array, order="C"), device=like.device)

    def to_numpy(self, x: Tensor) -> np.ndarray:
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)

    def copy_to_device(self, x: Tensor, like: Tensor) -> Tensor:
        return x.to(like.device)

    def sum_empty(self, x: Tensor) -> Tensor:
        return x.float().sum()

    def disable_autocast(self, like: Tensor) -> AbstractContextManager[None]:
        if like.is_meta:  # torch.autocast rejects this device type
            return nullcontext()
        return torch.autocast(like.device.type, enabled=False)

    def is_traced(self, x: Tensor) -> bool:
        return torch.compiler.is_compiling()

    def call_untraced[Result](self, function: Callable[[], Result]) -> Result:
        if not torch.compiler.is_compiling():
            return function()
        from uie_distill.criterion.torch_graph_break import call_outside_graph

        result: Result = call_outside_graph(function)
        return result


TORCH_OPS = TorchOps()
