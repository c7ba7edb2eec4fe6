"""The reasons why a score may be biased or unreliable, as sentences for the log, the JSON and the report."""

from collections.abc import Sequence

from uie_distill.core.records import GOLD, Example
from uie_distill.core.schema import Schema
from uie_distill.data.seen_texts import SeenTexts
from uie_distill.evaluation.metrics import get_kind_scores, get_main_kind
from uie_distill.evaluation.results import ModelScores

# With 50 independent labels, the 95% interval of a score near 70 is about 25 points wide.
MIN_LABEL_COUNT = 50
# With fewer resampling units, a percentile bootstrap interval is too narrow.
MIN_TEXT_COUNT = 30
_MAX_LISTED_LABELS = 5


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def find_reference_caveats(gold: Sequence[Example], scores: ModelScores) -> list[str]:
    caveats = []
    teacher_text_count = sum(example.source != GOLD for example in gold)
    if teacher_text_count:
        caveats.append(
            f"The reference labels of {teacher_text_count:,} of {format_count(len(gold), 'text')} are a teacher's answers, "
            "so every score is agreement with the teacher, not accuracy. Annotate some texts to measure accuracy."
        )
    kind = get_main_kind(scores)
    label_count = get_kind_scores(scores, kind)["gold"]
    if len(gold) < MIN_TEXT_COUNT or label_count < MIN_LABEL_COUNT:
        caveats.append(
            f"The scores rest on only {format_count(len(gold), 'text')} with {format_count(label_count, f'{kind} label')}, "
            f"so they and their intervals are unreliable. Use at least {MIN_TEXT_COUNT} texts and {MIN_LABEL_COUNT} labels."
        )
    return caveats


def find_model_caveats(name: str, scores: ModelScores, seen_texts: SeenTexts) -> list[str]:
    caveats = []
    scored_texts = format_count(scores["texts"], "scored text")
    if scores["trained_texts"]:
        caveats.append(
            f"{name}: it or its teacher was trained on {scores['trained_texts']:,} of the {scored_texts}, "
            "so its scores are too high."
        )
    if scores["tuned_texts"]:
        caveats.append(
            f"{name}: its checkpoint and thresholds were selected on {scores['tuned_texts']:,} of the {scored_texts} "
            "(its dev texts), so its scores are optimistic."
        )
    if 0 < len(seen_texts.tuned) < MIN_TEXT_COUNT:
        caveats.append(
            f"{name}: its checkpoint was selected on only {format_count(len(seen_texts.tuned), 'dev text')}, "
            "so it may not be the best one."
        )
    return caveats


def find_schema_caveats(name: str, model_schema: Schema, scored_schema: Schema) -> list[str]:
    known_labels = {*model_schema.top_level, *model_schema.predicates}
    missing_labels = [label for label in (*scored_schema.top_level, *scored_schema.predicates) if label not in known_labels]
    if not missing_labels:
        return []
    examples = ", ".join(missing_labels[:_MAX_LISTED_LABELS])
    return [
        f"{name}: its schema lacks {len(missing_labels):,} of the scored labels ({examples}), which count as its misses."
    ]
