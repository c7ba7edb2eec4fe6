"""ERNIE and UIE: BERT with an optional task embedding. `finetune` saves prompt teachers as this family."""

from uie_distill.common.json_types import JsonObject
from uie_distill.model.encoders.bert import BERT_BASE_SIZES, BERT_TORCH_NAMES
from uie_distill.model.encoders.parameter_names import rename_parameters
from uie_distill.model.weights import Weights


class Ernie:
    model_types: tuple[str, ...] = ("ernie", "uie")
    is_paddlenlp_encoder = True

    def convert_settings(self, settings: JsonObject) -> JsonObject:
        is_paddlenlp_2_4 = "model_type" not in settings
        converted = BERT_BASE_SIZES | {"type_vocab_size": 2 if is_paddlenlp_2_4 else 16} | settings
        if "paddlenlp_version" in settings:
            converted.pop("layer_norm_eps", None)  # PaddleNLP's ErnieModel ignores it and uses the default, 1e-12
        return converted

    def convert_weights(self, weights: Weights, settings: JsonObject) -> Weights:
        return rename_parameters(weights, BERT_TORCH_NAMES)
