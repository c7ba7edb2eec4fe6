"""The install command in the message for a missing module works on the user's Python."""

import json
import re
import tomllib

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from uie_distill.common.extras import PYTHON_LIMITS, explain_missing_module, format_requirement


@pytest.mark.parametrize(
    ("module", "extra", "python_version", "expected_extras", "expected_environment"),
    [
        ("paddle", "cpu", (3, 13), "cpu", None),
        ("paddle", "cpu", (3, 14), "torch", None),
        ("paddle", "cpu", (3, 15), "torch", None),
        ("torch", "torch", (3, 15), "torch", None),
        ("fastapi", "serve", (3, 15), "serve", None),
        ("onnx", "export", (3, 14), "export", None),
        ("onnx", "export", (3, 15), "torch,export", "3.14"),
        ("onnxruntime", "runtime", (3, 15), "runtime", "3.14"),
        ("paddlenlp", "paddlenlp", (3, 15), "cpu,paddlenlp", "3.12"),
    ],
)
def test_one_install_command_provides_the_feature(module, extra, python_version, expected_extras, expected_environment):
    message = explain_missing_module(module, extra, python_version)
    assert message.startswith(f"{module} is not installed.") and message.endswith(f'[{expected_extras}]"')
    assert re.findall(r"In a Python (\S+) environment", message) == ([expected_environment] if expected_environment else [])


@pytest.mark.parametrize(
    ("direct_url", "expected_url"),
    [
        (
            {"url": "file:///a/uie_distill-1-py3-none-any.whl", "archive_info": {}},
            "file:///a/uie_distill-1-py3-none-any.whl",
        ),
        ({"url": "file:///a/repository", "vcs_info": {"vcs": "git", "commit_id": "1f"}}, "git+file:///a/repository@1f"),
        ({"url": "file:///a.zip", "archive_info": {}, "subdirectory": "b"}, "file:///a.zip#subdirectory=b"),
        (None, None),
    ],
)
def test_the_install_command_names_the_origin(direct_url, expected_url):
    requirement = Requirement(format_requirement("cpu", direct_url and json.dumps(direct_url)))
    assert (requirement.name, requirement.extras, requirement.url) == ("uie-distill", {"cpu"}, expected_url)


@pytest.mark.parametrize("extra", PYTHON_LIMITS)
def test_python_limits_equal_the_environment_markers(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    marker = Requirement(project["optional-dependencies"][extra][0]).marker
    major, minor = PYTHON_LIMITS[extra].newest_version
    assert marker.evaluate({"python_version": f"{major}.{minor}"})
    assert not marker.evaluate({"python_version": f"{major}.{minor + 1}"})
