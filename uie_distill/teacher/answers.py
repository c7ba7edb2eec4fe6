"""A teacher's answer on one text, and its form in a file of JSON lines."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonObject, JsonValue
from uie_distill.common.reading import read_rows
from uie_distill.data.texts import validate_text


class TokenUsage(NamedTuple):
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __str__(self) -> str:
        return f"{self.prompt_tokens:,} prompt and {self.completion_tokens:,} completion tokens"


def sum_usage(usages: Iterable[TokenUsage | None]) -> TokenUsage:
    known = [usage for usage in usages if usage]
    return TokenUsage(sum(usage.prompt_tokens for usage in known), sum(usage.completion_tokens for usage in known))


def parse_usage(stored: JsonValue) -> TokenUsage | None:
    """Return the counts of a `usage` object, or None if it lacks them."""
    if not isinstance(stored, dict):
        return None
    counts = [stored.get(name) for name in TokenUsage._fields]
    return TokenUsage(*(count if isinstance(count, int) else 0 for count in counts))


class Answer(NamedTuple):
    text: str
    result: JsonValue  # in Taskflow's shape; `from_result` validates it
    usage: TokenUsage | None = None
    location: str = ""  # file and line, for messages

    def to_json(self) -> JsonObject:
        row = {"text": self.text, "result": self.result}
        return row | {"usage": self.usage._asdict()} if self.usage else row

    def has_labels(self) -> bool:
        groups = self.result.values() if isinstance(self.result, dict) else [self.result]
        items = (item for group in groups for item in (group if isinstance(group, list) else [group]) if item)
        return any(not isinstance(item, dict) or str(item.get("text")).strip() for item in items)


def parse_answer(row: JsonValue, location: str) -> Answer:
    if not isinstance(row, dict) or not {"text", "result"} <= row.keys():
        raise UserError(f'{location}: expected {{"text": ..., "result": ...}}, as `predict` writes; found {row!r:.60}.')
    result = row["result"]
    if isinstance(result, list) and len(result) == 1:  # Taskflow wraps the result of one text in a list
        result = result[0]
    return Answer(validate_text(row["text"], location), result, parse_usage(row.get("usage")), location)


def read_answers(path: str | Path, encoding: str = "utf-8") -> Iterator[Answer]:
    return (parse_answer(row, location) for location, row in read_rows(path, encoding))


def build_no_labels_error(text_count: int, remedy: str = "") -> UserError:
    return UserError(
        f"The teacher found nothing in {text_count:,} texts. Check that the schema has the labels it was fine-tuned on, "
        f"and check --schema_lang and --threshold. {remedy}".strip()
    )
