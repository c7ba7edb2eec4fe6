"""A prompt teacher's start and end probabilities -> its answers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uie_distill.common.json_types import JsonObject
from uie_distill.core.records import Span
from uie_distill.core.span_rules import SpanRules
from uie_distill.teacher.prompts import Question

_POSITION_PROBABILITY = 0.5  # Taskflow's default


class RowAnswer(NamedTuple):
    """Positions count from the row's [CLS]."""

    first: int
    last: int
    probability: float


class AnsweredQuestion(NamedTuple):
    question: Question
    answers: list[RowAnswer]


def _pair_boundaries(probabilities: np.ndarray, min_probability: float) -> list[RowAnswer]:
    """UIE's rule: an end takes the latest start that no earlier end has passed."""
    starts, ends = (np.flatnonzero(column > min_probability) for column in probabilities.T)
    preceding_start_counts = starts.searchsorted(ends, "right")
    has_new_start = np.diff(preceding_start_counts, prepend=0) > 0
    firsts = starts[preceding_start_counts[has_new_start] - 1]
    lasts = ends[has_new_start]
    products = probabilities[firsts, 0] * probabilities[lasts, 1]
    return list(map(RowAnswer, firsts.tolist(), lasts.tolist(), products.tolist()))


def decode_row(probabilities: np.ndarray, threshold: float | None) -> list[RowAnswer]:
    """Return the answers in the start and end probabilities [L, 2] of one row."""
    answers = _pair_boundaries(probabilities, _POSITION_PROBABILITY)
    if threshold is None:
        return answers
    if threshold < _POSITION_PROBABILITY:  # an improbable start must not displace a probable one, so both pairings count
        answers = sorted({*answers, *_pair_boundaries(probabilities, threshold)})
    return [answer for answer in answers if answer.probability >= threshold]


def collect_spans(
    text: str, answered: Sequence[AnsweredQuestion], span_type: str, span_rules: SpanRules
) -> list[JsonObject]:
    """Return the spans of all windows. Of overlapping windows, only the owner of a span's tokens reports it."""
    spans = []
    asked_window_indices = {question.window_index for question, _ in answered}
    for question, answers in answered:
        for answer in answers:
            first = answer.first - question.text_shift
            last = answer.last - question.text_shift
            if not question.window.contains(first, last):
                continue
            if question.windows.find_owner(first, last, asked_window_indices) == question.window_index:
                spans.append(Span(*question.text_tokens.get_character_offsets(first, last), span_type, answer.probability))
    resolved_spans = sorted(set(span_rules.resolve_spans(text, spans).values()))
    return [
        {"text": text[span.start : span.end], "start": span.start, "end": span.end, "probability": span.probability}
        for span in resolved_spans
    ]


def collect_class(answered: Sequence[AnsweredQuestion]) -> list[JsonObject]:
    """Return the answer within the prompt whose probabilities over the windows have the highest sum, if there is one."""
    probabilities_by_class = defaultdict(list)
    for question, answers in answered:
        for first, last, probability in answers:
            if first >= 1 and last <= len(question.prompt_tokens.ids):
                start, end = question.prompt_tokens.get_character_offsets(first - 1, last - 1)
                probabilities_by_class[question.prompt[start:end]].append(probability)
    if not probabilities_by_class:
        return []
    name, probabilities = max(probabilities_by_class.items(), key=lambda item: sum(item[1]))
    return [{"text": name, "probability": sum(probabilities) / len(probabilities)}]
