"""The schema that a set of labelled texts implies."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from uie_distill.core.names import choose_spellings, is_chinese
from uie_distill.core.records import NO_TYPE, UNTYPED, Example
from uie_distill.core.schema import Schema


@dataclass
class _Children:
    """What the relations from one type are called."""

    predicates: set[str] = field(default_factory=set)
    sentiments: set[str] = field(default_factory=set)
    opinion_link_counts: Counter[str] = field(default_factory=Counter)

    def list_names(self) -> list[str]:
        opinion_links = [name for name, _ in self.opinion_link_counts.most_common(1)]
        other_names = sorted(self.predicates.union(self.opinion_link_counts).difference(opinion_links))
        if not self.sentiments:
            return other_names
        if not opinion_links and other_names:
            opinion_links = ["opinion"]  # or the schema would take one of the other names for it
        return [*opinion_links, _format_classification_prompt(sorted(self.sentiments)), *other_names]


def _format_classification_prompt(classes: list[str]) -> str:
    is_in_chinese = is_chinese("".join(classes))
    if len(classes) == 1:  # a classification needs two classes
        classes = [*classes, "其他" if is_in_chinese else "other"]
    title = "情感倾向" if is_in_chinese else "Sentiment classification "
    return f"{title}[{','.join(classes)}]"


def derive_schema(examples: Sequence[Example], location: str) -> Schema:
    """Return every labelled type at the top level, each with the predicates that start from it."""
    relations = [relation for example in examples for relation in example.relations]
    type_counts = Counter(span.type for example in examples for span in example.spans if span.type != NO_TYPE)
    type_counts.update(relation.subject.type or UNTYPED for relation in relations)
    type_spellings = choose_spellings(type_counts)
    spellings = choose_spellings(Counter(name for relation in relations for name in (relation.predicate, relation.link)))
    tree: dict[str, _Children] = defaultdict(_Children)
    for relation in relations:
        children = tree[type_spellings[relation.subject.type or UNTYPED]]
        if not relation.link:
            children.predicates.add(spellings[relation.predicate])
            continue
        children.sentiments.add(spellings[relation.predicate])
        if relation.link != relation.predicate:
            children.opinion_link_counts[spellings[relation.link]] += 1
    return Schema({name: tree[name].list_names() for name in sorted(set(type_spellings.values()))}, location)
