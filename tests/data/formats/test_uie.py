"""UIE's fine-tuning files."""

import random

import pytest
from gold_samples import read_examples
from helpers import TASKS, get_sample_path, read_jsonl, read_schema, write_jsonl

from uie_distill import UserError
from uie_distill.core.schema import Schema
from uie_distill.data.datasets import load_test
from uie_distill.options import LabelOptions


def build_row(text, prompt, *strings):
    results = [{"text": string, "start": text.index(string), "end": text.index(string) + len(string)} for string in strings]
    return {"content": text, "result_list": results, "prompt": prompt}


def convert_to_uie_rows(row):
    """Convert a doccano row as UIE's own script does, with one row for each label and a nonsense negative."""
    text = row["text"]
    is_english = text.isascii()
    results = {}
    for entity in row["entities"]:
        start, end = entity["start_offset"], entity["end_offset"]
        result = results[entity["id"]] = {"text": text[start:end], "start": start, "end": end}
        type_name, _, sentiment = entity["label"].partition("##")
        yield {"content": text, "result_list": [result], "prompt": type_name}
        if sentiment:
            prompt = f"Sentiment classification of {result['text']}[positive,neutral,negative]"
            yield {"content": text, "result_list": [{"text": sentiment, "start": -9, "end": -1}], "prompt": prompt}
    for relation in row["relations"]:
        subject = results[relation["from_id"]]["text"]
        prompt = f"{relation['type']} of {subject}" if is_english else f"{subject}的{relation['type']}"
        yield {"content": text, "result_list": [results[relation["to_id"]]], "prompt": prompt}
    yield {"content": text, "result_list": [], "prompt": "月球的国籍"}


@pytest.mark.parametrize("task", TASKS)
def test_shuffled_and_repeated_rows_give_back_the_source_annotations(tmp_path, task):
    rows = [uie_row for row in read_jsonl(get_sample_path(task)) for uie_row in convert_to_uie_rows(row)] * 2
    random.Random(0).shuffle(rows)
    paths = get_sample_path(task), write_jsonl(tmp_path / "train.txt", rows)
    expected, actual = (load_test(path, LabelOptions(), Schema(read_schema(task))) for path in paths)
    assert sorted(example[:3] for example in actual) == sorted(example[:3] for example in expected)


def test_the_subject_is_the_longest_answer_that_begins_the_prompt(read_rows):
    text = "我写了《我的大学》，作者高尔基"
    rows = build_row(text, "作品", "我的大学"), build_row(text, "人物", "我"), build_row(text, "我的大学的作者", "高尔基")
    assert read_rows(*rows)[0][1] == {("我的大学", "作者", "高尔基")}


def test_a_type_that_reads_like_a_question_stays_a_type(read_rows):
    rows = [build_row(text, "date of birth", "1883") for text in ("His birth was in 1883.", "Kafka, 1883")]
    assert read_rows(*rows) == [({("1883", "date of birth")}, set())] * 2


def test_a_subject_without_its_own_row_is_found_in_the_text(read_rows):
    rows = [build_row("Kafka was born in 1883.", "date of birth of Kafka", "1883")]
    assert read_rows(*rows)[0][1] == {("Kafka", "date of birth", "1883")}


def test_each_object_takes_the_nearest_mention_of_its_subject(tmp_path):
    text = "Nokia bought Fiat, and Sony bought Lego."
    triggers = [{"text": "bought", "start": start, "end": start + 6} for start in (6, 28)]
    rows = [build_row(text, "deal") | {"result_list": triggers}, build_row(text, "buyer of bought", "Nokia", "Sony")]
    (example,) = read_examples(write_jsonl(tmp_path / "train.txt", rows))
    assert [(relation.subject.start, relation.object.start) for relation in example.relations] == [(6, 0), (28, 23)]


def test_a_subject_with_two_types_is_the_mention_whose_type_has_the_predicate(tmp_path):
    text = "Washington left Washington in 1797"
    place = {"text": "Washington", "start": 16, "end": 26}
    rows = [build_row(text, "person", "Washington"), build_row(text, "place") | {"result_list": [place]}]
    rows += [build_row(text, "exit of Washington", "1797")]
    rows += [build_row("Adams, 1801", "person", "Adams"), build_row("Adams, 1801", "exit of Adams", "1801")]
    (relation,) = read_examples(write_jsonl(tmp_path / "train.txt", rows))[0].relations
    assert relation.subject.type == "person"


def test_a_text_with_only_negative_rows_is_a_negative_but_a_classified_text_is_not(read_rows, caplog):
    classified = {
        "content": "很好",
        "result_list": [{"text": "正向", "start": -7, "end": -5}],
        "prompt": "情感倾向[正向,负向]",
    }
    assert read_rows(build_row("北京", "地点", "北京"), build_row("今天", "地点"), classified)[1:] == [(set(), set())]
    assert "1 rows classify a whole text" in caplog.text


def test_wrong_offsets_stop(read_rows):
    with pytest.raises(UserError, match='"北京" is at \\[0, 2\\], but the text there is "上海"'):
        read_rows(build_row("北京", "地点", "北京") | {"content": "上海"})
