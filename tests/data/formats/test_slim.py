"""Student data and its label maps."""

import pytest
from helpers import TASKS, get_sample_path, read_jsonl, read_schema, run_command

from uie_distill.data.formats.slim import parse_label_maps, read_label_maps


def write_student_data(gold_path, directory, **options):
    return run_command("distill", gold_path=gold_path, dev_path=gold_path, synthetic_ratio=0, save_dir=directory, **options)


@pytest.mark.parametrize("has_schema", [True, False])
@pytest.mark.parametrize("task", TASKS)
def test_student_data_survives_being_read_and_written_again(tmp_path, task, has_schema):
    first = write_student_data(get_sample_path(task), tmp_path / "a", **{"schema": read_schema(task)} if has_schema else {})
    second = write_student_data(first / "train_data.json", tmp_path / "b", label_maps_path=first / "label_maps.json")
    rows = read_jsonl(first / "train_data.json")
    assert rows == read_jsonl(second / "train_data.json")
    assert read_label_maps(first / "label_maps.json").task_type == f"{task}_extraction"
    expected_count = sum(len(row["relations"]) for row in read_jsonl(get_sample_path(task)))
    assert sum(len(row.get("spo_list", row.get("aso_list"))) for row in rows) == expected_count


def test_a_stored_schema_keeps_names_that_a_new_one_would_merge():
    names = ["Person", "person", "place "]
    schema = parse_label_maps({"entity2id": {name: index for index, name in enumerate(names)}, "schema": names}, "maps")
    assert schema.types == list(schema.top_level) == [schema.find_type(name) for name in names] == names
