"""Imported only under torch.compile, because torch.compiler.disable imports the compiler, which is slow."""

from collections.abc import Callable

import torch

_REASON = (
    "Criterion validates label indices on the host, which needs a graph break. Use fullgraph=False, call the criterion "
    "outside the compiled function, or use Criterion(label_format='multi_hot')."
)


@torch.compiler.disable(reason=_REASON)  # type: ignore[no-untyped-call, untyped-decorator]
def call_outside_graph[Result](function: Callable[[], Result]) -> Result:
    return function()
