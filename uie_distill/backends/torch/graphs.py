"""CUDA graphs. An eager step on a small batch spends most of its time launching kernels; a replay launches them at once."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from uie_distill.backends.array_trees import describe_shapes, list_arrays
from uie_distill.backends.torch.transfer import pack_arrays, unpack_arrays


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    input_buffer: torch.Tensor


class CapturedStep[T]:
    """`function`, with one graph for each shape of its input. The graphs keep no outputs, so they share their memory."""

    def __init__(self, function: Callable[[T], None]) -> None:
        self._function = function
        self._captures: dict[str, _Capture] = {}
        self._memory_pool = torch.cuda.graph_pool_handle()

    def __call__(self, tree: T) -> None:
        host_buffer = pack_arrays(list_arrays(tree), is_pinned=True)
        shapes = describe_shapes(tree)
        if capture := self._captures.get(shapes):
            capture.input_buffer.copy_(host_buffer, non_blocking=True)
            capture.graph.replay()
            return
        # The first step of a shape runs eagerly, which is the warm-up too. The capture itself executes nothing.
        input_buffer = host_buffer.to("cuda", non_blocking=True)
        inputs = unpack_arrays(tree, input_buffer)
        self._function(inputs)
        graph = torch.cuda.CUDAGraph()
        # NCCL's watchdog thread may call CUDA during a capture.
        with torch.cuda.graph(graph, self._memory_pool, capture_error_mode="thread_local"):
            self._function(inputs)
        self._captures[shapes] = _Capture(graph, input_buffer)
