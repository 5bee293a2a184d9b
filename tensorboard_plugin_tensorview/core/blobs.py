"""Runs of bytes that are read by position."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .dtypes import Array
from .errors import FormatError
from .limits import KIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Span: TypeAlias = tuple[int, Array]
"""An offset, and the contiguous 1-D uint8 array to fill from there."""


class Blob(ABC):
    """Bytes that do not change: a read gives the right ones or raises. Any thread may read."""

    size: int
    gap = 4 * KIB
    """Reading through this many unwanted bytes costs less than starting another read."""

    @abstractmethod
    def fill(self, spans: Sequence[Span]) -> None:
        """Fill each span, all of which are in range. One call for many spans lets a remote store merge them."""

    def require(self, offset: int, length: int, what: str = "the data") -> None:
        """Refuse a range that a header claims and the bytes do not have."""
        if offset < 0 or length < 0:
            raise FormatError(f"{what} is said to have {length} bytes at byte {offset}: the file is damaged")
        if offset + length > self.size:
            raise FormatError(
                f"{what} ends at byte {offset + length}, but there are only {self.size} bytes: "
                "the file is cut short, or still being written"
            )

    def read(self, offset: int, length: int, what: str = "the data") -> bytes:
        """Return exactly `length` bytes."""
        self.require(offset, length, what)
        buffer = np.empty(length, np.uint8)
        self.fill([(offset, buffer)])
        return buffer.tobytes()

    def part(self, offset: int, length: int, what: str = "the data") -> "Blob":
        """Return a range of these bytes, without reading it."""
        self.require(offset, length, what)
        return _Part(self, offset, length)

    def stream(self, buffer_size: int = 64 * KIB) -> io.BufferedReader:
        """Return a seekable file object, for libraries that want one. It holds nothing open."""
        return io.BufferedReader(_Stream(self), buffer_size)


class MemoryBlob(Blob):
    """Bytes in memory."""

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        self._data = np.frombuffer(data, np.uint8)
        self.size = len(self._data)

    def fill(self, spans: Sequence[Span]) -> None:
        for offset, buffer in spans:
            buffer[:] = self._data[offset : offset + len(buffer)]


class _Part(Blob):
    def __init__(self, whole: Blob, start: int, size: int) -> None:
        self._whole = whole
        self._start = start
        self.size = size
        self.gap = whole.gap

    def fill(self, spans: Sequence[Span]) -> None:
        self._whole.fill([(self._start + offset, buffer) for offset, buffer in spans])


class _Stream(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._blob.size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        wanted = np.frombuffer(memoryview(buffer), np.uint8)[: max(0, self._blob.size - self._position)]
        if len(wanted):
            self._blob.fill([(self._position, wanted)])
        self._position += len(wanted)
        return len(wanted)
