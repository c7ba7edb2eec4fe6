"""Examples from the strings of their labels."""

from uie_distill.core.records import Example, Relation, Span


def build_example(text, labels, links=()):
    """`labels` are (string, type) or (string, type, probability); `links` are (subject index, predicate, object index)."""
    spans = [Span(text.index(string), text.index(string) + len(string), *rest) for string, *rest in labels]
    relations = [Relation(spans[subject], predicate, spans[object_]) for subject, predicate, object_ in links]
    return Example(text, tuple(spans), tuple(relations))


def list_labels(example):
    return [(example.get_text(span), span.type) for span in example.spans]
