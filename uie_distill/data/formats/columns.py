"""Columns (CoNLL): a token and its tag on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from uie_distill.common.errors import UserError
from uie_distill.core.records import UNTYPED
from uie_distill.core.schema_tree import MAX_NAME_LENGTH
from uie_distill.data.formats.protocol import AnnotationSource
from uie_distill.data.formats.raw_records import RawRecord
from uie_distill.data.formats.token_offsets import TokenRecord, has_character_tokens

# B-PER or B_PER; a bare B; or PER-B. Of alternatives between commas, the first is read.
_TAG = re.compile(
    r"(?P<position>[BIMELSUWbi])[-_](?P<type>[^,\s][^,]*)(,.*)?"
    r"|(?P<bare>[BIMELSU])|(?P<name>\S+)[-_](?P<last>[BIMES])"
)
_FIRST_POSITIONS = "BSUW"
_LAST_POSITIONS = "ELSUW"
_DOCUMENT_START = "-DOCSTART-"
_HEADER_NAMES = ("tag", "tags", "label", "labels", "ner")
_TAG_COLUMNS = (-1, -2, -3, 0)
_MIN_TAGGED_FRACTION = 0.3  # low enough for files whose entity tags have no position, in which only O is recognised


class _Tag(NamedTuple):
    position: str
    type: str


_OUTSIDE = _Tag("O", "")


class _Layout(NamedTuple):
    token_column: int
    tag_column: int
    has_positions: bool  # False for IO tags such as "person"
    has_character_tokens: bool


@lru_cache(maxsize=4096)
def _parse_tag(string: str) -> _Tag | None:
    if string in ("O", "o"):
        return _OUTSIDE
    match = _TAG.fullmatch(string) if len(string) <= MAX_NAME_LENGTH else None
    if match is None:
        return None
    position = match["position"] or match["bare"] or match["last"]
    return _Tag(position.upper(), match["type"] or match["name"] or UNTYPED)


def _split_line(line: str) -> list[str]:
    """Return the fields of a line, or none for a line that separates sentences. A token may be a space."""
    stripped = line.strip(" \t")
    if not stripped.strip() or stripped.startswith(_DOCUMENT_START):
        return []
    fields = [field.strip(" ") for field in stripped.split("\t" if "\t" in stripped else " ") if field.strip(" ")]
    return [" ", *fields] if len(fields) == 1 and line[0] in " \t" else fields


def _get_tag_field(fields: list[str], column: int) -> str:
    """Return "" for a line without a token beside that column. A tag is first only in a line of two fields."""
    has_token = len(fields) == 2 if column == 0 else len(fields) > -column
    return fields[column] if has_token else ""


def _measure_tagged_fraction(rows: Sequence[list[str]], column: int) -> float:
    return sum(_parse_tag(_get_tag_field(fields, column)) is not None for fields in rows) / max(len(rows), 1)


def _split_sample(source: AnnotationSource) -> list[list[str]]:
    return [fields for line in source.sample_lines if len(line) <= 2 * MAX_NAME_LENGTH and (fields := _split_line(line))]


def _detect_layout(rows: Sequence[list[str]]) -> _Layout:
    """The tag column is the last one with tags. The token is first, unless that column holds tags or token numbers."""
    tag_column = next(column for column in _TAG_COLUMNS if _measure_tagged_fraction(rows, column) >= _MIN_TAGGED_FRACTION)
    tagged_rows = [fields for fields in rows if _parse_tag(_get_tag_field(fields, tag_column))]
    has_index_column = all(len(fields) > 2 and fields[0].isdecimal() for fields in tagged_rows)
    token_column = -1 if tag_column == 0 else int(has_index_column)
    has_positions = any(_parse_tag(fields[tag_column]) != _OUTSIDE for fields in tagged_rows)
    return _Layout(token_column, tag_column, has_positions, has_character_tokens([row[token_column] for row in tagged_rows]))


def _add_entities(tokens: TokenRecord, tags: Sequence[_Tag]) -> None:
    """Read IOB1, IOB2, BIOES, BMES and BILOU alike: a tag that cannot continue an entity starts one."""
    first_index = 0
    for index, (tag, next_tag) in enumerate(zip(tags, [*tags[1:], _OUTSIDE], strict=True)):
        if tag.type != next_tag.type or tag.position in _LAST_POSITIONS or next_tag.position in _FIRST_POSITIONS:
            if tag.type:
                tokens.add_span(first_index, index, tag.type)
            first_index = index + 1


def _read_sentence(lines: list[tuple[int, list[str]]], layout: _Layout, file_name: str) -> RawRecord:
    tokens = []
    tags = []
    for line_number, fields in lines:
        tag_string = _get_tag_field(fields, layout.tag_column)
        tag = _parse_tag(tag_string)
        if line_number == 1 and tag_string.casefold() in _HEADER_NAMES:
            continue
        if tag is None and fields[0].startswith("#") and (layout.has_positions or len(fields) != 2):
            continue  # a comment; a token that begins with # has a tag
        if tag is None and not layout.has_positions and len(tag_string) <= MAX_NAME_LENGTH and tag_string.strip():
            tag = _Tag("I", tag_string)
        if tag is None:
            raise UserError(
                f'{file_name}, line {line_number}: expected a token and a tag such as O or B-person; found "'
                f'{" ".join(fields):.60}". Correct the line.'
            )
        tokens.append(fields[layout.token_column])
        tags.append(tag)
    record = TokenRecord(tokens, f"{file_name}, line {lines[0][0]}", layout.has_character_tokens)
    if tags:
        _add_entities(record, tags)
    return record.record


def _group_sentences(source: AnnotationSource) -> Iterator[list[tuple[int, list[str]]]]:
    lines = []
    for line_number, line in source.read_lines():
        if fields := _split_line(line):
            lines.append((line_number, fields))
        elif lines:
            yield lines
            lines = []
    if lines:
        yield lines


class _ColumnFormat:
    name = "columns"

    def measure_match(self, source: AnnotationSource) -> float:
        if source.sample_rows and isinstance(source.sample_rows[0].value, dict):
            return 0  # a JSON array may be one line that is too long for `sample_lines`
        rows = _split_sample(source)
        fraction = max(_measure_tagged_fraction(rows, column) for column in _TAG_COLUMNS)
        return fraction if fraction >= _MIN_TAGGED_FRACTION else 0

    def read_records(self, source: AnnotationSource) -> Iterator[RawRecord]:
        layout = _detect_layout(_split_sample(source))
        for lines in _group_sentences(source):
            record = _read_sentence(lines, layout, source.name)
            if record.text:
                yield record


FORMAT = _ColumnFormat()
