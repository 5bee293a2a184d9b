"""A gzip or zlib file as the blob of its contents, whose size is known only once it has been gone through."""

import bisect
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.blobs import Blob, Span
from ...core.errors import TooLargeError
from ...core.limits import GIB, KIB, MIB
from ..zips import MAX_INFLATED_BYTES

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_FEED_BYTES = 64 * KIB
_STEP_BYTES = 256 * KIB
_MAX_CHECKPOINTS = 128


@dataclass(frozen=True)
class _Cursor:
    """A place in the stream. Its inflater is copied before use, so threads can share it."""

    inflater: "zlib._Decompress"
    consumed: int = 0
    start: int = 0
    output: bytes = b""
    """What the last step gave, which begins at `start`."""

    @property
    def end(self) -> int:
        return self.start + len(self.output)


class CompressedBlob(Blob):
    """Starts empty, and grows with each call of `explore`. A read starts from the nearest of a few checkpoints."""

    def __init__(self, compressed: Blob) -> None:
        self._compressed = compressed
        self._front = self._recent = _Cursor(zlib.decompressobj(_GZIP_OR_ZLIB))
        self._checkpoints = [self._front]
        self._spacing = 4 * MIB
        self._feed_bytes = _FEED_BYTES
        self.size = 0
        self.problem: str | None = None

    def explore(self) -> bool:
        """Inflate a little more, and return whether there may be more still."""
        consumed = self._front.consumed
        try:
            cursor = self._step(self._front, min(self._feed_bytes, self._compressed.size - consumed), _STEP_BYTES)
        except zlib.error as error:
            # Close in on the bad byte, so that all before it is kept.
            self._feed_bytes //= 2
            if not self._feed_bytes:
                self.problem = f"the compressed data is damaged at byte {consumed} ({error}): the rest is left out"
            return not self.problem
        if cursor is None:
            if not self._front.inflater.eof:
                self.problem = "the compressed data ends too early: the file is cut short, or still being written"
            return False
        if cursor.end > MAX_INFLATED_BYTES:
            raise TooLargeError(
                f"it inflates to more than the limit of {MAX_INFLATED_BYTES // GIB} GiB: unpack it, or write shards"
            )
        self._front, self.size = cursor, cursor.end
        if self.size - self._checkpoints[-1].start >= self._spacing:
            self._checkpoints.append(replace(cursor, start=cursor.end, output=b""))
        if len(self._checkpoints) > _MAX_CHECKPOINTS:
            self._checkpoints = self._checkpoints[::2]
            self._spacing *= 2
        return True

    def fill(self, spans: Sequence[Span]) -> None:
        for offset, buffer in spans:
            cursor = self._checkpoints[bisect.bisect(self._checkpoints, offset, key=lambda point: point.start) - 1]
            if cursor.start <= (recent := self._recent).start <= offset:
                cursor = recent
            done = 0
            while done < len(buffer):
                piece = np.frombuffer(cursor.output, np.uint8)[offset + done - cursor.start :][: len(buffer) - done]
                if len(piece) and not done:
                    self._recent = cursor  # The next read often overlaps this one.
                buffer[done : done + len(piece)] = piece
                done += len(piece)
                if done < len(buffer):
                    # No further than what has been explored, beyond which the stream may be damaged.
                    feed_bytes = min(_FEED_BYTES, self._front.consumed - cursor.consumed)
                    following = self._step(cursor, feed_bytes, min(_STEP_BYTES, self.size - cursor.end))
                    assert following, "a read is within what has been explored"
                    cursor = following

    def _step(self, cursor: _Cursor, feed_bytes: int, output_bytes: int) -> _Cursor | None:
        feed = self._compressed.read(cursor.consumed, feed_bytes)
        # gzip files that are joined make one.
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if cursor.inflater.eof else cursor.inflater.copy()
        output = inflater.decompress(feed, output_bytes)
        if not feed and not output:
            return None
        unused = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        return _Cursor(inflater, cursor.consumed + len(feed) - len(unused), cursor.end, output)
