"""The types of parsed JSON and YAML."""

from typing import Any

type JsonValue = Any  # its shape is unknown until the reader that parsed it has validated it
type JsonObject = dict[str, JsonValue]
