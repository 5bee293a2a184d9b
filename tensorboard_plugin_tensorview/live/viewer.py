"""Finding or starting the server of `show`: one for a user and a Python environment, with a folder of its own."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..core.errors import BadRequestError, TensorViewError
from ..core.user_folder import claim, is_claimed, user_folder

IDLE_SECONDS = 30 * 60
"""The server ends when, for this long, nobody has looked and no program that showed something has been running."""
_START_SECONDS = 120

_claims: dict[Path, FileLock] = {}


@dataclass(frozen=True)
class Viewer:
    """The files of one server."""

    folder: Path

    @property
    def logdir(self) -> Path:
        return self.folder / "values"

    @property
    def server_lock(self) -> Path:
        return self.folder / "server.lock"

    @property
    def address_file(self) -> Path:
        """Appears once the server answers."""
        return self.folder / "address"

    def program_lock(self, process: int | str) -> Path:
        return self.folder / f"program-{process}.lock"

    def has_programs(self) -> bool:
        """Say whether a program that showed something here is still running. Call it in `turn`."""
        return any(map(is_claimed, self.folder.glob(self.program_lock("*").name)))


def turn() -> FileLock:
    """Return the lock under which servers start and end, and programs join them."""
    return FileLock(user_folder(create=True) / "show.lock")


def join_viewer() -> Viewer:
    """Return a running server, which will now last for as long as this process does."""
    port = _port()
    prefix = f"show-{hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:8]}-{port}-"
    with turn():
        viewer = None
        for known in map(Viewer, user_folder(create=True).glob("show-*")):
            if not is_claimed(known.server_lock):
                shutil.rmtree(known.folder, ignore_errors=True)
            elif known.folder.name.startswith(prefix) and known.address_file.exists():
                viewer = known
        viewer = viewer or _start(Viewer(Path(tempfile.mkdtemp(prefix=prefix, dir=user_folder(create=True)))), port)
        own = viewer.program_lock(os.getpid())
        if own not in _claims:
            _claims[own] = claim(own)
    return viewer


def _port() -> int:
    text = os.environ.get("TENSORVIEW_PORT", "").strip() or "0"
    if not text.isdecimal() or int(text) > 65535:
        raise BadRequestError(f"TENSORVIEW_PORT is {text!r}: use a port number, such as 6116, or leave it unset")
    return int(text)


def _start(viewer: Viewer, port: int) -> Viewer:
    viewer.logdir.mkdir()
    log = viewer.folder / "log"
    # The program may have found this package by a path of its own.
    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]))
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.serve", viewer.folder, str(port), str(IDLE_SECONDS)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=viewer.folder.parent,
            env={**os.environ, "PYTHONPATH": search_path},
            # Ctrl+C in the program's terminal must not reach it.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    threading.Thread(target=process.wait, name="tensorview-viewer", daemon=True).start()
    deadline = time.monotonic() + _START_SECONDS
    try:
        while not viewer.address_file.exists():
            if process.returncode is not None or time.monotonic() > deadline:
                last_line = log.read_text(errors="replace").strip().rpartition("\n")[2] or "it took too long"
                raise TensorViewError(f"the server for show did not start: {last_line}")
            time.sleep(0.02)
    except BaseException:
        process.kill()
        process.wait()
        shutil.rmtree(viewer.folder, ignore_errors=True)
        raise
    return viewer
