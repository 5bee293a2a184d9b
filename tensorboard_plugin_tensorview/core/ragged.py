"""Tensors whose rows differ in length."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .dtypes import Array
from .errors import FormatError
from .selection import Box, box_shape
from .sparse import ScatteredTensor
from .tensor import CHUNK_CELLS, Entries, Layout, Tensor, box_indices


class RaggedTensor(ScatteredTensor):
    """Flat values cut into rows, as in TensorFlow. A ragged axis is as long as its longest row.

    `splits` holds the row boundaries of each ragged axis, outermost first; `values` is [count, *inner shape].
    """

    layout: Layout = "ragged"

    def __init__(self, splits: Sequence[Array], values: Tensor) -> None:
        self.splits = [np.asarray(level, np.int64) for level in splits]
        self.values = values
        totals = [*(level.size - 1 for level in self.splits[1:]), *values.shape[:1]]
        if not self.splits or len(totals) != len(self.splits) or not all(map(_are_splits, self.splits, totals)):
            raise FormatError("the row boundaries of a ragged tensor do not match its values")
        longest = (int(np.diff(level).max(initial=0)) for level in self.splits)
        super().__init__(values.dtype, (len(self.splits[0]) - 1, *longest, *values.shape[1:]))

    def entries(self, box: Box, cells: int = CHUNK_CELLS) -> Iterator[Entries]:
        if not all(box):
            return
        inner = box[len(self.splits) + 1 :]
        inner_indices = box_indices(inner, np.argwhere(np.ones(box_shape(inner), bool)))
        batch = max(1, cells // len(inner_indices))
        for start in range(0, len(box[0]), batch):
            picked = box[0][start : start + batch]
            rows = np.arange(picked.start, picked.stop, picked.step)
            for outer, places in self._descend(box, rows[:, None], rows, batch):
                indices = np.hstack([np.repeat(outer, len(inner_indices), 0), np.tile(inner_indices, (len(outer), 1))])
                yield Entries(indices, self._take(places, inner))

    def _descend(self, box: Box, indices: Array, rows: Array, batch: int) -> Iterator[tuple[Array, Array]]:
        """Follow rows down the ragged axes. Yield the indices reached and their places in the flat values."""
        axis = indices.shape[1]
        if axis > len(self.splits):
            yield indices, rows
            return
        splits, picked = self.splits[axis - 1], box[axis]
        counts = np.clip(-((picked.start - splits[rows + 1] + splits[rows]) // picked.step), 0, len(picked))
        ends = np.cumsum(counts)
        for start in range(0, ends[-1], batch):
            numbers = np.arange(start, min(start + batch, ends[-1]))
            owners = np.searchsorted(ends, numbers, side="right")
            columns = picked.start + (numbers - ends[owners] + counts[owners]) * picked.step
            reached = np.column_stack([indices[owners], columns])
            yield from self._descend(box, reached, splits[rows[owners]] + columns, batch)

    def _take(self, places: Array, inner: Box) -> Array:
        """Read the flat values at ascending places, a bounded stretch at a time."""
        stretch = max(1, CHUNK_CELLS // math.prod(box_shape(inner)))
        parts = []
        for near in np.split(places, np.flatnonzero(np.diff(places // stretch)) + 1):
            parts.append(self.values.read_box((range(near[0], near[-1] + 1), *inner))[near - near[0]])
        return np.concatenate(parts).ravel()


def _are_splits(level: Array, total: int) -> bool:
    return (
        level.ndim == 1
        and level.size > 0
        and level[0] == 0
        and level[-1] == total
        and bool((np.diff(level) >= 0).all())
    )
