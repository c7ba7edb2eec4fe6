"""CSV and TSV as raw texts."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from uie_distill.common.errors import UserError
from uie_distill.data.tables.detection import NO_DELIMITER, TableLayout, has_padding
from uie_distill.data.tables.header import (
    Cell,
    Header,
    Record,
    count_filled_cells,
    select_text_rows,
    validate_header,
)
from uie_distill.data.text_rows import MAX_TEXT_CHARS, ColumnNames, TextRow

_ID = re.compile(r"[A-Za-z0-9_-]*")


class _RecordParser:
    """Parses a record at a time, so that a quote that is only part of a text affects no other record."""

    def __init__(self, lines: Iterator[str], layout: TableLayout, name: str) -> None:
        self._lines = lines
        self._unread_lines: deque[str] = deque()
        self._record_lines: list[str] = []
        self._name = name
        self._delimiter = layout.delimiter
        self._line_number = layout.header_line_number + 1
        self._has_padding = has_padding([str(cell) for cell in layout.header.cells])

    def _read_line(self) -> str:
        """Return "" at the end."""
        return self._unread_lines.popleft() if self._unread_lines else next(self._lines, "")

    def _feed_lines(self) -> Iterator[str]:
        while line := self._read_line():
            self._record_lines.append(line)
            yield line

    def parse_records(self) -> Iterator[Record]:
        while True:
            reader = csv.reader(
                self._feed_lines(), delimiter=self._delimiter, skipinitialspace=self._has_padding, strict=True
            )
            try:
                for cells in reader:
                    yield self._finish_record(cells)
                return
            except csv.Error as error:
                yield self._finish_record(self._split_literally(error))

    def _finish_record(self, cells: list[str]) -> Record:
        record = Record(cells, f"{self._name}, line {self._line_number}")
        self._line_number += len(self._record_lines)
        self._record_lines.clear()
        return record

    def _split_literally(self, error: csv.Error) -> list[str]:
        """Most programs that write TSV or a single column quote nothing, so a text there may start with a quote."""
        if self._delimiter not in ("\t", NO_DELIMITER):
            raise UserError(
                f"{self._name}, line {self._line_number}: not valid CSV ({error}). Put each text in quotes, double the "
                f"quotes in it, and keep it within {MAX_TEXT_CHARS:,} characters."
            ) from None
        while len(self._record_lines) > 1:
            self._unread_lines.appendleft(self._record_lines.pop())
        return self._record_lines[0].removesuffix("\n").split(self._delimiter)


def _is_split_text(cells: Sequence[Cell], header: Header) -> bool:
    """Whether an unquoted delimiter or line break explains the record's width better than omitted empty cells do."""
    if len(cells) > len(header.cells):
        return count_filled_cells(cells[len(header.cells) :]) > 0
    return len(cells) <= header.text_index and not _ID.fullmatch(str(cells[0]))


def _validate_widths(records: Iterator[Record], layout: TableLayout) -> Iterator[Record]:
    """Drop blank lines, which are rows only in a table of one column."""
    width = len(layout.header.cells)
    for record in records:
        if len(record.cells) != width and width > 1:
            if not count_filled_cells(record.cells):
                continue
            if _is_split_text(record.cells, layout.header):
                raise UserError(
                    f"{record.location}: the row has {len(record.cells)} cells, but the header has {width}. "
                    f"Put a text in quotes if it contains {layout.delimiter!r} or a line break."
                )
        yield record


def read_table_rows(lines: Iterator[str], layout: TableLayout, name: str, names: ColumnNames) -> Iterator[TextRow]:
    validate_header(layout.header, names, f"{name}, line {layout.header_line_number}")
    records = _RecordParser(islice(lines, layout.header_line_number, None), layout, name).parse_records()
    return select_text_rows(_validate_widths(records, layout), layout.header)
