"""What each fuzz target does with its input. Anything but one of our own errors is a finding."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import tensorboard_plugin_tensorview as tv
from benchmarks.tfrecord_files import framed
from tensorboard_plugin_tensorview.core.blobs import MemoryBlob, Span
from tensorboard_plugin_tensorview.core.errors import TensorViewError
from tensorboard_plugin_tensorview.core.files import File
from tensorboard_plugin_tensorview.core.nests import as_tensor
from tensorboard_plugin_tensorview.core.selection import Selection, parse_slicing
from tensorboard_plugin_tensorview.core.wire import wire_json
from tensorboard_plugin_tensorview.sources.registry import open_source

_MAX_READS = 40


class _MemoryFile(File):
    def __init__(self, name: str, data: bytes) -> None:
        self._data = MemoryBlob(data)
        self.path, self.size, self.modified, self.stamp = name, len(data), 0.0, 0

    def fill_from_latest(self, spans: Sequence[Span]) -> Hashable:
        self._data.fill(spans)
        return self.stamp


def read_file(name: str, data: bytes) -> None:
    """Index a file, and read the far corner of its tensors as the page would."""
    source = open_source(_MemoryFile(name, data), name)
    while source.advance():
        pass
    for series in source.series[:_MAX_READS]:
        with contextlib.suppress(TensorViewError):
            if tensor := as_tensor(series.open(series.places[-1])):
                corner = tuple(slice(-2 if axis < 6 else -1, None) for axis in range(len(tensor.shape)))
                wire_json([tensor.read(Selection.resolve(corner, tensor.shape)), tensor.details.attributes])


def read_record(name: str, data: bytes) -> None:
    """Frame the input as one sound TFRecord, so that its checksum does not keep it from the parser."""
    read_file(name, framed(data))


def read_slicing(data: bytes) -> None:
    selection = Selection.resolve(parse_slicing(data.decode(errors="replace")), (3, 0, 5))
    assert Selection.resolve(parse_slicing(str(selection)), (3, 0, 5)) == selection


TARGETS: dict[str, Callable[[bytes], object]] = {
    **{
        suffix: partial(read_file, f"x.{suffix}")
        for suffix in ("npy", "npz", "safetensors", "pt", "h5", "json", "tvr", "tfrecord", "tfevents")
    },
    "event": partial(read_record, "x.tfevents"),
    "example": partial(read_record, "x.tfrecord"),
    "dump": partial(read_record, "tfdbg_events.x.execution"),
    "text": tv.loads,
    "slicing": read_slicing,
}
