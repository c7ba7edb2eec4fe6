"""A raw text with its id, and the validation that every text passes."""

from typing import NamedTuple

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonValue

MAX_TEXT_CHARS = 1_000_000


class TextRow(NamedTuple):
    text: str
    id: JsonValue  # None if the file has no ids
    location: str  # file and line, for messages


class ColumnNames(NamedTuple):
    """The values of --text_column and --id_column."""

    text: str = "text"
    id: str = "id"

    @property
    def requires_id(self) -> bool:
        """The default id column is optional. One that the user named is not."""
        return self.id != DEFAULT_COLUMN_NAMES.id


DEFAULT_COLUMN_NAMES = ColumnNames()


def validate_text(text: JsonValue, location: str) -> str:
    if not isinstance(text, str):
        raise UserError(f"{location}: expected a text (a string), found {text!r:.60}.")
    if len(text) > MAX_TEXT_CHARS:
        raise UserError(f"{location}: the text has {len(text):,} characters; the limit is {MAX_TEXT_CHARS:,}. Split it.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{location}: character {error.start} is half of a UTF-16 pair. Remove it.") from None
    return text
