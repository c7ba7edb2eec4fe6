"""The two blocks of an encoder layer, with their gradients. They equal the default ones of `model.operators.Operators`.

The activations inside a block have the type of its weight matrices. Its input, output, residual sum and norm are
float32, as are the parameters' gradients. A block's gradients are those of its input, and then of each weight and bias.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uie_distill.backends.paddle.cpu import kernels, products
from uie_distill.backends.paddle.cpu.attention import RowGroup, attend
from uie_distill.backends.paddle.cpu.autograd import Result
from uie_distill.backends.paddle.cpu.functions import backpropagate_linear
from uie_distill.backends.paddle.cpu.kernels import Operation
from uie_distill.model.operators import Affine


class OutputArrays(NamedTuple):
    """A `BlockOutput` as arrays."""

    projection: Affine
    norm: Affine
    epsilon: float
    dropout_mask: np.ndarray | None


def _finish_block(x: np.ndarray, residual: np.ndarray, output: OutputArrays) -> Result:
    """Return norm(residual + dropout(projection(x))). The gradients begin with those of `x` and of `residual`."""
    weight, bias = output.projection
    dropout = [] if output.dropout_mask is None else [Operation("multiply", output.dropout_mask)]
    total = products.project(x, weight, bias, *dropout, Operation("add", residual))
    normalized, norm_state = kernels.normalize_rows(total, *output.norm, output.epsilon)

    def backpropagate(gradient: np.ndarray) -> list[np.ndarray]:
        total_gradient, *norm_gradients = kernels.backpropagate_norm(norm_state, gradient)
        update_gradient = kernels.apply_operations(total_gradient, *dropout, out=total) if dropout else total_gradient
        x_gradient, *projection_gradients = backpropagate_linear(x, weight, update_gradient)
        return [x_gradient, total_gradient, *projection_gradients, *norm_gradients]

    return Result(normalized, backpropagate)


def apply_attention_block(
    x: np.ndarray, projections: Sequence[Affine], output: OutputArrays, groups: list[RowGroup], head_count: int
) -> Result:
    converted = kernels.convert(x, output.projection.weight.dtype)
    query, key, value = (products.project(converted, *projection, dtype=converted.dtype) for projection in projections)
    context, backpropagate_attention = attend(query, key, value, groups, head_count)
    normalized, backpropagate_output = _finish_block(context, x, output)

    def backpropagate(gradient: np.ndarray) -> list[np.ndarray]:
        context_gradient, x_gradient, *output_gradients = backpropagate_output(gradient)
        projection_gradients = []
        for projection, part_gradient in zip(projections, backpropagate_attention(context_gradient), strict=True):
            _, *gradients = backpropagate_linear(converted, projection.weight, part_gradient, add_to=x_gradient)
            projection_gradients += gradients
        return [x_gradient, *projection_gradients, *output_gradients]

    return Result(normalized, backpropagate)


def apply_feed_forward_block(x: np.ndarray, expansion: Affine, output: OutputArrays, activation_name: str) -> Result:
    weight, bias = expansion
    converted = kernels.convert(x, weight.dtype)
    expanded = products.project(converted, weight, bias, dtype=weight.dtype)
    activations = kernels.apply_activation(activation_name, expanded)
    normalized, backpropagate_output = _finish_block(activations, x, output)

    def backpropagate(gradient: np.ndarray) -> list[np.ndarray]:
        inner_gradient, x_gradient, *output_gradients = backpropagate_output(gradient)
        kernels.backpropagate_activation(activation_name, expanded, inner_gradient, out=inner_gradient)
        return [*backpropagate_linear(converted, weight, inner_gradient, add_to=x_gradient), *output_gradients]

    return Result(normalized, backpropagate)
