"""brat's standoff files: a directory of name.txt and name.ann, or one .ann file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, permutations
from pathlib import Path

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.common.errors import UserError
from uie_distill.common.reading import read_lines, read_text
from uie_distill.data.formats.containers import list_files
from uie_distill.data.formats.offset_units import SpanLocator
from uie_distill.data.formats.protocol import AnnotationSource
from uie_distill.data.formats.raw_records import RawRecord, RawSpan, Status
from uie_distill.data.json_values import SHAPE_ERRORS, parse_name

_ANNOTATION_SUFFIX = ".ann"
_TEXT_SUFFIX = ".txt"
_SPAN_LINE = re.compile(r"(?P<id>\S+)\s+(?P<label>\S+) (?P<ranges>\d+ \d+(;\d+ \d+)*)(\s(?P<string>.*))?")
_IGNORED_LINE_KINDS = "AMN#"  # attributes, modifications, normalizations and notes
_MAX_SET_SIZE = 200  # a symmetric set gives a relation for each ordered pair of members
_DISCONTINUOUS = "{n} spans have words between their fragments; they are left out, with their relations."
_NO_ANNOTATION_FILE = "{n} texts have no .ann file; they are left out."


@dataclass
class _Annotations:
    """The lines of one .ann file. They may refer to ids that are defined later."""

    spans: dict[str, list[RawSpan]] = field(default_factory=dict)
    gaps: dict[str, list[slice]] = field(default_factory=dict)  # between the fragments of a span
    triggers: dict[str, str] = field(default_factory=dict)  # an event's id -> its trigger's id
    relations: list[tuple[str, str, str]] = field(default_factory=list)  # subject id, label, object id

    def add_line(self, line: str) -> None:
        if line[0] == "T":
            self._add_span(line)
        elif line[0] not in _IGNORED_LINE_KINDS:
            identifier, *fields = line.split()
            handlers = {"R": self._add_relation, "E": self._add_event, "*": self._add_set}
            handlers[line[0]](identifier, fields)

    def _add_span(self, line: str) -> None:
        match = _SPAN_LINE.fullmatch(line)
        if match is None:
            raise ValueError(line)
        ranges = sorted(tuple(map(int, fragment.split())) for fragment in match["ranges"].split(";"))
        span = RawSpan(ranges[0][0], ranges[-1][1], parse_name(match["label"]), match["string"])
        self.spans.setdefault(match["id"], []).append(span)
        self.gaps[match["id"]] = [slice(previous[1], following[0]) for previous, following in pairwise(ranges)]

    def _add_relation(self, identifier: str, fields: list[str]) -> None:
        label, *arguments = fields
        subject, object_ = sorted(arguments, key=lambda argument: argument.startswith("Arg2:"))
        self.relations.append((subject.rpartition(":")[2], parse_name(label), object_.rpartition(":")[2]))

    def _add_event(self, identifier: str, fields: list[str]) -> None:
        trigger, *arguments = fields
        self.triggers[identifier] = trigger.rpartition(":")[2]
        for argument in arguments:
            role, _, argument_id = argument.rpartition(":")
            # brat numbers the repeats of a role: Theme, Theme2.
            self.relations.append((identifier, parse_name(role.rstrip("0123456789") or role), argument_id))

    def _add_set(self, identifier: str, fields: list[str]) -> None:
        label, *members = fields
        if len(members) > _MAX_SET_SIZE:
            raise UserError(f"a symmetric set has {len(members):,} members; the limit is {_MAX_SET_SIZE}.")
        self.relations += [(subject, parse_name(label), object_) for subject, object_ in permutations(members, 2)]

    def count_mismatches(self, text: str) -> int:
        locator = SpanLocator(text, "codepoints")
        return sum(locator.locate_span(spans[0]) is None for key, spans in self.spans.items() if not self.gaps[key])


def _read_annotations(path: Path, location: str, encoding: str) -> _Annotations:
    annotations = _Annotations()
    for line_number, line in read_lines(path, encoding):
        try:
            if line.strip():
                annotations.add_line(line.strip())
        except UserError as error:
            raise UserError(f"{location}, line {line_number}: {error}") from None
        except SHAPE_ERRORS:
            raise UserError(
                f'{location}, line {line_number}: expected a brat annotation, such as "T1<TAB>company 0 5<TAB>Nokia"; '
                f'found "{line:.60}". Correct the line.'
            ) from None
    return annotations


def _read_document(path: Path, annotations: _Annotations, encoding: str) -> str:
    """Offsets count a byte order mark and carriage returns only if the file had them when it was annotated."""
    text = read_text(path, encoding)
    if not annotations.count_mismatches(text):
        return text
    exact_text = path.read_bytes().decode(encoding)
    return min(text, exact_text, exact_text.removeprefix("\ufeff"), key=annotations.count_mismatches)


def _build_record(text: str, annotations: _Annotations, location: str, diagnostics: Diagnostics) -> RawRecord:
    status = Status.ANNOTATED if annotations.spans else Status.POSSIBLY_UNANNOTATED
    record = RawRecord(text, location, offset_unit=None, status=status)
    for key, spans in annotations.spans.items():
        is_discontinuous = any(text[gap].strip() for gap in annotations.gaps[key])
        if is_discontinuous:
            diagnostics.add(_DISCONTINUOUS, f"{location}: {key}")
        record.spans[key] = [] if is_discontinuous else spans
    for subject, label, object_ in annotations.relations:
        record.add_relation(annotations.triggers.get(subject, subject), label, annotations.triggers.get(object_, object_))
    return record


def _list_source_files(source: AnnotationSource) -> list[Path]:
    return list_files(source.path) if source.path.is_dir() else [source.path]


class _BratFormat:
    name = "brat"

    def measure_match(self, source: AnnotationSource) -> float:
        return any(path.suffix == _ANNOTATION_SUFFIX for path in _list_source_files(source))

    def read_records(self, source: AnnotationSource) -> Iterator[RawRecord]:
        for path in _list_source_files(source):
            location = source.name + str(path).removeprefix(str(source.path))
            if path.suffix == _ANNOTATION_SUFFIX:
                annotations = _read_annotations(path, location, source.encoding)
                text = _read_document(path.with_suffix(_TEXT_SUFFIX), annotations, source.encoding)
                yield _build_record(text, annotations, location, source.diagnostics)
            elif path.suffix == _TEXT_SUFFIX and not path.with_suffix(_ANNOTATION_SUFFIX).exists():
                source.diagnostics.add(_NO_ANNOTATION_FILE, location)


FORMAT = _BratFormat()
