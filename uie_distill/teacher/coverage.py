"""Checks that a teacher looked for every label. Otherwise its texts would teach that the label never occurs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from uie_distill.common.errors import UserError
from uie_distill.core.records import Example
from uie_distill.core.schema import Schema

# Where the teacher's schema is unknown, a label counts as not asked for if it has this fraction of the gold labels, and
# if that fraction predicts this many occurrences in the answers. Weak teachers do miss rarer labels altogether.
_MIN_GOLD_FRACTION = 0.05
_MIN_EXPECTED_COUNT = 10
# Answers count as nearly empty if their labels per character are below this fraction of the gold data's.
_MIN_DENSITY_RATIO = 0.05
_MIN_EXPECTED_TOTAL = 100  # labels
_REMEDY = (
    "The teacher's texts would teach the student that these labels never occur. Label the texts again with the whole "
    "schema, or pass --allow_missing_teacher_labels if they really do not occur."
)


def _describe_labels(schema: Schema) -> set[str]:
    predicates = {f'"{predicate}" of "{node.name}"' for node in schema.walk() for predicate in node.edges}
    return predicates | {f'"{name}"' for name in schema.top_level}


def check_teacher_schema(schema: Schema, teacher_schema: Schema) -> None:
    if missing_labels := sorted(_describe_labels(schema) - _describe_labels(teacher_schema)):
        raise UserError(f"The schema has {', '.join(missing_labels[:10])}, which the teacher's schema lacks. {_REMEDY}")


def list_labels(example: Example, schema: Schema) -> Iterator[str]:
    yield from (span.type for span in example.spans if span.type in schema.top_level)
    yield from (relation.predicate for relation in example.relations)


def check_label_counts(answer_counts: Counter[str], gold: Iterable[Example], schema: Schema) -> None:
    """Stop if a label that is frequent in the gold data is absent from all answers."""
    gold_counts = Counter(label for example in gold for label in list_labels(example, schema))
    gold_total = gold_counts.total()
    min_fraction = max(_MIN_GOLD_FRACTION, _MIN_EXPECTED_COUNT / answer_counts.total())
    missing_labels = [
        f'"{label}" ({count:,} times)'
        for label, count in gold_counts.most_common()
        if not answer_counts[label] and count / gold_total >= min_fraction
    ]
    if missing_labels:
        raise UserError(
            f"The gold data has {', '.join(missing_labels)}, but none of the teacher's {answer_counts.total():,} labels "
            f"does. The answers were probably recorded with another schema. {_REMEDY}"
        )


def check_label_density(label_count: int, character_count: int, gold: Sequence[Example], schema: Schema) -> None:
    """Stop if answers with `label_count` labels in `character_count` characters are nearly empty beside the gold data."""
    gold_label_count = sum(1 for example in gold for _ in list_labels(example, schema))
    gold_character_count = sum(len(example.text) for example in gold)
    expected_count = round(gold_label_count * character_count / max(gold_character_count, 1))
    if expected_count >= _MIN_EXPECTED_TOTAL and label_count < _MIN_DENSITY_RATIO * expected_count:
        raise UserError(
            f"The teacher's answers have {label_count:,} labels, where as much gold text has about {expected_count:,}, "
            "so they would teach the student to find nothing. Check the teacher with `uie-distill evaluate`, or pass "
            "--allow_missing_teacher_labels if the raw texts really contain so few."
        )
