"""Exact comparison of what `tv.loads` gives with what was written."""

import struct

import numpy as np

from tests.support.strategies import assert_identical


def assert_same_nest(got, want):
    """The same types, order of keys, dtypes and bits."""
    assert type(got) is type(want), f"{got!r} is not a {type(want).__name__}"
    if isinstance(want, dict):
        assert_same_nest(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same_nest(*pair)
    elif isinstance(want, np.ndarray) and want.dtype.names:
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    elif isinstance(want, np.ndarray | np.generic):
        assert_identical(got, want)
    elif isinstance(want, float | complex):
        assert struct.pack("dd", got.real, got.imag) == struct.pack("dd", want.real, want.imag)
    else:
        assert got == want
