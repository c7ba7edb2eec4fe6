"""A model's files belong together, record the texts that it has seen, and hold no path of this machine."""

import shutil

import pytest
from helpers import (
    ROOT,
    assert_equal_results,
    get_sample_path,
    read_jsonl,
    read_sample_texts,
    read_schema,
    run_command,
    write_jsonl,
)

from uie_distill import Extractor, UserError
from uie_distill.data.seen_texts import SeenTexts
from uie_distill.teacher.prompt_model import PromptTeacher

TEXTS = read_sample_texts("relation")


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-40])


def swap_two_tokens(vocabulary_path):
    *tokens, second_last, last = vocabulary_path.read_text("utf-8").splitlines(keepends=True)
    vocabulary_path.write_text("".join([*tokens, last, second_last]), "utf-8")


@pytest.mark.parametrize(
    ("export_format", "file_name", "damage"),
    [
        ("checkpoint", "vocab.txt", truncate_file),
        ("checkpoint", "vocab.txt", swap_two_tokens),
        ("checkpoint", "model_state.pdparams", truncate_file),
        ("checkpoint", "model_config.json", truncate_file),
        ("checkpoint", "tokenizer_config.json", lambda path: path.unlink()),
        ("onnx", "vocab.txt", swap_two_tokens),
        ("onnx", "model.onnx", truncate_file),
        ("onnx", "link_head.npz", lambda path: path.unlink()),
    ],
)
def test_a_damaged_file_is_refused_by_name(exported, tmp_path, export_format, file_name, damage):
    model = shutil.copytree(exported(export_format, link_head="pair"), tmp_path / "model")
    damage(model / file_name)
    with pytest.raises(UserError, match=file_name):
        Extractor.load(model)


@pytest.mark.parametrize("file_name", ["model_state.pdparams", "model_config.json"])
def test_a_file_of_another_model_is_refused(trained, tmp_path, file_name):
    model = shutil.copytree(trained("relation"), tmp_path / "model")
    shutil.copy(trained("relation", "pair") / file_name, model)
    with pytest.raises(UserError, match="does not belong to model_config.json"):
        Extractor.load(model)


def test_a_teacher_with_another_vocabulary_is_refused(teachers, tmp_path):
    model = shutil.copytree(teachers("entity"), tmp_path / "model")
    swap_two_tokens(model / "vocab.txt")
    with pytest.raises(UserError, match="vocab.txt does not belong"):
        PromptTeacher.load(model, read_schema("entity"))


@pytest.mark.parametrize("kind", ["student", "teacher"])
def test_a_model_with_another_vocabulary_is_refused_as_an_encoder(trained, teachers, tmp_path, kind):
    model = shutil.copytree((trained if kind == "student" else teachers)("entity"), tmp_path / "model")
    swap_two_tokens(model / "vocab.txt")
    with pytest.raises(UserError, match="vocab.txt does not belong"):
        run_command("train", train_path=get_sample_path("entity"), encoder=model, save_dir=tmp_path / "run", num_epochs=1)


def test_crlf_line_endings_and_a_users_own_files_are_accepted(trained, tmp_path):
    model = shutil.copytree(trained("relation"), tmp_path / "model")
    for path in [*model.glob("*.txt"), *model.glob("*.json")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (model / "README.md").write_text("notes")
    assert_equal_results(Extractor.load(model)(TEXTS), Extractor.load(trained("relation"))(TEXTS))


def test_seen_texts_pass_to_continued_students_and_exports(encoder, tmp_path):
    rows = read_jsonl(get_sample_path("relation"))

    def train(name, row_slice, **options):
        train_path = write_jsonl(tmp_path / f"{name}.jsonl", rows[row_slice])
        options |= {"schema": read_schema("relation"), "num_epochs": 1}
        return run_command("train", train_path=train_path, save_dir=tmp_path / name, **options)

    first_model = train("first", slice(0, 2), encoder=encoder, dev_path=write_jsonl(tmp_path / "dev.jsonl", rows[7:]))
    second_model = train("second", slice(2, 3), init_from_ckpt=first_model)
    third_model = train("third", slice(3, 4), encoder=second_model)
    run_command("export", model_path=third_model, save_dir=tmp_path / "onnx")
    assert Extractor.load(first_model).seen_texts == SeenTexts.from_texts(TEXTS[:2], TEXTS[7:])
    assert Extractor.load(tmp_path / "onnx").seen_texts == SeenTexts.from_texts(TEXTS[:4], TEXTS[7:])


def test_a_prompt_teacher_records_its_training_texts(teachers):
    seen_texts = PromptTeacher.load(teachers("relation"), read_schema("relation")).seen_texts
    assert seen_texts.trained >= SeenTexts.from_texts(TEXTS).trained


@pytest.mark.parametrize("link_head", ["pair", "plain"])
def test_an_onnx_export_holds_no_path_of_this_machine(exported, tmp_path_factory, link_head):
    for path in exported("onnx", link_head=link_head).iterdir():
        for directory in (tmp_path_factory.getbasetemp(), ROOT):
            assert bytes(directory) not in path.read_bytes(), path.name
