"""Ragged tensors from rows of differing shapes."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.dtypes import Array
from ..core.errors import TooLargeError
from ..core.limits import MAX_LIST_CELLS
from ..core.ragged import RaggedTensor
from ..core.selection import Shape
from ..core.tensor import ArrayTensor, Tensor


def splits_of(lengths: Sequence[int] | Array) -> Array:
    """Return the boundaries of rows with these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ragged_of_shapes(shapes: Array, flat_values: Callable[[Shape], Tensor], outer: Sequence[Array] = ()) -> Tensor:
    """Join rows whose shapes are given as [count, rank], under the splits of any `outer` axes.

    `flat_values` gives the cells of all rows, one after another, in the shape that it is asked for.
    """
    varying = np.flatnonzero((shapes != shapes[0]).any(axis=0))
    depth = int(varying.max(initial=0)) + 1
    if shapes[:, : depth - 1].clip(1).prod(axis=1, dtype=float).sum() > MAX_LIST_CELLS:
        raise TooLargeError(f"a ragged tensor has more than {MAX_LIST_CELLS} rows, which is the limit")
    splits = [splits_of(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))) for axis in range(depth)]
    return RaggedTensor([*outer, *splits], flat_values((int(splits[-1][-1]), *shapes[0, depth:].tolist())))


def ragged_of_arrays(shape: Shape, rows: Sequence[Array]) -> Tensor:
    """Join the cells of an array of arrays, which have one dtype and one rank."""
    flat = np.concatenate([row.ravel() for row in rows])
    shapes = np.array([row.shape for row in rows], np.int64)
    return ragged_of_shapes(shapes, lambda flat_shape: ArrayTensor(flat.reshape(flat_shape)), even_splits(shape))


def even_splits(shape: Shape) -> list[Array]:
    """Return the boundaries that make the axes after the first of an ordinary shape."""
    return [np.arange(np.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]
