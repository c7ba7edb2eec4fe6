"""BERT, including the MiniLM and E5 models."""

from uie_distill.common.json_types import JsonObject
from uie_distill.model.encoders.parameter_names import rename_parameters
from uie_distill.model.weights import Weights

BERT_TORCH_NAMES = {
    r"attention\.self\.query": "self_attn.q_proj",
    r"attention\.self\.key": "self_attn.k_proj",
    r"attention\.self\.value": "self_attn.v_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.output\.LayerNorm": "norm1",
    r"intermediate\.dense": "linear1",
    r"output\.dense": "linear2",
    r"output\.LayerNorm": "norm2",
    r"encoder\.layer\.": "encoder.layers.",
}
# What PaddleNLP and Hugging Face use for an omitted key. EncoderConfig has the defaults of the other fields.
BERT_BASE_SIZES = {
    "vocab_size": 30522,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
}


class Bert:
    model_types: tuple[str, ...] = ("bert",)
    is_paddlenlp_encoder = True

    def convert_settings(self, settings: JsonObject) -> JsonObject:
        return BERT_BASE_SIZES | settings

    def convert_weights(self, weights: Weights, settings: JsonObject) -> Weights:
        return rename_parameters(weights, BERT_TORCH_NAMES)
