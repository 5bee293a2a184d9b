"""Tensors that store some of their cells. They are never made dense."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from .cache import CACHE
from .deferred import memory_of
from .dtypes import STRING, Array, widen
from .errors import FormatError
from .selection import Box, Shape, box_shape
from .tensor import CHUNK_CELLS, Entries, Layout, Tensor, box_positions


class ScatteredTensor(Tensor):
    """A tensor that is defined by its `entries`."""

    @abstractmethod
    def entries(self, box: Box, cells: int = CHUNK_CELLS) -> Iterator[Entries]: ...

    def read_box(self, box: Box) -> Array:
        values = np.zeros(box_shape(box), self.dtype)
        missing = np.ones(values.shape, bool)
        for indices, stored in self.entries(box):
            if len(stored):
                places = tuple(box_positions(box, indices).T)
                values[places] = stored if box else stored[0]
                missing[places] = False
        return np.ma.MaskedArray(values, missing)


class SparseTensor(ScatteredTensor):
    """Cells given by their indices, in any order. Values at the same index add up, as in torch and scipy.

    `load` is called at the first read. It gives indices [count, k] and values [count, *shape[k:]].
    """

    layout: Layout = "sparse"

    def __init__(self, dtype: DTypeLike, shape: Iterable[int], load: Callable[[], tuple[Array, Array]]) -> None:
        super().__init__(dtype, shape)
        self._load = load
        self._key = object()

    def stored(self) -> Entries:
        """Return every stored cell once, in row-major order."""
        return CACHE.get(
            self._key,
            lambda: _coalesced(*self._load(), self.shape),
            lambda entries: entries.indices.nbytes + memory_of(entries.values),
        )

    def entries(self, box: Box, cells: int = CHUNK_CELLS) -> Iterator[Entries]:
        if not all(box):
            return
        indices, values = self.stored()
        first, end = np.searchsorted(indices[:, 0], [box[0][0], box[0][-1] + 1]) if box else (0, len(values))
        for start in range(first, end, cells):
            batch = slice(start, min(start + cells, end))
            yield Entries(indices[batch], values[batch].astype(self.dtype, copy=False)).inside(box)


def _coalesced(indices: Array, values: Array, shape: Shape) -> Entries:
    if indices.ndim != 2 or indices.shape[1] > len(shape) or values.shape != (len(indices), *shape[indices.shape[1] :]):
        raise FormatError(
            f"sparse indices {list(indices.shape)} and values {list(values.shape)} do not fit the shape {list(shape)}"
        )
    outer = shape[: indices.shape[1]]
    outside = ((indices < 0) | (indices >= np.array(outer, np.int64))).any(axis=1)
    if outside.any():
        raise FormatError(f"the sparse index {indices[outside][0].tolist()} is outside the shape {list(shape)}")
    if not values.size:
        return Entries(np.empty((0, len(shape)), np.int64), values.ravel())
    block = values.size // len(values)
    flat = np.ravel_multi_index(tuple(indices.T.astype(np.int64)), outer) if outer else np.zeros(len(values), np.int64)
    flat = (flat[:, None] * block + np.arange(block)).ravel()
    order = np.argsort(flat, kind="stable")
    flat, values = flat[order], values.ravel()[order]
    firsts = np.flatnonzero(np.diff(flat, prepend=-1))
    if len(firsts) < len(flat):
        if values.dtype == STRING:
            raise FormatError("a sparse tensor of strings has two values at one index")
        flat, values = flat[firsts], np.add.reduceat(widen(values), firsts).astype(values.dtype)
    # Transposed, so that the first axis is contiguous for the binary search.
    return Entries(np.array(np.unravel_index(flat, shape)).T if shape else np.empty((1, 0), np.int64), values)


def expand_compressed(
    pointers: Array, positions: Array, values: Array, *, by_column: bool = False, blocked: bool = False
) -> tuple[Array, Array]:
    """Turn CSR, CSC, BSR or BSC arrays, with any leading batch axes, into what a SparseTensor loads."""
    batch = pointers.shape[:-1]
    counts: Array = np.diff(pointers.astype(np.int64), axis=-1)
    if (counts < 0).any() or (pointers[..., 0] != 0).any() or (pointers[..., -1] != positions.shape[-1]).any():
        raise FormatError("the compressed indices of a sparse tensor do not match its entries")
    *leading, lines = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
    plane = (positions.ravel(), lines) if by_column else (lines, positions.ravel())
    indices = np.column_stack([*leading, *plane]).astype(np.int64)
    values = values.reshape(len(indices), *values.shape[len(batch) + 1 :])
    if not blocked:
        return indices, values
    block = values.shape[1:3]
    inside = np.argwhere(np.ones(block, bool))
    indices = np.repeat(indices, len(inside), axis=0)
    indices[:, -2:] = indices[:, -2:] * block + np.tile(inside, (len(values), 1))
    return indices, values.reshape(len(indices), *values.shape[3:])
