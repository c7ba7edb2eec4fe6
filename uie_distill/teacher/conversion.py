"""A teacher's answer -> an example with the conventions of the gold data."""

from dataclasses import dataclass
from typing import Self

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.common.json_types import JsonValue
from uie_distill.core.labels import LabelConventions, normalize_labels
from uie_distill.core.records import Example
from uie_distill.core.schema import Schema
from uie_distill.core.span_rules import SpanRules
from uie_distill.data.taskflow import from_result
from uie_distill.teacher.answers import Answer
from uie_distill.teacher.protocol import TeacherRequest


def _remove_offsets(value: JsonValue) -> JsonValue:
    if isinstance(value, list):
        return [_remove_offsets(item) for item in value]
    if not isinstance(value, dict):
        return value
    offset_keys = ("start", "end") if isinstance(value.get("text"), str) else ()
    return {key: _remove_offsets(item) for key, item in value.items() if key not in offset_keys}


@dataclass(frozen=True)
class AnswerConverter:
    schema: Schema
    span_rules: SpanRules
    conventions: LabelConventions
    threshold: float
    diagnostics: Diagnostics

    @classmethod
    def create(cls, request: TeacherRequest, diagnostics: Diagnostics, threshold: float | None = None) -> Self:
        gold = request.gold_examples
        span_rules = SpanRules.learn(gold) if gold else SpanRules()
        threshold = threshold or request.options.threshold or 0.0
        return cls(request.schema, span_rules, LabelConventions.learn(gold), threshold, diagnostics)

    def convert(self, answer: Answer, text: str | None = None) -> Example:
        """`text` may differ from the answer's in white space or Unicode form; the answer is then aligned to it."""
        if text is not None and text != answer.text:
            answer = answer._replace(text=text, result=_remove_offsets(answer.result))
        example = from_result(answer.text, answer.result, self.schema, self.diagnostics, answer.location)
        example = example.apply_threshold(self.threshold)
        example = normalize_labels(example, self.schema, self.diagnostics, "drop", self.conventions)
        return self.span_rules.apply(example, self.schema)
