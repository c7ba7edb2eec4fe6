"""Labels that the gold texts were not annotated for. Such texts would teach that the label never occurs."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.core.records import GOLD, Example
from uie_distill.core.schema import Schema

_REMEDY = (
    "If they were added after those texts were annotated, the texts would teach that they never occur: annotate the "
    "texts for them, or take them out of --schema. If the texts really contain none, pass --allow_unused_labels."
)
_UNUSED_NOTE = "{n} labels of the schema occur in no gold text."
_UNUSED_ERROR = f"{_UNUSED_NOTE} {_REMEDY}"
_LATE_ERROR = f"{{n}} labels occur in none of the first texts, and often in the later ones. {_REMEDY}"
_MIN_COMMON_COUNT = 5  # texts with a label
_MIN_TEXT_COUNT = 20  # labelled texts, among which no relation at all is no coincidence
_MAX_ADDED_LABEL_COUNT = 10  # unused labels; with more, and more than used ones, the schema is merely broad
_MAX_P_VALUE = 1e-6
_MIN_RATE_RATIO = 0.4


class _Label(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}"'


def _index_labels(examples: Iterable[Example], schema: Schema) -> dict[_Label, list[int]]:
    """Return the indices of the texts that have each label. Sentiments are no part of it: each aspect has only one."""
    indices: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, example in enumerate(examples):
        for name in {span.type for span in example.spans if span.type in schema.top_level}:
            indices["type", name].append(index)
        predicates = {relation.predicate for relation in example.relations}
        for name in predicates.union(triple[1] for triple in example.unaligned_triples) - schema.sentiments:
            indices["predicate", name].append(index)
    return {_Label(*key): indices[key] for key in sorted(indices)}


def _look_added_later(used_counts: Sequence[int], unused_count: int, labelled_text_count: int) -> bool:
    """Return whether rarity cannot explain the unused labels of one kind. `used_counts` has the others' text counts."""
    if not used_counts:
        return labelled_text_count >= _MIN_TEXT_COUNT
    return min(used_counts) >= _MIN_COMMON_COUNT and unused_count <= max(len(used_counts), _MAX_ADDED_LABEL_COUNT)


def check_unused_labels(examples: Sequence[Example], schema: Schema, diagnostics: Diagnostics) -> None:
    """Report the schema's labels that no gold text has, as an error if they seem to have been added after annotation."""
    gold = [example for example in examples if example.source == GOLD]
    labelled_text_count = sum(bool(example.spans) for example in gold)
    indices = _index_labels(gold, schema)
    predicates = [name for name in schema.predicates if name not in schema.sentiments]
    for kind, names in (("type", list(schema.top_level)), ("predicate", predicates)):
        text_counts = {label: len(indices.get(label, ())) for label in (_Label(kind, name) for name in names)}
        used_counts = [count for count in text_counts.values() if count]
        is_error = _look_added_later(used_counts, len(names) - len(used_counts), labelled_text_count)
        for label in (label for label, count in text_counts.items() if not count):
            diagnostics.add(_UNUSED_ERROR if is_error else _UNUSED_NOTE, str(label), fatal=is_error)


def _has_steady_rates(indices: Iterable[list[int]], boundary: int, text_count: int) -> bool:
    """Return whether the common labels of the texts before `boundary` remain about as frequent after it."""
    for label_indices in indices:
        early_count = bisect_left(label_indices, boundary)
        late_rate = (len(label_indices) - early_count) / (text_count - boundary)
        expected_count = early_count / boundary * (text_count - boundary)
        if min(early_count, expected_count) >= _MIN_COMMON_COUNT and late_rate < _MIN_RATE_RATIO * early_count / boundary:
            return False
    return True


def check_late_labels(examples: Sequence[Example], schema: Schema, diagnostics: Diagnostics) -> None:
    """Add an error for a label that begins to occur partway through `examples`, while the other labels keep their rates.

    In a file that is sorted by topic, the earlier labels become rare instead.
    """
    indices = _index_labels(examples, schema)
    late_labels = []
    for label, label_indices in indices.items():
        first_index = label_indices[0]
        # The probability, in a random order, that all other texts with the label follow the first one.
        log_p_value = (len(label_indices) - 1) * math.log(1 - first_index / len(examples))
        if log_p_value < math.log(_MAX_P_VALUE / len(indices)):
            late_labels.append(label)
    if 2 * len(late_labels) > len(indices):
        return
    for label in late_labels:
        first_index = indices[label][0]
        if _has_steady_rates(indices.values(), first_index, len(examples)):
            location = f"{label} is in none of the {first_index:,} texts before {examples[first_index].location}"
            diagnostics.add(_LATE_ERROR, location, fatal=True)
