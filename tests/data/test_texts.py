"""Raw texts from lines, JSON, tables, workbooks and directories."""

import csv
import io
import json
import os
import random
import threading
import zipfile
from datetime import datetime

import openpyxl
import pytest

from uie_distill import UserError
from uie_distill.data.texts import read_text_rows, read_texts

ROWS = [("7", 'Nokia, the "maker",\n\nis in Espoo; really.'), ("009", ""), ("12", "=北京是首都"), ("13", "=北京是首都")]


@pytest.fixture
def read_content(tmp_path):
    """Return (id, text) pairs of a file with that content."""

    def read(content, name="texts.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(row.id, row.text) for row in read_text_rows(tmp_path / name, **options)]

    return read


def format_csv(records, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(records)
    return file.getvalue()


def build_workbook(*sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for records in sheets:
        sheet = workbook.create_sheet()
        for cells in records:
            sheet.append(cells)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


@pytest.mark.parametrize("name", ["texts.csv", "texts.txt", "texts.jsonl", "texts"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("preamble", ["", "\ufeff", "News, as of May\n\n", "sep=;\n"])
def test_a_table_is_read_whatever_its_suffix(read_content, name, delimiter, preamble):
    records = [("source", "Text", "ID"), *(("web", text, row_id) for row_id, text in ROWS)]
    assert read_content(preamble + format_csv(records, delimiter=delimiter), name) == ROWS


@pytest.mark.parametrize("seed", range(20))
def test_any_cells_round_trip_through_csv(read_content, seed):
    generator = random.Random(seed)
    alphabet = ['"', ",", ";", "\t", "\n", " ", "text", "id", "北", "{", "["]
    rows = [(str(index), "".join(generator.choices(alphabet, k=generator.randrange(8)))) for index in range(40)]
    assert read_content(format_csv([("id", "text"), *rows], delimiter=generator.choice(",;\t"))) == rows


@pytest.mark.parametrize(
    "lines",
    [
        ["Send a photo, text, or video.", "Yes, well, no.", "Red, green, blue.", "One, two, three."],
        ["Nokia, Espoo", "Fiat, Turin", "Sony, Tokyo"],
        ["今天下雨,我没出门", "明天天晴,我去北京", "后天下雪,我在家里"],
        ["Nokia is in Espoo.", "Tags: photo,text,video", "text", "Fiat is in Turin."],
        ["[1] Nokia is in Espoo.", '"Hello," he said.'],
        ['["Hello"] he said.', "{a} and {b}"],
        ["Well, text, perhaps"],
    ],
)
def test_prose_with_commas_or_brackets_stays_lines(read_content, lines):
    assert read_content("\n\n".join(lines)) == [(None, line) for line in lines]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id, text\n1, "a, b"\n', [("1", "a, b")]),
        ('text\n"a\nb"\n\nc, d\n"Hi," he said\n\n', [(None, "a\nb"), (None, ""), (None, "c, d"), (None, '"Hi," he said')]),
        ('id\ttext\n1\t"Open quote\n2\t"Hi," he said\n3\tc\n', [("1", '"Open quote'), ("2", '"Hi," he said'), ("3", "c")]),
        ("id,text\n1\n\n,\n2,b,,\nid,text\n3,c", [("1", ""), ("", ""), ("2", "b"), ("3", "c")]),
        (",text\n0,a\n", [(None, "a")]),
        ("id,text\n", []),
        ('["a", "b"]', [(None, "a"), (None, "b")]),
        ('[\n  {\n "id": 1, "text": "a"}]', [(1, "a")]),
        ('{"id": NaN, "text": null}\n{"id": 0, "Text": "b"}', [(None, ""), (0, "b")]),
        ("", []),
    ],
)
def test_variants_of_tables_and_json(read_content, content, expected):
    assert read_content(content) == expected


@pytest.mark.parametrize("content", ["正文,编号\n北京,a1\n", '{"正文": "北京", "编号": "a1"}'])
def test_columns_are_selected_by_name(read_content, content):
    assert read_content(content, text_column="正文", id_column="编号") == [("a1", "北京")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,body\n1,a\n", {}, 'only "id", "body". Name one with --text_column'),
        ("url;body\nx;a b\ny;c d\n", {}, "--text_column"),
        ("编号,内容\n1,北京\n2,上海\n", {}, "--text_column"),
        ("kind,body\nimage,a\ntext,b\n", {"name": "texts.csv"}, "--text_column"),
        ("1,Nokia is in Espoo.\n", {"name": "texts.csv"}, "needs a header row"),
        ("Nokia is in Espoo.\n", {"text_column": "body"}, 'no "body" column'),
        ("id,text\n1,a\n", {"id_column": "key"}, "--id_column"),
        ('{"text": "a"}', {"id_column": "key"}, "--id_column"),
        ('{"body": "a"}', {}, "line 1: .*--text_column"),
        ('{"text": 1}', {}, "expected a text"),
        ("text,text\na,b\n", {}, "several columns"),
        ('id,text\n1,"a\nb"\n2,c, d\n', {}, "line 4: the row has 3 cells"),
        ("id,text\n1,a\nand more\n", {}, "line 3: the row has 1 cells"),
        ('id,text\n1,"a\n2,b\n', {}, "line 2: not valid CSV"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(read_content, content, options, message):
    with pytest.raises(UserError, match=message):
        read_content(content, **options)


@pytest.mark.parametrize("content", ["id,text\n1,a\n", json.dumps([{"id": "1", "text": "a"}]), '["a"]'])
def test_standard_input_is_recognised_by_content(tmp_path, redirect_standard_input, content):
    (tmp_path / "input").write_text(content)
    redirect_standard_input(tmp_path / "input")
    assert list(read_texts("-")) == ["a"]


def test_a_workbook_gives_every_sheet_that_has_the_text_column(read_content):
    first_sheet = [["News"], [], ["id", "text"], *ROWS, [], [15.0, 2026], [datetime(2026, 1, 31), "a_x000D_b"], [None]]
    content = build_workbook([["notes"], ["Do not edit"]], first_sheet, [["text", "id"], ["c", 16]])
    assert read_content(content, "texts.bin") == [*ROWS, ("", ""), (15, "2026"), ("2026-01-31", "a\rb"), (16, "c")]


def test_a_workbook_is_read_from_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[build_workbook([["text"], ["a"]])])
    writer.start()
    assert list(read_texts(tmp_path / "pipe")) == ["a"]
    writer.join()


def build_archive(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("build_content", "message"),
    [
        (lambda: build_archive("xl/sharedStrings.xml", b" " * 34_000_000), "unpacks to 34,000,000 bytes"),
        (lambda: build_archive("texts.txt", "a"), "not an .xlsx workbook"),
        (lambda: build_workbook([["text"]])[:-30], "not a valid .xlsx workbook"),
        (lambda: build_workbook([["id", "body"]]), '"body". Name one with --text_column'),
        (lambda: bytes.fromhex("d0cf11e0a1b11ae1"), "an .xls"),
    ],
)
def test_an_unusable_workbook_gets_its_cause(read_content, build_content, message):
    with pytest.raises(UserError, match=message):
        read_content(build_content(), "texts.xlsx")


def test_a_directory_gives_one_text_for_each_file(tmp_path):
    (tmp_path / "news").mkdir()
    files = {"b.txt": "id,text\n1,a\n", "a.TXT": "", "news/c.md": "c", ".hidden.txt": "x", "results.jsonl": "x"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    rows = [(row.id, row.text) for row in read_text_rows(tmp_path)]
    assert rows == [("a.TXT", ""), ("b.txt", "id,text\n1,a"), ("news/c.md", "c")]
    assert list(read_texts(tmp_path)) == ["id,text\n1,a", "c"]


def test_a_directory_without_text_files_is_refused(tmp_path):
    with pytest.raises(UserError, match="has no .txt"):
        list(read_texts(tmp_path))
