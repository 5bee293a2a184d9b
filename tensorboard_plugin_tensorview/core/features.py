"""Serialized tf.Example and tf.SequenceExample records, turned into a column for each feature."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from .dtypes import STRING, Array, DType, dtype_name
from .nests import Branch, Node, Plain
from .protos import message_types
from .ragged import RaggedTensor
from .selection import Shape
from .tensor import ArrayTensor, Tensor

# On the wire, an Example is a SequenceExample without feature lists.
_Example = message_types(
    Example={"context": (1, "Features"), "feature_lists": (2, "FeatureLists")},
    Features={"feature": (1, "map Feature")},
    FeatureLists={"feature_list": (1, "map FeatureList")},
    FeatureList={"feature": (1, "repeated Feature")},
    Feature={"bytes": (1, "oneof Bytes"), "floats": (2, "oneof Floats"), "integers": (3, "oneof Integers")},
    Bytes={"value": (1, "repeated bytes")},
    Floats={"value": (1, "repeated float")},
    Integers={"value": (1, "repeated int64")},
)["Example"]
_DTYPES: dict[str, DType] = {"bytes": STRING, "floats": np.dtype(np.float32), "integers": np.dtype(np.int64)}
_AXES = {1: ("record",), 2: ("record", "value"), 3: ("record", "frame", "value")}
_STRING_OVERHEAD_BYTES = 48


class Key(NamedTuple):
    """Tells columns apart. `rank` is 2 for a feature and 3 for a feature list; `kind` is empty if it has none."""

    name: str
    rank: int
    kind: str

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return _DTYPES.get(self.kind, STRING)

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes."""
        return _AXES[self.rank]


OTHER_RECORDS = Key("other records", 1, "bytes")
"""The column of the records that are not examples."""


@dataclass(frozen=True)
class Column:
    """One feature of some records. `lengths` has the lengths along each ragged axis; the first go with `rows`."""

    rows: Array
    lengths: tuple[Array, ...]
    values: Array

    @property
    def longest(self) -> Shape:
        """The shape that holds any one record's values."""
        return tuple(int(level.max(initial=0)) for level in self.lengths)

    @property
    def memory(self) -> int:
        """About how many bytes it holds."""
        strings = sum(map(len, self.values), _STRING_OVERHEAD_BYTES * len(self.values)) if self.is_text else 0
        return strings + sum(part.nbytes for part in (self.rows, *self.lengths, self.values))

    @property
    def is_text(self) -> bool:
        """Whether the values are bytes objects."""
        return bool(self.values.dtype == STRING)

    def tensor(self, records: int) -> Tensor:
        """Return the column with a row for each of so many records."""
        if not self.lengths:
            return ArrayTensor(spread(self.values, self.rows, records))
        by_record = np.zeros(records, np.int64)
        by_record[self.rows] = self.lengths[0]
        splits = [np.concatenate([[0], np.cumsum(level)]) for level in (by_record, *self.lengths[1:])]
        return RaggedTensor(splits, ArrayTensor(self.values))


def spread(values: Array, rows: Array, records: int) -> Array:
    """Put each of the values in its row, and mask the other rows."""
    if len(rows) == records:
        return values
    cells = np.ma.MaskedArray(np.zeros((records, *values.shape[1:]), values.dtype), True)
    cells[rows] = values
    return cells


def columns_of(records: Iterable[bytes], only: str | None = None) -> dict[Key, Column]:
    """Return the columns of some records, or `only` those of one name."""
    # Rows, the lengths along each ragged axis, and values. This loop sets the speed of opening a file.
    gathered: dict[tuple[str, int, str], list[list[Any]]] = defaultdict(lambda: [[], [], [], []])
    for row, record in enumerate(records):
        example = _parse(record)
        if example is None:
            rows, _, _, values = gathered[OTHER_RECORDS]
            rows.append(row)
            values.append(record)
            continue
        features = example.context.feature
        for name in features if only is None else _present(only, features):
            feature = features[name]
            kind = feature.WhichOneof("kind") or ""
            items = getattr(feature, kind).value[:] if kind else ()
            rows, lengths, _, values = gathered[name, 2, kind]
            rows.append(row)
            lengths.append(len(items))
            values += items
        if example.HasField("feature_lists"):
            lists = example.feature_lists.feature_list
            for name in lists if only is None else _present(only, lists):
                _gather_frames(gathered, row, name, lists[name].feature[:])
    return {Key(*key): _column(Key(*key), *lists) for key, lists in gathered.items()}


def _parse(record: bytes) -> Any:
    """Return None for what is no example. Other messages often parse as one, but with unknown fields."""
    try:
        example = _Example.FromString(record)
    except (DecodeError, UnicodeDecodeError):
        return None
    example.DiscardUnknownFields()
    size = example.ByteSize()
    return example if size == len(record) or size == _Example.FromString(record).ByteSize() else None


def _present(name: str, features: Mapping[str, Any]) -> list[str]:
    return [name] if name in features else []


def _gather_frames(
    gathered: Mapping[tuple[str, int, str], list[list[Any]]], row: int, name: str, frames: list[Any]
) -> None:
    for kind in {frame.WhichOneof("kind") for frame in frames} - {None} or {""}:
        rows, counts, lengths, values = gathered[name, 3, kind]
        rows.append(row)
        counts.append(len(frames))
        for frame in frames:
            items = getattr(frame, kind).value[:] if kind else ()
            lengths.append(len(items))
            values += items


def _column(key: Key, rows: list[int], outer: list[int], inner: list[int], values: list[Any]) -> Column:
    lengths = tuple(np.array(level, np.int32) for level in (outer, inner)[: key.rank - 1])
    return Column(np.array(rows, np.int32), lengths, np.fromiter(values, key.dtype, len(values)))


def by_name(tensors: Mapping[Key, Tensor]) -> dict[str, Node]:
    """Return a node for each name, sorted. A feature of no kind is None, and one of several kinds a branch of them."""
    forms: dict[str, dict[str, Node]] = {key.name: {} for key in sorted(tensors)}
    for key in sorted(tensors):
        if key.kind:
            form = {1: "whole", 2: dtype_name(key.dtype), 3: f"{dtype_name(key.dtype)} frames"}[key.rank]
            forms[key.name][form] = tensors[key]
    return {
        name: Branch.of("feature of several kinds", found)
        if len(found) > 1
        else next(iter(found.values()), Plain(None))
        for name, found in forms.items()
    }


def example_type(keys: Iterable[Key]) -> str:
    """Return the type name of the group that holds these columns."""
    return "tf.SequenceExample" if any(key.rank == 3 for key in keys) else "tf.Example"
