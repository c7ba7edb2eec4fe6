import shutil

import pytest
from helpers import ROOT, get_sample_path, read_schema, run_command

from uie_distill import UserError
from uie_distill.commands import scoring
from uie_distill.core.records import Example
from uie_distill.data.datasets import load_test
from uie_distill.data.seen_texts import SeenTexts
from uie_distill.evaluation.curves import compute_curves
from uie_distill.evaluation.metrics import compute_scores, get_kind_scores
from uie_distill.inference.extractor import Extractor
from uie_distill.options import LabelOptions

STORED = ROOT / "tests" / "stored" / "v1"
EXPORT = STORED / "int8"
TEST_PATH = STORED / "train_data.json"


def test_a_baseline_is_scored_beside_the_model(capsys):
    results = run_command("evaluate", model_path=EXPORT, baseline_path=STORED / "model_best", test_path=TEST_PATH)
    assert [scores["relation_f1"] for scores in results["models"].values()] == [1, 1]
    assert results["differences"][0]["overall"]["relation"] == {"f1": 0, "interval": [0, 0]}
    assert "student - baseline" in capsys.readouterr().out


def test_a_missing_baseline_is_an_error(tmp_path):
    with pytest.raises(UserError, match="absent"):
        run_command("evaluate", model_path=EXPORT, baseline_path=tmp_path / "absent", test_path=TEST_PATH)


def test_a_model_without_a_record_of_its_texts_is_marked():
    assert (
        "no record of its training texts" in run_command("evaluate", model_path=EXPORT, test_path=TEST_PATH)["caveats"][-1]
    )


def test_a_prompt_teacher_without_a_record_of_its_texts_is_marked(teachers, monkeypatch):
    monkeypatch.setattr("uie_distill.teacher.prompt_model.load_seen_texts", lambda directory: SeenTexts())
    results = run_command("evaluate", model_path=teachers("relation"), schema=read_schema("relation"), test_path=TEST_PATH)
    assert "no record of its training texts" in results["caveats"][-1]


def test_a_report_does_not_change_the_scores_or_count_towards_the_speed(tmp_path, monkeypatch):
    passes = []
    extract = Extractor._extract_texts

    def record_pass(*arguments):
        passes.append(arguments)
        return extract(*arguments)

    monkeypatch.setattr(Extractor, "_extract_texts", record_pass)
    monkeypatch.setattr(scoring, "perf_counter", lambda: len(passes))  # each pass takes one second
    expected = run_command("evaluate", model_path=EXPORT, test_path=TEST_PATH)
    assert len(passes) == 1
    assert run_command("evaluate", model_path=EXPORT, test_path=TEST_PATH, report=tmp_path / "report.html") == expected
    assert len(passes) == 3
    assert expected["texts_per_second"] == expected["texts"]


def test_a_point_of_the_threshold_curve_is_the_score_at_that_threshold():
    model = Extractor.load(EXPORT, threads=1)
    gold = load_test(TEST_PATH, LabelOptions(), model.schema)
    # Reversed texts are new to the model, so their results have a wide range of probabilities.
    gold += [Example(example.text[::-1]) for example in gold]
    texts = [example.text for example in gold]
    predictions = list(model.extract_examples(texts))
    curves = compute_curves(predictions, scoring.collect_candidates(model, predictions), gold, model.schema, "span")
    predicted_counts = set()
    for threshold in (0.1, 0.5, 0.9):
        scores = compute_scores(model.extract_examples(texts, threshold), gold, model.schema)
        predicted_counts.add(scores["entity_predicted"] + scores["relation_predicted"])
        for kind, kind_curves in curves.items():
            assert kind_curves.by_threshold[threshold] == get_kind_scores(scores, kind)
    assert len(predicted_counts) == 3


def test_a_student_is_marked_on_its_own_training_texts(trained):
    results = run_command("evaluate", model_path=trained("relation"), test_path=get_sample_path("relation"))
    assert results["trained_texts"] == results["texts"]


def test_the_report_has_curves_of_probabilities_and_of_training(trained, tmp_path):
    report_path = tmp_path / "report.html"
    run_command("evaluate", model_path=trained("relation"), test_path=get_sample_path("relation"), report=report_path)
    source = report_path.read_text("utf-8")
    for title in ("Relation scores by threshold", "Calibration", "training loss"):
        assert title in source


@pytest.mark.parametrize(
    "outputs",
    [
        {"output": "test.json"},
        {"report": "model/model.onnx"},
        {"output": "baseline/model_config.json"},
        {"output": "scores", "report": "./scores"},
    ],
)
def test_colliding_outputs_are_refused_before_a_model_is_opened(outputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Extractor, "load")
    shutil.copy(TEST_PATH, "test.json")
    for name in ("model", "baseline"):
        shutil.copytree(EXPORT, name)
    with pytest.raises(UserError, match="is an input|two outputs"):
        run_command("evaluate", model_path="model", baseline_path="baseline", test_path="test.json", **outputs)
