"""Hypothesis strategies for arrays and slicings, and exact comparison."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

NUMPY_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
NARROW_DTYPES = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)


@st.composite
def arrays(draw, dtypes=(*NUMPY_DTYPES, *NARROW_DTYPES), shapes=shapes):
    """Arrays of random bits, so that neighbouring cells differ and NaNs occur."""
    dtype, shape = np.dtype(draw(st.sampled_from(dtypes))), draw(shapes)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    bits = random.integers(0, 2 if dtype.kind == "b" else 256, int(np.prod(shape)) * dtype.itemsize, np.uint8)
    return bits.view(dtype).reshape(shape)


def keys(shape):
    """Basic indices for a shape, always as tuples."""
    return hnp.basic_indices(shape, allow_newaxis=True).map(lambda key: key if isinstance(key, tuple) else (key,))


def key_text(key):
    """Spell an index as a user would type it."""

    def spell(item):
        if isinstance(item, slice):
            return ":".join("" if bound is None else str(bound) for bound in (item.start, item.stop, item.step))
        return "..." if item is ... else str(item)

    return f"[{', '.join(map(spell, key))}]"


def assert_identical(got, want):
    """The same dtype, shape, stored cells and bits."""
    got, want = np.asanyarray(got), np.asanyarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    stored = ~np.ma.getmaskarray(want)
    assert np.array_equal(~np.ma.getmaskarray(got), stored)
    got, want = np.ma.getdata(got)[stored], np.ma.getdata(want)[stored]
    if want.dtype == object:
        assert got.tolist() == want.tolist()
    else:
        assert got.tobytes() == want.tobytes(), f"{got} differs from {want}"
