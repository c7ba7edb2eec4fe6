"""What works without Paddle. `make test` also runs this file on Python 3.14 and 3.15, which have no build of it."""

import json
import re
import sys
import urllib.request
from importlib.util import find_spec

import pytest
from helpers import (
    DEMO,
    STORED,
    assert_equal_results,
    format_flags,
    get_sample_path,
    read_jsonl,
    read_sample_texts,
    read_schema,
    run_command,
    run_python,
    start_command,
)

from uie_distill import Extractor

EXPORT = STORED / "v1" / "int8"
TEST_PATH = STORED / "v1" / "train_data.json"
FRAMEWORK_MODULES = ("paddle", "paddlenlp", "torch")
SCRIPT = """
import json, sys
missing_modules, commands = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(missing_modules))
from uie_distill import cli
for arguments in commands:
    cli.main(arguments)
"""


def run_commands_without(missing_modules, commands, check=True):
    """Run `commands` in a process that cannot import `missing_modules`, whether or not they are installed."""
    return run_python("-c", SCRIPT, json.dumps([missing_modules, commands]), check=check, encoding="utf-8")


def run_without(command, missing_modules=FRAMEWORK_MODULES, check=True, **options):
    return run_commands_without(missing_modules, [format_flags(command, **options)], check)


def test_check_reads_the_demo_data():
    assert "Nothing stops training." in run_without("check", train_path=DEMO / "gold.jsonl").stdout


def test_distill_uses_recorded_answers(tmp_path):
    data = {"gold_path": DEMO / "gold.jsonl", "dev_path": DEMO / "dev.jsonl", "schema": DEMO / "schema.json"}
    run_without("distill", teacher_outputs=DEMO / "teacher_outputs.jsonl", save_dir=tmp_path, **data)
    assert {row["source"] for row in read_jsonl(tmp_path / "train_data.json")} == {"gold", "teacher"}


@pytest.mark.parametrize("command", ["train", "finetune", "run", "predict"])
def test_a_command_that_needs_a_framework_fails_with_one_message(command, tmp_path):
    teacher_options = {"gold_path": DEMO / "gold.jsonl", "model_path": STORED / "v1" / "model_best", "save_dir": tmp_path}
    options = {
        "train": {"train_path": DEMO / "gold.jsonl", "encoder": STORED / "v1" / "model_best", "save_dir": tmp_path},
        "predict": {"model_path": STORED / "v1" / "model_best", "input": TEST_PATH},
    }.get(command, teacher_options)
    process = run_without(command, check=False, **options)
    extra = "torch" if sys.version_info >= (3, 14) else "cpu"
    assert process.returncode == 1
    assert re.fullmatch(rf'Error: paddle is not installed\..*pip install .*\[{extra}\]"\n', process.stderr)


def test_an_export_without_onnxruntime_fails_with_one_message():
    process = run_without("evaluate", ("onnxruntime",), check=False, model_path=EXPORT, test_path=TEST_PATH)
    assert re.fullmatch(r'Error: onnxruntime is not installed\..*pip install .*\[runtime\]"\n', process.stderr)
    assert ("In a Python 3.14 environment" in process.stderr) == (sys.version_info >= (3, 15))


@pytest.mark.onnxruntime
def test_evaluate_scores_an_export(tmp_path):
    data = {"test_path": TEST_PATH, "label_maps_path": STORED / "v1" / "label_maps.json"}
    run_without("evaluate", model_path=EXPORT, output=tmp_path / "scores.json", **data)
    scores = json.loads((tmp_path / "scores.json").read_text("utf-8"))
    assert (scores["entity_f1"], scores["relation_f1"]) == (1, 1)


@pytest.mark.onnxruntime
def test_extractor_predict_and_serve_agree_on_an_export():
    texts = [row["text"] for row in read_jsonl(TEST_PATH)]
    expected_results = Extractor.load(EXPORT, threads=1)(texts)
    assert any(expected_results)
    output = run_without("predict", (*FRAMEWORK_MODULES, "onnx"), model_path=EXPORT, input=TEST_PATH).stdout
    assert [json.loads(line)["result"] for line in output.splitlines()] == expected_results
    with start_command("serve", model_path=EXPORT, port=0) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{address}/taskflow/uie", json.dumps({"data": {"text": texts}}).encode()) as response:
                assert json.load(response) == {"result": expected_results}
        finally:
            server.terminate()


def test_pytorch_alone_runs_every_command(encoder, tmp_path):
    """All in one process, since importing PyTorch takes longer than most of them."""
    pytest.importorskip("torch")
    sample_path = get_sample_path("relation")
    texts = read_sample_texts("relation")
    texts_path = tmp_path / "texts.txt"
    texts_path.write_text("".join(f"据说{text}\n" for text in texts), "utf-8")
    gold = {"gold_path": sample_path, "dev_path": sample_path, "schema": read_schema("relation")}
    teacher, data, student = tmp_path / "teacher/model_best", tmp_path / "data", tmp_path / "student/model_best"
    memorising = {"num_epochs": 80, "learning_rate": 3e-3, "valid_steps": 80}
    labelling = gold | {"unlabeled_path": texts_path, "model_path": teacher}
    short_training = {"num_epochs": 1, "learning_rate": 1e-6, "init_from_ckpt": str(teacher)}
    commands = [
        format_flags("finetune", model_path=encoder, save_dir=teacher.parent, **gold, **memorising),
        format_flags("finetune", model_path=encoder, save_dir=tmp_path / "uie", teacher_kind="prompt", num_epochs=1, **gold),
        format_flags("distill", save_dir=data, **labelling),
        format_flags("train", train_path=data / "train_data.json", save_dir=student.parent, **short_training),
        format_flags("evaluate", model_path=student, test_path=sample_path, output=tmp_path / "scores.json"),
        format_flags("predict", model_path=student, input=sample_path, output=tmp_path / "results.jsonl"),
        format_flags("run", save_dir=tmp_path / "run", train=short_training, **labelling),
    ]
    can_export = bool(find_spec("onnxruntime"))
    if can_export:
        commands.append(format_flags("export", model_path=student, save_dir=tmp_path / "onnx"))
    assert "Back end: torch" in run_commands_without(("paddle", "paddlenlp"), commands).stderr

    assert {row["source"] for row in read_jsonl(data / "train_data.json")} == {"gold", "teacher"}
    assert json.loads((tmp_path / "scores.json").read_text("utf-8"))["relation_f1"] == 1
    assert run_command("evaluate", model_path=tmp_path / "run/student", test_path=sample_path)["relation_f1"] == 1
    expected_results = [row["result"] for row in read_jsonl(tmp_path / "results.jsonl")]
    for directory in [student, tmp_path / "onnx"] if can_export else [student]:
        assert_equal_results(Extractor.load(directory, threads=1)(texts), expected_results, tolerance=0.05)
