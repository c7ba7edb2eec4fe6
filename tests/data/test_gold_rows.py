"""Repeated texts, unfinished projects and offsets that are wrong throughout a file."""

import random

import pytest
from gold_samples import CITY, ENTITIES, PERSON, ROW, TRIPLE, build_numbered_row
from helpers import DEMO, read_jsonl

from uie_distill import UserError


def build_project(is_labelled_flags):
    rows = [build_numbered_row(number) for number in range(len(is_labelled_flags))]
    return [
        row if flag else row | {"entities": [], "relations": []} for row, flag in zip(rows, is_labelled_flags, strict=True)
    ]


def shuffle(items):
    return random.Random(0).sample(items, len(items))


@pytest.mark.parametrize(
    "flags",
    [[1] * 60 + [0] * 240, [0] * 12 + [1] * 288, [1] * 100 + [0] * 50 + [1] * 150, shuffle([1] * 60 + [0] * 240)],
    ids=["end", "start", "middle", "scattered"],
)
def test_an_unfinished_project_stops_until_the_user_decides(read_rows, flags):
    with pytest.raises(UserError, match=f"{flags.count(0)} rows have no labels.*--empty_rows skip"):
        read_rows(*build_project(flags))
    assert len(read_rows(*build_project(flags), empty_rows="skip")) == flags.count(1)
    assert len(read_rows(*build_project(flags), empty_rows="negative")) == 300


@pytest.mark.parametrize("flags", [shuffle([1] * 150 + [0] * 150), [1] * 295 + [0] * 5, [1] * 150 + [0] * 12 + [1] * 138])
def test_ordinary_negatives_are_kept(read_rows, flags):
    assert len(read_rows(*build_project(flags))) == 300


def test_of_two_annotations_the_last_with_labels_is_used(read_rows, caplog):
    other = ROW | {"entities": [PERSON | {"label": "名"}, CITY]}
    assert read_rows(other, ROW, ROW | {"entities": [], "relations": []}) == [(ENTITIES, {TRIPLE})]
    assert "1 rows repeat a text with other labels" in caplog.text


def shift_offsets(rows, start_shift, end_shift):
    def shift(entity):
        return entity | {
            "start_offset": entity["start_offset"] + start_shift,
            "end_offset": entity["end_offset"] + end_shift,
        }

    return [row | {"text": f"{row['text']} Ok, that is all", "entities": list(map(shift, row["entities"]))} for row in rows]


def build_chinese_rows(template):
    rng = random.Random(0)
    names = ["北京", "上海市", "哈尔滨", "广州", "西安", "成都"]
    rows = []
    for number in range(60):
        name = rng.choice(names)
        entity = {"id": 0, "label": "城", "start_offset": 2, "end_offset": 2 + len(name)}
        rows.append({"text": f"他到{name}{rng.choice(template)}第{number}天", "entities": [entity]})
    return rows


@pytest.mark.parametrize(
    "rows", [read_jsonl(DEMO / "gold.jsonl"), build_chinese_rows(["，", "。", "出差，"])], ids=["English", "Chinese"]
)
def test_inclusive_ends_stop_and_the_option_reads_them(read_rows, rows):
    expected = read_rows(*shift_offsets(rows, 0, 0))
    with pytest.raises(UserError, match="--span_ends inclusive"):
        read_rows(*shift_offsets(rows, 0, -1))
    assert read_rows(*shift_offsets(rows, 0, -1), span_ends="inclusive") == expected
    assert len(read_rows(*shift_offsets(rows, 0, -1), span_ends="exclusive")) == len(rows)


@pytest.mark.parametrize(("shift", "message"), [(1, "count from 1"), (2, "start or end inside a word")])
def test_shifted_offsets_stop(read_rows, shift, message):
    with pytest.raises(UserError, match=message):
        read_rows(*shift_offsets(read_jsonl(DEMO / "gold.jsonl"), shift, shift))


def test_chinese_labels_before_one_varying_character_are_not_taken_for_inclusive(read_rows):
    assert len(read_rows(*build_chinese_rows(["了，", "去。", "玩，", "吧。"]))) == 60


def test_labels_of_word_parts_are_accepted(read_rows):
    rows = [{"text": f"un{stem} again", "label": [[0, 2, "prefix"]]} for stem in ("happy", "done", "tied", "seen", "kind")]
    assert read_rows(*rows) == [({("un", "prefix")}, set())] * 5
