"""The optional fields of a request. No set suits every server, so a refused field is replaced by its fallback."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonObject

_RESERVED_FIELDS = ("model", "messages", "stream", "n")


def validate_user_fields(fields: JsonObject) -> JsonObject:
    for name in _RESERVED_FIELDS:
        if name in fields:
            raise UserError(f'--chat_parameters cannot set "{name}". Remove it.')
    try:
        json_fields: JsonObject = json.loads(json.dumps(fields, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UserError(f"--chat_parameters must be JSON values: {error}. Put the value in quotes.") from None
    return json_fields


class _Setting(NamedTuple):
    refusal: re.Pattern[str]  # matches an error message that concerns the setting
    alternatives: Sequence[JsonObject]  # best first


@dataclass(frozen=True)
class RequestParameters:
    settings: Sequence[_Setting]
    user_fields: JsonObject  # never replaced; None omits a field

    @classmethod
    def create(cls, answer_schema: JsonObject, max_tokens: int, user_fields: JsonObject) -> Self:
        strict_format = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": answer_schema}}
        formats: list[JsonObject] = [{"response_format": strict_format}, {"response_format": {"type": "json_object"}}, {}]
        settings = [
            _Setting(re.compile("enable_thinking"), [{}, {"enable_thinking": False}]),
            # Ollama ignores max_completion_tokens without an error, so max_tokens comes first.
            _Setting(
                re.compile("max_(completion_)?tokens"),
                [{"max_tokens": max_tokens}, {"max_completion_tokens": max_tokens}, {}],
            ),
            _Setting(re.compile("temperature"), [{"temperature": 0}, {}]),
            _Setting(re.compile("response.format|json|schema|grammar", re.IGNORECASE), formats),
        ]
        return cls([setting for setting in settings if not _is_overridden(setting, user_fields)], user_fields)

    def to_json(self) -> JsonObject:
        fields = {name: value for setting in self.settings for name, value in setting.alternatives[0].items()}
        return fields | {name: value for name, value in self.user_fields.items() if value is not None}

    def fall_back(self, error_message: str) -> Self | None:
        """Return the parameters with the next alternative of the setting that the message names, if there is one."""
        for index, setting in enumerate(self.settings):
            if len(setting.alternatives) > 1 and setting.refusal.search(error_message):
                settings = list(self.settings)
                settings[index] = setting._replace(alternatives=setting.alternatives[1:])
                return replace(self, settings=settings)
        return None

    def find_user_field(self, error_message: str) -> str | None:
        return next((name for name in self.user_fields if re.search(rf"\b{re.escape(name)}\b", error_message)), None)


def _is_overridden(setting: _Setting, user_fields: JsonObject) -> bool:
    return any(name in user_fields for alternative in setting.alternatives for name in alternative)
