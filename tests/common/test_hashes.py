"""Fingerprints of inputs."""

import hashlib

from uie_distill.common.hashes import compute_fingerprint


def test_a_fingerprint_hashes_values_and_file_content_in_order(tmp_path):
    for name, content in {"b.txt": "2", "a.json": "1", ".hidden": "3"}.items():
        (tmp_path / name).write_text(content)
    assert compute_fingerprint({"b": 1, "a": 2}, tmp_path) == hashlib.sha256(b'{"a": 2, "b": 1}12').hexdigest()[:24]


def test_a_nested_text_file_changes_a_fingerprint(tmp_path):
    (tmp_path / "news").mkdir()
    empty_fingerprint = compute_fingerprint(tmp_path)
    (tmp_path / "news/a.txt").write_text("Nokia")
    assert compute_fingerprint(tmp_path) != empty_fingerprint
