"""The cores that this process may use, and its rank among the processes of a job."""

import math
import os
from typing import NamedTuple

from uie_distill.common.cgroups import read_cpu_quota


class Launcher(NamedTuple):
    """A program that starts one process for each rank, and the environment variables that it sets."""

    command: str
    framework: str
    rank: str
    world_size: str
    local_rank: str
    local_size: str


_LAUNCHERS = (
    Launcher(
        "paddle.distributed.launch",
        "paddle",
        "PADDLE_TRAINER_ID",
        "PADDLE_TRAINERS_NUM",
        "PADDLE_LOCAL_RANK",
        "PADDLE_LOCAL_SIZE",
    ),
    Launcher("torchrun", "torch", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
)
_PARENT_PROCESS_ID = os.getpid()


def find_launcher() -> Launcher | None:
    """A cluster may set RANK and WORLD_SIZE for a process that no launcher started, but not the local size."""
    for launcher in _LAUNCHERS:
        if launcher.world_size in os.environ and launcher.local_size in os.environ:
            return launcher
    return None


def _read_launcher_variable(field_name: str, default: int) -> int:
    launcher = find_launcher()
    return int(os.environ.get(getattr(launcher, field_name), default)) if launcher else default


def get_rank() -> int:
    return _read_launcher_variable("rank", 0)


def get_world_size() -> int:
    return _read_launcher_variable("world_size", 1)


def get_local_rank() -> int:
    return _read_launcher_variable("local_rank", 0)


def get_local_size() -> int:
    """Return the number of ranks on this machine."""
    return _read_launcher_variable("local_size", 1)


def is_forked_child() -> bool:
    return os.getpid() != _PARENT_PROCESS_ID


def count_cores() -> int:
    """The cores that this process may use, within a container's quota, shared among this machine's ranks."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if quota := read_cpu_quota():
        count = min(count, math.ceil(quota))
    return max(1, count // get_local_size())
