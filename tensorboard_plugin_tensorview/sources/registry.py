"""Which source reads which file name."""

import importlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from ..core.errors import FormatError
from ..core.files import File
from .base import Source

# The first pattern found in the lower-case name wins. Modules are imported when a file first needs them.
_FORMATS = (
    (r"\.tvr$", "recording", "RecordingSource"),
    (r"\.npy$", "npy", "NpySource"),
    (r"\.npz$", "npz", "NpzSource"),
    (r"\.safetensors$", "safetensors", "SafetensorsSource"),
    (r"\.(pt|pth|pth\.tar|bin|ckpt)$", "torch_file", "TorchSource"),
    (r"\.(h5|hdf5|keras)$", "hdf5", "Hdf5Source"),
    (r"\.(json|jdt|jnii)$", "json_file", "JsonSource"),
    (r"^tfdbg_events\..*\.(execution|graph_execution_traces)$", "tfdbg", "DebugDumpSource"),
    (r"tfevents(?!.*\.profile-empty$)", "events", "EventSource"),
    (
        r"(^|[._-])tf_?rec(ords?)?([._-]|$)|\.(tfr|records?)(-\d+-of-\d+)?(\.(gz|z|zz|zlib))?$",
        "examples",
        "ExampleSource",
    ),
    (r"^[^.]+-\d{5}-of-\d{5}(\.gz)?$", "examples", "ExampleSource"),
)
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
    """Start the index of a file with a known name. The shards of a checkpoint all take its unsharded name."""
    found = _format_of(name)
    if found is None:
        raise FormatError(f"{name} is not named like any format that can be read")
    if len(_LFS_POINTER) <= file.size <= _LFS_POINTER_MAX_BYTES and _starts_with(file, _LFS_POINTER):
        raise FormatError("this is a Git LFS pointer, not the file itself: fetch it with `git lfs pull`")
    module, source = found
    shard = _SHARD.fullmatch(name)
    source_type: type[Source] = getattr(importlib.import_module(f".{module}", __package__), source)
    return source_type(file, shard["stem"] + shard["suffix"] if shard else name)


def _starts_with(file: File, prefix: bytes) -> bool:
    start = np.empty(len(prefix), np.uint8)
    file.fill_from_latest([(0, start)])  # A live log may have grown since it was listed.
    return start.tobytes() == prefix


def incomplete_checkpoints(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the name of each sharded checkpoint that lacks shards among a folder's files, and what it lacks."""
    present = defaultdict(set)
    for shard in filter(None, map(_SHARD.fullmatch, names)):
        present[shard["stem"] + shard["suffix"], int(shard["count"])].add(int(shard["number"]))
    for (name, count), numbers in present.items():
        if len(numbers) < count:
            first = next(number for number in range(min(1, *numbers), count + 1) if number not in numbers)
            yield (
                name,
                f"only {len(numbers)} of its {count} shards are here: copy the rest, starting with shard {first}",
            )
