"""Which teacher `finetune` makes, and what a prompt teacher is trained on."""

import json

import numpy as np
import pytest
from helpers import TASKS, get_sample_path, read_model_config, read_schema, run_command
from training_helpers import create_trainer, read_losses

from uie_distill import Extractor
from uie_distill.model.calibration import compute_sigmoid
from uie_distill.model.heads.answer import compute_answer_logits
from uie_distill.model.student import is_student
from uie_distill.tokenization.batches import PackedRows
from uie_distill.tokenization.padding import Padding

DATA = {"gold_path": get_sample_path("entity"), "dev_path": get_sample_path("entity"), "schema": read_schema("entity")}


@pytest.mark.parametrize("task", TASKS)
def test_a_prompt_teacher_learns_each_sample(teachers, task):
    scores = run_command("evaluate", model_path=teachers(task), schema=read_schema(task), test_path=get_sample_path(task))
    assert (scores["entity_f1"], scores["relation_f1"]) == (1, task != "entity")


def test_a_plain_encoder_becomes_a_one_pass_teacher_with_the_pair_head(encoder, backend, tmp_path):
    model = run_command("finetune", model_path=encoder, save_dir=tmp_path, num_epochs=12, backend=backend, **DATA)
    assert read_model_config(model)["link_head"] == "pair"
    assert list(Extractor.load(model).schema.types) == read_schema("entity")
    first_loss, last_loss = read_losses(tmp_path).values()
    assert last_loss < first_loss


def test_a_model_with_an_answer_head_stays_a_prompt_teacher(teachers, backend, tmp_path):
    options = {"num_epochs": 1, "learning_rate": 1e-6, "backend": backend}
    model = run_command("finetune", model_path=teachers("entity"), save_dir=tmp_path, **DATA, **options)
    assert not is_student(model)
    assert json.loads((model / "config.json").read_text("utf-8"))["architectures"] == ["UIE"]
    assert run_command("evaluate", model_path=model, schema=DATA["schema"], test_path=DATA["dev_path"])["entity_f1"] == 1


def test_teacher_kind_makes_a_one_pass_teacher_from_uie(teachers, tmp_path):
    options = {"num_epochs": 1, "teacher_kind": "one_pass"}
    assert is_student(run_command("finetune", model_path=teachers("entity"), save_dir=tmp_path, **DATA, **options))


def test_each_epoch_has_every_answerable_prompt_and_new_unanswerable_ones(encoder, tmp_path):
    task = create_trainer("prompt", encoder, tmp_path, negative_ratio=0.25).task
    epochs = [task.list_samples(np.random.default_rng(seed)) for seed in range(2)]
    answerable, unanswerable = (
        [{tuple(sample.question.ids) for sample in samples if bool(sample.answers) == has_answers} for samples in epochs]
        for has_answers in (True, False)
    )
    assert answerable[0] == answerable[1]
    assert unanswerable[0] != unanswerable[1]
    assert len(unanswerable[0]) == round(len(answerable[0]) / 4)


def test_the_prompt_loss_is_the_cross_entropy_of_starts_and_ends(encoder_without_dropout, backend, tmp_path):
    task = create_trainer("prompt", encoder_without_dropout, tmp_path, backend=backend, device="cpu").task
    sample = task.list_samples(np.random.default_rng(0))[0]
    ops = task.network.backend.operators
    batch = ops.transfer_arrays(task.collate([sample], 0.25, Padding()))
    probabilities = compute_sigmoid(
        ops.to_numpy(compute_answer_logits(task.network.layers, task.network.encode(batch.inputs)))
    )
    is_boundary = np.zeros(probabilities.shape, bool)
    for first, last in sample.answers:
        is_boundary[[first, last], [0, 1]] = True
    expected_loss = -0.25 * np.log(np.where(is_boundary, probabilities, 1 - probabilities)).mean(1).sum()
    assert ops.to_numpy(task.compute_loss(batch)) == pytest.approx(expected_loss, rel=1e-4)


def test_token_types_separate_the_prompt_from_the_text(encoder, tmp_path):
    network = create_trainer("prompt", encoder, tmp_path).task.network
    rows = PackedRows.pack([np.array([1, 9, 2, 7, 2]), np.array([1, 8, 9, 2, 7, 2])])
    assert network.build_inputs(rows, [3, 4]).token_type.tolist() == [0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1]
