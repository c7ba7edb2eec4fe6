"""Scoring a teacher on gold texts, before it labels the raw ones."""

from collections.abc import Sequence

from uie_distill.common.errors import UserError, log
from uie_distill.common.hashes import hash_text
from uie_distill.core.records import Example
from uie_distill.evaluation.metrics import compute_scores, get_kind_scores, get_main_kind
from uie_distill.inference.protocol import Model
from uie_distill.teacher.answer_model import MissingAnswersError

_MAX_CHECKED_TEXTS = 300
_MIN_LABEL_COUNT = 10  # on fewer labels, a good teacher may score 0
_MIN_F1 = 0.1
_MIN_GOLD_ONLY_RATIO = 0.5  # a teacher below this fraction of the gold-only student's F1 has nothing to teach


def sample_checked_texts(dev: Sequence[Example]) -> list[Example]:
    return sorted(dev, key=lambda example: hash_text(example.text))[:_MAX_CHECKED_TEXTS]


def score_teacher(model: Model, gold: Sequence[Example], match: str) -> float | None:
    """Return the F1 on the texts that the teacher answers, or None if those have too few labels to judge it."""
    try:
        predictions = list(model.extract_examples(example.text for example in gold))
    except MissingAnswersError as error:
        log.info("The teacher has no answer on %d of %d dev texts.", len(error.missing_texts), len(gold))
        answered = [example for example in gold if example.text not in error.missing_texts]
        return score_teacher(model, answered, match) if answered else None
    scores = compute_scores(predictions, gold, model.schema, match)
    kind = get_main_kind(scores)
    kind_scores = get_kind_scores(scores, kind)
    log.info("The teacher's %s F1 on %d dev texts is %.1f.", kind, len(gold), 100 * kind_scores["f1"])
    return kind_scores["f1"] if kind_scores["gold"] >= _MIN_LABEL_COUNT else None


def check_teacher_f1(teacher_f1: float | None, min_f1: float | None, gold_only_f1: float | None = None) -> None:
    """Stop if the teacher is below `min_f1`, or by default far below a student of the gold texts alone."""
    if teacher_f1 is None:
        return
    if min_f1 is None:
        min_f1 = max(_MIN_F1, _MIN_GOLD_ONLY_RATIO * (gold_only_f1 or 0))
    if teacher_f1 >= min_f1:
        return
    comparison = "" if gold_only_f1 is None else f" A student of the gold texts alone reaches {100 * gold_only_f1:.1f}."
    raise UserError(
        f"The teacher's F1 on dev is {100 * teacher_f1:.1f}, below the minimum of {100 * min_f1:.1f}, "
        f"so it labelled no raw text.{comparison} Check the teacher and the schema with `uie-distill evaluate`. "
        "Pass --min_teacher_score 0 to use this teacher anyway, or --synthetic_ratio 0 for gold alone."
    )
