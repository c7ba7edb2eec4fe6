"""doccano's exports, and what all JSON formats share."""

import json
import os
import random
import threading
import zipfile

import pytest
from gold_samples import CITY, ENTITIES, PERSON, ROW, TEXT, TRIPLE, build_numbered_row, read_examples, read_labels
from helpers import write_jsonl

from uie_distill import UserError
from uie_distill.data.formats import containers

SPANS = [[0, 2, "人"], [3, 5, "城"]]
LINE = json.dumps(ROW, ensure_ascii=False)


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "entities": [PERSON, CITY], "relations": [], "Comments": [], "result": "checked", "meta": {}},
        {"text": TEXT, "label": SPANS},
        {"text": TEXT, "labels": SPANS},
        {"data": TEXT, "label": SPANS},
        {"text": TEXT, "entities": SPANS},
        {"text": TEXT, "label": {"entities": [PERSON, CITY], "relations": []}},
        {"text": f" {TEXT} ", "label": [[0, 3, "人"], [4, 7, "城"]]},
        {"text": TEXT, "label": [[0.0, 2.0, " 人"], ["3", "5", "城"]]},
        {"text": TEXT, "entities": [PERSON | {"id": 0}, CITY | {"id": 0}]},
        {"text": TEXT, "entities": {"hashtags": []}, "relations": ["none"], "label": SPANS},
        {"text": TEXT, "entities": [CITY], "relations": ROW["relations"], "label": SPANS, "Comments": []},
    ],
)
def test_layouts_give_the_same_entities(read_rows, row):
    assert read_rows(row) == [(ENTITIES, set())]


@pytest.mark.parametrize(
    "metadata",
    [
        {"spo_list": [["北京", "爱", "张三"]]},
        {"spo_list": []},
        {"label": "news"},
        {"label": ["news"]},
        {"label": {"source": {}}},
        {"label": [[0, 1, "old"]]},
        {"annotation_id": 3},
        {"data": {"text": "other"}},
        {"entity_list": [], "event_list": [], "answer": "reject", "tokens": ["a"], "result_list": [], "prompt": "p"},
    ],
)
def test_metadata_is_ignored(read_rows, metadata):
    empty_row = {"text": "无", "entities": [], "relations": []}
    assert read_rows(metadata | ROW, empty_row | metadata) == [(ENTITIES, {TRIPLE}), (set(), set())]


@pytest.mark.parametrize(
    "content",
    [f"\ufeff{LINE}\n{LINE}", f"{LINE}\r\n\r\n  \r\n{LINE}\r\n", f"{LINE}\r{LINE}\r", json.dumps([ROW, ROW], indent=2)],
)
def test_line_ends_and_indentation_do_not_matter(tmp_path, content):
    path = tmp_path / "模型 目录" / "gold.json"
    path.parent.mkdir()
    path.write_bytes(content.encode())
    assert read_labels(path) == [(ENTITIES, {TRIPLE})] * 2


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_names_the_option(tmp_path, encoding):
    path = tmp_path / "gold.json"
    path.write_text(LINE, encoding)
    with pytest.raises(UserError, match="line 1.*--encoding"):
        read_labels(path)
    assert read_labels(path, encoding=encoding) == [(ENTITIES, {TRIPLE})]


def test_a_syntax_error_after_valid_rows_is_reported(tmp_path):
    (tmp_path / "gold.json").write_text(f"{LINE}\n{LINE[:-1]}\n", "utf-8")
    with pytest.raises(UserError, match="line 2: not valid JSON"):
        read_labels(tmp_path / "gold.json")


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=(LINE, "utf-8"), daemon=True).start()
    assert [example.location for example in read_examples(tmp_path / "pipe")] == [f"{tmp_path / 'pipe'}, line 1"]


def test_line_breaks_inside_a_text_do_not_shift_offsets(read_rows):
    assert read_rows({"text": "甲\r\n张三\u2028", "label": [[3, 5, "人"]]}) == [({("张三", "人")}, set())]


def test_the_offset_unit_is_the_one_that_fits(read_rows):
    text = f"😀{TEXT}"
    assert read_rows({"text": text, "label": [[2, 4, "人"], [5, 7, "城"]]})[0][0] == ENTITIES
    assert read_rows({"text": text, "label": [[1, 3, "人"], [4, 6, "城"]]})[0][0] == ENTITIES
    ambiguous_row = {"text": text, "label": [[2, 4, "人"]]}
    with pytest.raises(UserError, match="emoji.*--offsets utf16"):
        read_rows(ambiguous_row)
    assert read_rows(ambiguous_row, offsets="utf16")[0][0] == {("张三", "人")}
    assert read_rows(ambiguous_row, offsets="codepoints")[0][0] == {("三在", "人")}


@pytest.mark.parametrize("seed", range(10))
def test_utf16_offsets_select_the_same_characters(read_rows, seed):
    rng = random.Random(seed)
    before, string, after = ("".join(rng.choices("a北😀𠮷é", k=rng.randint(1, 8))) for _ in range(3))
    start, end = (len(prefix.encode("utf-16-le")) // 2 for prefix in (before, before + string))
    row = {"text": before + string + after, "label": [[start, end, "x"]]}
    assert read_rows(row, offsets="utf16", span_ends="exclusive") == [({(string, "x")}, set())]


def test_a_span_that_ends_before_an_accent_is_extended_and_reported(read_rows, caplog):
    assert read_rows({"text": "Nestle\u0301 grew", "label": [[0, 6, "company"]]})[0][0] == {("Nestle\u0301", "company")}
    assert "1 labels end between a letter and its combining accent" in caplog.text


def test_a_relation_to_a_repeated_id_is_refused_or_its_text_skipped(read_rows):
    entities = [{"id": index % 2, "label": "x", "start_offset": index, "end_offset": index + 1} for index in range(4)]
    row = {"text": "甲乙丙丁", "entities": entities, "relations": [{"from_id": 0, "to_id": 1, "type": "p"}]}
    with pytest.raises(UserError, match="id that several entities.*--skip_invalid_rows"):
        read_rows(ROW, row)
    assert read_rows(ROW, row, skip_invalid_rows=True) == [(ENTITIES, {TRIPLE})]


def test_relations_under_another_key_are_not_dropped(read_rows):
    with pytest.raises(UserError, match='line 1: the relations are under "relation"'):
        read_rows({"text": TEXT, "entities": [PERSON, CITY], "relation": ROW["relations"]})


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, rows in members.items():
            archive.writestr(name, "".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_a_zip_gives_each_text_from_the_annotator_who_labelled_it(tmp_path):
    rows = [build_numbered_row(number) for number in range(40)]
    empty_rows = [row | {"entities": [], "relations": []} for row in rows]
    members = {
        "admin.jsonl": rows[:21] + empty_rows[21:],
        "second.jsonl": empty_rows[:20] + rows[20:],
        "third.jsonl": [],
        "unknown.jsonl": [{"text": "untouched", "entities": [], "relations": []}],
        "__MACOSX/._admin.jsonl": [1],
    }
    examples = read_examples(write_zip(tmp_path / "export", members))
    assert [(example.text, len(example.relations)) for example in examples] == [(row["text"], 1) for row in rows]
    assert examples[0].location == f"{tmp_path / 'export'}/admin.jsonl, line 1"


def test_an_error_in_a_zip_names_the_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("all.jsonl", f"{LINE}\n{{")
    with pytest.raises(UserError, match="export.zip/all.jsonl, line 2"):
        read_examples(tmp_path / "export.zip")


def test_a_zip_past_the_limit_or_truncated_is_refused(tmp_path, monkeypatch):
    path = write_zip(tmp_path / "export.zip", {"all.jsonl": [ROW] * 100})
    (tmp_path / "cut.zip").write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="cut.zip: the zip archive cannot be unpacked"):
        read_examples(tmp_path / "cut.zip")
    monkeypatch.setattr(containers, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to .* the limits are 1,000"):
        read_examples(path)


def test_a_directory_joins_files_of_different_formats(tmp_path):
    write_zip(tmp_path / "round1.zip", {"all.jsonl": [ROW]})
    write_jsonl(tmp_path / "round2.jsonl", [{"text": f"{TEXT}。", "triple_list": [TRIPLE]}])
    assert [triples for _, triples in read_labels(tmp_path)] == [{TRIPLE}] * 2


def test_a_row_of_another_format_is_refused(read_rows):
    with pytest.raises(UserError, match="line 3: this is not a valid doccano row.*one directory"):
        read_rows(ROW, ROW, {"text": TEXT, "spo_list": [TRIPLE]})
