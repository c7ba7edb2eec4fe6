"""Prodigy's export, and spaCy's JSON: spans of `start`, `end` and `label`, in characters."""

from collections.abc import Hashable

from uie_distill.common.json_types import JsonObject
from uie_distill.data.formats.protocol import AnnotationSource, RowFormat, is_list_of_objects
from uie_distill.data.formats.raw_records import UNTYPED_LABEL, RawRecord, Status
from uie_distill.data.json_values import parse_list

_SPAN_KEYS = ("spans", "ents", "entities")
_ACCEPTED = "accept"
_NOT_ACCEPTED = '{n} rows do not have "answer": "accept"; they are left out.'
_BINARY_DECISION = "{n} rows are a yes or no on one suggested span (ner.teach), not a text's labels; they are left out."


def _find_span_key(row: JsonObject) -> str | None:
    keys = [key for key in _SPAN_KEYS if is_list_of_objects(row.get(key), "start")]
    return max(keys, key=lambda key: bool(row[key]), default=None)


def _match_row(row: JsonObject) -> bool:
    has_prodigy_keys = row.get("answer") in (_ACCEPTED, "reject", "ignore") or "_input_hash" in row
    return "text" in row and (has_prodigy_keys or _find_span_key(row) is not None)


def _add_span(record: RawRecord, span: JsonObject) -> Hashable:
    key = (span["start"], span["end"])
    record.add_span(key, *key, span.get("label") or span.get("type") or UNTYPED_LABEL, span.get("text"))
    return key


def _find_end(record: RawRecord, span: JsonObject) -> Hashable:
    """Return the key of a relation's end, which may be a token that is in no span."""
    key = (span["start"], span["end"])
    return key if key in record.spans else _add_span(record, span)


def _read_row(row: JsonObject, location: str, source: AnnotationSource) -> RawRecord:
    record = RawRecord(row["text"], location)
    # Rows of spaCy have no answer. A row of Prodigy without one is still an input task.
    is_from_prodigy = "answer" in row or "_input_hash" in row
    if is_from_prodigy and (row.get("answer") != _ACCEPTED or row.get("_view_id") == "ner"):
        source.diagnostics.add(_BINARY_DECISION if row.get("answer") == _ACCEPTED else _NOT_ACCEPTED, location)
        record.status = Status.EXCLUDED
        return record
    for span in parse_list(row.get(_find_span_key(row) or "spans")):
        if span.get("answer", _ACCEPTED) == _ACCEPTED:
            _add_span(record, span)
    for relation in parse_list(row.get("relations")):
        subject_key = _find_end(record, relation["head_span"])
        record.add_relation(subject_key, relation["label"], _find_end(record, relation["child_span"]))
    return record


FORMAT = RowFormat("Prodigy or spaCy", _match_row, _read_row)
