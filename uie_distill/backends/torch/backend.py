"""The PyTorch back end: its device, precision, threads and ranks."""

import atexit
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch

from uie_distill.backends.protocol import Backend, FrameworkOperators, Optimizer, TrainedParameter
from uie_distill.backends.torch.adamw import AdamW
from uie_distill.backends.torch.graphs import CapturedStep
from uie_distill.backends.torch.operators import TorchOperators
from uie_distill.common.errors import UserError
from uie_distill.common.hardware import get_local_rank, get_world_size, is_forked_child
from uie_distill.model.weights import Weights


def find_gpu_problem() -> str | None:
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns about what this function returns
        if not torch.cuda.is_available():
            return f"torch {torch.__version__} sees no GPU"
        if get_local_rank() >= torch.cuda.device_count():
            return f"there are more ranks than the {torch.cuda.device_count()} GPUs that torch sees"
        try:
            torch.ones(1, device=f"cuda:{get_local_rank()}").item()
        except RuntimeError as error:
            return f"torch {torch.__version__} cannot use this card ({str(error).splitlines()[0]})"
    return None


def _connect_ranks() -> None:
    """Tensors on a GPU go through NCCL, and all else through Gloo."""
    if get_world_size() > 1 and not torch.distributed.is_initialized():
        has_nccl = torch.cuda.is_available() and torch.distributed.is_nccl_available()
        torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
        atexit.register(torch.distributed.destroy_process_group)


def all_gather[T](value: T) -> list[T]:
    _connect_ranks()
    values = [value] * get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values


@contextmanager
def _raise_memory_error() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError("The GPU is out of memory. Lower --batch_size; to train, raise --accumulate_steps.") from error


class TorchBackend:
    name = "torch"

    def __init__(self, device: str, thread_count: int) -> None:
        self.device = device
        self.has_static_shapes = device == "gpu"
        self.half_precisions: tuple[str, ...] = ()
        self._device = torch.device("cuda", get_local_rank()) if device == "gpu" else torch.device("cpu")
        self._thread_count = thread_count
        has_flash_attention = False
        if device == "gpu":
            torch.cuda.set_device(self._device)
            is_ampere_or_later = torch.cuda.get_device_capability()[0] >= 8
            self.half_precisions = ("bfloat16", "float16") if is_ampere_or_later else ("float16",)
            is_nvidia = torch.version.hip is None
            has_flash_attention = is_nvidia and is_ampere_or_later and torch.backends.cuda.is_flash_attention_available()
        elif torch.cpu._is_avx512_bf16_supported():
            self.half_precisions = ("bfloat16",)
        self.operators: FrameworkOperators = TorchOperators(self._device, has_flash_attention)
        _connect_ranks()

    @_raise_memory_error()
    def create_parameters(self, weights: Weights) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(array, device=self._device).contiguous() for name, array in weights.items()}

    @_raise_memory_error()
    def create_optimizer(self, parameters: Mapping[str, TrainedParameter]) -> Optimizer:
        return AdamW(parameters)

    def set_seed(self, seed: int) -> None:
        if self.device == "gpu":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    @contextmanager
    def autocast(self, precision: str) -> Iterator[None]:
        self._set_thread_count()
        is_half = precision != "float32"
        dtype = getattr(torch, precision) if is_half else None
        with torch.autocast(self._device.type, dtype, enabled=is_half, cache_enabled=False):  # a graph cannot cache
            yield

    def _set_thread_count(self) -> None:
        thread_count = 1 if is_forked_child() else self._thread_count  # OpenMP's threads do not survive a fork
        if self.device == "cpu" and torch.get_num_threads() != thread_count:
            torch.set_num_threads(thread_count)

    @contextmanager
    def disable_gradients(self) -> Iterator[None]:
        if self.device == "gpu" and torch.cuda._is_in_bad_fork():
            raise UserError("CUDA cannot be used after a fork. Load the model in each worker process, or on the CPU.")
        with _raise_memory_error(), torch.no_grad():
            yield

    def compile_step[T](self, function: Callable[[T], None]) -> Callable[[T], None]:
        if self.has_static_shapes:
            return _raise_memory_error()(CapturedStep(function))
        return lambda tree: function(self.operators.transfer_arrays(tree))


def create_backend(device: str, thread_count: int, fast_cpu: bool) -> Backend:
    return TorchBackend(device, thread_count)
