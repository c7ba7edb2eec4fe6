"""Taskflow's nested results <-> examples."""

from uie_distill.data.taskflow.reading import from_result
from uie_distill.data.taskflow.writing import TaskflowResult, to_result

__all__ = ["TaskflowResult", "from_result", "to_result"]
