"""The members of a zip archive as blobs, compressed or not."""

import struct
import zipfile
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from ..core.blobs import Blob, Span
from ..core.cache import CACHE
from ..core.errors import FormatError, TooLargeError
from ..core.limits import GIB, KIB, MIB
from .damage import parsing

ZIP_MAGIC = b"PK\x03\x04"

MAX_INFLATED_BYTES = 32 * GIB
# Members up to these sizes are checked against their CRC before any value is shown.
CHECKED_STORED_BYTES = 16 * MIB
CHECKED_INFLATED_BYTES = 64 * MIB

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED_FLAG = 1
_BEST_DEFLATE_RATIO = 1032
_MIN_BLOCK_BYTES = MIB
_MAX_CHECKPOINTS = 512
_FEED_BYTES = 16 * KIB
_CHECKPOINT_BYTES = 40 * KIB + _FEED_BYTES


class Archive:
    """Lists an archive from its directory alone."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        with parsing("the zip archive"):
            try:
                self._zip = zipfile.ZipFile(blob.stream(4 * KIB))
            except zipfile.BadZipFile as error:
                raise FormatError(
                    f"no zip directory at its end ({error}): the file is cut short, damaged or still being written"
                ) from error
        self.members = {info.filename: info for info in self._zip.infolist() if not info.filename.endswith("/")}

    def blob(self, name: str) -> Blob:
        """Return a member, without reading any of it."""
        info = self._readable(name)
        raw = _RawMember(self._blob, info)
        return _Stored(raw, info) if info.compress_type == zipfile.ZIP_STORED else _Inflated(raw, info)

    def peek(self, name: str) -> IO[bytes]:
        """Open a member to read its first bytes, without the cost of checking the rest."""
        return self._zip.open(self._readable(name))

    def _readable(self, name: str) -> zipfile.ZipInfo:
        info = self.members.get(name)
        if info is None:
            raise FormatError(f"the archive lacks its member {name!r}: save it again")
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise FormatError(f"{name} is encrypted: unpack it with its password")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"{name} is compressed by zip method {info.compress_type}: repack it with deflate")
        ratio = 1 if info.compress_type == zipfile.ZIP_STORED else _BEST_DEFLATE_RATIO
        if info.file_size > info.compress_size * ratio:
            raise FormatError(f"{name} claims {info.file_size} bytes from {info.compress_size}: the file is damaged")
        if ratio > 1 and info.file_size > MAX_INFLATED_BYTES:
            raise TooLargeError(
                f"{name} inflates to {info.file_size} bytes, past the limit of {MAX_INFLATED_BYTES}: "
                "save it uncompressed"
            )
        self._blob.require(info.header_offset, info.compress_size, name)
        return info


def _require_crc(found: int, info: zipfile.ZipInfo) -> None:
    # torch writes 0 when told not to compute checksums.
    if info.CRC not in (found, 0):
        raise FormatError(f"{info.filename} does not match its checksum: the file is damaged, so copy it again")


class _RawMember(Blob):
    def __init__(self, archive: Blob, info: zipfile.ZipInfo) -> None:
        self._archive = archive
        self._info = info
        self.size = info.compress_size
        self.gap = archive.gap

    @cached_property
    def _data(self) -> Blob:
        name, offset = self._info.filename, self._info.header_offset
        magic, *lengths = _LOCAL_HEADER.unpack(self._archive.read(offset, _LOCAL_HEADER.size, name))
        if magic != ZIP_MAGIC:
            raise FormatError(f"{name} is not at byte {offset}, where the zip directory says: the file is damaged")
        return self._archive.part(offset + _LOCAL_HEADER.size + sum(lengths), self.size, name)

    def fill(self, spans: Sequence[Span]) -> None:
        self._data.fill(spans)


class _Stored(Blob):
    def __init__(self, raw: Blob, info: zipfile.ZipInfo) -> None:
        self._raw = raw
        self._info = info
        self.size = info.file_size
        self.gap = raw.gap
        self._check_due = self.size <= CHECKED_STORED_BYTES

    def fill(self, spans: Sequence[Span]) -> None:
        if not self._check_due:
            self._raw.fill(spans)
            return
        whole = np.empty(self.size, np.uint8)
        self._raw.fill([(0, whole)])
        _require_crc(zlib.crc32(whole.data), self._info)
        self._check_due = False
        for offset, buffer in spans:
            buffer[:] = whole[offset : offset + len(buffer)]


class _Checkpoint(NamedTuple):
    """The state at the start of a block. It is copied before use, so threads can share it."""

    inflater: "zlib._Decompress"
    position: int
    crc: int


class _Inflated(Blob):
    """A deflate stream cut into blocks, each of which can be inflated alone once the stream has been read up to it."""

    def __init__(self, raw: Blob, info: zipfile.ZipInfo) -> None:
        self._raw = raw
        self._info = info
        self.size = info.file_size
        self._block_size = max(_MIN_BLOCK_BYTES, self.size // _MAX_CHECKPOINTS)
        self._block_count = -(-self.size // self._block_size)
        self._key = object()
        self._crc: int | None = None

    def fill(self, spans: Sequence[Span]) -> None:
        self._raw.read(0, min(1, self._raw.size))  # Cached blocks must not outlive the file that they came from.
        if self._crc is None and 0 < self.size <= CHECKED_INFLATED_BYTES:
            self._inflate_up_to(self._block_count - 1)
        for offset, buffer in spans:
            done = 0
            while done < len(buffer):
                number, start = divmod(offset + done, self._block_size)
                piece = np.frombuffer(self._block(number), np.uint8)[start : start + len(buffer) - done]
                buffer[done : done + len(piece)] = piece
                done += len(piece)
        if self._crc is not None:
            _require_crc(self._crc, self._info)

    def _block(self, number: int) -> bytes:
        self._checkpoints()  # Keeps them newer in the cache than the blocks, which are far cheaper to make again.
        return CACHE.get((self._key, number), lambda: self._inflate_up_to(number), len)

    def _checkpoints(self) -> dict[int, _Checkpoint]:
        return CACHE.get(
            self._key,
            lambda: {0: _Checkpoint(zlib.decompressobj(-zlib.MAX_WBITS), 0, 0)},
            lambda _: self._block_count * _CHECKPOINT_BYTES,
        )

    def _inflate_up_to(self, wanted: int) -> bytes:
        checkpoints = self._checkpoints()
        first = next(number for number in range(wanted, -1, -1) if number in checkpoints)
        for number in range(first, wanted + 1):
            length = min(self._block_size, self.size - number * self._block_size)
            with parsing(self._info.filename):
                block, checkpoints[number + 1] = self._inflate(checkpoints[number], length)
        if wanted == self._block_count - 1:
            self._crc = checkpoints[wanted + 1].crc
        return block

    def _inflate(self, start: _Checkpoint, length: int) -> tuple[bytes, _Checkpoint]:
        inflater, position = start.inflater.copy(), start.position
        stream = self._raw.stream(_MIN_BLOCK_BYTES)
        pieces = []
        while length:
            stream.seek(position)
            feed = stream.read(_FEED_BYTES)
            pieces.append(inflater.decompress(feed, length))
            if not pieces[-1] and (inflater.eof or not feed):
                raise FormatError(f"{self._info.filename} inflates to fewer bytes than it claims: the file is damaged")
            position += len(feed) - len(inflater.unconsumed_tail)
            length -= len(pieces[-1])
        block = b"".join(pieces)
        return block, _Checkpoint(inflater, position, zlib.crc32(block, start.crc))
