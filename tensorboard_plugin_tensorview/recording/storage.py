"""Where recordings go. Nothing else in `recording` touches a file system."""

import contextlib
import os
from typing import Protocol

from ..core.frames import Bytes


class SegmentFile(Protocol):
    """A new file that one thread at a time appends to. Every method may raise OSError."""

    def append(self, data: Bytes) -> None:
        """Add all of the bytes."""

    def flush(self) -> bool:
        """Make what was appended outlive this process, and say whether more can be appended afterwards."""

    def close(self) -> None:
        """Flush, and let go of the file."""

    def discard(self) -> None:
        """Let go of a file that holds nothing of use, and remove it."""


def prepare_folder(logdir: "str | os.PathLike[str]", subfolder: str | None) -> str:
    """Create a run's folder, and return a name for it that does not depend on the working directory."""
    folder = os.path.abspath(os.path.expanduser(logdir))
    if subfolder and os.path.basename(folder) != subfolder:
        folder = os.path.join(folder, subfolder)
    os.makedirs(folder, exist_ok=True)
    return folder


def create_file(folder: str, name: str) -> SegmentFile:
    """Create a file in a folder that `prepare_folder` gave."""
    os.makedirs(folder, exist_ok=True)
    return _LocalFile(os.path.join(folder, name))


class _LocalFile:
    """Unbuffered: what is appended shows at once, survives kill -9, and is not written again by a forked child."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file = open(path, "xb", buffering=0)  # noqa: SIM115

    def append(self, data: Bytes) -> None:
        rest = memoryview(data)  # type: ignore[arg-type]
        while rest:
            rest = rest[self._file.write(rest) :]

    def flush(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()

    def discard(self) -> None:
        with contextlib.closing(self._file):
            os.remove(self._path)
