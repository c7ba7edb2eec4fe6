"""Which rows of an export are gold: one annotation for each text, and only what a person has looked at."""

from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.common.hashes import hash_text
from uie_distill.core.records import Example
from uie_distill.data.formats.raw_records import Status

_CONFLICT = "{n} rows repeat a text with other labels; the last row with labels is used, and these are left out."
_PRELABELLED = (
    "{n} rows still have exactly the labels that `suggest` wrote, so nothing shows that anybody checked them; they are "
    'left out. For a doccano export made with "Export only approved documents", pass --accept_prelabels.'
)
_UNANNOTATED = "{n} rows without labels are left out, as texts that nobody has annotated."
_UNFINISHED = (
    "{n} rows have no labels and look unannotated: {evidence}. Pass --empty_rows skip to leave them out, or "
    "--empty_rows negative if they were checked and contain nothing to extract."
)
_MIN_UNANNOTATED_COUNT = 10
_MAX_EMPTY_FRACTION = 2 / 3
_MIN_INNER_RUN_FRACTION = 0.05  # texts without labels cluster in sound data too, for example in one document
_MAX_P_VALUE = 1e-4


class GoldRow(NamedTuple):
    example: Example
    status: Status
    file_name: str


def _collect_labels(example: Example) -> set[Hashable]:
    links = ((relation.subject.offsets, relation.predicate, relation.object.offsets) for relation in example.relations)
    return {*example.spans, *links, *example.unaligned_triples}


def _rank_row(row: GoldRow) -> tuple[Status, bool]:
    return row.status, bool(row.example.spans)


def _resolve_repeated_texts(rows: Sequence[GoldRow], diagnostics: Diagnostics) -> list[GoldRow]:
    """Keep the last row of the highest rank for each text, and its exact repeats within one file."""
    keys = [hash_text(row.example.text) for row in rows]
    winners: dict[int, GoldRow] = {}
    for key, row in zip(keys, rows, strict=True):
        if key not in winners or _rank_row(row) >= _rank_row(winners[key]):
            winners[key] = row
    kept_rows = []
    for key, row in zip(keys, rows, strict=True):
        winner = winners[key]
        if row is winner:
            kept_rows.append(row)
        elif _collect_labels(row.example) == _collect_labels(winner.example):
            if row.file_name == winner.file_name and row.status == winner.status:
                kept_rows.append(row)
        elif row.status == Status.ANNOTATED:
            diagnostics.add(_CONFLICT, f"{row.example.location} differs from {winner.example.location}")
    return kept_rows


def _find_unannotated_rows(rows: Sequence[GoldRow]) -> tuple[list[GoldRow], str]:
    """Return the empty rows that are too clustered or too many to be true negatives, and the evidence."""
    groups = groupby(rows, key=lambda row: row.status == Status.POSSIBLY_UNANNOTATED)
    runs = [list(group) for is_empty, group in groups if is_empty]
    empty_count = sum(map(len, runs))
    for run in sorted(runs, key=len, reverse=True):
        is_at_edge = run[0] is rows[0] or run[-1] is rows[-1]
        if len(run) < _MIN_UNANNOTATED_COUNT or not (is_at_edge or len(run) >= _MIN_INNER_RUN_FRACTION * len(rows)):
            continue
        empty_rate_elsewhere = (empty_count - len(run) + 1) / (len(rows) - len(run) + 2)
        if len(rows) * empty_rate_elsewhere ** len(run) < _MAX_P_VALUE:
            return run, "they follow one another"
    if empty_count >= 2 * _MIN_UNANNOTATED_COUNT and empty_count > _MAX_EMPTY_FRACTION * len(rows):
        return [row for run in runs for row in run], f"they are {empty_count / len(rows):.0%} of all rows"
    return [], ""


def select_gold_rows(
    rows: Sequence[GoldRow], empty_rows: str, accepts_prelabels: bool, diagnostics: Diagnostics
) -> list[Example]:
    """`empty_rows` is "negative", "skip", or "auto", which stops if the rows look like an unfinished project."""
    rows = _resolve_repeated_texts(rows, diagnostics)
    if empty_rows == "auto" and any(row.example.spans for row in rows):
        unannotated_rows, evidence = _find_unannotated_rows([row for row in rows if row.status != Status.UNANNOTATED])
        for row in unannotated_rows:
            diagnostics.add(_UNFINISHED.replace("{evidence}", evidence), row.example.location, fatal=True)
    skipped_statuses = {
        "auto": [Status.UNANNOTATED],
        "skip": [Status.UNANNOTATED, Status.POSSIBLY_UNANNOTATED],
        "negative": [],
    }
    examples = []
    for row in rows:
        if row.status in skipped_statuses[empty_rows]:
            diagnostics.add(_UNANNOTATED, row.example.location)
        elif row.status == Status.PRELABELLED and not accepts_prelabels:
            diagnostics.add(_PRELABELLED, row.example.location)
        else:
            examples.append(row.example)
    return examples
