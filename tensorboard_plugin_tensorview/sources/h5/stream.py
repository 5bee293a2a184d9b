"""The file object through which the HDF5 library reads."""

import struct

from ...core.blobs import Blob
from ...core.errors import FormatError
from ...core.limits import KIB

_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_HEAP_HEADER = struct.Struct("<8xQ")
_OBJECT_HEADER = struct.Struct("<H6xQ")
_ALIGNMENT = 8


class GuardedStream:
    """Refuses a damaged heap of strings, on which the library would loop for ever while it holds the GIL."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._stream = blob.stream(4 * KIB)
        self.read, self.seek, self.tell = self._stream.read, self._stream.seek, self._stream.tell

    def readinto(self, buffer: memoryview) -> int:
        start = self.tell()
        count = self._stream.readinto(buffer)
        first = bytes(memoryview(buffer)[: min(count, _HEAP_HEADER.size)])
        if len(first) == _HEAP_HEADER.size and first.startswith(_HEAP_SIGNATURE):
            self._require_sound_heap(start, *_HEAP_HEADER.unpack(first))
        return count

    def _require_sound_heap(self, start: int, size: int) -> None:
        heap = self._blob.read(start, size, "a heap of variable-length values")
        position = _HEAP_HEADER.size
        while position + _OBJECT_HEADER.size <= size:
            number, length = _OBJECT_HEADER.unpack_from(heap, position)
            # Object 0 is the free space, whose length includes its header.
            step = _OBJECT_HEADER.size + length + -length % _ALIGNMENT if number else length
            if not 0 < step <= size - position:
                raise FormatError(f"the heap of variable-length values at byte {start} is damaged: copy the file again")
            position += step
