"""Whatever is done to the bytes of an array file, reading it gives values or one of our errors."""

import contextlib
import random

import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.errors import TensorViewError
from tests.support.sources import index, tensors_of

ROUNDS = 150


def write_torch(path, zipped):
    import torch

    dense = torch.eye(3)
    quantized = torch.quantize_per_channel(dense, torch.ones(3).double(), torch.zeros(3).long(), 0, torch.qint8)
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(1)])
    value = [dense.T, dense.to_sparse(), dense.to_sparse_csr(), quantized, nested, torch.nn.Linear(1, 1), np.ones(2)]
    torch.serialization.set_crc32_options(False)  # So that the damage gets as far as the parser.
    try:
        torch.save(value, path, _use_new_zipfile_serialization=zipped)
    finally:
        torch.serialization.set_crc32_options(True)


def write_safetensors(path):
    from safetensors.numpy import save_file

    save_file({"a": np.ones((2, 3), np.float32), "b": np.arange(3)}, path)


WRITERS = {
    "table.npy": lambda path: np.save(path, np.zeros((2, 2), [("a", "f4", (2,)), ("b", "U2"), ("c", "M8[s]")])),
    "nest.npy": lambda path: np.save(
        path, {"a": np.zeros(2, "f4,O,M8[s]"), 2: np.array([[1], [2, 3]], object), "m": np.ma.masked_equal([1, 2], 1)}
    ),
    "stored.npz": lambda path: np.savez(path, a=np.arange(5), b=np.array(["x"], object)),
    "packed.npz": lambda path: np.savez_compressed(path, a=np.arange(50), b=np.array(["x"], object)),
    "model.safetensors": write_safetensors,
    "zip.pt": lambda path: write_torch(path, True),
    "legacy.pt": lambda path: write_torch(path, False),
}


def read_corners(path):
    """Return how many tensors could be read."""
    count = 0
    with contextlib.suppress(TensorViewError):
        for tensor in tensors_of(index(path)).values():
            with contextlib.suppress(TensorViewError):
                tensor.read(tensor.select(",".join(["-3:"] * len(tensor.shape))))
                count += 1
    return count


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_random_damage(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    whole, intact = path.read_bytes(), read_corners(path)
    chance = random.Random(0)
    counts = set()
    for _ in range(ROUNDS):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256), chance.choice(whole)])
        path.write_bytes(data)
        counts.add(read_corners(path))
    assert min(counts) < intact <= max(counts)
