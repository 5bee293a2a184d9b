"""The statistics that are taken of every value at every step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.dtypes import Array, kind_of, widen

_CHUNK_CELLS = 1 << 17


class Health(NamedTuple):
    """Counts, and magnitudes over the finite values, which are 0 if there are none. Complex values go by magnitude."""

    size: int = 0
    nan: int = 0
    posinf: int = 0
    neginf: int = 0
    zero: int = 0
    absmax: float = 0.0
    rms: float = 0.0
    first: int = 0
    """The row-major position of the first NaN or +Inf; without those, of the first -Inf."""

    @property
    def nonfinite(self) -> int:
        """The number of NaNs and infinities."""
        return self.nan + self.posinf + self.neginf

    @property
    def finite(self) -> int:
        """The number of other values."""
        return self.size - self.nonfinite


def join(parts: Sequence[Health]) -> Health:
    """Return the health of a tensor from that of its consecutive parts."""
    if len(parts) <= 1:
        return parts[0] if parts else Health()
    size, nan, posinf, neginf, zero = map(sum, zip(*(part[:5] for part in parts), strict=True))
    absmax = max(part.absmax for part in parts)
    finite = size - nan - posinf - neginf
    # Relative to the largest value, since squares overflow long before the values do.
    mean_square = sum((part.rms / absmax) ** 2 * part.finite for part in parts) / finite if absmax else 0.0
    first = 0
    for part in parts:
        if part.nan + part.posinf if nan + posinf else part.neginf:
            first += part.first
            break
        first += part.size
    return Health(
        size, nan, posinf, neginf, zero, absmax, absmax * math.sqrt(mean_square), first if finite < size else 0
    )


def measure(array: Array) -> Health:
    """Return the health of an array of numbers."""
    flat = array.reshape(-1)
    return join([_measure(flat[start : start + _CHUNK_CELLS]) for start in range(0, flat.size, _CHUNK_CELLS)])


def _measure(chunk: Array) -> Health:
    with np.errstate(all="ignore"):
        if kind_of(chunk.dtype) == "complex":
            wide = widen(chunk).astype(np.complex128)
            values = np.where(np.isnan(wide), np.nan, np.abs(wide))
        else:
            values = chunk.astype(np.float64)
        nan = posinf = neginf = first = 0
        is_finite = np.isfinite(values)
        if not is_finite.all():
            nan, posinf, neginf = (int(test(values).sum()) for test in (np.isnan, np.isposinf, np.isneginf))
            first = int(np.argmin(values < np.inf if nan + posinf else is_finite))
            values = values[is_finite]
        absmax = float(np.abs(values).max(initial=0))
        rms = absmax * math.sqrt(np.square(values / absmax).mean()) if absmax else 0.0
    return Health(chunk.size, nan, posinf, neginf, int(np.count_nonzero(values == 0)), absmax, rms, first)
