"""Paddle and PyTorch compute the same, and share one stored format."""

import signal

import numpy as np
import pytest
from helpers import assert_equal_results, get_sample_path, read_sample_texts, read_schema, run_command
from training_helpers import (
    MODEL_KINDS,
    call_after_step,
    compute_relative_error,
    compute_update,
    create_trainer,
    flatten_weights,
    read_losses,
    run_steps,
)

from uie_distill import Extractor
from uie_distill.backends import FRAMEWORKS
from uie_distill.model.weights import read_weights
from uie_distill.options import DeviceOptions
from uie_distill.teacher.prompt_model import PromptTeacher

for framework in FRAMEWORKS:
    pytest.importorskip(framework)

TEXTS = read_sample_texts("relation")
CONFIGURATIONS = [{"backend": "torch"}, {"backend": "paddle"}, {"backend": "paddle", "fast_cpu": False}]


@pytest.fixture
def create(encoder_without_dropout, tmp_path):
    defaults = {"device": "cpu", "batch_size": 4, "train_embeddings": True}
    return lambda kind, **options: create_trainer(kind, encoder_without_dropout, tmp_path, **defaults | options)


@pytest.mark.parametrize("kind", [*MODEL_KINDS, "rotary"])
def test_gradients_and_optimizer_states_agree(create, kind):
    """After one step, the first moment is a tenth of the gradient."""
    states = []
    for options in CONFIGURATIONS:
        trainer = create(kind, max_grad_norm=0, learning_rate=1e-9, **options)
        run_steps(trainer, 1)
        states.append(trainer.updater.get_state())
    expected_state, *other_states = states
    for state in other_states:
        assert state.keys() == expected_state.keys()
        for name, expected in expected_state.items():
            np.testing.assert_allclose(state[name], expected, atol=1e-4 * abs(expected).max() + 1e-6, err_msg=name)


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_losses_and_weights_agree_after_ten_steps(create, kind):
    expected_losses, expected_update = compute_update(create(kind, **CONFIGURATIONS[0]), 10)
    for options in CONFIGURATIONS[1:]:
        losses, update = compute_update(create(kind, **options), 10)
        assert losses == pytest.approx(expected_losses, rel=1e-3)
        assert compute_relative_error(update, expected_update) < 2e-2


@pytest.mark.parametrize("link_head", ["pair", "plain"])
def test_a_checkpoint_gives_the_same_results_on_both_back_ends(trained, link_head):
    paddle_results, torch_results = (
        Extractor.load(trained("relation", link_head), "cpu", 1, backend=name)(TEXTS) for name in FRAMEWORKS
    )
    assert any(paddle_results)
    assert_equal_results(torch_results, paddle_results)


def test_a_prompt_teacher_gives_the_same_results_on_both_back_ends(teachers):
    def extract(backend):
        options = DeviceOptions(threads=1, backend=backend, device="cpu")
        return PromptTeacher.load(teachers("relation"), read_schema("relation"), hardware=options)(TEXTS)

    assert_equal_results(extract("torch"), extract("paddle"))


@pytest.mark.parametrize(("first_backend", "second_backend"), [("paddle", "torch"), ("torch", "paddle")])
def test_a_run_resumes_on_the_other_back_end(encoder_without_dropout, tmp_path, first_backend, second_backend):
    options = {"train_path": get_sample_path("relation"), "encoder": encoder_without_dropout, "link_head": "pair"}
    options |= {"num_epochs": 4, "batch_size": 3, "logging_steps": 1, "device": "cpu"}
    expected_model = run_command("train", save_dir=tmp_path / "uninterrupted", backend=first_backend, **options)
    with call_after_step(4, lambda: signal.raise_signal(signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        run_command("train", save_dir=tmp_path / "run", backend=first_backend, **options)
    model = run_command("train", save_dir=tmp_path / "run", backend=second_backend, resume=True, **options)
    assert read_losses(model.parent) == pytest.approx(read_losses(expected_model.parent), rel=1e-3)
    weights = [flatten_weights(read_weights(directory)) for directory in (model, expected_model)]
    assert compute_relative_error(*weights) < 1e-3
