"""The statistics of one step's tensors, stored by column in one frame."""

import functools
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .dtypes import Array, dtype_name, dtype_named, kind_of
from .errors import FormatError, TooLargeError
from .frames import SUMMARY, Draft, Payload, json_bytes
from .limits import MIB
from .selection import Shape
from .tensor import checked_shape

MAX_SUMMARY_TEXT_BYTES = 16 * MIB

# The columns that `watch` writes. The figures are of the finite values.
COUNTS = ("nan", "posinf", "neginf", "zero")
FIGURES = ("min", "max", "mean", "std")


def summary_draft(
    step: int,
    time: float,
    names: Sequence[str],
    types: Sequence[tuple[str, Shape]],
    columns: Mapping[str, Array],
    facts: Mapping[str, Any],
    reason: str,
) -> Draft:
    """Return the frame for a step. `types` and each column have an entry for each name."""
    if len(types) != len(names) or any(len(column) != len(names) for column in columns.values()):
        raise ValueError("a summary needs one dtype, shape and statistic for each name")
    payload = Payload()

    def part(data: bytes) -> list[int]:
        return [payload.add(len(data), [data]), len(data)]

    metadata = {
        "names": part(_packed_json(tuple(names))),
        "types": part(_packed_json(tuple(types))),
        "columns": {
            name: [dtype_name(column.dtype), *part(_packed_column(column))] for name, column in columns.items()
        },
        "facts": dict(facts),
        "reason": reason,
    }
    return Draft(SUMMARY, step, time, json_bytes(metadata), payload)


@functools.lru_cache(maxsize=8)
def _packed_json(items: tuple[Any, ...]) -> bytes:
    text = json_bytes(items)
    if len(text) > MAX_SUMMARY_TEXT_BYTES:
        raise TooLargeError(
            f"the names or shapes of one step are past the limit of {MAX_SUMMARY_TEXT_BYTES // MIB} MiB"
        )
    return zlib.compress(text)


def _packed_column(column: Array) -> bytes:
    # Every value's first byte, then every second byte, and so on: exponents and high bytes compress well together.
    cells = np.ascontiguousarray(column, column.dtype.newbyteorder("<"))
    return zlib.compress(cells.view(np.uint8).reshape(-1, cells.itemsize).T.tobytes(), 1)


class Summary:
    """A summary frame that has been read. What is damaged in it raises FormatError when it is used."""

    def __init__(self, step: int, time: float, metadata: Mapping[str, Any], payload: bytes) -> None:
        self.step = step
        self.time = time
        self.facts: Mapping[str, Any] = dict(metadata.get("facts", {}))
        self.reason = str(metadata.get("reason", ""))

        def part(start: int, length: int) -> bytes:
            return payload[start : start + length]

        self.names = _names(part(*metadata["names"]))
        """In execution order. Equal names are usually the same object."""
        self._types = part(*metadata["types"])
        packed = {name: (str(dtype), part(*place)) for name, (dtype, *place) in metadata["columns"].items()}
        self.columns: Mapping[str, Array] = _Columns(packed, len(self.names))

    def types(self) -> Sequence[tuple[str, Shape]]:
        """Return the name of each tensor's dtype, and its shape."""
        types = _types(self._types)
        if len(types) != len(self.names):
            raise FormatError(f"a summary has {len(self.names)} names but {len(types)} shapes")
        return types


class _Columns(Mapping[str, Array]):
    def __init__(self, packed: Mapping[str, tuple[str, bytes]], count: int) -> None:
        self._packed = packed
        self._count = count

    def __getitem__(self, name: str) -> Array:
        stored, packed = self._packed[name]
        dtype = dtype_named(stored)
        data = _inflate(packed, self._count * dtype.itemsize)
        if kind_of(dtype) == "string" or len(data) != self._count * dtype.itemsize:
            raise FormatError(f"the column {name!r} of a summary does not have a number for each tensor")
        planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, self._count)
        return planes.T.ravel().view(dtype.newbyteorder("<")).astype(dtype, copy=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


@functools.lru_cache(maxsize=16)
def _names(packed: bytes) -> tuple[str, ...]:
    return tuple(map(str, json.loads(_inflate(packed, MAX_SUMMARY_TEXT_BYTES))))


@functools.lru_cache(maxsize=16)
def _types(packed: bytes) -> tuple[tuple[str, Shape], ...]:
    try:
        listed = json.loads(_inflate(packed, MAX_SUMMARY_TEXT_BYTES))
        checked = functools.cache(checked_shape)  # Most shapes of a model occur many times.
        return tuple([(str(dtype), checked(tuple(shape))) for dtype, shape in listed])
    except (TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"the shapes in a summary are damaged: {error}") from error


def _inflate(packed: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(packed, limit + 1)
    except zlib.error as error:
        raise FormatError(f"a part of a summary cannot be decompressed: {error}") from error
    if not inflater.eof or len(data) > limit:
        raise FormatError(f"a part of a summary is cut short, or longer than its limit of {limit} bytes")
    return data
