"""Weight files as float32 NumPy arrays. Reading one needs no framework and never runs code from the file."""

import pickle
from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np

from uie_distill.common.errors import UserError
from uie_distill.common.reading import read_json
from uie_distill.common.writing import open_atomic
from uie_distill.model.weight_formats.arrays import convert_to_float32
from uie_distill.model.weight_formats.paddle_file import read_pdparams
from uie_distill.model.weight_formats.safetensors_file import read_safetensors
from uie_distill.model.weight_formats.torch_file import read_torch_file

type Weights = dict[str, np.ndarray]

PADDLE_FILE = "model_state.pdparams"
WEIGHT_FILES = (PADDLE_FILE, "model.safetensors", "pytorch_model.bin")  # in order of preference
_SHARD_INDEX_SUFFIX = ".index.json"
_READERS = {".safetensors": read_safetensors, ".bin": read_torch_file}  # any other suffix is Paddle's
_GIT_LFS_POINTER = b"version https://git-lfs"


def choose_weight_file(file_names: Container[str]) -> str | None:
    """Return the preferred weight file among `file_names`, which may be the index of its shards."""
    candidates = (name + suffix for name in WEIGHT_FILES for suffix in ("", _SHARD_INDEX_SUFFIX))
    return next((name for name in candidates if name in file_names), None)


def list_weight_files(path: Path) -> list[str]:
    """Return the names of the shards that the index at `path` lists, or the name of an unsharded file."""
    if not path.name.endswith(_SHARD_INDEX_SUFFIX):
        return [path.name]
    index = read_json(path)
    shard_by_parameter = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(shard_by_parameter, dict):
        raise UserError(f"{path} has no weight_map. Copy or download it again.")
    return sorted({Path(str(name)).name for name in shard_by_parameter.values()})


def read_weights(directory: Path) -> Weights:
    present_names = {path.name for path in directory.iterdir()}
    chosen_name = choose_weight_file(present_names)
    if chosen_name is None:
        raise UserError(f"{directory} has none of {', '.join(WEIGHT_FILES)}. Copy the model's weights there.")
    file_names = list_weight_files(directory / chosen_name)
    if missing_names := [name for name in file_names if name not in present_names]:
        raise UserError(
            f"{directory / chosen_name} lists the shard {missing_names[0]}, which is missing. "
            f"Copy all {len(file_names)} shards."
        )
    weights: Weights = {}
    for name in file_names:
        weights |= read_weight_file(directory / name)
    return weights


def read_weight_file(path: Path) -> Weights:
    read_arrays = _READERS.get(path.suffix, read_pdparams)
    try:
        with path.open("rb") as file:
            _reject_placeholder(file.peek(), path)
            return {name: convert_to_float32(array) for name, array in read_arrays(file).items()}
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}. Check the path and its permissions.") from None
    except MemoryError:
        raise UserError(f"{path} needs more memory than is available. Free some, or choose a smaller model.") from None
    except NotImplementedError as error:
        raise UserError(f"{path} is quantized: {error}. Use the model's float32, float16 or bfloat16 weights.") from None
    except Exception as error:  # a corrupt pickle can raise anything
        cause = "it is truncated" if isinstance(error, EOFError) else error
        raise UserError(f"{path} cannot be read as weights: {cause}. Copy or download it again.") from None


def write_weights(directory: Path, weights: Weights) -> None:
    with open_atomic(directory / PADDLE_FILE) as file:
        pickle.dump(weights, file, protocol=4)


def select_weights(weights: Weights, shapes: Mapping[str, tuple[int, ...]], location: str | Path) -> Weights:
    """Return the weights named in `shapes`. A missing or misshapen one is an error, never a random initialization."""
    for name, shape in shapes.items():
        if name not in weights or weights[name].shape != shape:
            actual = f"has the shape {list(weights[name].shape)}" if name in weights else "is missing"
            raise UserError(
                f"{location}: the weights do not fit the configuration. {name} should be {list(shape)}, but {actual}. "
                "Take the weights and the configuration from one model."
            )
    return {name: weights[name] for name in shapes}


def _reject_placeholder(first_bytes: bytes, path: Path) -> None:
    if not first_bytes:
        raise UserError(f"{path} is empty. Copy or download it again.")
    if first_bytes.startswith(_GIT_LFS_POINTER):
        raise UserError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` in {path.parent}.")
    if first_bytes[:14].lower().startswith((b"<!doctype html", b"<html")):
        raise UserError(f"{path} is a web page, not the weights. Download the raw file.")
