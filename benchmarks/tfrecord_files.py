"""Writing TFRecord files quickly and without TensorFlow, for the benchmarks that read them."""

import struct
from collections.abc import Iterable
from pathlib import Path

import google_crc32c


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(payload: bytes) -> bytes:
    """Return one record."""
    length = struct.pack("<Q", len(payload))
    return b"".join([length, _checksum(length), payload, _checksum(payload)])


def write_records(path: Path, payloads: Iterable[bytes]) -> Path:
    """Write a record for each payload."""
    with path.open("wb") as file:
        file.writelines(map(framed, payloads))
    return path
