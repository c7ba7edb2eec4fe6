"""`selftest`, on a smaller random encoder than its own."""

from dataclasses import replace

import pytest
from helpers import run_command

from uie_distill import UserError
from uie_distill.backends.torch.operators import TorchOperators
from uie_distill.commands import selftest


@pytest.fixture(autouse=True)
def small_encoder(monkeypatch):
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "intermediate_size": 64}
    monkeypatch.setattr(selftest, "_ENCODER_CONFIG", replace(selftest._ENCODER_CONFIG, **sizes))
    monkeypatch.setattr(selftest, "_TIMED_SECONDS", 0.01)


def test_a_correct_back_end_passes_and_both_speeds_are_printed(capsys):
    run_command("selftest", backend="torch", device="cpu")
    output = capsys.readouterr().out
    assert "tested: torch on the CPU" in output
    assert "reference: paddle on the CPU" in output
    assert "Passed" in output


def test_a_wrong_operator_is_reported(monkeypatch):
    monkeypatch.setattr(TorchOperators, "activate", lambda self, x, name: x)
    with pytest.raises(UserError, match="torch on the CPU, float32 disagrees"):
        run_command("selftest", backend="torch", device="cpu")
