"""Mean and variance from sums that merge exactly, so that neither overflow nor cancellation can spoil them."""

import decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import Array
from .numeric import Finite, distances

_ROW = 256
# Squares of magnitudes between these, and their sums, are ordinary float64 numbers.
_SMALL, _LARGE = np.float64(2.0**-400), np.float64(2.0**400)
# Sums about zero lose this factor of float64's precision in the variance before we take them about the mean instead.
_MAX_CANCELLATION = 64


class Sums(NamedTuple):
    """How many values there are, their sum, and the sum of their squares."""

    size: int = 0
    total: Fraction = Fraction()
    squares: Fraction = Fraction()

    def plus(self, other: "Sums") -> "Sums":
        """Return the sums of both sets of values."""
        return Sums(self.size + other.size, self.total + other.total, self.squares + other.squares)

    def shifted(self, shift: Fraction) -> "Sums":
        """Return the sums after adding `shift` to every value."""
        total = self.total + self.size * shift
        return Sums(self.size, total, self.squares + shift * (self.total + total))

    def moments(self) -> tuple[float, float, float]:
        """Return the mean, the population's variance and its root. What float64 cannot hold is infinite."""
        mean = self.total / self.size
        variance = max(self.squares / self.size - mean * mean, Fraction())
        digits = decimal.Context(prec=60)
        wide_mean, wide_variance = (digits.divide(exact.numerator, exact.denominator) for exact in (mean, variance))
        return float(wide_mean), float(wide_variance), float(digits.sqrt(wide_variance))


def sums_of(finite: Finite) -> Sums:
    """Sum some finite numbers. The total of integers is exact."""
    numbers, low, high = finite
    if low == high:
        return Sums(len(numbers)).shifted(_exact(low))
    if numbers.dtype.kind != "f":
        return _integer_sums(numbers, low, high)
    largest = max(-low, high)
    if _SMALL < largest < _LARGE:
        return _float_sums(numbers)
    exponent = int(np.frexp(largest)[1])
    size, total, squares = _float_sums(np.ldexp(numbers, -exponent))
    return Sums(size, total * Fraction(2) ** exponent, squares * Fraction(4) ** exponent)


def _float_sums(numbers: Array) -> Sums:
    wide = numbers.astype(np.result_type(numbers.dtype, np.float64), copy=False)
    # einsum is quicker, but does not add in pairs: only narrower values have the digits to spare.
    total, squares = wide.sum() if wide is numbers else np.einsum("i->", wide), _sum_of_squares(wide)
    mean = total / len(wide)
    if (squares - mean * total) * _MAX_CANCELLATION > squares:
        return Sums(len(wide), _exact(total), _exact(squares))
    centred = np.subtract(wide, mean, out=None if wide is numbers else wide)
    return Sums(len(wide), _exact(centred.sum()), _exact(_sum_of_squares(centred))).shifted(_exact(mean))


def _integer_sums(numbers: Array, low: Any, high: Any) -> Sums:
    offsets = distances(numbers, low)
    if (int(high) - int(low)) * len(numbers) < 2**64:
        total = int(offsets.sum(dtype=np.uint64))
    else:
        total = (int((offsets >> 32).sum()) << 32) + int(offsets.astype(np.uint32).sum(dtype=np.uint64))
    # About a whole number near the mean, the squares are small enough for their rounding not to matter.
    centre = total // len(numbers)
    squares = _sum_of_squares(np.subtract(offsets, float(centre), dtype=np.float64))
    return Sums(len(numbers), Fraction(total % len(numbers)), _exact(squares)).shifted(_exact(low) + centre)


def _sum_of_squares(numbers: Array) -> Any:
    # Many short dot products, since BLAS would start threads of its own for a long one.
    rows, rest = numbers[len(numbers) % _ROW :].reshape(-1, _ROW), numbers[: len(numbers) % _ROW]
    return np.matmul(rows[:, None, :], rows[:, :, None]).sum() + rest @ rest


def _exact(number: Any) -> Fraction:
    return Fraction(int(number)) if isinstance(number, np.integer) else Fraction(*number.as_integer_ratio())
