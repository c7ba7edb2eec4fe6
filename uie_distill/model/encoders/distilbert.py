"""DistilBERT: BERT without token types, under other names."""

import numpy as np

from uie_distill.common.json_types import JsonObject
from uie_distill.model.encoders.bert import BERT_BASE_SIZES
from uie_distill.model.encoders.parameter_names import POSITION_EMBEDDINGS, TOKEN_TYPE_EMBEDDINGS, rename_parameters
from uie_distill.model.weights import Weights

_SETTING_NAMES = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_TORCH_NAMES = {
    r"attention\.(q|k|v|out)_lin": r"self_attn.\1_proj",
    r"sa_layer_norm": "norm1",
    r"ffn\.lin": "linear",
    r"output_layer_norm": "norm2",
    r"transformer\.layer\.": "encoder.layers.",
}
_TOKEN_TYPE_COUNT = 2  # for a prompt and its text


class DistilBert:
    model_types: tuple[str, ...] = ("distilbert",)
    is_paddlenlp_encoder = False

    def convert_settings(self, settings: JsonObject) -> JsonObject:
        renamed = {_SETTING_NAMES.get(key, key): value for key, value in settings.items()}
        return BERT_BASE_SIZES | {"num_hidden_layers": 6} | renamed | {"type_vocab_size": _TOKEN_TYPE_COUNT}

    def convert_weights(self, weights: Weights, settings: JsonObject) -> Weights:
        weights = rename_parameters(weights, _TORCH_NAMES)
        if (positions := weights.get(POSITION_EMBEDDINGS)) is not None:
            weights[TOKEN_TYPE_EMBEDDINGS] = np.zeros((_TOKEN_TYPE_COUNT, *positions.shape[1:]), np.float32)
        return weights
