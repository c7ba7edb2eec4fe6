"""Each task and each link head, from its sample to results."""

import json

import pytest
from encoder_files import write_model
from helpers import (
    MEMORISING_OPTIONS,
    TASKS,
    assert_equal_results,
    flatten_result,
    get_sample_path,
    make_encoder,
    read_jsonl,
    read_model_config,
    read_sample_texts,
    read_schema,
    run_command,
    write_jsonl,
)

from uie_distill import Extractor, UserError

STUDENTS = [*((task, "plain") for task in TASKS), *((task, "pair") for task in TASKS if task != "entity")]


@pytest.mark.parametrize(("task", "link_head"), STUDENTS)
def test_each_sample_is_learned(trained, task, link_head, tmp_path, capsys):
    model = trained(task, link_head)
    scores = run_command("evaluate", model_path=model, test_path=get_sample_path(task), output=tmp_path / "scores.json")
    assert (scores["entity_f1"], scores["relation_f1"]) == (1, task != "entity")
    assert json.loads((tmp_path / "scores.json").read_text("utf-8")) == scores
    assert "100.0" in capsys.readouterr().out
    run_command("predict", model_path=model, input=get_sample_path(task), output=tmp_path / "results.jsonl")
    assert [row["text"] for row in read_jsonl(tmp_path / "results.jsonl")] == read_sample_texts(task)


@pytest.mark.parametrize("link_head", ["plain", "pair"])
def test_results_have_taskflows_shape(trained, link_head):
    def collect_paths(task, row_index):
        """Return each path of the row's result, without the offsets."""
        probabilities = flatten_result(Extractor.load(trained(task, link_head))(read_sample_texts(task)[row_index])[0])
        assert all(0.5 < probability <= 1 for probability in probabilities.values())
        return {" ".join(part for part in path if isinstance(part, str)) for path in probabilities}

    assert "人物 沈从文 作品 边城 发表时间 1934年" in collect_paths("relation", 1)
    event_paths = collect_paths("event", 1)
    expected_paths = {"收购触发词 买下 被收购方 丁工厂", "收购触发词 并购 被收购方 己商行"}
    assert {path for path in event_paths if "被收购方" in path} == expected_paths
    assert "公司 丙集团" in event_paths
    sentiment = "Sentiment classification [negative, neutral, positive]"
    suffixes = ("", " opinion hot", " opinion tasty", f" {sentiment} positive")
    assert collect_paths("opinion", 0) == {f"aspect soup{suffix}" for suffix in suffixes}
    assert f"aspect prices {sentiment} neutral" in collect_paths("opinion", 3)


def concatenate_rows(rows):
    text = ""
    entities = []
    relations = []
    for row in rows:
        first_id = len(entities)
        for entity in row["entities"]:
            offsets = {key: entity[key] + len(text) for key in ("start_offset", "end_offset")}
            entities.append(entity | offsets | {"id": first_id + entity["id"]})
        for relation in row["relations"]:
            relations.append({"type": relation["type"]} | {key: first_id + relation[key] for key in ("from_id", "to_id")})
        text += row["text"]
    return {"text": text, "entities": entities, "relations": relations}


def test_a_long_text_is_learned_and_found_once_across_windows(train, tmp_path):
    row = concatenate_rows(read_jsonl(get_sample_path("relation")))
    row["text"] = row["text"][:-2]  # it ends with a span
    path = write_jsonl(tmp_path / "long.jsonl", [row])
    options = MEMORISING_OPTIONS | {"max_seq_len": 42, "max_sentences": 0, "swap_entities": 0, "link_head": "pair"}
    model = train(train_path=path, schema=read_schema("relation"), **options)
    scores = run_command("evaluate", model_path=model, test_path=path)
    assert (scores["entity_f1"], scores["relation_f1"], scores["relation_predicted"]) == (1, 1, len(row["relations"]))


def build_two_sentence_row(person, city):
    text = f"{person} is here. She is from {city}."
    entities = [
        {"id": 0, "label": "person", "start_offset": 0, "end_offset": len(person)},
        {"id": 1, "label": "city", "start_offset": text.index(city), "end_offset": len(text) - 1},
    ]
    return {"text": text, "entities": entities, "relations": [{"from_id": 0, "to_id": 1, "type": "home"}]}


def test_links_across_sentences_are_found_in_a_document(train, tmp_path):
    people = ["Ann", "Eva", "Ida", "Mia"]
    cities = ["Oslo", "Rome", "Lima", "Bern"]
    rows = [build_two_sentence_row(person, city) for person in people for city in cities]
    train_path = write_jsonl(tmp_path / "gold.jsonl", rows)
    encoder = make_encoder(tmp_path / "encoder", train_path.read_text())
    model = train(train_path=train_path, encoder=encoder, link_head="pair", **MEMORISING_OPTIONS)
    pairs = list(zip(people, cities, strict=True)) * 3
    document = " ".join(build_two_sentence_row(*pair)["text"] for pair in pairs)
    found_people = Extractor.load(model)(document)[0]["person"]
    assert [(person["text"], city["text"]) for person in found_people for city in person["relations"]["home"]] == pairs


def test_the_case_embedding_separates_texts_that_differ_only_in_case(train, tmp_path):
    labels_by_text = {"soup": [], "Soup": [[4, 8, "firm"]], "SOUP": [[4, 8, "agency"]]}
    rows = [{"text": f"the {word} is hot", "label": labels} for word, labels in labels_by_text.items()]
    options = MEMORISING_OPTIONS | {"num_epochs": 80, "swap_entities": 0, "join_texts": 0, "link_head": "pair"}
    model = train(train_path=write_jsonl(tmp_path / "gold.jsonl", rows), **options)
    run_command("export", model_path=model, save_dir=tmp_path / "onnx")
    for directory in (model, tmp_path / "onnx"):
        results = Extractor.load(directory)(row["text"] for row in rows)
        assert [list(result) for result in results] == [[], ["firm"], ["agency"]]


def test_a_roberta_student_is_trained_and_exported(train, tmp_path):
    row = build_two_sentence_row("Ann", "Paris")
    train_path = write_jsonl(tmp_path / "gold.jsonl", [row])
    encoder = write_model(tmp_path / "roberta", "roberta")
    model = train(train_path=train_path, encoder=encoder, **MEMORISING_OPTIONS | {"learning_rate": 1e-2})
    assert read_model_config(model)["link_head"] == "pair"
    assert run_command("evaluate", model_path=model, test_path=train_path)["relation_f1"] == 1

    run_command("export", model_path=model, save_dir=tmp_path / "onnx")
    texts = [row["text"], f"{row['text']} {row['text']}", ""]
    assert_equal_results(Extractor.load(tmp_path / "onnx")(texts), Extractor.load(model)(texts))
    with pytest.raises(UserError, match="Taskflow cannot read the tokenizer"):
        run_command("export", model_path=model, save_dir=tmp_path / "taskflow", format="taskflow")


@pytest.mark.parametrize(
    "option", [{"task_type": "entity_extraction"}, {"encoder": "ernie-3.0-base-zh"}, {"schema": ["人物"]}]
)
def test_an_option_that_contradicts_the_checkpoint_is_an_error(trained, option):
    with pytest.raises(UserError, match="(?i)leave"):
        run_command("evaluate", model_path=trained("relation"), test_path=get_sample_path("relation"), **option)


@pytest.mark.parametrize("command", ["export", "finetune", "predict"])
def test_every_command_checks_the_task_type(command, trained, encoder, tmp_path):
    options = {
        "export": {"model_path": trained("relation"), "save_dir": tmp_path},
        "finetune": {"model_path": encoder, "gold_path": get_sample_path("relation"), "save_dir": tmp_path},
        "predict": {"model_path": encoder},
    }[command]
    with pytest.raises(UserError, match="--task_type is opinion_extraction"):
        run_command(command, task_type="opinion_extraction", schema=read_schema("relation"), **options)
