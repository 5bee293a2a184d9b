"""Which source reads a file: by its name, and failing that by its first bytes."""

import importlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from ..core.errors import FormatError
from ..core.files import File
from .base import Source
from .tf.records import HEADER_BYTES, record_length

# The first pattern found in the lower-case name wins. Modules are imported when a file first needs them.
_FORMATS = (
    (r"\.tvr$", "recording", "RecordingSource"),
    (r"\.npy$", "npy", "NpySource"),
    (r"\.npz$", "npz", "NpzSource"),
    (r"\.safetensors$", "safetensors", "SafetensorsSource"),
    (r"\.(pt|pth|ptl|bin|ckpt|pkl|tar|th|torch)$", "torch_file", "TorchSource"),
    (r"\.(h5|hdf5|keras)$", "hdf5", "Hdf5Source"),
    (r"\.(json|jdt|jnii)$", "json_file", "JsonSource"),
    (r"^tfdbg_events\..*\.(execution|graph_execution_traces)$", "tfdbg", "DebugDumpSource"),
    (r"tfevents(?!.*\.profile-empty$)", "events", "EventSource"),
    (
        r"(^|[._-])tf_?rec(ords?)?([\d._-]|$)|\.(tfr|records?)(-\d+-of-\d+)?(\.(gz|z|zz|zlib))?$",
        "examples",
        "ExampleSource",
    ),
    (r"([._-]\d+-of-\d+|^part-([mr]-)?\d+)(\.gz)?$", "examples", "ExampleSource"),
)
# How files start, and the suffix that such files usually have. A zip's first member has its name at byte 30.
_SIGNATURES = (
    (rb"\x93NUMPY", ".npy"),
    (rb"PK\x03\x04.{26}[^/\0]*/(data\.pkl|version|data/\d)", ".pt"),
    (rb"PK\x03\x04.{26}[^\0]*\.npy", ".npz"),
    (rb"\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", ".pt"),
    (rb"\x89HDF\r\n\x1a\n", ".h5"),
    (rb'.{4}\0{4}\{\s*"', ".safetensors"),
)
_SIGNATURE_BYTES = 512
_SHARD = re.compile(r"(?P<stem>.+)-(?P<number>\d+)-of-(?P<count>\d+)(?P<suffix>\.(safetensors|bin))", re.IGNORECASE)
_LFS_POINTER = b"version https://git-lfs"
_LFS_POINTER_MAX_BYTES = 1024


def _format_of(name: str) -> tuple[str, str] | None:
    # macOS writes "._name" beside each file that it copies to a foreign disk.
    if name.startswith("._"):
        return None
    return next(((module, source) for pattern, module, source in _FORMATS if re.search(pattern, name.lower())), None)


def is_known(name: str) -> bool:
    """Say whether some source reads files of this name."""
    return _format_of(name) is not None


def open_source(file: File, name: str) -> Source:
    """Start the index of a file. The shards of a checkpoint all take its unsharded name."""
    if len(_LFS_POINTER) <= file.size <= _LFS_POINTER_MAX_BYTES and _starts_with(file, _LFS_POINTER):
        raise FormatError("this is a Git LFS pointer, not the file itself: fetch it with `git lfs pull`")
    found = _format_of(name) or _format_by_contents(file)
    if found is None:
        raise FormatError("neither its name nor its first bytes are those of a format that TensorView reads")
    return _source(found, file, name)


def open_misnamed(file: File, name: str) -> Source | None:
    """Start the index of a file whose first bytes are of another format than its name says."""
    found = _format_by_contents(file)
    return _source(found, file, name) if found and found != _format_of(name) else None


def _format_by_contents(file: File) -> tuple[str, str] | None:
    start = file.read(0, min(file.size, _SIGNATURE_BYTES))
    if record_length(start[:HEADER_BYTES]) is not None:
        return _format_of(".tfrecord")
    return next((_format_of(suffix) for pattern, suffix in _SIGNATURES if re.match(pattern, start, re.DOTALL)), None)


def _source(found: tuple[str, str], file: File, name: str) -> Source:
    module, source = found
    shard = _SHARD.fullmatch(name)
    source_type: type[Source] = getattr(importlib.import_module(f".{module}", __package__), source)
    return source_type(file, _unsharded(shard) if shard else name)


def _unsharded(shard: re.Match[str]) -> str:
    # Some checkpoints have the suffix twice: model.safetensors-00001-of-00002.safetensors.
    return shard["stem"].removesuffix(shard["suffix"]) + shard["suffix"]


def _starts_with(file: File, prefix: bytes) -> bool:
    start = np.empty(len(prefix), np.uint8)
    file.fill_from_latest([(0, start)])  # A live log may have grown since it was listed.
    return start.tobytes() == prefix


def incomplete_checkpoints(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the name of each sharded checkpoint that lacks shards among a folder's files, and what it lacks."""
    present = defaultdict(set)
    for shard in filter(None, map(_SHARD.fullmatch, names)):
        present[_unsharded(shard), int(shard["count"])].add(int(shard["number"]))
    for (name, count), numbers in present.items():
        if len(numbers) < count:
            first = next(number for number in range(min(1, *numbers), count + 1) if number not in numbers)
            yield (
                name,
                f"only {len(numbers)} of its {count} shards are here: copy the rest, starting with shard {first}",
            )
