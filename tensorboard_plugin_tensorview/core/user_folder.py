"""Where one user's programs and servers on a machine meet. It lies in no logdir, and nobody else can write to it."""

import getpass
import os
import stat
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import TensorViewError


class UnsafeFolderError(TensorViewError):
    """Somebody else could have put things into the user's folder."""

    code = "unsafe_folder"


def user_folder(*, create: bool) -> Path:
    """Return the folder, which without `create` may not exist."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir(), f"tensorview-of-{user}")
    if create:
        folder.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and os.path.lexists(folder):
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != user or status.st_mode & 0o077:
            raise UnsafeFolderError(f"{folder} is not a folder of yours alone: remove it, or set TMPDIR to another")
    return folder


def claim(path: Path) -> FileLock:
    """Take a lock that the system lets go of when this process ends, however it does. Keep what is returned."""
    lock = FileLock(path, thread_local=False)
    lock.acquire()
    return lock


def is_claimed(path: Path) -> bool:
    """Say whether the process that claimed a path still holds it."""
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
