"""Raw texts from a file, a directory or a caller. A file's format is recognised by its content."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from uie_distill.common.decoding import STANDARD_STREAM, decode_fragments, describe_path, join_lines, open_input
from uie_distill.common.errors import UserError
from uie_distill.common.json_parsing import parse_json_rows
from uie_distill.common.json_types import JsonObject, JsonValue
from uie_distill.data.tables.delimited import read_table_rows
from uie_distill.data.tables.detection import TABLE_SUFFIXES, detect_table
from uie_distill.data.tables.header import build_missing_column_error, find_columns
from uie_distill.data.text_directory import read_directory_rows
from uie_distill.data.text_rows import DEFAULT_COLUMN_NAMES, MAX_TEXT_CHARS, ColumnNames, TextRow, validate_text

__all__ = ["MAX_TEXT_CHARS", "TextRow", "chunk_texts", "read_text_rows", "read_texts", "validate_text"]

_SAMPLE_FRAGMENTS = 64
_ZIP_SIGNATURE = b"PK\x03\x04"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Prose may start with a bracket too, as in `[1] Nokia` or `["Hello"] he said`.
_JSON_START = re.compile(
    r"""\s*+ (?: (?:\[\s*+)? \{ \s*+ "            # an object, or an array of objects
               | \[ \s*+ (?: \] \s*+ \Z           # an empty array
                           | "(?:[^"\\\n]|\\.)*+ (?: \Z | " \s*+ (?: , \s*+ (?:"|null) | \] \s*+ \Z ) ) ) )  # strings
    """,
    re.VERBOSE,
)


def read_text_rows(
    path: str | Path, encoding: str = "utf-8", text_column: str = "text", id_column: str = "id"
) -> Iterator[TextRow]:
    """Yield the rows of a file or a directory of raw texts in order, including rows whose text is empty."""
    names = ColumnNames(text_column, id_column)
    name = describe_path(path)
    if path != STANDARD_STREAM and os.path.isdir(path):
        yield from read_directory_rows(path, encoding)
        return
    with open_input(path) as file:
        if file.peek().startswith(_ZIP_SIGNATURE):
            from uie_distill.data.tables.workbook import read_workbook_rows  # openpyxl is slow to import

            yield from read_workbook_rows(file, name, names)
        else:
            yield from _parse_text_rows(decode_fragments(file, name, encoding), name, names)


def read_texts(path: str | Path, encoding: str = "utf-8", text_column: str = "text") -> Iterator[str]:
    """Yield the texts of a file or a directory of raw texts, without blank ones."""
    return (row.text for row in read_text_rows(path, encoding, text_column) if row.text.strip())


def _parse_text_rows(fragments: Iterator[str], name: str, names: ColumnNames) -> Iterator[TextRow]:
    sample = list(islice(fragments, _SAMPLE_FRAGMENTS))
    fragments = chain(sample, fragments)
    suffix = Path(name).suffix.lower()
    if _JSON_START.match("".join(sample)):
        return _read_json_rows(fragments, name, names)
    has_json_suffix = suffix in _JSON_SUFFIXES
    is_table_expected = suffix in TABLE_SUFFIXES or (names != DEFAULT_COLUMN_NAMES and not has_json_suffix)
    if layout := detect_table(list(join_lines(sample, name)), name, names, is_table_expected):
        return read_table_rows(join_lines(fragments, name), layout, name, names)
    if has_json_suffix:
        return _read_json_rows(fragments, name, names)
    return _read_plain_rows(join_lines(fragments, name), name)


def _read_plain_rows(lines: Iterator[str], name: str) -> Iterator[TextRow]:
    for line_number, line in enumerate(lines, 1):
        if not line.isspace():
            location = f"{name}, line {line_number}"
            yield TextRow(validate_text(line.removesuffix("\n"), location), None, location)


def _read_json_rows(fragments: Iterator[str], name: str, names: ColumnNames) -> Iterator[TextRow]:
    for location, row in parse_json_rows(fragments, name):
        text, row_id = row, None
        if isinstance(row, dict):
            text = row[names.text] if names.text in row else _get_value(row, names.text, "--text_column", location)
            row_id = row.get(names.id)
            if row_id is None and names.requires_id:
                row_id = _get_value(row, names.id, "--id_column", location)
        text, row_id = _replace_nan(text), _replace_nan(row_id)
        yield TextRow("" if text is None else validate_text(text, location), row_id, location)


def _get_value(row: JsonObject, key: str, flag: str, location: str) -> JsonValue:
    """Match `key` as a column's name is matched."""
    keys = list(row)
    indices = find_columns(keys, key)
    if not indices:
        raise build_missing_column_error(location, flag, key, keys)
    return row[keys[indices[0]]]


def _replace_nan(value: JsonValue) -> JsonValue:
    """Python's json module writes pandas' empty cells as NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def chunk_texts(texts: str | Iterable[str], size: int = 512, characters: int = 200_000) -> Iterator[list[str]]:
    """Validate a caller's text or texts, and yield them in lists of about `characters`, with `size` texts at most."""
    if not isinstance(texts, Iterable) or isinstance(texts, bytes | dict):
        raise UserError(f"Expected a text or a list of texts, found {texts!r:.60}.")
    chunk: list[str] = []
    char_count = 0
    for text_number, text in enumerate([texts] if isinstance(texts, str) else texts, 1):
        chunk.append(validate_text(text, f"text {text_number}"))
        char_count += len(text)
        if len(chunk) == size or char_count >= characters:
            yield chunk
            chunk, char_count = [], 0
    if chunk:
        yield chunk
