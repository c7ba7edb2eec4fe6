"""Offsets that are wrong throughout a file, in formats that give no string to compare them with."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.core.records import Example, Span
from uie_distill.core.words import is_inside_word, is_word_letter

_OVERRIDE = "If the labels are meant as they are, pass --span_ends exclusive."
_SHORT_END = (
    "The {n} labels of a file seem to end one character early, as they do if its ends are inclusive. "
    f"Pass --span_ends inclusive. {_OVERRIDE}"
)
_LATE_START = (
    "The {n} labels of a file seem to start one character late, as they do if its offsets count from 1. "
    f"Subtract 1 from them. {_OVERRIDE}"
)
_SHIFTED = (
    "{n} labels of several words start or end inside a word. Offsets must count characters (not bytes or tokens) "
    f"of the text as it is in the file. {_OVERRIDE}"
)
_MAX_SAMPLE_SIZE = 5000  # spans
_MIN_SPAN_COUNT = 3
_MIN_WORD_FRACTION = 0.6
_MIN_Z_SCORE = 3
_MIN_REPEAT_COUNT = 3  # strings that occur in several contexts
_MIN_AGREEMENT = 0.6
_MIN_DISTINCT_COMPLETIONS = 5
_BRACKET_PAIRS = ("《》", "（）", "()", "“”", "【】")
_PARTNER_BRACKETS = {bracket: pair.replace(bracket, "") for pair in _BRACKET_PAIRS for bracket in pair}


class _Label(NamedTuple):
    example: Example
    span: Span

    def describe(self) -> str:
        return f'{self.example.location}: "{self.example.get_text(self.span):.60}"'


class _Edge(NamedTuple):
    """One end of a span, and the characters around it. A character is empty past the end of the text."""

    string: str
    inner: str
    outer: str
    second_outer: str
    opposite_outer: str  # beyond the span's other end

    @property
    def cuts_word(self) -> bool:
        return is_word_letter(self.inner) and is_word_letter(self.outer)

    @property
    def cuts_brackets(self) -> bool:
        partner = _PARTNER_BRACKETS.get(self.outer)
        return partner is not None and self.string.count(partner) > self.string.count(self.outer)

    @property
    def is_at_separator(self) -> bool:
        return not self.outer.isalnum() and not self.cuts_brackets

    @property
    def is_one_short_of_separator(self) -> bool:
        return self.cuts_brackets or (self.outer.isalnum() and not self.second_outer.isalnum())


def _get_character(text: str, offset: int) -> str:
    return text[offset] if 0 <= offset < len(text) else ""


def _build_end_edge(label: _Label) -> _Edge:
    start, end = label.span.offsets
    characters = (_get_character(label.example.text, offset) for offset in (end - 1, end, end + 1, start - 1))
    return _Edge(label.example.get_text(label.span), *characters)


def _build_start_edge(label: _Label) -> _Edge:
    start, end = label.span.offsets
    characters = (_get_character(label.example.text, offset) for offset in (start, start - 1, start - 2, end))
    return _Edge(label.example.get_text(label.span), *characters)


def _count_outer_characters(edges: Sequence[_Edge]) -> list[Counter[str]]:
    """Count the outer characters of each string that occurs in more than one context."""
    outer_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for edge in dict.fromkeys(edges):
        outer_counts[edge.string][edge.outer] += 1
    return [counts for counts in outer_counts.values() if counts.total() > 1]


def _is_one_character_short(edges: Sequence[_Edge]) -> bool:
    cut_count = sum(edge.cuts_word and edge.is_one_short_of_separator for edge in edges)
    if cut_count >= max(_MIN_WORD_FRACTION * len(edges), _MIN_SPAN_COUNT):
        return True
    # Chinese has no spaces, so there are two other signs. Punctuation tends to come one character late.
    exact_count = sum(edge.is_at_separator for edge in edges)
    short_count = sum(edge.is_one_short_of_separator for edge in edges)
    z_score = (short_count - exact_count) / math.sqrt(short_count + exact_count + 1)
    # And a repeated string is always completed by the same character, as 北 is by 京.
    outer_counts = _count_outer_characters(edges)
    if len(outer_counts) < _MIN_REPEAT_COUNT:
        return z_score >= _MIN_Z_SCORE and exact_count < short_count / 4
    agreement = mean((max(counts.values()) - 1) / (counts.total() - 1) for counts in outer_counts)
    completions = {outer for counts in outer_counts for outer, count in counts.items() if count > 1 and outer.isalnum()}
    # In sound data, strings can agree on a few common characters only, such as the 了 after a verb.
    are_specific = len(completions) >= max(_MIN_DISTINCT_COMPLETIONS, math.sqrt(len(outer_counts)))
    return agreement >= _MIN_AGREEMENT and (are_specific or z_score >= _MIN_Z_SCORE / 2)


def _find_shifted_labels(labels: Sequence[_Label]) -> list[_Label]:
    """Labels of word parts, such as prefixes, also cut words, but they do not run over a space."""
    cutting = [label for label in labels if any(is_inside_word(label.example.text, offset) for offset in label.span.offsets)]
    shifted = [label for label in cutting if " " in label.example.get_text(label.span)]
    is_systematic = len(cutting) > len(labels) / 3 and len(shifted) >= max(len(cutting) / 4, _MIN_SPAN_COUNT)
    return shifted if is_systematic else []


def check_offsets(examples: Sequence[Example], diagnostics: Diagnostics) -> None:
    """Add an error if the spans of one file are systematically off."""
    labels = [_Label(example, span) for example in examples for span in example.spans]
    sample = labels[:: len(labels) // _MAX_SAMPLE_SIZE + 1]
    for build_edge, message in ((_build_end_edge, _SHORT_END), (_build_start_edge, _LATE_START)):
        if _is_one_character_short([build_edge(label) for label in sample]):
            for label in labels:
                diagnostics.add(message, label.describe(), fatal=True)
            return
    if _find_shifted_labels(sample):
        for label in _find_shifted_labels(labels):
            diagnostics.add(_SHIFTED, label.describe(), fatal=True)
