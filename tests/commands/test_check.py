"""`check`, and the errors that it shares with the other commands."""

import pytest
from gold_samples import CITY, PERSON, ROW, TEXT
from helpers import DEMO, TASKS, get_sample_path, read_schema, run_command, write_jsonl

from uie_distill import UserError


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": TEXT, "label": ["entities"]}, "Export .* again"),
        ({"text": TEXT, "entities": [], "relations": []}, "export it again"),
        ({"text": TEXT, "label": [[3, 9, "城"]]}, r"(\d) of \1 labels do not match(?s:.*)line 1"),
        ({"text": TEXT, "entity_list": [{"text": "北京", "type": "城", "start_index": 1}]}, 'there is "三在"'),
        (ROW | {"entities": [PERSON]}, "point to an entity"),
        (ROW | {"entities": [{"label": "人"}]}, "line 1.*start_offset"),
        (ROW | {"entities": [PERSON | {"start_offset": float("inf")}]}, "line 1.*an integer, not inf"),
        (ROW | {"text": None}, "expected a text"),
        ({"sentence": TEXT}, "expected annotations in one of these formats: doccano.*'sentence'"),
        ({"text": TEXT, "result": {}}, "Pass them as --teacher_outputs"),
        ({"text": "x" * 1_000_001, "label": []}, "limit is 1,000,000"),
    ],
)
def test_invalid_data_stops_every_command_before_a_model_loads(tmp_path, row, message):
    path = write_jsonl(tmp_path / "gold.json", [row])
    with pytest.raises(UserError, match=message):
        run_command("check", train_path=path)
    with pytest.raises(UserError, match=message):
        run_command("train", train_path=path, encoder="./absent", save_dir=tmp_path / "out")
    with pytest.raises(UserError, match=message):
        run_command("distill", gold_path=path, dev_path=path, model_path="./absent", save_dir=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_predicate_outside_the_schema_is_named_with_its_line(tmp_path, capsys):
    path = write_jsonl(tmp_path / "gold.json", [ROW | {"text": f"{TEXT}。", "relations": []}, ROW])
    with pytest.raises(UserError, match='line 2: "在" from "人"'):
        run_command("check", train_path=path, schema={"人": ["生于"]})
    run_command("check", train_path=path, schema={"人": ["生于"]}, drop_unknown_labels=True)
    assert "Nothing stops training" in capsys.readouterr().out


def test_labels_are_counted_once_and_token_findings_are_reported(tmp_path, encoder, capsys, caplog):
    repeated = ROW | {"entities": [PERSON, CITY, PERSON | {"id": 3}]}
    inside_word = {"text": "the soup", "label": [[4, 6, "人"]]}
    distant = ROW | {
        "text": "张三" + "在" * 30 + "北京",
        "entities": [PERSON, CITY | {"start_offset": 32, "end_offset": 34}],
    }
    train_path = write_jsonl(tmp_path / "gold.json", [repeated, inside_word, distant, {"text": "龘" * 5, "label": []}])
    dev_path = write_jsonl(tmp_path / "dev.json", [ROW | {"text": f"{TEXT}。"}])
    run_command("check", train_path=train_path, dev_path=dev_path, encoder=encoder, max_seq_len=16)
    table = [line.split() for line in capsys.readouterr().out.splitlines()]
    for row in (["Format:", "doccano"], ["entity", "人", "3", "1"], ["without", "a", "relation", "50%", "0%"]):
        assert row in table
    for part in ("inside a token", "fit in no window", "[UNK]"):
        assert part in caplog.text


@pytest.mark.parametrize("task", TASKS)
def test_the_task_samples_pass(task, capsys):
    run_command("check", train_path=get_sample_path(task), schema=read_schema(task))
    assert f"{task}_extraction" in capsys.readouterr().out


def test_the_demo_has_no_finding(capsys):
    run_command("check", gold_path=DEMO / "gold.jsonl", test_path=DEMO / "test.jsonl", schema=DEMO / "schema.json")
    assert "Notes: 0." in capsys.readouterr().out
