"""NumPy arrays as Paddle tensors and back, without copies, and functions on arrays as nodes of Paddle's autograd."""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import paddle
from paddle.autograd import PyLayer, PyLayerContext

from uie_distill.criterion.tensor_ops import Tensor

_NUMPY_DTYPES = {paddle.float32: np.float32, paddle.float64: np.float64, paddle.int64: np.int64, paddle.bool: np.bool_}
_CPU = paddle.CPUPlace()


class Result(NamedTuple):
    """A function's output, and the function from its gradient to those of the inputs.

    `backpropagate` runs at most once. It leaves its argument unchanged, and returns arrays that nothing else uses.
    """

    output: np.ndarray
    backpropagate: Callable[[np.ndarray], Sequence[np.ndarray]]


class _TensorMemory(ctypes.Array[ctypes.c_byte]):
    """One type serves tensors of all sizes, since ctypes is slow to create a type."""

    _type_ = ctypes.c_byte
    _length_ = 1 << 46
    owner: Tensor


def view_as_array(tensor: Tensor) -> np.ndarray:
    """Return the memory of `tensor`, which the array keeps alive. A strided tensor is copied."""
    if tensor.dtype not in _NUMPY_DTYPES or not tensor.place.is_cpu_place():
        raise TypeError(f"A tensor of {tensor.dtype} on {tensor.place} cannot be viewed as an array")
    if not tensor.is_contiguous():
        tensor = tensor.detach().contiguous()
    if 0 in tensor.shape:
        return np.empty(tensor.shape, _NUMPY_DTYPES[tensor.dtype])
    memory = _TensorMemory.from_address(tensor.data_ptr())
    memory.owner = tensor
    return np.ndarray(tensor.shape, _NUMPY_DTYPES[tensor.dtype], memory)


def view_as_tensor(array: np.ndarray) -> Tensor:
    """Return a tensor in the memory of `array`, which it keeps alive. A strided array is copied."""
    return paddle.base.core.eager.Tensor(value=np.asarray(array, order="C"), place=_CPU, zero_copy=True)


class _Node(PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(context: PyLayerContext, result: Result, *inputs: Tensor) -> Tensor:
        context.backpropagate = result.backpropagate
        context.needs_gradients = [not tensor.stop_gradient for tensor in inputs]
        return view_as_tensor(result.output)

    @staticmethod
    def backward(context: PyLayerContext, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = context.backpropagate(view_as_array(gradient))
        context.backpropagate = None  # frees the activations
        pairs = zip(gradients, context.needs_gradients, strict=True)
        return tuple(view_as_tensor(array) if is_needed else None for array, is_needed in pairs)


def record_result(result: Result, *inputs: Tensor) -> Tensor:
    """Return the output as a tensor that depends on `inputs`, which are in the order of the gradients."""
    if not paddle.is_grad_enabled() or all(tensor.stop_gradient for tensor in inputs):
        return view_as_tensor(result.output)
    return _Node.apply(result, *inputs)
