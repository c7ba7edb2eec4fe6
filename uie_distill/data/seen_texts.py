"""The texts that a model has seen, as hashes. Scores on them are too high, so every evaluation checks for them."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from uie_distill.common.errors import UserError
from uie_distill.common.hashes import compute_fingerprint, hash_text
from uie_distill.common.json_types import JsonObject
from uie_distill.common.reading import read_json
from uie_distill.common.writing import write_json

PROVENANCE_FILE = "student_data_provenance.json"
_HASH_SIZE = 8  # bytes


def _encode_hashes(hashes: frozenset[int]) -> str:
    return base64.b64encode(b"".join(value.to_bytes(_HASH_SIZE) for value in sorted(hashes))).decode()


def _decode_hashes(encoded: str) -> frozenset[int]:
    data = base64.b64decode(encoded)
    return frozenset(int.from_bytes(data[start : start + _HASH_SIZE]) for start in range(0, len(data), _HASH_SIZE))


@dataclass(frozen=True)
class SeenTexts:
    """Values of `hash_text`."""

    trained: frozenset[int] = frozenset()  # the model or its teacher was trained on these
    tuned: frozenset[int] = frozenset()  # these selected the checkpoint and the thresholds

    @classmethod
    def from_texts(cls, trained: Iterable[str], tuned: Iterable[str] = ()) -> Self:
        return cls(frozenset(map(hash_text, trained)), frozenset(map(hash_text, tuned)))

    def __or__(self, other: Self) -> Self:
        return type(self)(self.trained | other.trained, self.tuned | other.tuned)

    def to_json(self) -> JsonObject:
        return {"trained": _encode_hashes(self.trained), "tuned": _encode_hashes(self.tuned)}

    @classmethod
    def from_json(cls, stored: JsonObject | None) -> Self:
        return cls(_decode_hashes(stored["trained"]), _decode_hashes(stored["tuned"])) if stored else cls()


@dataclass(frozen=True)
class Provenance:
    """What `distill` records beside student data."""

    fingerprints: dict[str, str] = field(default_factory=dict)  # of the splits that it wrote, by file name
    teacher_seen_texts: SeenTexts = SeenTexts()

    @classmethod
    def read(cls, directory: Path) -> Self:
        path = directory / PROVENANCE_FILE
        if not path.is_file():
            return cls()
        stored = read_json(path)
        try:
            return cls(dict(stored["files"]), SeenTexts.from_json(stored["teacher_seen_texts"]))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error!r}). Remove it, and run `uie-distill distill` again.") from None

    def write(self, directory: Path) -> None:
        stored = {"files": self.fingerprints, "teacher_seen_texts": self.teacher_seen_texts.to_json()}
        write_json(directory / PROVENANCE_FILE, stored)


def read_seen_texts(data_path: str | Path) -> SeenTexts:
    """Return what the teacher behind a file of student data has seen, also if the file was edited or renamed."""
    path = Path(data_path).resolve()
    if not path.is_file():
        return SeenTexts()
    provenance = Provenance.read(path.parent)
    if not provenance.fingerprints:
        return SeenTexts()
    is_student_data = path.name in provenance.fingerprints or compute_fingerprint(path) in provenance.fingerprints.values()
    return provenance.teacher_seen_texts if is_student_data else SeenTexts()
