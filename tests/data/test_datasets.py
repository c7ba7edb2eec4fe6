"""Gold splits under one schema."""

import json
import unicodedata

import pytest
from gold_samples import TEXT, TRIPLE, build_numbered_row, list_entities, list_triples
from helpers import DEMO, run_command, write_jsonl

from uie_distill import UserError
from uie_distill.common.diagnostics import Diagnostics
from uie_distill.core.records import OBJECT
from uie_distill.data.datasets import load_gold
from uie_distill.data.taskflow import to_result
from uie_distill.options import GoldOptions

ROWS = [build_numbered_row(number) for number in range(40)]
INDEX = {"train_ids": [3, 1], "dev_ids": [2], "test_ids": [0]}


@pytest.fixture
def load(tmp_path):
    def load_rows(rows, name="gold.jsonl", **options):
        diagnostics = Diagnostics()
        dataset = load_gold(GoldOptions(gold_path=write_jsonl(tmp_path / name, rows), **options), diagnostics)
        diagnostics.report()
        return dataset

    return load_rows


@pytest.fixture
def load_without_split(load, tmp_path):
    """Load one file as both train and dev."""
    return lambda *rows, **options: load(rows, dev_path=tmp_path / "gold.jsonl", **options)


def list_numbers(dataset):
    return {name: [int(example.text.split()[-1]) for example in examples] for name, examples in dataset.splits.items()}


def test_the_split_depends_on_neither_seed_nor_row_order(load):
    expected = list_numbers(load(ROWS))
    assert list_numbers(load(ROWS, seed=2)) == expected
    assert list_numbers(load(ROWS[::-1]))["test"] == expected["test"][::-1]
    assert [len(numbers) for numbers in expected.values()] == [32, 4, 4]


def test_the_split_is_the_one_that_existing_teachers_were_trained_on(load):
    dataset = load([row | {"text": row["text"].replace("Turin ", "Turin，")} for row in ROWS])
    held_out = {name: [int(example.text[14:]) for example in dataset.splits[name]] for name in ("dev", "test")}
    assert held_out == {"dev": [1, 15, 36, 39], "test": [0, 12, 14, 20]}


def test_equal_texts_stay_in_one_split(load):
    numbers = list_numbers(load(ROWS * 2))
    assert [len(part) for part in numbers.values()] == [2 * len(set(part)) for part in numbers.values()] == [64, 8, 8]


@pytest.mark.parametrize("name", ["doccano_ext.json", "doccano_ext.jsonl", "admin.jsonl"])
def test_the_index_beside_an_export_decides_the_split(load, tmp_path, name):
    (tmp_path / "sample_index.json").write_text(json.dumps(INDEX))
    assert list_numbers(load(ROWS[:4], name)) == {"train": [3, 1], "dev": [2], "test": [0]}


def test_an_index_of_another_length_is_used_only_beside_the_standard_file_name(load, tmp_path):
    (tmp_path / "sample_index.json").write_text(json.dumps(INDEX))
    assert list_numbers(load(ROWS[:5], "doccano_ext.json"))["train"] == [3, 1]
    for rows, name in ((ROWS[:5], "other.jsonl"), (ROWS[:3], "doccano_ext.json")):
        with pytest.raises(UserError, match="divides 4 rows"):
            load(rows, name)


def test_the_index_does_not_apply_to_a_converted_file(load, tmp_path):
    (tmp_path / "sample_index.json").write_text(json.dumps(INDEX))
    result = {"text": "Fiat", "start": 0, "end": 4}
    rows = [{"content": row["text"], "result_list": [result], "prompt": "company"} for row in ROWS]
    assert len(load(rows, "train.txt").splits["train"]) == 32


@pytest.mark.parametrize("name", ["dev", "test"])
@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC"])
def test_held_out_texts_are_left_out_of_training(load, tmp_path, caplog, name, form):
    row = ROWS[0] | {"text": "Fiat of Turin， é 99"}
    held_out_path = write_jsonl(tmp_path / "held_out.jsonl", [row | {"text": unicodedata.normalize(form, row["text"])}])
    numbers = list_numbers(load([*ROWS, row], **{f"{name}_path": held_out_path}))
    assert numbers[name] == [99] and 99 not in numbers["train"]
    assert f"1 training texts are also {name} texts" in caplog.text


def test_one_file_given_as_train_and_dev_is_learned(load_without_split):
    assert list_numbers(load_without_split(*ROWS)) == {"train": list(range(40)), "dev": list(range(40))}


@pytest.mark.parametrize("variant", ["Café", "café ", "cafe\u0301", "ｃａｆé"])
@pytest.mark.parametrize("schema", [None, {"café ": ["café"]}])
def test_spellings_of_one_name_are_one_class(load_without_split, variant, schema):
    rows = [build_numbered_row(number, name) for number, name in enumerate(["café", variant, "café"])]
    for row in rows:
        row["entities"] = [entity | {"label": row["relations"][0]["type"]} for entity in row["entities"]]
    dataset = load_without_split(*rows, schema=schema)
    assert (dataset.schema.types, dataset.schema.predicates) == (["café", OBJECT], ["café"])
    assert list_entities(dataset.splits["train"][1]) == {("Fiat", "café"), ("Turin", "café")}
    assert list_triples(dataset.splits["train"][1]) == {("Fiat", "café", "Turin")}


def test_a_users_type_named_object_is_returned(load_without_split):
    row = ROWS[0] | {"entities": [ROWS[0]["entities"][0], ROWS[0]["entities"][1] | {"label": "object"}]}
    dataset = load_without_split(row)
    assert [item["text"] for item in to_result(dataset.splits["train"][0], dataset.schema)["object"]] == ["Turin"]


def test_untyped_triples_take_their_types_from_the_schema(load_without_split):
    row = {"text": TEXT, "spo_list": [TRIPLE, ["张三", "爱", "上海"]]}
    (example,) = load_without_split(row, schema={"人": ["在"]}, drop_unknown_labels=True).splits["train"]
    assert [span.type for span in example.spans] == ["人", OBJECT] and not example.unaligned_triples
    assert load_without_split(row).schema.to_json() == [{"entity": ["在"]}]


def test_a_schema_that_fits_no_label_stops(load):
    with pytest.raises(UserError, match="No training text has a label of the schema"):
        load(ROWS, schema=["date"])


@pytest.mark.parametrize(
    "schema", [{"company": ["home", "owner"], "city": []}, {"company": ["home"], "city": [], "date": []}]
)
def test_a_label_that_the_texts_were_not_annotated_for_stops(load, schema):
    with pytest.raises(UserError, match='--allow_unused_labels(?s:.*)"(owner|date)"'):
        load(ROWS, schema=schema)
    assert load(ROWS, schema=schema, allow_unused_labels=True).schema.is_equivalent(load(ROWS[:4], schema=schema).schema)


@pytest.mark.parametrize("rows", [ROWS, [row | {"relations": []} for row in ROWS]], ids=["one_used", "none_used"])
def test_added_predicates_stop_even_if_they_are_the_majority(load, rows):
    with pytest.raises(UserError, match='--allow_unused_labels(?s:.*)"owner"'):
        load(rows, schema={"company": ["home", "owner", "founder"], "city": []})


def test_a_schema_with_thousands_of_unused_types_is_only_noted(load, caplog):
    load(ROWS, schema=[{"company": ["home"]}, "city", *(f"type {number}" for number in range(2000))])
    assert "2,000 labels of the schema occur in no gold text" in caplog.text


def test_an_unlisted_sentiment_stops_even_on_an_aspect_without_an_opinion(load_without_split):
    row = {"text": "The soup was cold.", "label": [[4, 8, "aspect##negative"]]}
    with pytest.raises(UserError, match='--drop_unknown_labels(?s:.*)"negative"'):
        load_without_split(row, schema={"aspect": ["sentiment[good,bad]"]})
    assert load_without_split(row, schema=["aspect"]).splits["train"][0].spans


def test_an_unused_label_beside_rare_ones_is_only_noted(load, caplog):
    load([*ROWS, build_numbered_row(40, "rare")], schema={"company": ["home", "rare", "owner"], "city": []})
    assert "1 labels of the schema occur in no gold text" in caplog.text


def test_a_label_added_in_a_later_round_stops_but_a_sorted_file_does_not(load):
    later_rows = [build_numbered_row(number, "owner") for number in range(40, 80)]
    assert load(ROWS + later_rows).schema.predicates == ["home", "owner"]
    second_round = [row | {"relations": row["relations"] + ROWS[0]["relations"]} for row in later_rows]
    with pytest.raises(UserError, match='predicate "owner" is in none of the 40 texts before .*line 41'):
        load(ROWS + second_round)


def test_another_tasks_data_is_not_scored_as_zero(trained):
    with pytest.raises(UserError, match="no label of the model's schema"):
        run_command("evaluate", model_path=trained("relation"), test_path=DEMO / "dev.jsonl")
