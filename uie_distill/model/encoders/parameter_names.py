"""Renaming published parameters to the names of PaddleNLP's ERNIE, with the prefix `encoder.`."""

import re
from collections.abc import Mapping

from uie_distill.model.weights import Weights

POSITION_EMBEDDINGS = "encoder.embeddings.position_embeddings.weight"
TOKEN_TYPE_EMBEDDINGS = "encoder.embeddings.token_type_embeddings.weight"
_HEAD_PREFIXES = ("linear_start.", "linear_end.", "qa_outputs.", "classifier.")
_COMMON_TORCH_NAMES = {"LayerNorm": "layer_norm", "gamma$": "weight", "beta$": "bias"}


def has_paddle_layout(weights: Weights) -> bool:
    return any(".self_attn." in name for name in weights)


def rename_parameters(weights: Weights, torch_names: Mapping[str, str]) -> Weights:
    """`torch_names` maps patterns in PyTorch's names to their replacements, in order. Paddle's names need none."""
    model_prefix = next((name.partition("embeddings.")[0] for name in weights if "embeddings.word_embeddings" in name), "")
    is_torch = not has_paddle_layout(weights)
    replacements = {**torch_names, **_COMMON_TORCH_NAMES} if is_torch else {}
    renamed = {}
    for name, array in weights.items():
        if not name.startswith(_HEAD_PREFIXES):
            name = "encoder." + name.removeprefix(model_prefix)
        for pattern, replacement in replacements.items():
            name = re.sub(pattern, replacement, name)
        is_transposed = is_torch and array.ndim == 2 and "embeddings" not in name  # PyTorch stores [out, in]
        renamed[name] = array.T if is_transposed else array
    return renamed
