"""Weight files in each format, complete and damaged."""

import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from encoder_files import write_safetensors

from uie_distill import UserError
from uie_distill.model.weights import PADDLE_FILE, WEIGHT_FILES, read_weights, write_weights

MATRIX = np.array([[1, -2.5, 0.15625], [3, 0, 96]], np.float32)  # exact in bfloat16
BFLOAT16_BITS = (MATRIX.view(np.uint32) >> 16).astype(np.uint16)


def assert_equal_weights(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


@pytest.mark.parametrize(
    ("dtype_name", "array"),
    [("F64", MATRIX.astype(np.float64)), ("F32", MATRIX), ("F16", MATRIX.astype(np.float16)), ("BF16", BFLOAT16_BITS)],
)
def test_safetensors_of_any_float_type_give_float32(tmp_path, dtype_name, array):
    write_safetensors(tmp_path / "model.safetensors", {"first": array, "second": array[1]}, dtype_name)
    assert_equal_weights(read_weights(tmp_path), {"first": MATRIX, "second": MATRIX[1]})


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_paddle_file_gives_its_arrays(tmp_path, protocol):
    stored = {"plain": MATRIX, "named": ("linear_0.w_0", BFLOAT16_BITS), "StructuredToParameterName@@": {}}
    (tmp_path / PADDLE_FILE).write_bytes(pickle.dumps(stored, protocol))
    assert_equal_weights(read_weights(tmp_path), {"plain": MATRIX, "named": MATRIX})


@pytest.mark.parametrize("file_format", ["archive", "stream", "safetensors"])
def test_what_pytorch_saves_is_read(tmp_path, file_format):
    torch = pytest.importorskip("torch")
    matrix = torch.from_numpy(MATRIX)
    tensors = torch.nn.Module().state_dict()  # an OrderedDict with attributes
    tensors.update(bfloat16=matrix.bfloat16(), half=matrix.half(), parameter=torch.nn.Parameter(matrix), view=matrix.T[1:])
    tensors["position_ids"] = torch.arange(3)
    path = tmp_path / ("model.safetensors" if file_format == "safetensors" else "pytorch_model.bin")
    if file_format == "safetensors":
        pytest.importorskip("safetensors.torch").save_file({name: x.contiguous() for name, x in tensors.items()}, path)
    else:
        torch.save(tensors, path, _use_new_zipfile_serialization=file_format == "archive")
    weights = read_weights(tmp_path)
    weights.pop("position_ids", None)
    assert_equal_weights(weights, {"bfloat16": MATRIX, "half": MATRIX, "parameter": MATRIX, "view": MATRIX.T[1:]})
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(UserError, match="truncated"):
        read_weights(tmp_path)


def test_shards_are_merged_and_a_missing_one_is_named(tmp_path):
    shard_names = {"first": "model-00001-of-00002.safetensors", "second": "model-00002-of-00002.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_names}))
    write_safetensors(tmp_path / shard_names["first"], {"first": MATRIX})
    with pytest.raises(UserError, match="model-00002-of-00002.safetensors, which is missing"):
        read_weights(tmp_path)
    write_safetensors(tmp_path / shard_names["second"], {"second": -MATRIX})
    assert_equal_weights(read_weights(tmp_path), {"first": MATRIX, "second": -MATRIX})


@pytest.mark.parametrize("file_name", [PADDLE_FILE, "pytorch_model.bin", "archive"])
def test_a_weight_file_cannot_run_code(tmp_path, file_name):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    content = pickle.dumps({"weight": Call()})
    if file_name == "archive":
        with zipfile.ZipFile(tmp_path / "pytorch_model.bin", "w") as archive:
            archive.writestr("archive/data.pkl", content)
    else:
        (tmp_path / file_name).write_bytes(content)
    with pytest.raises(UserError, match="only arrays"):
        read_weights(tmp_path)
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("file_name", WEIGHT_FILES)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html>\n<html></html>", "web page"),
        (bytes(64), "cannot be read as weights"),
    ],
)
def test_a_file_that_is_not_weights_is_rejected_with_the_cause(tmp_path, file_name, content, message):
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_weights(tmp_path)


@pytest.mark.parametrize("file_name", [PADDLE_FILE, "model.safetensors"])
def test_a_file_truncated_at_any_size_is_rejected_as_truncated(tmp_path, file_name):
    path = tmp_path / file_name
    if file_name == PADDLE_FILE:
        write_weights(tmp_path, {"weight": MATRIX})
    else:
        write_safetensors(path, {"weight": MATRIX})
    content = path.read_bytes()
    for size in range(9, len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(UserError, match="as weights: .*truncated"):
            read_weights(tmp_path)


def test_integer_weights_are_rejected_as_quantized(tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"weight": MATRIX.astype(np.int8)}, "I8")
    with pytest.raises(UserError, match="is quantized: weight has the type I8"):
        read_weights(tmp_path)


def test_a_directory_without_weights_is_rejected(tmp_path):
    with pytest.raises(UserError, match="has none of model_state.pdparams, model.safetensors"):
        read_weights(tmp_path)
