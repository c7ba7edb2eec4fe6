"""The sizes of an encoder, and the names and shapes of its parameters.

They are those of PaddleNLP's ERNIE. Every other family is converted to them when it is loaded.
"""

from dataclasses import dataclass

import numpy as np

from uie_distill.model.weights import Weights

type Shapes = dict[str, tuple[int, ...]]

WORD_EMBEDDINGS = "encoder.embeddings.word_embeddings.weight"


def get_layer_name(index: int) -> str:
    return f"encoder.encoder.layers.{index}"


def get_affine_shapes(name: str, *shape: int) -> Shapes:
    """Return the weight and the bias of a linear layer [in, out], or of a layer norm [width]."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}


@dataclass(frozen=True)
class EncoderConfig:
    """The fields of PaddleNLP's ErnieConfig that shape the computation."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    use_task_id: bool = False
    task_id: int = 0
    task_type_vocab_size: int = 3

    def get_shapes(self) -> Shapes:
        width = self.hidden_size
        row_counts = {"word": self.vocab_size, "position": self.max_position_embeddings, "token_type": self.type_vocab_size}
        if self.use_task_id:
            row_counts["task_type"] = self.task_type_vocab_size
        shapes: Shapes = {
            f"encoder.embeddings.{name}_embeddings.weight": (count, width) for name, count in row_counts.items()
        }
        shapes |= get_affine_shapes("encoder.embeddings.layer_norm", width)
        for index in range(self.num_hidden_layers):
            layer = get_layer_name(index)
            for part in ("q", "k", "v", "out"):
                shapes |= get_affine_shapes(f"{layer}.self_attn.{part}_proj", width, width)
            shapes |= get_affine_shapes(f"{layer}.linear1", width, self.intermediate_size)
            shapes |= get_affine_shapes(f"{layer}.linear2", self.intermediate_size, width)
            shapes |= get_affine_shapes(f"{layer}.norm1", width)
            shapes |= get_affine_shapes(f"{layer}.norm2", width)
        return shapes

    def build_unused_pooler(self) -> Weights:
        """PaddleNLP's models expect a pooler in their files, though no head reads it."""
        shapes = get_affine_shapes("encoder.pooler.dense", self.hidden_size, self.hidden_size)
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
