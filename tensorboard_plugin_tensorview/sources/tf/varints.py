"""Packed varints, read by position and decoded with numpy."""

import numpy as np

from ...core import progress
from ...core.blobs import Blob
from ...core.dtypes import Array
from ...core.limits import KIB
from .fields import malformed

_GROUP_BITS = 7
_GROUP = 1 << _GROUP_BITS
_GROUPS_PER_READ = 1024
_SCAN_BYTES = 256 * KIB
_LONGEST = 10


class PackedVarints:
    """Building it takes one pass, which notes where each group of 128 values starts."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self.count = 0
        marks = [np.zeros(1, np.int64)]
        buffer = np.empty(min(blob.size, _SCAN_BYTES), np.uint8)
        for start in range(0, blob.size, _SCAN_BYTES):
            progress.report(start, blob.size)
            data = buffer[: blob.size - start]
            blob.fill([(start, data)])
            last_bytes = np.flatnonzero(data < 0x80)
            marks.append(last_bytes[(-self.count - 1) % _GROUP :: _GROUP] + (start + 1))
            self.count += len(last_bytes)
        self.marks = np.concatenate([*marks, [blob.size]])
        if (blob.size and data[-1] >= 0x80) or np.diff(self.marks).max() > _GROUP * _LONGEST:
            raise malformed()

    def take(self, places: Array) -> Array:
        """Return the values at some places, which must not descend, as uint64."""
        groups = places >> _GROUP_BITS
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        return np.concatenate(
            [self._take_few(some) for some in np.split(places, firsts[_GROUPS_PER_READ::_GROUPS_PER_READ])]
        )

    def _take_few(self, places: Array) -> Array:
        groups = places >> _GROUP_BITS
        is_first = np.diff(groups, prepend=-1) > 0
        data = self._read_groups(groups[is_first])
        bounds = np.concatenate([[0], np.flatnonzero(data < 0x80) + 1])
        numbers = ((np.cumsum(is_first) - 1) << _GROUP_BITS) + (places & (_GROUP - 1))
        starts = bounds[numbers]
        lengths = bounds[numbers + 1] - starts
        if lengths.max() > _LONGEST:
            raise malformed()
        values = np.zeros(len(places), np.uint64)
        for position in range(lengths.max()):
            digits = data.take(starts + position, mode="clip") & 0x7F
            digits *= position < lengths
            values |= digits.astype(np.uint64) << np.uint64(7 * position)
        return values

    def _read_groups(self, groups: Array) -> Array:
        """Return the bytes of ascending groups, end to end, with one read for each run of neighbours."""
        apart = np.diff(groups) > 1
        starts = self.marks[groups[np.concatenate([[True], apart])]]
        sizes = self.marks[groups[np.concatenate([apart, [True]])] + 1] - starts
        ends = np.cumsum(sizes)
        data = np.empty(ends[-1], np.uint8)
        runs = zip(starts.tolist(), sizes.tolist(), ends.tolist(), strict=True)
        self._blob.fill([(start, data[end - size : end]) for start, size, end in runs])
        return data
