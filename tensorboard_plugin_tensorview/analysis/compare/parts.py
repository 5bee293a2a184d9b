"""Measures a part of two tensors. A row is a run of cells along the last axis."""

from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from ...core.dtypes import Array
from .cells import has_large_integers, is_number, native, subtract, unequal

# Sums of squares between these have neither overflowed nor lost anything that counts.
_SMALL, _LARGE = 2.0**-900, 2.0**900
_NO_EXPONENT = -(2**20)
# Where sums of squares are within this factor, the dot product follows from them with little cancellation.
_ALIKE = 16
# BLAS is twice as quick as einsum, but costs more for each row, and starts threads of its own for a long one.
_BLAS_ROW_LENGTHS = range(64, 10_000)


class Squares(NamedTuple):
    """The sum of squares of each row is `sums * 4 ** exponents`, which may lie far outside float64."""

    sums: Array
    exponents: Array | Literal[0] = 0

    def total(self) -> Fraction:
        """Return the sum over all rows."""
        return _total(self.sums, None if isinstance(self.exponents, int) else 2 * self.exponents)

    def logarithms(self) -> Array:
        """Return each row's sum as a power of two."""
        return np.add(np.log2(self.sums), 2 * self.exponents, dtype=np.float64)


class Part(NamedTuple):
    """Sums over the cells that are finite in both tensors. Positions count the part's cells in row-major order."""

    differing: int = 0
    mismatched: int = 0
    """Of the differing cells, those that have no finite difference: NaN against a number, two strings, a gap."""
    first_mismatch: int = 0
    largest: Any = 0
    largest_at: int = 0
    a_squares: Squares | None = None
    errors: Squares | None = None
    b_total: Fraction = Fraction()
    product: Fraction = Fraction()


def measure_rows(a: Array, b: Array) -> Part:
    """Measure [rows, columns] arrays, which may be masked."""
    is_plain = not (np.ma.isMaskedArray(a) or np.ma.isMaskedArray(b)) and is_number(a.dtype)
    part = _measure_ordinary(native(a), native(b)) if is_plain else None
    return part or measure_cells(a.ravel(), b.ravel(), np.arange(0, a.size, a.shape[1]))


def _measure_ordinary(a: Array, b: Array) -> Part | None:
    """Be quick about real numbers whose squares float64 holds. Give None for anything else."""
    if any(not np.can_cast(values.dtype, np.float64) or has_large_integers(values) for values in (a, b)):
        return None
    differing = int(np.count_nonzero(a != b))
    wide_a = a.astype(np.float64, order="C", copy=False)
    a_squares = _ordinary_squares(wide_a)
    if a_squares is None:
        return None
    if not differing:
        total = a_squares.total()
        return Part(a_squares=a_squares, errors=Squares(np.zeros(len(a))), b_total=total, product=total)
    wide_b = b.astype(np.float64, order="C")
    b_squares = _ordinary_squares(wide_b)
    if b_squares is None:
        return None
    a_total, b_total = a_squares.total(), b_squares.total()
    are_alike = a_total < _ALIKE * b_total and b_total < _ALIKE * a_total
    product = None if are_alike else _total(_dots(wide_a, wide_b))
    gaps = np.subtract(wide_a, wide_b, out=wide_b)
    errors = _ordinary_squares(gaps)
    if errors is None:
        return None
    if product is None:
        product = (a_total + b_total - errors.total()) / 2
    largest_at = int(np.abs(gaps, out=gaps).argmax())
    return Part(differing, 0, 0, gaps.flat[largest_at], largest_at, a_squares, errors, b_total, product)


def _ordinary_squares(rows: Array) -> Squares | None:
    sums = _dots(rows, rows)
    is_ordinary = sums.max() < _LARGE and (sums.min() > _SMALL or not rows[sums <= _SMALL].any())
    return Squares(sums) if is_ordinary else None


def _dots(a: Array, b: Array) -> Array:
    by_blas = a.shape[1] in _BLAS_ROW_LENGTHS
    dots: Array = np.matmul(a[:, None, :], b[:, :, None]).ravel() if by_blas else np.einsum("ij,ij->i", a, b)
    return dots


def measure_cells(a: Array, b: Array, starts: Array) -> Part:
    """Measure 1-D arrays of any kind, which may be masked. Rows begin at `starts`."""
    a_missing, b_missing = np.ma.getmaskarray(a), np.ma.getmaskarray(b)
    stored = ~(a_missing | b_missing)
    a, b = np.asarray(a), np.asarray(b)
    differs = np.asarray(a_missing != b_missing)
    differs[stored] = unequal(a[stored], b[stored])
    if not is_number(a.dtype):
        return Part(int(differs.sum()), int(differs.sum()), int(differs.argmax()))
    a, b = native(a), native(b)
    finite = stored & np.isfinite(a) & np.isfinite(b)
    mismatched = differs & ~finite
    if not finite.all():
        a, b = np.where(finite, a, a.dtype.type()), np.where(finite, b, b.dtype.type())
    gaps = subtract(a, b)
    distances = np.abs(gaps)
    largest_at = int(distances.argmax())
    halved = gaps.dtype != object and not np.isfinite(gaps).all()
    wide = np.result_type(a.dtype, b.dtype, np.float64)
    (a_units, a_powers), (b_units, b_powers), (gap_units, gap_powers) = (
        _scaled(values.astype(wide), starts) for values in (a, b, subtract(a / 2, b / 2) if halved else gaps)
    )
    return Part(
        int(differs.sum()),
        int(mismatched.sum()),
        int(mismatched.argmax()),
        distances[largest_at],
        largest_at,
        Squares(_row_products(a_units, a_units, starts), a_powers),
        Squares(_row_products(gap_units, gap_units, starts), gap_powers + halved),
        Squares(_row_products(b_units, b_units, starts), b_powers).total(),
        _total(_row_products(a_units, b_units, starts), a_powers + b_powers),
    )


def _scaled(values: Array, starts: Array) -> tuple[Array, Array]:
    """Return [cells, real and imaginary parts] of magnitude below 1, and each row's power of two."""
    parts = values.view(values.real.dtype).reshape(len(values), -1)
    peaks = np.maximum.reduceat(np.abs(parts).ravel(), starts * parts.shape[1])
    powers = np.frexp(peaks)[1]
    units = np.ldexp(parts, -np.repeat(powers, np.diff(starts, append=len(values)))[:, None])
    return units.astype(np.float64, copy=False), np.where(peaks == 0, _NO_EXPONENT, powers)


def _row_products(a: Array, b: Array, starts: Array) -> Array:
    return np.add.reduceat((a * b).ravel(), starts * a.shape[1])


def _total(sums: Array, exponents: Array | None = None) -> Fraction:
    if exponents is None:
        return Fraction(float(sums.sum()))
    top = int(exponents.max())
    total = Fraction(float(np.ldexp(sums, exponents - top).sum()))
    return total and total * Fraction(2) ** top
