import pytest
from helpers import get_sample_path, run_command


@pytest.fixture
def train(encoder, tmp_path):
    """train(name, **options) runs two epochs on the relation sample in tmp_path / name, and returns the best model."""

    def run_training(name="run", **options):
        defaults = {"train_path": get_sample_path("relation"), "encoder": encoder, "num_epochs": 2, "device": "cpu"}
        options = {key: value for key, value in (defaults | options).items() if value is not None}
        return run_command("train", save_dir=tmp_path / name, **options)

    return run_training
