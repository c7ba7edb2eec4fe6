"""oneDNN's matrix products on NumPy arrays."""

from ctypes import c_char, c_float, c_int64
from functools import cache

import numpy as np

from uie_distill.backends.paddle.cpu import onednn
from uie_distill.backends.paddle.cpu.kernels import (
    Operation,
    apply_operations,
    collect_post_ops,
    copy_into,
    create_attributes,
)
from uie_distill.backends.paddle.cpu.memory import allocate
from uie_distill.backends.paddle.cpu.onednn import BFLOAT16, FLOAT32, Handle, Layouts, PackedMatrix, Role, get_address

type Matrix = np.ndarray | PackedMatrix

_GEMM_FUNCTIONS = {FLOAT32: "dnnl_sgemm", BFLOAT16: "dnnl_gemm_bf16bf16f32"}
_TYPICAL_ROW_COUNT = 1024


def multiply_matrices(a: np.ndarray, b: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
    """Return a @ b in float32, or add it to `add_to`. Unlike a primitive, this compiles nothing for a new shape."""
    row_count, depth = a.shape
    column_count = b.shape[1]
    out = allocate((row_count, column_count)) if add_to is None else add_to
    if a.dtype != b.dtype or a.dtype not in _GEMM_FUNCTIONS or out.dtype != FLOAT32:
        raise TypeError(f"oneDNN cannot multiply {a.dtype} by {b.dtype} into {out.dtype}")
    if b.shape[0] != depth or out.shape != (row_count, column_count):
        raise ValueError(f"oneDNN cannot multiply shape {a.shape} by {b.shape} into {out.shape}")
    if not (a.flags.forc and b.flags.forc and out.flags.c_contiguous):
        raise ValueError(f"oneDNN needs dense matrices, not strides {a.strides}, {b.strides} and {out.strides}")
    is_a_transposed = not a.flags.c_contiguous
    is_b_transposed = not b.flags.c_contiguous
    onednn.call_function(
        _GEMM_FUNCTIONS[a.dtype],
        *(c_char(b"T" if is_a_transposed else b"N"), c_char(b"T" if is_b_transposed else b"N")),
        *(c_int64(row_count), c_int64(column_count), c_int64(depth), c_float(1)),
        *(get_address(a), c_int64(row_count if is_a_transposed else depth)),
        *(get_address(b), c_int64(depth if is_b_transposed else column_count)),
        *(c_float(add_to is not None), get_address(out), c_int64(column_count)),
    )
    return out


def sum_rows(x: np.ndarray) -> np.ndarray:
    one = 1 if x.dtype == FLOAT32 else onednn.BFLOAT16_ONE
    sums: np.ndarray = multiply_matrices(np.full((1, len(x)), one, x.dtype), x)[0]
    return sums


def _describe_matmul(layouts: Layouts, *post_ops: Operation) -> Handle:
    arguments = layouts[Role.SOURCE], layouts[Role.WEIGHTS], layouts.get(Role.BIAS), layouts[Role.DESTINATION]
    return onednn.create_descriptor("matmul", *arguments, attributes=create_attributes(layouts, post_ops))


def multiply_batches(a: np.ndarray, b: np.ndarray, out: np.ndarray, *operations: Operation) -> None:
    """Write a @ b, followed by unary `operations`. The arrays may be strided."""
    onednn.execute_primitive(_describe_matmul, {Role.SOURCE: a, Role.WEIGHTS: b, Role.DESTINATION: out}, *operations)


def project(
    x: np.ndarray, weight: Matrix, bias: np.ndarray | None, *operations: Operation, dtype: np.dtype = FLOAT32
) -> np.ndarray:
    """Return x @ weight + bias, followed by `operations`, which need a bias. `dtype` is float32 or that of `weight`."""
    if isinstance(weight, np.ndarray) and weight.dtype == FLOAT32:  # in float32, the GEMM outruns the primitive
        product = multiply_matrices(x, weight)
        if bias is not None:
            apply_operations(product, Operation("add", bias.reshape(1, -1)), *operations, out=product)
        return product
    out = allocate((len(x), weight.shape[1]), dtype)
    post_ops, operands = collect_post_ops(operations)
    arrays: dict[int, Matrix] = {Role.SOURCE: x, Role.WEIGHTS: weight, Role.DESTINATION: out, **operands}
    if bias is not None:
        arrays[Role.BIAS] = bias.reshape(1, -1)
    onednn.execute_primitive(_describe_matmul, arrays, *post_ops)
    return out


@cache
def _query_packed_layout(depth: int, column_count: int, dtype: np.dtype) -> Handle:
    layouts: Layouts = {
        Role.SOURCE: onednn.create_layout(np.empty((_TYPICAL_ROW_COUNT, depth), dtype)),
        Role.WEIGHTS: onednn.create_unspecified_layout((depth, column_count), dtype),
        Role.DESTINATION: onednn.create_layout(np.empty((_TYPICAL_ROW_COUNT, column_count), FLOAT32)),
    }
    return onednn.query_layout(_describe_matmul(layouts), Role.WEIGHTS)


def pack_matrix(weight: np.ndarray) -> PackedMatrix:
    """Return `weight` in the order that `project` reads it. That pays if it is used more than about once."""
    depth, column_count = weight.shape
    layout = _query_packed_layout(depth, column_count, weight.dtype)
    buffer = allocate([onednn.get_byte_count(layout)], np.dtype(np.uint8))
    packed = PackedMatrix(weight.shape, weight.dtype, layout, buffer)
    copy_into(weight, packed)
    return packed
