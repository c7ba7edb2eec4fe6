"""UIE's answer head: for each token, the logits that an answer to the prompt starts and ends there."""

from uie_distill.criterion.tensor_ops import Tensor
from uie_distill.model.encoder_config import Shapes, get_affine_shapes
from uie_distill.model.operators import Layers, SpanOperators


def get_answer_shapes(width: int) -> Shapes:
    return get_affine_shapes("linear_start", width, 1) | get_affine_shapes("linear_end", width, 1)


def compute_answer_logits(layers: Layers[SpanOperators], hidden: Tensor) -> Tensor:
    """Return the logits [T, 2] of start and end."""
    return layers.ops.concat([layers.apply_linear("linear_start", hidden), layers.apply_linear("linear_end", hidden)], 1)
