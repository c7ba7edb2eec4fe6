"""Hashes that tell whether inputs have changed, and whether two texts are the same."""

import hashlib
import json
import unicodedata
from pathlib import Path
from typing import Literal

from uie_distill.common.json_types import JsonValue


def compute_fingerprint(*parts: JsonValue) -> str:
    """Return a hash of JSON values, of arrays, and of the content of `Path`s, which may be files or directories."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            for path in _list_hashed_files(part):
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        elif hasattr(part, "tobytes"):
            digest.update(part.tobytes())
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:24]


def _list_hashed_files(path: Path) -> list[Path]:
    """A model is the files at the top of its directory, below which Taskflow keeps a cache. Data may be nested."""
    paths = [path]
    if path.is_dir():
        is_model = (path / "tokenizer_config.json").exists() or (path / "vocab.txt").exists()
        paths = sorted(path.glob("[!.]*") if is_model else path.rglob("[!.]*"))
    return [candidate for candidate in paths if candidate.is_file() and not _is_hidden(candidate.relative_to(path))]


def _is_hidden(relative_path: Path) -> bool:
    return any(part.startswith(".") for part in relative_path.parts)


def hash_text(text: str, form: Literal["NFKC", "NFC"] = "NFKC") -> int:
    """Return a 64-bit key that is equal for texts that differ only in white space or under Unicode's `form`."""
    normalized = "".join(unicodedata.normalize(form, text).split())
    return int.from_bytes(hashlib.blake2b(normalized.encode(), digest_size=8).digest(), "big")
