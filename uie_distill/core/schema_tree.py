"""The nodes of a schema, and UIE's syntax for them."""

import re
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from uie_distill.common.errors import UserError
from uie_distill.common.json_types import JsonValue
from uie_distill.common.reading import MAX_YAML_CHARS, read_json, read_text
from uie_distill.core.names import fold_name, parse_classes, split_at_commas

MAX_DEPTH = 16
MAX_NODES = 20_000
MAX_NAME_LENGTH = 1000
_OPINION_NAMES = ("观点词", "opinion")
_YAML_SYNTAX = re.compile(r"""^[-\[{"'&*!%?]|:(\s|$)|\s#""")


class OpinionNodes(NamedTuple):
    """The children of an aspect. If the schema has none for opinions, `target` is `classifier`."""

    target: "Node"  # finds the opinions
    classifier: "Node"  # lists the sentiments


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    children: tuple["Node", ...] = ()

    @cached_property
    def options(self) -> list[str]:
        """The classes of a classification prompt; empty for other nodes."""
        return parse_classes(self.name)

    @cached_property
    def opinion(self) -> OpinionNodes | None:
        """None unless this node is an aspect. The opinion child has a usual name, or else is nearest the classifier."""
        index = next((index for index, child in enumerate(self.children) if child.options), None)
        if index is None:
            return None
        classifier = self.children[index]
        candidates = [child for child in (*reversed(self.children[:index]), *self.children[index:]) if not child.options]
        named = [child for child in candidates if child.name in _OPINION_NAMES]
        return OpinionNodes((named or candidates or [classifier])[0], classifier)

    @cached_property
    def edges(self) -> dict[str, "Node"]:
        """The student's predicates from this node, each with the child that its objects belong to."""
        edges: dict[str, Node] = {}
        for child in self.children:
            if self.opinion and child is self.opinion.target:
                edges.update(dict.fromkeys(self.opinion.classifier.options, child))
            elif not child.options:
                edges[child.name] = child
        return edges

    @cached_property
    def children_by_key(self) -> dict[str, "Node"]:
        """The children by `fold_name`."""
        return {fold_name(child.name): child for child in self.children}

    def includes(self, other: "Node") -> bool:
        """Return whether every path of predicates from `other` also starts from this node."""
        return all(name in self.edges and self.edges[name].includes(child) for name, child in other.edges.items())

    def to_json(self) -> JsonValue:
        return {self.name: [child.to_json() for child in self.children]} if self.children else self.name


def walk_nodes(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield all nodes, level by level."""
    level = list(roots)
    while level:
        yield from level
        level = [child for node in level for child in node.children]


def _wrap_in_list(value: JsonValue) -> list[JsonValue]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


class _TreeParser:
    def __init__(self, location: str, keeps_spellings: bool) -> None:
        self._location = location
        self._keeps_spellings = keeps_spellings
        self._node_count = 0
        self._predicate_spellings: dict[str, str] = {}

    def parse_level(self, items: list[JsonValue], depth: int) -> tuple[Node, ...]:
        """A name that is listed twice becomes one node, with the children of both."""
        spellings = self._predicate_spellings if depth > 1 else {}
        child_items: dict[str, list[JsonValue]] = {}
        for item in items:
            for name, children in item.items() if isinstance(item, dict) else [(item, None)]:
                self._validate_name(name, depth)
                spelling = name if self._keeps_spellings else spellings.setdefault(fold_name(name), name.strip())
                child_items.setdefault(spelling, []).extend(_wrap_in_list(children))
        return tuple(Node(name, self.parse_level(children, depth + 1)) for name, children in child_items.items())

    def _validate_name(self, name: JsonValue, depth: int) -> None:
        self._node_count += 1
        if depth > MAX_DEPTH or self._node_count > MAX_NODES:
            raise UserError(f"{self._location}: a schema may have {MAX_DEPTH} levels and {MAX_NODES:,} names at most.")
        if not isinstance(name, str) or not name.strip():
            actual = reprlib.Repr(maxlevel=2).repr(name)
            raise UserError(f'{self._location}: expected names, as in ["age", {{"person": ["school"]}}]; found {actual}.')
        if len(name) > MAX_NAME_LENGTH:
            raise UserError(
                f'{self._location}: the name "{name:.30}..." has {len(name):,} characters; the limit is {MAX_NAME_LENGTH:,}.'
            )


def parse_tree(value: JsonValue, location: str, keeps_spellings: bool = False) -> tuple[Node, ...]:
    """Return the roots. Names are trimmed and the spellings of one name are merged, unless `keeps_spellings`."""
    return _TreeParser(location, keeps_spellings).parse_level(_wrap_in_list(value), depth=1)


def read_tree_file(path: str | Path, encoding: str) -> JsonValue:
    """Return the value of a JSON or YAML file, or the names of a file that lists them in lines or between commas."""
    if str(path).lower().endswith(".json"):
        return read_json(path, encoding)
    content = read_text(path, encoding, MAX_YAML_CHARS)
    lines = [line for line in map(str.strip, content.split("\n")) if line and not line.startswith("#")]
    if any(_YAML_SYNTAX.search(line) for line in lines):
        from uie_distill.common.yaml_parsing import parse_yaml  # PyYAML is slow to import

        return parse_yaml(content, str(path))
    return split_at_commas(lines[0]) if len(lines) == 1 and not parse_classes(lines[0]) else lines
