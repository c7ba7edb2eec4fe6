"""What an encoder family must define."""

from typing import Protocol

from uie_distill.common.json_types import JsonObject
from uie_distill.model.weights import Weights


class EncoderFamily(Protocol):
    """Converts a family's files, at load time, to the one computation of `model.encoder.Encoder`."""

    model_types: tuple[str, ...]  # the values of `model_type` in config.json
    is_paddlenlp_encoder: bool  # whether Taskflow computes the same outputs, given this family's Paddle checkpoint

    def convert_settings(self, settings: JsonObject) -> JsonObject:
        """Return `settings` under the field names of EncoderConfig.

        Raise ValueError for invalid settings, and NotImplementedError for an unsupported variant.
        """

    def convert_weights(self, weights: Weights, settings: JsonObject) -> Weights:
        """Return `weights` under ERNIE's names, with matrices as [in, out]. `settings` are the unconverted ones."""
