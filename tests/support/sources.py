"""Reading one file through its source, and the contract that every source keeps."""

import os
import shutil

import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.dtypes import dtype_name
from tensorboard_plugin_tensorview.core.errors import TensorViewError
from tensorboard_plugin_tensorview.core.files import LocalFile
from tensorboard_plugin_tensorview.core.nests import as_tensor
from tensorboard_plugin_tensorview.core.selection import Selection, whole_box
from tensorboard_plugin_tensorview.sources.registry import open_source
from tests.support.strategies import assert_identical


def index(path):
    source = open_source(LocalFile(path), os.path.basename(path))
    while source.advance():
        pass
    return source


def tensors_of(source):
    """The last write of each listed name."""
    return {series.name: as_tensor(series.open(series.places[-1])) for series in source.series if series.dtype}


def check_contract(path, expected, tmp_path):
    """Check a file against `{name: array}`: its listing, slices, chunks and entries, and what cutting it does."""
    source = index(path)
    assert source.problems == []
    tensors = tensors_of(source)
    assert list(tensors) == list(expected)
    listed = {series.name: (series.dtype, series.shape) for series in source.series if series.dtype}
    for name, want in expected.items():
        assert listed[name] == (dtype_name(want.dtype), want.shape)
        _check_reads(tensors[name], want)
    _check_cuts(path, expected, tmp_path)


def _check_reads(tensor, want):
    for item in (slice(None), slice(None, None, -2), slice(1, 3), -1):
        for axis in range(want.ndim if want.size else 0):
            key = (*[slice(None)] * axis, item, ...)
            assert_identical(tensor.read(Selection.resolve(key, want.shape)), want[key])
    assert_identical(tensor.read(), want)
    box = whole_box(want.shape)
    cells = max(3, want.size // 7)
    assert sum(tensor.read_box(chunk).size for chunk in tensor.chunks(box, cells)) == want.size
    indices = [index for entries in tensor.entries(box, cells) for index in entries.indices.tolist()]
    assert indices == np.argwhere(~np.ma.getmaskarray(want)).tolist()


def _check_cuts(path, expected, tmp_path):
    """A file cut short raises one of our errors, or lists what it still can. It never raises anything else."""
    cut = tmp_path / "cut" / os.path.basename(path)
    cut.parent.mkdir(exist_ok=True)
    size = os.path.getsize(path)
    for length in sorted({0, 1, size // 7, size // 3, size // 2, size - 1}):
        shutil.copy(path, cut)
        os.truncate(cut, length)
        try:
            tensors = tensors_of(index(cut))
            for tensor in tensors.values():
                tensor.read()
        except TensorViewError:
            continue
        except Exception as error:
            pytest.fail(f"cut to {length} bytes: {error!r}")
        # A torch tensor is NAME/data only while it has other tensors attached, which the cut may have taken.
        assert all(name in expected or f"{name}/data" in expected for name in tensors)
