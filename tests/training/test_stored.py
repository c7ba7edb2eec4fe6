"""Files that earlier releases wrote. They are never regenerated: a new format version adds a directory."""

import shutil

import pytest
from helpers import STORED, run_command
from training_helpers import read_losses

pytestmark = pytest.mark.parametrize("directory", sorted(STORED.iterdir()), ids=lambda directory: directory.name)


@pytest.mark.parametrize("model_name", ["model_best", "int8"])
def test_stored_models_still_predict_their_training_data(directory, model_name, backend):
    data = {"test_path": directory / "train_data.json", "label_maps_path": directory / "label_maps.json"}
    scores = run_command("evaluate", model_path=directory / model_name, backend=backend, **data)
    assert (scores["entity_f1"], scores["relation_f1"], scores["relation_gold"]) == (1, 1, 11)


def test_a_stored_run_resumes(directory, backend, tmp_path):
    shutil.copy(directory / "state.npz", tmp_path)
    data = {"train_path": directory / "train_data.json", "encoder": directory / "model_best", "encoder_layers": 1}
    options = {"num_epochs": 60, "valid_steps": 40, "logging_steps": 1, "backend": backend}
    run_command("train", save_dir=tmp_path, resume=True, **data, **options)
    losses = read_losses(tmp_path)
    assert list(losses) == list(range(1, 61))
    assert losses[41] < losses[1] / 2
    assert sum(losses[step] for step in range(51, 61)) < sum(losses[step] for step in range(31, 41))
