"""A range for colours that a few outliers do not stretch, from a sample of the values."""

import math

import numpy as np

from ..core.dtypes import Array

SAMPLE_SIZE = 1 << 16

_OUTER_SHARE = 0.05
_REACH = 4
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def sample(numbers: Array, rate: float) -> Array:
    """Return about that share of the numbers that are not zero: always the same ones, and in step with no row."""
    if rate < 1:
        turns = np.arange(1, math.ceil(len(numbers) * rate) + 1) * _GOLDEN_RATIO
        numbers = numbers[(turns % 1 * len(numbers)).astype(np.intp)]
    return np.compress(numbers != 0, numbers)


def robust_range(sampled: Array, zeros: int, low: float, high: float) -> tuple[float, float]:
    """Return `low` to `high`, less the values that lie over four times as far from the median as 95% of them do.

    Zeros are sampled apart, as a count, so that a tensor of little else still gets the range of its other values.
    """
    values = np.sort(np.concatenate([sampled, np.zeros(min(zeros, len(sampled)))]))
    if not len(values):
        return low, high
    median = float(values[(len(values) - 1) // 2])
    # Halved, so that the distances cannot overflow.
    distances = np.abs(values / 2 - median / 2)
    apart = np.sort(distances[distances > 0])
    if len(apart) < 2:
        return low, high
    reach = float(apart[-1 - math.ceil(len(apart) * _OUTER_SHARE)]) * _REACH
    near = values[distances <= reach]
    return (
        low if median / 2 - low / 2 <= reach else float(near[0]),
        high if high / 2 - median / 2 <= reach else float(near[-1]),
    )
