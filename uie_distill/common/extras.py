"""The package's extras: which Python versions can have them, and the command that installs one."""

import json
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

type PythonVersion = tuple[int, int]

_DISTRIBUTION = "uie-distill"
_CHECKOUT = Path(__file__).resolve().parents[2]


class PythonLimit(NamedTuple):
    """The newest Python for an extra. It follows from the environment markers in pyproject.toml."""

    newest_version: PythonVersion
    reason: str
    extras: str  # to install in a new environment of `newest_version`


PYTHON_LIMITS = {
    "cpu": PythonLimit((3, 13), "The default back end is Paddle", "cpu"),
    "paddlenlp": PythonLimit((3, 12), "Taskflow needs paddlenlp", "cpu,paddlenlp"),
    "runtime": PythonLimit((3, 14), "An ONNX export needs ONNX Runtime", "runtime"),
    "export": PythonLimit((3, 14), "Exporting needs ONNX Runtime", "torch,export"),
}
_PADDLE_NOTE = " The `cpu` extra provides it. For a GPU, install the `torch` extra instead."


def _format_version(version: PythonVersion) -> str:
    return f"{version[0]}.{version[1]}"


def _read_direct_url() -> str | None:
    """The content of direct_url.json (PEP 610), in which the installer records the package's origin."""
    try:
        return metadata.distribution(_DISTRIBUTION).read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return None


def format_requirement(extras: str, direct_url_json: str | None) -> str:
    """A requirement for the installed package with `extras`. It names the origin, because PyPI lacks the package."""
    requirement = f"{_DISTRIBUTION}[{extras}]"
    if direct_url_json is None:
        return requirement
    origin = json.loads(direct_url_json)
    url = origin["url"]
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url = f"{url}#subdirectory={subdirectory}"
    return f"{requirement} @ {url}"


def _format_install_arguments(extras: str) -> str:
    if (_CHECKOUT / "pyproject.toml").is_file():
        return f'-e "{_CHECKOUT}[{extras}]"'
    return f'"{format_requirement(extras, _read_direct_url())}"'


def _format_installer() -> str:
    """The install command for this interpreter. Environments that uv creates have no pip."""
    executable = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if find_spec("pip"):
        return f"{executable} -m pip install"
    return f"uv pip install --python {executable}"


def explain_missing_module(module: str, extra: str, python_version: PythonVersion = sys.version_info[:2]) -> str:
    """The error message for a missing `module` of `extra`, ending in a command that installs it."""
    limit = PYTHON_LIMITS.get(extra)
    if limit is None or python_version <= limit.newest_version:
        note = _PADDLE_NOTE if extra == "cpu" else ""
        return f"{module} is not installed.{note} Run: {_format_installer()} {_format_install_arguments(extra)}"
    problem = f"{module} is not installed. {limit.reason}, which has no build for Python {_format_version(python_version)}."
    if extra == "cpu":
        return f"{problem} PyTorch can replace it. Run: {_format_installer()} {_format_install_arguments('torch')}"
    newest_version = _format_version(limit.newest_version)
    return f"{problem} In a Python {newest_version} environment, run: pip install {_format_install_arguments(limit.extras)}"
