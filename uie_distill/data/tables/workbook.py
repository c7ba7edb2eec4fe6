"""Excel workbooks (.xlsx) as raw texts."""

import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, time
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

from openpyxl import Workbook, load_workbook

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonValue
from uie_distill.data.tables.header import (
    MAX_HEADER_ROW,
    Cell,
    Record,
    build_missing_header_error,
    find_header,
    select_text_rows,
    validate_header,
)
from uie_distill.data.tables.writers import MAX_SHEET_ROWS
from uie_distill.data.text_rows import ColumnNames, TextRow

MAX_UNPACKED_BYTES = 1 << 30
MAX_COMPRESSION_RATIO = 200  # Excel's files reach about 20
_RATIO_EXEMPT_BYTES = 32 << 20
_BLOCK_BYTES = 1 << 20
_FORMULA_TAG = re.compile(rb"</(?:\w+:)?f>")
_ESCAPED_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")

# It warns that styles and extensions will be lost on saving, which does not concern a reader.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_workbook_rows(file: IO[bytes], name: str, names: ColumnNames) -> Iterator[TextRow]:
    """Yield the rows of every visible sheet that has the text column, in the order of the sheets."""
    with ExitStack() as stack, _explain_parsing_errors(name):
        file = file if file.seekable() else stack.enter_context(_copy_to_temporary_file(file))
        with zipfile.ZipFile(file) as archive:
            _validate_archive(archive, name)
            has_formulas = _contains_formulas(archive)
        values = stack.enter_context(closing(_load_workbook(file, data_only=True)))
        formulas = stack.enter_context(closing(_load_workbook(file, data_only=False))) if has_formulas else None
        yield from _read_sheets(_Workbooks(values, formulas), name, names)


@contextmanager
def _explain_parsing_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on the errors of zipfile, zlib, the XML parser and its own indexing
        raise UserError(f"{name} is not a valid .xlsx workbook ({error!s:.200}). Save it again as .xlsx or CSV.") from None


@contextmanager
def _copy_to_temporary_file(pipe: IO[bytes]) -> Iterator[IO[bytes]]:
    """A zip archive has its index at the end, so it cannot be read from a pipe."""
    with tempfile.TemporaryFile() as file:
        shutil.copyfileobj(pipe, file)
        yield file


def _validate_archive(archive: zipfile.ZipFile, name: str) -> None:
    """zipfile never unpacks more than a member's declared size, so the declared sizes are a true bound."""
    if not any(member_name.startswith("xl/") for member_name in archive.namelist()):
        raise UserError(f"{name} is a zip archive or a document, not an .xlsx workbook. Extract it, or save it as .xlsx.")
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    packed_bytes = sum(member.compress_size for member in archive.infolist())
    limit = min(MAX_UNPACKED_BYTES, max(_RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * packed_bytes))
    if unpacked_bytes > limit:
        raise UserError(
            f"{name} unpacks to {unpacked_bytes:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}, "
            f"and {MAX_COMPRESSION_RATIO} times the file's size. Save it as CSV."
        )


def _contains_formulas(archive: zipfile.ZipFile) -> bool:
    for member_name in archive.namelist():
        if member_name.startswith("xl/worksheets/"):
            with archive.open(member_name) as member:
                overlap = b""  # a tag may span two blocks
                while block := member.read(_BLOCK_BYTES):
                    if _FORMULA_TAG.search(overlap + block):
                        return True
                    overlap = block[-32:]
    return False


class _Workbooks(NamedTuple):
    """One file, opened twice, since openpyxl gives either the stored values of formulas or their source."""

    values: Workbook
    formulas: Workbook | None


def _load_workbook(file: IO[bytes], data_only: bool) -> Workbook:
    return load_workbook(file, read_only=True, data_only=data_only, keep_links=False)


def _read_sheets(workbooks: _Workbooks, name: str, names: ColumnNames) -> Iterator[TextRow]:
    headerless_cells = []
    has_text_column = False
    for sheet in workbooks.values.worksheets:
        if sheet.sheet_state != "visible":
            continue
        read_records = partial(_read_records, workbooks, sheet.title, f'{name}, sheet "{sheet.title}"')
        first_records = list(islice(read_records(None), MAX_HEADER_ROW))
        first_cells = [record.cells for record in first_records]
        header = find_header(first_cells, names)
        if header is None:
            headerless_cells += first_cells
            continue
        has_text_column = True
        validate_header(header, names, first_records[header.record_index].location)
        # A formatted cell in the last column would otherwise give each row 16,384 cells.
        width = max(number for number, cell in enumerate(header.cells, 1) if cell != "")
        records = islice(read_records(width), header.record_index + 1, None)
        yield from select_text_rows(records, header._replace(cells=header.cells[:width]))
    if not has_text_column:
        raise build_missing_header_error(name, names, headerless_cells)


def _read_sheet_values(workbook: Workbook, title: str, width: int | None) -> Iterator[tuple[JsonValue, ...]]:
    sheet = workbook[title]
    sheet.reset_dimensions()  # some programs declare a wrong size, which would truncate the sheet
    return sheet.iter_rows(max_col=width, values_only=True)


def _read_records(workbooks: _Workbooks, title: str, location: str, width: int | None) -> Iterator[Record]:
    formula_rows = _read_sheet_values(workbooks.formulas, title, width) if workbooks.formulas else None
    for row_number, row in enumerate(_read_sheet_values(workbooks.values, title, width), 1):
        if row_number > MAX_SHEET_ROWS:
            raise UserError(f"{location} has over {MAX_SHEET_ROWS:,} rows, which Excel does not allow. Save it as CSV.")
        if formula_rows:  # pandas stores a text that starts with "=" as a formula without a value
            row = tuple(formula if value is None else value for value, formula in zip(row, next(formula_rows), strict=True))
        is_blank = row.count(None) == len(row)
        yield Record([] if is_blank else list(map(_convert_cell, row)), f"{location}, row {row_number}")


def _convert_cell(value: JsonValue) -> Cell:
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value) if "_x" in value else value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return int(value) if value.is_integer() else value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
