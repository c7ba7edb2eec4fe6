"""A prediction in the terms of an annotation tool: labelled spans and named links, in UIE's conventions."""

from typing import NamedTuple

from uie_distill.core.graph import walk_spans
from uie_distill.core.records import OBJECT, Example, Offsets, Span
from uie_distill.core.schema import Schema
from uie_distill.data.formats.raw_records import CLASS_SEPARATOR, UNTYPED_LABEL


class ToolSpan(NamedTuple):
    start: int
    end: int
    label: str


class ToolRelation(NamedTuple):
    subject: ToolSpan
    label: str
    object: ToolSpan


class Prelabels(NamedTuple):
    spans: dict[ToolSpan, float]  # with their probabilities
    relations: list[ToolRelation]


def _format_label(type_name: str, schema: Schema, sentiment: str = "") -> str:
    label = UNTYPED_LABEL if type_name == OBJECT and OBJECT not in schema.top_level else type_name
    return f"{label}{CLASS_SEPARATOR}{sentiment}" if sentiment else label


def list_span_labels(schema: Schema) -> list[str]:
    """Return every label that `convert_to_prelabels` can give to a span."""
    labels = [_format_label(type_name, schema) for type_name in schema.types]
    for node in schema.walk():
        if node.opinion:
            labels += [_format_label(node.name, schema, sentiment) for sentiment in node.opinion.classifier.options]
            labels += [] if node.opinion.target.options else [node.opinion.target.name]
    return list(dict.fromkeys(labels))


def list_relation_labels(schema: Schema) -> list[str]:
    return list(dict.fromkeys(child.name for node in schema.walk() for child in node.children if not child.options))


def convert_to_prelabels(example: Example, schema: Schema) -> Prelabels:
    """An aspect becomes one span for each of its sentiments. A span of type "object" remains only in a relation."""
    links = [(subject.node, relation) for subject in walk_spans(example, schema) for relation in subject.relations]
    spans: dict[ToolSpan, float] = {}
    substitutes: dict[tuple[Offsets, str], ToolSpan] = {}

    def add_span(span: Span, label: str = "") -> ToolSpan:
        """Add `span` under `label`; without one, under the label that it has already or that its type gives it."""
        tool_span = ToolSpan(span.start, span.end, label or _format_label(span.type, schema))
        substitute = substitutes.setdefault((span.offsets, span.type), tool_span)
        tool_span = tool_span if label else substitute
        spans.setdefault(tool_span, span.probability)
        return tool_span

    relations = []
    # Sentiments come first, since they decide the labels of their spans.
    for node, relation in sorted(links, key=lambda link: (link[1].predicate not in schema.sentiments, -link[1].probability)):
        child = node.edges[relation.predicate]
        if node.opinion is None or child is not node.opinion.target:
            relations.append(ToolRelation(add_span(relation.subject), child.name, add_span(relation.object)))
            continue
        aspect = add_span(relation.subject, _format_label(node.name, schema, relation.predicate))
        if not relation.is_self_link and not child.options:
            opinion = add_span(relation.object, child.name if relation.object.type == OBJECT else "")
            relations.append(ToolRelation(aspect, child.name, opinion))
    for span in example.spans:
        if span.type in schema.top_level:
            add_span(span)
    return Prelabels(dict(sorted(spans.items())), sorted(set(relations)))
