import json

import ml_dtypes
import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.errors import FormatError, TooLargeError
from tests.support.sources import check_contract, index, tensors_of

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "complex64"]
DTYPES += ["float16", "float32", "float64", "bfloat16"]
DTYPES += ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]


def write(path, header, data=b""):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.safetensors"


@pytest.mark.parametrize("name", DTYPES)
def test_dtypes(name, path, tmp_path):
    import torch
    from safetensors.torch import save_file

    values = [[1, 2, 4], [8, 16, 1]]
    save_file({"w": torch.tensor(values).to(getattr(torch, name))}, path, metadata={"format": "pt"})
    check_contract(path, {"m.safetensors/w": np.array(values).astype(name)}, tmp_path)


def test_float4_has_its_first_value_in_the_low_bits(path, tmp_path):
    import torch
    from safetensors.torch import save_file

    pairs = torch.tensor([[0x21, 0x43], [0xF7, 0x90]], dtype=torch.uint8)
    save_file({"w": pairs.view(torch.float4_e2m1fn_x2)}, path)
    expected = np.array([[0.5, 1, 1.5, 2], [6, -6, 0, -0.5]], ml_dtypes.float4_e2m1fn)
    check_contract(path, {"m.safetensors/w": expected}, tmp_path)


def test_shards_take_the_unsharded_name(tmp_path):
    from safetensors.numpy import save_file

    save_file({"scalar": np.array(2.0), "empty": np.empty((0, 2))}, path := tmp_path / "m-00001-of-00002.safetensors")
    shapes = {name: tensor.shape for name, tensor in tensors_of(index(path)).items()}
    assert shapes == {"m.safetensors/scalar": (), "m.safetensors/empty": (0, 2)}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"dtype": "F6_E2M3", "shape": [4], "data_offsets": [1, 4]}, "F6_E2M3"),
        ({"dtype": "Q7", "shape": [1], "data_offsets": [1, 2]}, "Q7"),
        ({"dtype": "F4", "shape": [2, 1], "data_offsets": [1, 2]}, "pairs"),
        ({"dtype": "F32", "shape": [1], "data_offsets": [1, 2]}, "needs 4 bytes"),
        ({"dtype": "U8", "shape": [1], "data_offsets": [-1, 0]}, "damaged"),
        ({"dtype": "U8", "shape": [10**12], "data_offsets": [0, 10**12]}, "cut short"),
        ([], "damaged"),
    ],
)
def test_one_bad_entry_hides_no_other(entry, cause, path):
    write(path, {"bad": entry, "good": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}, b"\7\0\0\0")
    source = index(path)
    assert {name: tensor.read().tolist() for name, tensor in tensors_of(source).items()} == {"m.safetensors/good": [7]}
    (problem,) = source.problems
    assert problem.startswith("bad: ")
    assert cause in problem


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"\xff" * 8 + b"{}", TooLargeError),
        (b"<!DOCTYPE html>", FormatError),
        ((200_005).to_bytes(8, "little") + b'{"a":' + b"[" * 200_000, FormatError),
    ],
    ids=["absurd length", "web page", "deep nesting"],
)
def test_bad_headers(content, error, path):
    path.write_bytes(content)
    with pytest.raises(error):
        index(path)
