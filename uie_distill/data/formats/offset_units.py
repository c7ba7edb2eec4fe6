"""Offsets in code points and in UTF-16 units, which differ after an emoji or a rare Chinese character."""

import re
from collections import Counter
from functools import cached_property
from itertools import accumulate

from uie_distill.common.errors import UserError
from uie_distill.core.records import Offsets
from uie_distill.data.formats.raw_records import OffsetUnit, RawRecord, RawSpan

_SUPPLEMENTARY_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


def list_utf16_offsets(text: str) -> list[int]:
    """Return the UTF-16 offset of each character, and of the text's end."""
    return list(accumulate((2 if character > "\uffff" else 1 for character in text), initial=0))


def _remove_white_space(string: str) -> str:
    # Label Studio stores a line break in a span's text as a backslash and an n, and brat as a space.
    return "".join(string.replace("\\n", "").split())


class SpanLocator:
    """Converts a text's raw spans from one unit to code points."""

    def __init__(self, text: str, unit: OffsetUnit) -> None:
        self._text = text
        self._needs_conversion = unit == "utf16" and _SUPPLEMENTARY_CHARACTER.search(text) is not None

    @cached_property
    def _code_point_offsets(self) -> dict[int, int]:
        return {utf16_offset: offset for offset, utf16_offset in enumerate(list_utf16_offsets(self._text))}

    def locate_span(self, span: RawSpan) -> Offsets | None:
        """Return None if the span is no range of the text, or if the text there is not the span's string."""
        start, end = span.start, span.end
        if self._needs_conversion:
            start, end = self._code_point_offsets.get(start, -1), self._code_point_offsets.get(end, -1)
        if not 0 <= start < end <= len(self._text):
            return None
        string = self._text[start:end]
        if span.string is None or span.string == string or _remove_white_space(span.string) == _remove_white_space(string):
            return start, end
        return None


def has_ambiguous_unit(record: RawRecord) -> bool:
    return record.offset_unit is None and _SUPPLEMENTARY_CHARACTER.search(record.text) is not None


def detect_unit(records: list[RawRecord]) -> OffsetUnit:
    """Return the unit in which more of the spans fit their text. Raise UserError if both fit equally and differ."""
    mismatch_counts = Counter[OffsetUnit]()
    ambiguity = ""
    for record in records:
        code_point_locator = SpanLocator(record.text, "codepoints")
        utf16_locator = SpanLocator(record.text, "utf16")
        for span in (span for spans in record.spans.values() for span in spans):
            in_code_points = code_point_locator.locate_span(span)
            in_utf16 = utf16_locator.locate_span(span)
            mismatch_counts["codepoints"] += in_code_points is None
            mismatch_counts["utf16"] += in_utf16 is None
            if in_code_points and in_utf16 and in_code_points != in_utf16 and not ambiguity:
                ambiguity = (
                    f'{record.location}: [{span.start}, {span.end}] is "{record.text[slice(*in_code_points)]:.60}" in '
                    f'code points but "{record.text[slice(*in_utf16)]:.60}" in UTF-16 units'
                )
    if ambiguity and mismatch_counts["utf16"] == mismatch_counts["codepoints"]:
        raise UserError(
            f"{ambiguity}, because the text has an emoji or a rare character. Pass --offsets utf16 for labels drawn in "
            "doccano, or --offsets codepoints for a file written by a script."
        )
    return "utf16" if mismatch_counts["utf16"] < mismatch_counts["codepoints"] else "codepoints"
