"""Writing a value and reading it back."""

import glob
import os

import numpy as np

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.catalog.catalog import Catalog
from tests.support.strategies import assert_identical


def segments(folder):
    return sorted(glob.glob(os.path.join(glob.escape(str(folder)), "*.tvr")))


def opened(folder, name="x", step=None, run="."):
    """The `Tensor` that the tab would show."""
    return Catalog.of(str(folder)).run(run).write(name, step).tensor


def recorded(folder, value, **options):
    with tv.Writer(folder) as writer:
        writer.add("x", value, 0, **options)
    return opened(folder)


def assert_stored(tensor, dense, stored):
    """The tensor has the values of `dense` where `stored` is true, and nothing elsewhere."""
    assert_identical(tensor.read(), np.ma.MaskedArray(dense, ~np.asarray(stored, bool)))


def assert_same_nest(got, want):
    """The same types, keys, order and bits. Made-up types only have to look alike."""
    assert type(got).__name__ == type(want).__name__
    if isinstance(want, np.ndarray):
        assert_identical(got, want)
    elif isinstance(want, dict):
        assert_same_nest(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
        for pair in zip(got, want, strict=True):
            assert_same_nest(*pair)
    elif hasattr(want, "__dataclass_fields__"):
        assert_same_nest(vars(got), vars(want))
    elif isinstance(want, float | complex):
        assert np.array(got).tobytes() == np.array(want).tobytes()
    else:
        assert got == want
