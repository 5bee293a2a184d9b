"""Our own recordings: the `.tvr` files that `Writer` and `watch` append to."""

import functools
import json
import time
from array import array
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ..core.blobs import Blob
from ..core.cache import CACHE
from ..core.dtypes import dtype_name, dtype_named
from ..core.errors import FormatError, TooLargeError
from ..core.files import File
from ..core.frames import DROPPED, FINDINGS, SUMMARY, VALUES
from ..core.limits import MIB
from ..core.nests import Node, walk
from ..core.selection import Shape
from ..core.summaries import Summary
from ..core.tensor import Tensor, ValuelessTensor, checked_shape
from .base import SLICE_SECONDS, LogSource, Series
from .recorded_frames import Frame, FrameScanner, bad_payload, damage, interpreting, read_frame
from .recorded_nests import UnopenedTensor, open_node, outline

_Contents: TypeAlias = tuple[Frame, Callable[[str], Node | None]]
_Listing: TypeAlias = list[tuple[Series, str | None, Shape]]

_LISTINGS_BYTES = MIB
_PARSED_BYTES_PER_BYTE = 20
_NO_VALUES = "Only statistics were recorded at this step."


class Summaries:
    """The summary frames of a file, in the order written."""

    def __init__(self, read: Callable[[int], Summary]) -> None:
        self.steps = array("q")
        self.times = array("d")
        self._offsets = array("q")
        self._by_moment: dict[tuple[int, float], int] = {}
        self._read = read

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Summary:
        return self._read(self._offsets[index])

    def offset_of(self, step: int, time: float) -> int | None:
        """Return where the summary with this step and time starts, if there is one."""
        return self._by_moment.get((step, time))

    def append(self, frame: Frame) -> None:
        """Take on a frame."""
        self._by_moment[frame.step, frame.time] = frame.offset
        self._offsets.append(frame.offset)
        self.times.append(frame.time)
        self.steps.append(frame.step)


class RecordingSource(LogSource):
    """The place of a write is the offset of its frame."""

    def __init__(self, file: File, name: str) -> None:
        super().__init__(file, name)
        self.summaries = Summaries(lambda offset: self._read_summary(read_frame(self.blob, offset)))
        self.findings: Mapping[str, Any] | None = None
        """The last that `watch` wrote in this file."""
        self.whole_shapes: dict[tuple[str, Shape], Shape] = {}
        """The shape of the whole tensor, by the name and the shape of a shard."""
        self._scanner = FrameScanner(self.blob, self.complain)
        self._series: dict[tuple[str, str], Series] = {}
        # A tag's metadata is the same at most steps, so it is parsed once.
        self._listings: dict[bytes, _Listing] = {}
        self._listings_bytes = 0
        # Ascending summaries that have the same names join their series together, as one copy for each name.
        self._held: list[Frame] = []
        self._last_held: Summary | None = None
        self._dropped: dict[tuple[int, float], list[int]] = {}
        self._key = object()

    def complain(self, message: str) -> None:
        if message not in self.problems:
            super().complain(message)

    def advance(self) -> bool:
        deadline = time.monotonic() + SLICE_SECONDS
        try:
            while (frames := self._scanner.scan()) is not None:
                for frame in frames:
                    if frame.kind == VALUES and (listing := self._listings.get(frame.metadata)):
                        for series, dtype, shape in listing:
                            series.append(frame.step, frame.time, frame.offset, dtype, shape)
                    else:
                        self._index(frame)
                if time.monotonic() > deadline:
                    return True
            return False
        finally:
            self._list_held_summaries()

    def _index(self, frame: Frame) -> None:
        try:
            with interpreting(frame):
                if frame.kind == VALUES:
                    self._index_values(frame)
                elif frame.kind == SUMMARY:
                    self._index_summary(frame)
                elif frame.kind == DROPPED:
                    self._dropped.setdefault((frame.step, frame.time), []).append(frame.offset)
                elif frame.kind == FINDINGS:
                    self.findings = dict(json.loads(frame.metadata)["findings"])
                elif not frame.kind[:1].islower():
                    kind = frame.kind.decode("ascii", "replace")
                    self.complain(f"frames of the kind {kind!r} are left out: upgrade TensorView to read them")
        except (FormatError, TooLargeError) as error:
            self.complain(str(error))

    def _index_values(self, frame: Frame) -> None:
        roots = _roots(frame)
        self._list_held_summaries()  # Keeps names in the order produced.
        listing: _Listing = []
        for tag, root in roots.items():
            for name, node in walk(root, tag):
                if isinstance(node, UnopenedTensor):
                    role = "values" if node.has_values else "valueless"
                    listing.append((self._series_for(name, role), dtype_name(node.dtype), node.shape))
                    if shard := node.record.get("attributes", {}).get("shard"):
                        self.whole_shapes[name, node.shape] = checked_shape(shard["shape"])
                else:
                    self.note_structure(name, node)
            if not isinstance(root, UnopenedTensor):
                listing.append((self._series_for(tag, "nest"), None, ()))
        for series, dtype, shape in listing:
            self._append(series, frame, dtype, shape)
        if self._listings_bytes > _LISTINGS_BYTES:
            self._listings, self._listings_bytes = {}, 0
        self._listings[frame.metadata] = listing
        self._listings_bytes += len(frame.metadata)

    def _index_summary(self, frame: Frame) -> None:
        summary = Summary(frame.step, frame.time, json.loads(frame.metadata), self._scanner.payload(frame))
        last = self._last_held
        if last and (summary.names != last.names or summary.step < last.step):
            self._list_held_summaries()
        self._held.append(frame)
        self._last_held = summary
        self.summaries.append(frame)

    def _list_held_summaries(self) -> None:
        if not self._last_held:
            return
        (*earlier, last), summary = self._held, self._last_held
        self._held, self._last_held = [], None
        try:
            types = summary.types()
        except FormatError as error:
            self.complain(damage(last.offset, last.step, str(error)))
            return
        times = array("d", [frame.time for frame in earlier])
        places = array("q", [frame.offset for frame in earlier])
        steps = array("q", [frame.step for frame in earlier])
        for name, (dtype, shape) in zip(summary.names, types, strict=True):
            series = self._series_for(name, "valueless")
            is_new = not series.steps
            series.times.extend(times)
            series.places.extend(places)
            series.steps.extend(steps)
            if is_new:
                series.last_step = last.step
            series.append(last.step, last.time, last.offset, dtype, shape)
            if is_new:
                self.series.append(series)

    def _series_for(self, name: str, role: str) -> Series:
        """Return a series, which is published only with its first write."""
        series = self._series.get((name, role))
        if series is None:
            series = Series(name, functools.partial(self._open, name), has_values=role != "valueless")
            self._series[name, role] = series
        return series

    def _append(self, series: Series, frame: Frame, dtype: str | None, shape: Shape) -> None:
        series.append(frame.step, frame.time, frame.offset, dtype, shape)
        if len(series.steps) == 1:
            self.series.append(series)

    def _open(self, name: str, offset: int) -> Node:
        frame, find = self._contents(offset)
        with interpreting(frame):
            node = find(name)
            if node is None:
                raise KeyError(name)
            if isinstance(node, ValuelessTensor) and frame.kind == SUMMARY:
                return self._with_reason(node, name, frame)
            node = open_node(node, self._payload(frame))
        return node.annotated(summary=self._statistics_beside(name, frame)) if isinstance(node, Tensor) else node

    def _with_reason(self, tensor: ValuelessTensor, name: str, frame: Frame) -> Tensor:
        for offset in reversed(self._dropped.get((frame.step, frame.time), ())):
            dropped = json.loads(read_frame(self.blob, offset).metadata)
            if name in dropped["names"]:
                explained = ValuelessTensor(tensor.dtype, tensor.shape, str(dropped["reason"]))
                return explained.annotated(summary=tensor.details.summary)
        return tensor

    def _statistics_beside(self, name: str, frame: Frame) -> Mapping[str, Any] | None:
        offset = self.summaries.offset_of(frame.step, frame.time)
        try:
            summarised = None if offset is None else self._contents(offset)[1](name)
        except FormatError as error:  # Damaged statistics must not hide sound values.
            self.complain(str(error))
            return None
        return summarised.details.summary if isinstance(summarised, Tensor) else None

    def _contents(self, offset: int) -> _Contents:
        """Return a frame, and a way to find a name in it. It is cached, since its names are opened one by one."""

        def parse() -> _Contents:
            frame = read_frame(self.blob, offset)
            with interpreting(frame):
                if frame.kind == SUMMARY:
                    return frame, functools.partial(_summarised, self._read_summary(frame))
                nodes = {name: node for tag, root in _roots(frame).items() for name, node in walk(root, tag)}
                return frame, nodes.get

        def memory(contents: _Contents) -> int:
            frame = contents[0]
            return len(frame.metadata) * _PARSED_BYTES_PER_BYTE + frame.payload_length * (frame.kind == SUMMARY)

        return CACHE.get((self._key, offset), parse, memory)

    def _read_summary(self, frame: Frame) -> Summary:
        with interpreting(frame):
            payload = self._payload(frame).read(0, frame.payload_length)
            return Summary(frame.step, frame.time, json.loads(frame.metadata), payload)

    def _payload(self, frame: Frame) -> Blob:
        def damaged() -> FormatError:
            self.complain(bad_payload(frame))
            return FormatError(bad_payload(frame))

        return frame.payload(self.blob, damaged)


def _roots(frame: Frame) -> dict[str, Node]:
    metadata = json.loads(frame.metadata)
    return dict.fromkeys(map(str, metadata["names"]), outline(metadata["value"]))


def _summarised(summary: Summary, name: str) -> Tensor | None:
    if name not in summary.names:
        return None
    row = summary.names.index(name)
    dtype, shape = summary.types()[row]
    statistics = {column: values[row].item() for column, values in summary.columns.items()}
    return ValuelessTensor(dtype_named(dtype), shape, summary.reason or _NO_VALUES).annotated(summary=statistics)
