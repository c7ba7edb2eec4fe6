"""The content of a chat model's reply -> a Taskflow result."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.common.json_types import JsonObject, JsonValue
from uie_distill.core.alignment import EntityLabel, TripleLabel, align_labels
from uie_distill.core.labels import normalize_labels
from uie_distill.core.names import fold_name
from uie_distill.core.records import UNTYPED
from uie_distill.core.schema import Schema
from uie_distill.data.taskflow import TaskflowResult, to_result

_ENTITY_KEYS = ("text", "type")
_RELATION_KEYS = ("subject", "predicate", "object")
_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECT_STARTS = 200  # that are tried, which keeps the search linear
_MALFORMED = "{n} of the teacher's answers lack a key or are not strings; they are left out."
_UNKNOWN_NAME = "{n} of the teacher's answers have a type or predicate that is not in the schema; they are left out."


class ReplyLabels(NamedTuple):
    entities: list[EntityLabel]
    triples: list[TripleLabel]
    malformed_count: int


def _iterate_json_objects(content: str) -> Iterator[JsonObject]:
    """Yield the outermost objects between prose and code fences."""
    decoder = json.JSONDecoder(strict=False)
    end = 0
    for match in islice(_OBJECT_START.finditer(content), _MAX_OBJECT_STARTS):
        if match.start() >= end:
            try:
                value, end = decoder.raw_decode(content, match.start())
            except (ValueError, RecursionError):
                continue
            yield value


def _remove_thinking(content: str) -> str:
    """Drafts in the reasoning are not the answer. A chat template may supply the opening tag, so it can be absent."""
    with suppress(ValueError, RecursionError):
        json.loads(content)
        return content  # a tag in plain JSON is part of a label
    _, closing_tag, answer = content.rpartition("</think>")
    return answer if closing_tag else content.partition("<think>")[0]


def _read_strings(item: JsonValue, keys: Sequence[str]) -> list[str] | None:
    values = [item.get(key) for key in keys] if isinstance(item, dict) else [None]
    if all(type(value) in (str, int, float) for value in values):  # a year may come as a number
        return [str(value) for value in values]
    return None


def parse_reply(content: str) -> ReplyLabels | None:
    """Return the labels of the last answer in `content`, or None if it has no answer of the requested form."""
    objects = _iterate_json_objects(_remove_thinking(content))
    answers = [value for value in objects if "entities" in value or "relations" in value]
    if not answers:
        return None
    entity_items, relation_items = (answers[-1].get(key) or [] for key in ("entities", "relations"))
    if not isinstance(entity_items, list) or not isinstance(relation_items, list):
        return None
    entities = [EntityLabel(row[0], row[1]) for item in entity_items if (row := _read_strings(item, _ENTITY_KEYS))]
    triples = [
        TripleLabel(row[0], row[1], row[2]) for item in relation_items if (row := _read_strings(item, _RELATION_KEYS))
    ]
    if (entity_items and not entities) or (relation_items and not triples):
        return None
    return ReplyLabels(entities, triples, len(entity_items) + len(relation_items) - len(entities) - len(triples))


def _find_name(find: Callable[[str], str | None], spelling: str) -> str | None:
    """Chat models often write a name of several words as an identifier."""
    return find(spelling) or find(spelling.replace("_", " "))


class ReplyAligner:
    """Keeps the labels that the schema has and the text contains, and counts the others in `diagnostics`."""

    def __init__(self, schema: Schema, diagnostics: Diagnostics) -> None:
        self._schema = schema
        self._diagnostics = diagnostics
        self._node_names = {fold_name(node.name) for node in schema.walk()}

    def _filter_entities(self, entities: Sequence[EntityLabel], location: str) -> Iterator[EntityLabel]:
        for entity in entities:
            if name := _find_name(self._schema.find_type, entity.type):
                yield entity._replace(type=name)
            elif fold_name(entity.type) not in self._node_names:  # listing a relation's object as well is harmless
                self._diagnostics.add(_UNKNOWN_NAME, f'{location}: "{entity.type:.60}"')

    def _filter_triples(
        self, triples: Sequence[TripleLabel], entities: Sequence[EntityLabel], location: str
    ) -> Iterator[TripleLabel]:
        types_by_string = defaultdict(list)
        for entity in entities:
            types_by_string[fold_name(entity.text)].append(entity.type)
        for triple in triples:
            predicate = _find_name(self._schema.find_predicate, triple.predicate)
            if predicate is None:
                self._diagnostics.add(_UNKNOWN_NAME, f'{location}: "{triple.predicate:.60}"')
                continue
            subject_types = (
                name for name in types_by_string[fold_name(triple.subject)] if self._schema.allows(name, predicate)
            )
            yield triple._replace(predicate=predicate, subject_type=next(subject_types, UNTYPED))

    def build_result(self, text: str, labels: ReplyLabels) -> TaskflowResult:
        location = f"text {text[:40]!r}"
        for _ in range(labels.malformed_count):
            self._diagnostics.add(_MALFORMED, location)
        entities = list(self._filter_entities(labels.entities, location))
        triples = list(self._filter_triples(labels.triples, entities, location))
        example = align_labels(text, entities, triples, self._diagnostics, location)
        return to_result(normalize_labels(example, self._schema, self._diagnostics, "drop"), self._schema)
