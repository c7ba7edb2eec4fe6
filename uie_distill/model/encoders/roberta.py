"""RoBERTa and XLM-R: BERT whose positions start after the padding ID, and that has one token type."""

import numpy as np

from uie_distill.common.json_types import JsonObject
from uie_distill.model.encoders.bert import BERT_BASE_SIZES, BERT_TORCH_NAMES
from uie_distill.model.encoders.parameter_names import POSITION_EMBEDDINGS, TOKEN_TYPE_EMBEDDINGS, rename_parameters
from uie_distill.model.weights import Weights

_TOKEN_TYPE_COUNT = 2  # for a prompt and its text; RoBERTa adds its first row to both


class Roberta:
    model_types: tuple[str, ...] = ("roberta", "xlm-roberta", "camembert")
    is_paddlenlp_encoder = False

    def convert_settings(self, settings: JsonObject) -> JsonObject:
        if "paddlenlp_version" in settings or "model_type" not in settings:  # its positions differ between releases
            raise NotImplementedError("PaddleNLP's RoBERTa is not supported. Use the model's Hugging Face version")
        position_count = _get_integer(settings, "max_position_embeddings", 512) - _get_first_position(settings)
        overrides = {"max_position_embeddings": position_count, "type_vocab_size": _TOKEN_TYPE_COUNT}
        return BERT_BASE_SIZES | {"vocab_size": 50265} | settings | overrides

    def convert_weights(self, weights: Weights, settings: JsonObject) -> Weights:
        weights = rename_parameters(weights, BERT_TORCH_NAMES)
        if POSITION_EMBEDDINGS in weights and TOKEN_TYPE_EMBEDDINGS in weights:
            weights[POSITION_EMBEDDINGS] = weights[POSITION_EMBEDDINGS][_get_first_position(settings) :]
            weights[TOKEN_TYPE_EMBEDDINGS] = np.repeat(weights[TOKEN_TYPE_EMBEDDINGS][:1], _TOKEN_TYPE_COUNT, axis=0)
        return weights


def _get_first_position(settings: JsonObject) -> int:
    return _get_integer(settings, "pad_token_id", 1) + 1


def _get_integer(settings: JsonObject, key: str, default: int) -> int:
    value = settings.get(key, default)
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"{key} is {value!r:.60}, expected a non-negative integer")
    return value
