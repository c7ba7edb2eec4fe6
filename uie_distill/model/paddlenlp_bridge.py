"""The import of paddlenlp, which takes seconds and needs Python 3.12, and its Taskflow."""

from collections.abc import Callable
from types import ModuleType

from uie_distill.common.errors import UserError, import_optional
from uie_distill.common.json_types import JsonObject, JsonValue

type Taskflow = Callable[[str | list[str]], list[JsonObject]]


def import_paddlenlp(module: str) -> ModuleType:
    return import_optional(f"paddlenlp.{module}", "paddlenlp")


def _check_taskflow_versions() -> None:
    """paddlenlp 2 imports on Paddle 3, but its Taskflow cannot read the static graphs that Paddle 3 saves."""
    paddlenlp_version = import_optional("paddlenlp", "paddlenlp").__version__
    paddle_version = import_optional("paddle", "cpu").__version__
    if paddlenlp_version.startswith("2.") and not paddle_version.startswith("2."):
        raise UserError(
            f"The Taskflow of paddlenlp {paddlenlp_version} does not run on Paddle {paddle_version}. "
            "Run: pip install paddlenlp==3.0.0b4"
        )


def create_taskflow(**settings: JsonValue) -> Taskflow:
    """An information extraction Taskflow that sends no usage ping. It rewrites a teacher's directory, so give it a copy."""
    _check_taskflow_versions()
    vars(import_paddlenlp("taskflow.task"))["download_check"] = lambda *_: None
    taskflow: Taskflow = import_paddlenlp("taskflow").Taskflow("information_extraction", **settings)
    return taskflow
