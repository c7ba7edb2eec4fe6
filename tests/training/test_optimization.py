"""Clipping, learning rates by depth and loss scaling, on every back end."""

import numpy as np
import pytest
from training_helpers import compute_update, create_trainer, flatten_weights, run_steps

from uie_distill.model.encoder_config import WORD_EMBEDDINGS


@pytest.fixture
def create(encoder_without_dropout, backend, tmp_path):
    defaults = {"backend": backend, "device": "cpu", "warmup_proportion": 0}
    return lambda **options: create_trainer("pair", encoder_without_dropout, tmp_path, **defaults | options)


def compute_applied_gradient_norm(trainer):
    """After one step, Adam's first moment is a tenth of the gradient."""
    run_steps(trainer, 1)
    moments = {name: array for name, array in trainer.updater.get_state().items() if name.endswith("/moment1")}
    return 10 * np.linalg.norm(flatten_weights(moments))


def test_only_gradients_above_the_maximum_norm_are_clipped(create):
    unclipped_norm = compute_applied_gradient_norm(create(max_grad_norm=0))
    assert unclipped_norm > 1
    assert compute_applied_gradient_norm(create(max_grad_norm=0.5)) == pytest.approx(0.5, rel=1e-3)
    assert compute_applied_gradient_norm(create(max_grad_norm=1e6)) == pytest.approx(unclipped_norm, rel=1e-3)


def test_learning_rates_fall_with_depth_and_word_embeddings_are_frozen(create):
    """Adam's first step changes a weight by its learning rate."""
    trainer = create(learning_rate=0.01, layer_decay=0.5, head_rate_factor=3, weight_decay=0)
    initial_weights = {name: array.copy() for name, array in trainer.task.network.get_weights().items()}
    run_steps(trainer, 1)
    weights = trainer.task.network.get_weights()
    expected_changes = {
        "entity_output.dense1.weight": 0.03,
        "encoder.encoder.layers.1.linear1.weight": 0.01,
        "encoder.encoder.layers.0.linear1.weight": 0.005,
        "encoder.embeddings.position_embeddings.weight": 0.0025,
        WORD_EMBEDDINGS: 0,
    }
    changes = {name: abs(weights[name] - initial_weights[name]).max() for name in expected_changes}
    assert changes == pytest.approx(expected_changes, rel=1e-2)


def test_matrices_decay_and_vectors_do_not(create):
    weights_by_decay = {}
    for weight_decay in (0, 1):
        trainer = create(learning_rate=0.01, weight_decay=weight_decay)
        run_steps(trainer, 1)
        weights_by_decay[weight_decay] = trainer.task.network.get_weights()
    norms = {name: [np.linalg.norm(weights_by_decay[decay][name]) for decay in (0, 1)] for name in weights_by_decay[0]}
    undecayed_norm, decayed_norm = norms["encoder.encoder.layers.1.linear1.weight"]
    assert decayed_norm < 0.995 * undecayed_norm
    undecayed_norm, decayed_norm = norms["encoder.encoder.layers.1.norm1.weight"]
    assert decayed_norm == undecayed_norm


def test_loss_scaling_does_not_change_the_gradients(create, request):
    expected_norm = compute_applied_gradient_norm(create(max_grad_norm=0))
    request.getfixturevalue("loss_scaling")
    trainer = create(max_grad_norm=0)
    assert compute_applied_gradient_norm(trainer) == pytest.approx(expected_norm, rel=1e-3)
    assert trainer.updater.get_state()["loss_scale"] > 4096


@pytest.mark.usefixtures("loss_scaling")
def test_an_overflow_skips_the_step_and_halves_the_loss_scale(create):
    trainer = create()
    run_steps(trainer, 1)
    state = {name: array.copy() for name, array in trainer.updater.get_state().items()}
    trainer.updater.set_state(state | {"loss_scale": np.float32(3e38)})
    assert np.isfinite(run_steps(trainer, 1)).all()
    state_after_overflow = trainer.updater.get_state()
    assert state_after_overflow.pop("loss_scale") == pytest.approx(1.5e38)
    for name, array in state_after_overflow.items():
        np.testing.assert_array_equal(array, state[name], err_msg=name)

    trainer.updater.set_state(state)
    _, update = compute_update(trainer, 1)
    assert np.isfinite(update).all() and update.any()
