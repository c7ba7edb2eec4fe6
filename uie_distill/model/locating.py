"""Finding a model's directory from a path, a PaddleNLP name or a Hugging Face name."""

import re
from pathlib import Path

from uie_distill.common.errors import UserError
from uie_distill.common.file_names import BEST_DIRECTORY
from uie_distill.model.catalog import download_model, load_catalog
from uie_distill.model.hub import download_from_hub

_MODEL_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def locate_model(name: str, include_weights: bool = True) -> Path:
    """Return a model's directory, downloaded first if `name` is PaddleNLP's or Hugging Face's."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path / BEST_DIRECTORY if (path / BEST_DIRECTORY).is_dir() else path
    is_mistyped_path = path.name == BEST_DIRECTORY or Path(name.partition("/")[0]).exists()
    if is_mistyped_path or not _MODEL_NAME.fullmatch(name):
        raise UserError(f"{name} is not a directory. Check the path.")
    if "/" not in name or name in load_catalog():
        return download_model(name, include_weights=include_weights)
    return download_from_hub(name, include_weights=include_weights)
