"""Listing a 1 GiB torch checkpoint against torch.load, and windows of a compressed .npz against np.load."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import report, scratch, seconds
from tensorboard_plugin_tensorview.core.files import LocalFile
from tensorboard_plugin_tensorview.core.tensor import Tensor
from tensorboard_plugin_tensorview.sources.base import Source
from tensorboard_plugin_tensorview.sources.registry import open_source

# With a bias each, about as many tensors as a 24-layer transformer has.
LAYERS = 128
WEIGHT_SHAPE = (1024, 2048)
NPZ_SHAPE = (8192, 4096)


def listing(path: Path) -> Source:
    source = open_source(LocalFile(path), path.name)
    while source.advance():
        pass
    return source


def checkpoint(path: Path, *, zipped: bool) -> None:
    state = {}
    for layer in range(LAYERS):
        state[f"layers.{layer}.weight"] = torch.ones(WEIGHT_SHAPE)
        state[f"layers.{layer}.bias"] = torch.ones(WEIGHT_SHAPE[0])
    torch.save({"model": state}, path, _use_new_zipfile_serialization=zipped)
    del state
    assert sum(bool(series.dtype) for series in listing(path).series) == 2 * LAYERS
    ours, theirs = seconds(lambda: listing(path)), seconds(lambda: torch.load(path), 3)
    kind = "zip" if zipped else "legacy"
    report(f"list a 1 GiB {kind} checkpoint of {2 * LAYERS} tensors", ours * 1000, "ms")
    report("  as a share of torch.load", ours / theirs, "x", at_most=0.1)
    path.unlink()


def compressed_windows(path: Path) -> None:
    array = np.random.default_rng(0).standard_normal(NPZ_SHAPE, np.float32)
    np.savez_compressed(path, a=array)
    tensor = listing(path).series[0].open(0)
    assert isinstance(tensor, Tensor)

    def window(row: int) -> float:
        selection = tensor.select(f"{row}:{row + 64}, :64")
        elapsed = seconds(lambda: tensor.read(selection), 1)
        assert np.array_equal(tensor.read(selection), array[row : row + 64, :64])
        return elapsed

    whole = seconds(lambda: np.load(path)["a"], 1)
    report("first 64x64 window at the end of a 128 MiB compressed .npz / np.load", window(8100) / whole, "x")
    report("  a later window elsewhere / np.load", window(4000) / whole, "x")
    report("  the same window again / np.load", window(4000) / whole, "x")


def main() -> None:
    with scratch() as folder:
        checkpoint(folder / "zip.pt", zipped=True)
        checkpoint(folder / "legacy.pt", zipped=False)
        compressed_windows(folder / "packed.npz")


if __name__ == "__main__":
    main()
