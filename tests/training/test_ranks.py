"""Two CPU ranks on loopback, under each framework's launcher, against one process."""

import json
import socket

import numpy as np
import pytest
from helpers import (
    ENV,
    assert_equal_results,
    format_flags,
    get_sample_path,
    read_jsonl,
    read_sample_texts,
    read_schema,
    run_command,
    run_python,
    write_jsonl,
)
from training_helpers import compute_relative_error, flatten_weights, read_losses

from uie_distill.model.weights import read_weights
from uie_distill.training.optimization import Updater

SAMPLE_PATH = get_sample_path("relation")
LAUNCH_ARGUMENTS = {
    "paddle": "-m paddle.distributed.launch --nproc_per_node 2 --master 127.0.0.1:{port} --host 127.0.0.1",
    "torch": "-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port}",
}
# Runs the commands in turn, and saves this rank's training state at every checkpoint.
RANK_SCRIPT = """
import json, pathlib
import numpy as np
from uie_distill import cli
from uie_distill.common.hardware import get_rank
from uie_distill.training.optimization import Updater

get_state = Updater.get_state

def get_and_save_state(updater):
    state = get_state(updater)
    np.savez(f"{name}.{get_rank()}.npz", **state)
    return state

Updater.get_state = get_and_save_state
for name, arguments in json.loads(pathlib.Path("commands.json").read_text()).items():
    cli.main(arguments)
"""


def launch_ranks(backend, directory, commands):
    (directory / "rank.py").write_text(RANK_SCRIPT)
    (directory / "commands.json").write_text(json.dumps(commands))
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    arguments = LAUNCH_ARGUMENTS[backend].format(port=free_port).split()
    run_python(*arguments, "rank.py", cwd=directory, env=ENV | {"PADDLE_DISTRI_BACKEND": "gloo", "GLOO_SOCKET_IFNAME": "lo"})


def flatten_gradient_averages(state):
    return flatten_weights({name: state[name] for name in state if name.endswith("/moment1")})


def test_two_ranks_train_and_label_as_one_process(backend, encoder_without_dropout, teachers, tmp_path, monkeypatch):
    """One launch runs all commands, since starting the ranks takes longer than any of them."""
    # Nine texts, seven with a relation: each policy has a step in which the second rank gets fewer texts, or none.
    rows = read_jsonl(SAMPLE_PATH)
    train_path = write_jsonl(tmp_path / "gold.jsonl", rows + rows[:1])
    common = {"dev_path": SAMPLE_PATH, "schema": read_schema("relation"), "device": "cpu"}
    loop = common | {"num_epochs": 2, "learning_rate": 1e-4, "max_grad_norm": 0}
    student = loop | {"train_path": train_path, "encoder": encoder_without_dropout}
    teacher = loop | {"gold_path": SAMPLE_PATH, "model_path": encoder_without_dropout, "teacher_kind": "prompt"}
    trainings = {
        "negative": ("train", student | {"empty_samples": "negative", "link_head": "pair"}),
        "mask": ("train", student | {"empty_samples": "mask", "link_head": "plain"}),
        "skip": ("train", student | {"empty_samples": "skip", "link_head": "pair"}),
        "prompt": ("finetune", teacher),
    }
    texts = [f"{index}{text}" for index in range(37) for text in read_sample_texts("relation")[:7]]
    (tmp_path / "texts.txt").write_text("\n".join(texts), "utf-8")
    labelling = common | {"gold_path": SAMPLE_PATH, "model_path": teachers("relation"), "synthetic_ratio": -1}
    labelling["unlabeled_path"] = tmp_path / "texts.txt"

    commands = {
        name: format_flags(command, save_dir=name, batch_size=1, **options) for name, (command, options) in trainings.items()
    }
    launch_ranks(backend, tmp_path, commands | {"distill": format_flags("distill", save_dir="data", **labelling)})

    states = []
    get_state = Updater.get_state
    monkeypatch.setattr(Updater, "get_state", lambda updater: states.append(get_state(updater)) or states[-1])
    for name, (command, options) in trainings.items():
        model = run_command(command, save_dir=tmp_path / "single" / name, batch_size=2, backend=backend, **options)
        first_state, second_state = (dict(np.load(tmp_path / f"{name}.{rank}.npz")) for rank in range(2))
        np.testing.assert_array_equal(flatten_weights(first_state), flatten_weights(second_state), err_msg=name)
        assert compute_relative_error(*map(flatten_gradient_averages, (first_state, states[-1]))) < 1e-3, name
        weights = [flatten_weights(read_weights(directory)) for directory in (tmp_path / name / "model_best", model)]
        assert compute_relative_error(*weights) < 1e-4, name
        assert read_losses(tmp_path / name) == pytest.approx(read_losses(model.parent), rel=1e-4)

    expected_rows = read_jsonl(run_command("distill", save_dir=tmp_path / "single", **labelling) / "teacher_outputs.jsonl")
    answer_rows = read_jsonl(tmp_path / "data" / "teacher_outputs.jsonl")
    assert [row["text"] for row in answer_rows] == [row["text"] for row in expected_rows]
    assert {row["text"] for row in answer_rows} >= set(texts)
    assert_equal_results((row["result"] for row in answer_rows), (row["result"] for row in expected_rows))
