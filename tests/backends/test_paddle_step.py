"""What a CPU can show of Paddle's step for GPUs, which uses the plain operators."""

import json
import re

import pytest
from helpers import ENV, format_flags, get_sample_path, run_python
from training_helpers import MODEL_KINDS, create_trainer, list_step_batches

paddle = pytest.importorskip("paddle")

PLAIN_OPTIONS = {"backend": "paddle", "device": "cpu", "fast_cpu": False}
READING_METHODS = ("numpy", "item", "tolist", "cpu", "__float__", "__int__", "__bool__", "__index__", "__array__")


def record_transfers(trainer, monkeypatch):
    """Run a step, and return the names of its calls that would copy to or from a GPU."""
    calls = []

    def record_calls(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(name) or function(*args, **kwargs))

    (batches,) = list_step_batches(trainer, 1)
    record_calls(paddle, "to_tensor")
    for name in READING_METHODS:
        record_calls(paddle.Tensor, name)
    trainer.run_step(batches)
    return calls


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_a_step_makes_one_transfer_and_no_read(encoder, tmp_path, monkeypatch, kind):
    trainer = create_trainer(kind, encoder, tmp_path, **PLAIN_OPTIONS)
    calls = record_transfers(trainer, monkeypatch)
    assert calls == ["to_tensor"]
    assert trainer.updater.pop_loss_sum() > 0 and "__float__" in calls


@pytest.mark.usefixtures("loss_scaling")
@pytest.mark.parametrize("backend", ["paddle"])
def test_a_float16_step_reads_only_its_overflow_flag(encoder, tmp_path, monkeypatch, backend):
    calls = record_transfers(create_trainer("pair", encoder, tmp_path, **PLAIN_OPTIONS), monkeypatch)
    assert calls[:2] == ["to_tensor", "__bool__"]
    assert set(calls[2:]) <= {"numpy", "__array__"} and len(calls) <= 4  # the implementation of __bool__


TRACED_SCRIPT = """
import json, os, sys
from uie_distill import cli
from uie_distill.backends import network
from uie_distill.backends.paddle.backend import PaddleBackend

autocast = PaddleBackend.autocast
PaddleBackend.autocast = lambda backend, precision: autocast(backend, "float32")
network.select_precision = lambda *arguments: "float16"  # for the kernels of loss scaling
for arguments in json.loads(sys.argv[1]):
    cli.main(arguments)
os._exit(0)  # with tracing on, Paddle 2.6 crashes while it shuts down
"""


@pytest.mark.skipif(not paddle.is_compiled_with_cuda(), reason="needs the GPU build, though no card")
def test_every_kernel_of_a_step_is_registered_for_gpus(encoder, tmp_path):
    sample_path = get_sample_path("relation")
    options = PLAIN_OPTIONS | {"dev_path": sample_path, "num_epochs": 1, "train_embeddings": True}
    commands = [
        format_flags("train", train_path=sample_path, encoder=encoder, link_head=name, save_dir=tmp_path / name, **options)
        for name in ("pair", "plain")
    ]
    teacher_options = {"gold_path": sample_path, "model_path": encoder, "teacher_kind": "prompt"}
    commands.append(format_flags("finetune", save_dir=tmp_path / "prompt", **teacher_options, **options))
    environment = ENV | {"GLOG_vmodule": "api=6,backward_api=6,dygraph_api=6"}
    trace = run_python("-c", TRACED_SCRIPT, json.dumps(commands), env=environment).stderr

    used_kernels = set(re.findall(r"\] (\w+) kernel: \{", trace))
    assert {"matmul", "matmul_grad", "adamw", "layer_norm_grad", "dropout", "gather_grad"} <= used_kernels
    registrations = paddle.base.core._get_registered_phi_kernels("all")
    assert [name for name in sorted(used_kernels) if "gpu" not in str(registrations[name]).lower()] == []
