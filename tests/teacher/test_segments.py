"""Raw documents are labelled in segments of the gold texts' shape."""

import pytest
from helpers import read_jsonl, run_command, write_jsonl

from uie_distill.distill import distill
from uie_distill.options import DistillOptions


@pytest.fixture
def distill_options(tmp_path):
    gold = [{"text": f"Ann is from Oslo {number}.", "label": [[12, 16, "city"]]} for number in range(3)]
    dev = [{"text": "Bo is from Rome.", "label": [[11, 15, "city"]]}]
    return {
        "gold_path": write_jsonl(tmp_path / "gold.jsonl", gold),
        "dev_path": write_jsonl(tmp_path / "dev.jsonl", dev),
        "save_dir": tmp_path / "data",
    }


DOCUMENT = "It rained. Bo is from Rome. We saw Northampton."
TEACHER_ROWS = [("It rained.", []), ("We saw Northampton.", [("Northampton", 7)])]


def read_teacher_rows(directory):
    teacher_rows = [row for row in read_jsonl(directory / "train_data.json") if row["source"] == "teacher"]
    return [
        (row["text"], [(entity["text"], entity["start_index"]) for entity in row["entity_list"]]) for row in teacher_rows
    ]


def find_part_of_a_word(text):
    start = text.find("ampton")
    return {"city": [{"text": "ampton", "start": start, "end": start + 6}]} if start >= 0 else {}


def test_a_teacher_labels_the_sentences_of_a_document_and_none_that_is_held_out(distill_options, tmp_path):
    asked = []

    def teacher(texts):
        asked.extend(texts)
        return [find_part_of_a_word(text) for text in texts]

    (tmp_path / "raw.txt").write_text(DOCUMENT)
    directory = distill(DistillOptions(unlabeled_path=tmp_path / "raw.txt", **distill_options), teacher)
    assert asked == ["It rained.", "We saw Northampton."]
    assert read_teacher_rows(directory) == TEACHER_ROWS


def test_recorded_answers_on_a_document_are_cut_too(distill_options, tmp_path):
    answers = write_jsonl(tmp_path / "answers.jsonl", [{"text": DOCUMENT, "result": find_part_of_a_word(DOCUMENT)}])
    assert read_teacher_rows(run_command("distill", teacher_outputs=answers, **distill_options)) == TEACHER_ROWS


@pytest.mark.parametrize(("max_sentences", "expected_counts"), [(None, [5, 2]), (3, [3, 3, 1]), (0, [7])])
def test_without_gold_data_a_segment_has_five_sentences(tmp_path, max_sentences, expected_counts):
    requested = []

    def teacher(texts):
        requested.extend(texts)
        return [find_part_of_a_word(text) for text in texts]

    document = " ".join(f"We saw {number} cars in Northampton." for number in range(7))
    (tmp_path / "raw.txt").write_text(f"{document}\nIt rained.\nIt snowed.")
    paths = {"unlabeled_path": tmp_path / "raw.txt", "save_dir": tmp_path / "data"}
    distill(DistillOptions(schema=["city"], max_sentences=max_sentences, **paths), teacher)
    assert [text.count("cars") for text in requested[:-2]] == expected_counts


@pytest.mark.parametrize("max_sentences", [None, 2, 0])
def test_a_segment_that_contains_a_held_out_sentence_is_left_out(tmp_path, max_sentences):
    boilerplate = "All rights are reserved by the publisher."
    test_texts = [
        "Bo is from Rome.",
        f"Al is from Oslo, in Norway. Thank you. {boilerplate}",
        f"Cy is from Bern. {boilerplate}",
    ]
    test_path = write_jsonl(tmp_path / "test.jsonl", [{"text": text, "label": [[11, 15, "city"]]} for text in test_texts])
    leaking_texts = ["We saw Northampton. Bo is from Rome.", "Al is from Oslo, in Norway. We left Northampton."]
    new_texts = ["We like Northampton. Thank you.", f"We know Northampton. {boilerplate}"]
    answers = [{"text": text, "result": find_part_of_a_word(text)} for text in leaking_texts + new_texts]
    options = {"teacher_outputs": write_jsonl(tmp_path / "answers.jsonl", answers), "save_dir": tmp_path / "data"}
    directory = distill(DistillOptions(schema=["city"], dev_path=test_path, max_sentences=max_sentences, **options))
    assert [text for text, _ in read_teacher_rows(directory)] == new_texts
