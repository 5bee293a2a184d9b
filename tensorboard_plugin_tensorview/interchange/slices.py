"""A slice of any size, a bounded piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core import progress
from ..core.dtypes import Array
from ..core.selection import Selection, box_shape, whole_box
from ..core.tensor import Entries, Tensor, box_positions, split_box

TEXT_CHUNK_CELLS = 1 << 16
"""Cells that are turned into text at once. Each takes about 100 bytes on the way."""
_STRING_CHUNK_CELLS = 1 << 8


@dataclass(frozen=True)
class Slice:
    """Some cells of a tensor, in the order that numpy would give them."""

    tensor: Tensor
    selection: Selection

    @classmethod
    def whole(cls, tensor: Tensor) -> "Slice":
        """Return the slice that covers a tensor."""
        return cls(tensor, Selection(whole_box(tensor.shape)))

    def chunks(self, cells: int = TEXT_CHUNK_CELLS) -> Iterator[Array]:
        """Yield every cell in row-major order, as 1-D arrays that are masked where nothing is stored."""
        ranges = self.selection.ranges
        done = 0
        for part in split_box(whole_box(box_shape(ranges)), self._bounded(cells), range(len(ranges))):
            picks = (picked[within.start : within.stop] for picked, within in zip(ranges, part, strict=True))
            progress.report(done, self.selection.size)
            values = self.tensor.read(Selection(tuple(picks))).ravel()
            done += len(values)
            yield values

    def entries(self) -> Iterator[Entries]:
        """Yield the stored cells, with the whole tensor's indices, ascending."""
        if self.selection.size:
            batches = self.tensor.entries(self.selection.box, self._bounded(TEXT_CHUNK_CELLS))
            yield from (batch for batch in batches if len(batch.values))

    def positions(self, indices: Array, axis: int) -> Array:
        """Return where cells, given by the whole tensor's indices, lie on one axis of the slice."""
        entries = self.selection.entries
        place = [place for place, entry in enumerate(entries) if not isinstance(entry, int)][axis]
        picked = entries[place]
        if not isinstance(picked, range):
            return np.zeros(len(indices), np.int64)
        return box_positions((picked,), indices[:, place - entries[:place].count(None)])

    def _bounded(self, cells: int) -> int:
        # One string may be a whole image.
        return min(cells, _STRING_CHUNK_CELLS) if self.tensor.dtype.kind == "O" else cells
