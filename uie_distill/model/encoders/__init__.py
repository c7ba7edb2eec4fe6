"""The encoder families. To add one, implement `EncoderFamily` in a new module and list it in `FAMILIES`."""

from pathlib import Path

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonObject
from uie_distill.model.encoders import bert, distilbert, ernie, roberta
from uie_distill.model.encoders.protocol import EncoderFamily

FAMILIES: list[EncoderFamily] = [
    bert.Bert(),
    distilbert.DistilBert(),
    ernie.Ernie(),
    roberta.Roberta(),
]


def find_family(settings: JsonObject, location: str | Path) -> EncoderFamily:
    """PaddleNLP 2.4 names a class in place of a model type. A student's `encoder_config` names neither."""
    model_type = str(settings.get("model_type") or settings.get("init_class", "bert")).lower().removesuffix("model")
    for family in FAMILIES:
        if model_type in family.model_types:
            return family
    supported_types = ", ".join(name for family in FAMILIES for name in family.model_types)
    raise UserError(
        f"{location}: {model_type:.60} models are not supported. Choose an encoder whose model_type is one of "
        f"{supported_types}."
    )
