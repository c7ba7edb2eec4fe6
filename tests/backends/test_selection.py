"""`--backend auto`, `--device` and `--precision`, with mocked cards and installations."""

import logging
from types import SimpleNamespace

import pytest

from uie_distill import UserError, backends
from uie_distill.backends.network import select_precision
from uie_distill.options import DeviceOptions

BOTH_FAIL = {"paddle": "paddle is a CPU build", "torch": "torch sees no GPU"}


@pytest.fixture
def select(monkeypatch, caplog):
    """select(problems, ...) returns (framework, device). `problems` has each installed framework's GPU problem."""
    caplog.set_level(logging.INFO, "uie_distill")

    def select_framework(problems, has_driver=True, **options):
        def import_framework(name):
            return SimpleNamespace(create_backend=lambda device, *arguments: (name, device))

        monkeypatch.setattr(backends, "find_spec", lambda name: name in problems)
        monkeypatch.setattr(backends, "_has_gpu_driver", lambda: has_driver)
        monkeypatch.setattr(backends, "_find_gpu_problem", problems.__getitem__)
        monkeypatch.setattr(backends, "_import_framework", import_framework)
        return backends.select_backend(DeviceOptions(**options))

    backends._select_framework.cache_clear()
    yield select_framework
    backends._select_framework.cache_clear()


@pytest.mark.parametrize(
    ("problems", "options", "expected"),
    [
        ({"paddle": None, "torch": None}, {}, ("paddle", "gpu")),
        ({"paddle": "paddle is a CPU build", "torch": None}, {}, ("torch", "gpu")),
        ({"paddle": None, "torch": None}, {"backend": "torch"}, ("torch", "gpu")),
        ({"paddle": "paddle is a CPU build", "torch": None}, {"device": "cpu"}, ("paddle", "cpu")),
        (BOTH_FAIL, {"has_driver": False}, ("paddle", "cpu")),
        ({"torch": "torch sees no GPU"}, {"has_driver": False}, ("torch", "cpu")),
    ],
)
def test_the_choice_is_logged_once_and_without_a_warning(select, caplog, problems, options, expected):
    assert select(problems, **options) == select(problems, **options) == expected
    assert caplog.messages == [f"Back end: {expected[0]}, on the {expected[1].upper()}."]


def test_an_unusable_card_gets_one_warning_with_the_remedy(select, caplog):
    assert select(BOTH_FAIL) == select(BOTH_FAIL) == ("paddle", "cpu")
    (warning,) = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert "paddle is a CPU build; torch sees no GPU" in warning and "`torch` extra" in warning


def test_a_requested_gpu_that_is_unusable_is_an_error(select):
    with pytest.raises(UserError, match="torch sees no GPU.*--device cpu"):
        select(BOTH_FAIL, has_driver=False, device="gpu")
    with pytest.raises(UserError, match="torch is not installed"):
        select({"paddle": None}, backend="torch", device="gpu")


def test_an_unknown_back_end_is_an_error(select):
    with pytest.raises(UserError, match="--backend must be auto or paddle or torch"):
        select(BOTH_FAIL, backend="jax")


def test_a_launcher_selects_its_own_framework(select, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert select(BOTH_FAIL, has_driver=False) == ("torch", "cpu")
    with pytest.raises(UserError, match="torchrun starts torch ranks"):
        select(BOTH_FAIL, backend="paddle")


def test_paddle_2_rejects_a_card_without_kernels(monkeypatch):
    module = pytest.importorskip("uie_distill.backends.paddle.backend")
    monkeypatch.setattr("paddle.is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr("paddle.device.cuda.device_count", lambda: 0)
    assert module.find_gpu_problem() == "paddle sees no GPU"
    monkeypatch.setattr("paddle.device.cuda.device_count", lambda: 1)
    monkeypatch.setattr("paddle.device.cuda.get_device_capability", lambda: (9, 0))
    monkeypatch.setattr("paddle.version.major", "2")
    assert "no kernels" in module.find_gpu_problem()


def test_torch_reports_a_missing_card_and_one_without_kernels(monkeypatch):
    def fail_to_launch(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nA stack trace follows.")

    module = pytest.importorskip("uie_distill.backends.torch.backend")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert module.find_gpu_problem().endswith("sees no GPU")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.ones", fail_to_launch)
    assert module.find_gpu_problem().endswith("(CUDA error: no kernel image is available)")


def test_torch_names_the_options_that_avoid_running_out_of_memory():
    torch = pytest.importorskip("torch")
    backend = backends.select_backend(DeviceOptions(threads=1, backend="torch", device="cpu"))
    with pytest.raises(MemoryError, match="--batch_size.*--accumulate_steps"), backend.disable_gradients():
        raise torch.OutOfMemoryError


@pytest.mark.parametrize(
    ("device", "half_precisions", "width", "expected"),
    [
        ("gpu", ("bfloat16", "float16"), 48, "bfloat16"),
        ("gpu", ("float16",), 384, "float16"),
        ("cpu", ("bfloat16",), 384, "bfloat16"),
        ("cpu", ("bfloat16",), 48, "float32"),
        ("cpu", (), 384, "float32"),
    ],
)
def test_the_automatic_precision_is_the_fastest(device, half_precisions, width, expected):
    backend = SimpleNamespace(device=device, half_precisions=half_precisions)
    assert select_precision("auto", backend, SimpleNamespace(hidden_size=width)) == expected


def test_a_precision_that_the_device_lacks_is_an_error():
    backend = SimpleNamespace(name="torch", device="gpu", half_precisions=("float16",))
    with pytest.raises(UserError, match="supports only float16 and float32"):
        select_precision("bfloat16", backend, SimpleNamespace(hidden_size=384))
