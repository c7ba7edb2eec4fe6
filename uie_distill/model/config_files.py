"""Reading and writing an encoder's config.json."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, get_type_hints

from uie_distill.common.errors import UserError
from uie_distill.common.file_names import CONFIG_FILES
from uie_distill.common.json_types import JsonObject, JsonValue
from uie_distill.common.reading import read_json
from uie_distill.common.writing import write_json
from uie_distill.data.formats.slim import FORMAT_VERSION
from uie_distill.model.encoder_config import EncoderConfig
from uie_distill.model.encoders import find_family
from uie_distill.model.encoders.bert import BERT_BASE_SIZES
from uie_distill.model.encoders.protocol import EncoderFamily

_MAX_LAYER_COUNT = 1000
_TYPE_NAMES = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}


class EncoderDescription(NamedTuple):
    family: EncoderFamily
    settings: JsonObject  # as published, without null values
    config: EncoderConfig


def read_description(directory: Path) -> EncoderDescription:
    for file_name in CONFIG_FILES:
        if (path := directory / file_name).is_file():
            return parse_description(read_json(path), path)
    raise UserError(f"{directory} has no config.json, so it is not a pretrained model. Check the path.")


def parse_description(stored: JsonValue, location: str | Path) -> EncoderDescription:
    try:
        settings = _extract_encoder_settings(stored)
        family = find_family(settings, location)
        if settings.keys().isdisjoint(BERT_BASE_SIZES):
            raise ValueError(f"it has none of {', '.join(BERT_BASE_SIZES)}")
        converted_settings = family.convert_settings(settings)
        _reject_unsupported_settings(converted_settings, location)
        config = _build_config(converted_settings)
    except UserError:
        raise
    except NotImplementedError as error:
        raise UserError(f"{location}: {error}.") from None
    except ValueError as error:
        raise UserError(
            f"{location} is not a valid encoder configuration: {error}. Restore the model's original file."
        ) from None
    return EncoderDescription(family, settings, config)


def read_config(directory: Path) -> EncoderConfig:
    return read_description(directory).config


def parse_config(stored: JsonValue, location: str | Path) -> EncoderConfig:
    return parse_description(stored, location).config


def write_config(directory: Path, config: EncoderConfig, **extra_settings: JsonValue) -> None:
    """Write the config.json from which PaddleNLP builds this encoder, whatever its family."""
    header = {"model_type": "ernie", "architectures": ["ErnieModel"], "format_version": FORMAT_VERSION}
    write_json(directory / "config.json", header | asdict(config) | extra_settings)


def _extract_encoder_settings(stored: JsonValue) -> JsonObject:
    if isinstance(stored, dict) and "encoder_config" in stored:  # a student
        stored = stored["encoder_config"]
    if isinstance(stored, dict) and isinstance(stored.get("init_args"), list) and stored["init_args"]:
        head_class = stored.get("init_class")  # PaddleNLP 2.4 nests the encoder's settings in its head's
        stored = stored["init_args"][0]
        if isinstance(stored, dict):
            stored = {"architectures": [head_class]} | stored
    if not isinstance(stored, dict):
        raise ValueError("the settings are not a JSON object")
    # A null value means the default. The key paddlenlp_version marks PaddleNLP's files, whatever its value.
    return {key: value for key, value in stored.items() if value is not None or key == "paddlenlp_version"}


def _reject_unsupported_settings(settings: JsonObject, location: str | Path) -> None:
    supported_values: dict[str, list[JsonValue]] = {
        "position_embedding_type": ["absolute"],
        "hidden_act": ["gelu", "relu"],
        "is_decoder": [False],
    }
    for key, values in supported_values.items():
        if key in settings and settings[key] not in values:
            raise UserError(
                f"{location}: {key} is {settings[key]!r:.60}, which is not supported. "
                f"Choose an encoder whose {key} is {' or '.join(map(repr, values))}."
            )


def _build_config(settings: JsonObject) -> EncoderConfig:
    field_types = get_type_hints(EncoderConfig)
    values = {key: _convert_value(key, value, field_types[key]) for key, value in settings.items() if key in field_types}
    config = EncoderConfig(**values)
    for key in (*BERT_BASE_SIZES, "max_position_embeddings", "type_vocab_size"):
        if (size := getattr(config, key)) < 1:
            raise ValueError(f"{key} is {size}, expected at least 1")
    for key in ("hidden_dropout_prob", "attention_probs_dropout_prob", "layer_norm_eps"):
        if not 0 <= (fraction := getattr(config, key)) < 1:
            raise ValueError(f"{key} is {fraction}, expected a number from 0 to below 1")
    if config.num_hidden_layers > _MAX_LAYER_COUNT:
        raise ValueError(f"num_hidden_layers is {config.num_hidden_layers}, expected at most {_MAX_LAYER_COUNT}")
    if config.hidden_size % config.num_attention_heads:
        raise ValueError(
            f"num_attention_heads={config.num_attention_heads} does not divide hidden_size={config.hidden_size}"
        )
    if config.use_task_id and not 0 <= config.task_id < config.task_type_vocab_size:
        raise ValueError(f"task_id={config.task_id} is outside task_type_vocab_size={config.task_type_vocab_size}")
    return config


def _convert_value(key: str, value: JsonValue, expected_type: type) -> JsonValue:
    """Accept another type only where the conversion loses nothing, as for 768.0, or 1 for true."""
    if isinstance(value, expected_type):
        return expected_type(value)
    if isinstance(value, int | float) and abs(value) < 2**53 and expected_type(value) == value:
        return expected_type(value)
    raise ValueError(f"{key} is {value!r:.60}, expected {_TYPE_NAMES[expected_type]}")
