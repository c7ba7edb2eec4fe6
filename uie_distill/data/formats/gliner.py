"""GLiNER's training data: `ner` lists [first token, last token, type]."""

from uie_distill.common.json_types import JsonObject
from uie_distill.data.formats.protocol import AnnotationSource, RowFormat
from uie_distill.data.formats.raw_records import RawRecord
from uie_distill.data.formats.token_offsets import TokenRecord
from uie_distill.data.json_values import parse_list


def _match_row(row: JsonObject) -> bool:
    return "tokenized_text" in row and "ner" in row


def _read_row(row: JsonObject, location: str, source: AnnotationSource) -> RawRecord:
    tokens = TokenRecord(parse_list(row["tokenized_text"]), location)
    for entity in parse_list(row["ner"]):
        first, last, label = parse_list(entity)
        tokens.add_span(first, last, label)
    return tokens.record


FORMAT = RowFormat("GLiNER", _match_row, _read_row)
