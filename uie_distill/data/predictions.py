"""The output formats of `predict`, selected by the suffix of the path."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonValue
from uie_distill.common.writing import encode_json_line
from uie_distill.data.tables.results import ResultRow, flatten_result
from uie_distill.data.tables.writers import OutputCell, truncate_cell, write_delimited, write_workbook
from uie_distill.data.taskflow import TaskflowResult
from uie_distill.data.text_rows import TextRow


class Prediction(NamedTuple):
    row: TextRow
    result: TaskflowResult


type PredictionWriter = Callable[[IO[bytes], Iterable[Prediction]], None]

TABLE_HEADER = ("row", "id", "text", *ResultRow._fields)
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".parquet", ".gz", ".zip")


def _write_json_lines(file: IO[bytes], predictions: Iterable[Prediction]) -> None:
    for row, result in predictions:
        if row.id is None:
            file.write(encode_json_line({"text": row.text, "result": result}))
        else:
            file.write(encode_json_line({"id": row.id, "text": row.text, "result": result}))


def _convert_id(row_id: JsonValue) -> OutputCell:
    """An id from JSON may be any value, also a string with a lone surrogate."""
    if row_id is None or type(row_id) in (int, float):
        number: int | float | None = row_id
        return number
    text = row_id if isinstance(row_id, str) else json.dumps(row_id, ensure_ascii=False)
    return truncate_cell(text.encode(errors="backslashreplace").decode())


def _build_table_rows(predictions: Iterable[Prediction]) -> Iterator[tuple[OutputCell, ...]]:
    for row_number, (row, result) in enumerate(predictions, 1):
        row_id, text = _convert_id(row.id), truncate_cell(row.text)
        for result_row in flatten_result(result):
            yield row_number, row_id, text, *result_row


def _write_delimited(file: IO[bytes], predictions: Iterable[Prediction], delimiter: str) -> None:
    write_delimited(file, TABLE_HEADER, _build_table_rows(predictions), delimiter)


def _write_workbook(file: IO[bytes], predictions: Iterable[Prediction]) -> None:
    write_workbook(file, TABLE_HEADER, _build_table_rows(predictions))


_WRITER_BY_SUFFIX: dict[str, PredictionWriter] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".xlsx": _write_workbook,
}


def select_prediction_writer(path: str | Path) -> PredictionWriter:
    suffix = Path(path).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise UserError(f"{path}: cannot write {suffix} files. End --output with .jsonl, {', '.join(_WRITER_BY_SUFFIX)}.")
    return _WRITER_BY_SUFFIX.get(suffix, _write_json_lines)
