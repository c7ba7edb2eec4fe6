"""Training and extraction on a card: `pytest -m gpu`. Each test runs with every framework that can use it."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import collect_spans, flatten_result, get_sample_path, read_sample_texts, read_schema, run_command
from training_helpers import (
    MODEL_KINDS,
    compute_relative_error,
    compute_update,
    create_trainer,
    flatten_weights,
    list_step_batches,
    read_losses,
    run_steps,
    train_until_signal,
)

from uie_distill import Extractor, UserError
from uie_distill.backends import select_backend
from uie_distill.inference import extractor as extractor_module
from uie_distill.options import DeviceOptions

pytestmark = pytest.mark.gpu

DEVICE = "gpu"
SAMPLE_PATH = get_sample_path("relation")
MEMORISING_OPTIONS = {"schema": read_schema("relation"), "num_epochs": 200, "learning_rate": 3e-3, "swap_entities": 0}


def require_gpu_options(backend):
    try:
        select_backend(DeviceOptions(backend=backend, device=DEVICE))
    except UserError:
        pytest.skip(f"{backend} cannot use a GPU")
    return {"backend": backend, "device": DEVICE}


@pytest.fixture(params=["paddle", "torch"])
def gpu_options(request):
    return require_gpu_options(request.param)


@pytest.fixture
def torch_options():
    return require_gpu_options("torch")


@contextmanager
def forbid_synchronization():
    import torch

    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@contextmanager
def limit_memory(free_bytes):
    """Limit this process's allocator, not the card."""
    import torch

    torch.cuda.empty_cache()
    total_bytes = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + free_bytes) / total_bytes)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 2e-2)])
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_captured_steps_equal_eager_steps(torch_options, encoder, tmp_path, monkeypatch, kind, precision, tolerance):
    """With dropout, accumulation, and a learning rate and batches that change in every step."""
    options = torch_options | {"precision": precision, "batch_size": 3, "accumulate_steps": 2}
    captured_losses, captured_update = compute_update(create_trainer(kind, encoder, tmp_path, **options), 12)

    def compile_eagerly(backend, function):
        return lambda tree: function(tree if tree is None else backend.operators.transfer_arrays(tree))

    monkeypatch.setattr("uie_distill.backends.torch.backend.TorchBackend.compile_step", compile_eagerly)
    eager_losses, eager_update = compute_update(create_trainer(kind, encoder, tmp_path, **options), 12)
    np.testing.assert_allclose(captured_losses, eager_losses, rtol=tolerance)
    assert compute_relative_error(captured_update, eager_update) < 10 * tolerance


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_steps_on_a_gpu_equal_steps_on_a_cpu(gpu_options, encoder_without_dropout, tmp_path, kind):
    def compute_losses(**options):
        return run_steps(create_trainer(kind, encoder_without_dropout, tmp_path, batch_size=4, **gpu_options | options), 6)

    expected_losses = compute_losses(device="cpu", precision="float32")
    np.testing.assert_allclose(compute_losses(precision="float32"), expected_losses, rtol=5e-3)
    np.testing.assert_allclose(compute_losses(precision="auto"), expected_losses, rtol=5e-2)


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_a_replayed_step_does_not_synchronize(torch_options, encoder, tmp_path, kind, precision):
    trainer = create_trainer(kind, encoder, tmp_path, precision=precision, **torch_options)
    (batches,) = list_step_batches(trainer, 1)
    trainer.run_step(batches)
    trainer.updater.pop_loss_sum()
    with forbid_synchronization():
        trainer.run_step(batches)
        trainer.run_step(batches)
    assert 0 < trainer.updater.pop_loss_sum() < np.inf


def test_a_float16_overflow_skips_the_step_and_halves_the_loss_scale(gpu_options, encoder, tmp_path):
    trainer = create_trainer("pair", encoder, tmp_path, precision="float16", **gpu_options)
    updater = trainer.updater
    run_steps(trainer, 2)
    state = {name: array.copy() for name, array in updater.get_state().items()}

    updater.set_state(state | {"loss_scale": np.float32(1e30)})
    assert np.isfinite(run_steps(trainer, 1)).all()
    state_after_overflow = updater.get_state()
    assert state_after_overflow.pop("loss_scale") == pytest.approx(0.5e30)
    for name, array in state_after_overflow.items():
        np.testing.assert_allclose(array, state[name], rtol=1e-6, err_msg=name)

    updater.set_state(state | {"loss_scale": np.float32(16)})
    _, update = compute_update(trainer, 1)
    assert np.isfinite(update).all() and update.any()
    assert np.isfinite(flatten_weights(updater.get_state())).all()


def test_a_killed_run_resumes_to_the_losses_of_an_uninterrupted_one(gpu_options, encoder, tmp_path):
    options = gpu_options | {"train_path": SAMPLE_PATH, "encoder": encoder, "precision": "float32"}
    options |= {"num_epochs": 10, "batch_size": 3, "valid_steps": 7, "logging_steps": 1}
    run_command("train", save_dir=tmp_path / "uninterrupted", **options)

    process = train_until_signal(17, signal.SIGKILL, save_dir=tmp_path / "killed", **options)
    assert process.returncode == -signal.SIGKILL, process.stderr
    run_command("train", save_dir=tmp_path / "killed", resume=True, **options)
    assert read_losses(tmp_path / "killed") == pytest.approx(read_losses(tmp_path / "uninterrupted"), rel=5e-3)


@pytest.mark.parametrize(
    ("precision", "link_head"), [("auto", "pair"), ("auto", "plain"), ("float16", "pair"), ("float32", "pair")]
)
def test_a_gpu_learns_the_sample_and_a_cpu_agrees(gpu_options, encoder, tmp_path, precision, link_head):
    options = gpu_options | MEMORISING_OPTIONS | {"precision": precision, "link_head": link_head, "valid_steps": 100}
    model = run_command("train", train_path=SAMPLE_PATH, dev_path=SAMPLE_PATH, encoder=encoder, save_dir=tmp_path, **options)
    scores = run_command("evaluate", model_path=model, test_path=SAMPLE_PATH, **gpu_options)
    assert (scores["entity_f1"], scores["relation_f1"]) == (1, 1)

    texts = read_sample_texts("relation")
    gpu_results = Extractor.load(model, precision=precision, **gpu_options)(texts)
    cpu_results = Extractor.load(model, "cpu", backend=gpu_options["backend"], threads=1)(texts)
    for gpu_result, cpu_result in zip(gpu_results, cpu_results, strict=True):
        assert flatten_result(gpu_result) == pytest.approx(flatten_result(cpu_result), abs=0.05)


def test_worker_processes_give_the_results_of_one_process(gpu_options, encoder, tmp_path, monkeypatch):
    options = gpu_options | MEMORISING_OPTIONS | {"valid_steps": 200}
    model = run_command("train", train_path=SAMPLE_PATH, encoder=encoder, save_dir=tmp_path, **options)
    extractor = Extractor.load(model, **gpu_options)
    sample_texts = read_sample_texts("relation")
    texts = [sample_texts[index] for index in np.random.default_rng(0).integers(len(sample_texts), size=10_000)]

    monkeypatch.setattr(extractor_module, "_count_workers", lambda device: 0)
    expected_spans = collect_spans(extractor(texts))
    assert sum(map(bool, expected_spans)) > 5_000

    monkeypatch.setattr(extractor_module, "_count_workers", lambda device: 3)
    assert collect_spans(extractor(texts)) == expected_spans


def test_running_out_of_memory_names_the_options_to_change(torch_options, encoder, tmp_path):
    with limit_memory(free_bytes=64 << 20), pytest.raises(MemoryError, match="--batch_size.*--accumulate_steps"):
        run_command("train", train_path=SAMPLE_PATH, encoder=encoder, save_dir=tmp_path, batch_size=16384, **torch_options)
