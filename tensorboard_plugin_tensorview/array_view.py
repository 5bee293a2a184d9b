"""Slice an array in memory, as the `view` route slices a tensor on disk."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .analysis.view import view
from .core.errors import BadRequestError
from .core.tensor import ArrayTensor

__all__ = ["array_view"]


def array_view(
    array: ArrayLike, slicing: str | None = None, mapping: str | None = None
) -> tuple[str, tuple[int, ...], Any]:
    """Return the dtype's name, the shape and the values of a slice.

    `slicing` is numpy's basic indexing as text, such as "[0, 2:8]". It is parsed, never evaluated. Object, bytes and
    unicode arrays have the dtype "string", and a single string keeps the array's rank.

    `mapping` chooses the values: None, "" or "none" for nested lists, "image/png" for a base64 PNG, or "health-pill"
    for `[1, count, nan, -inf, negative, zero, positive, +inf, min, max, mean, variance, -1, rank, *shape]`.

    Raises ValueError for a bad slicing, a bad mapping, or a slice that makes no image.
    """
    given = np.asanyarray(array)
    if given.dtype.names:
        raise BadRequestError(
            f"a structured array holds a tensor for each field: pass one, as in array[{given.dtype.names[0]!r}]"
        )
    tensor = ArrayTensor(given)
    dtype, shape, values = view(tensor, tensor.select(slicing), mapping, limited=False)
    if isinstance(values, np.ndarray):
        values = values.tolist()
    elif isinstance(values, list):
        values = [item.item() if isinstance(item, np.generic) else item for item in values]
    return dtype, shape, values
