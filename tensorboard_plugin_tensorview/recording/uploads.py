"""Recording to an object store. Objects cannot grow, so frames gather in local files, which are uploaded whole."""

import collections
import contextlib
import importlib
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable

from ..core.frames import Draft
from ..core.remote import open_store
from .segments import Segments, WriteError, explaining

# A short run shows soon, and a long one does not leave an object for every few seconds.
SHORTEST_WAIT_SECONDS = 2.0
LONGEST_WAIT_SECONDS = 60.0
_WAIT_PER_AGE = 0.05

_logger = logging.getLogger(__name__)


def upload_at_exit(callback: Callable[[], None]) -> None:
    """Call back when the main thread ends. By plain atexit, the thread pools of the stores' clients refuse work."""
    importlib.import_module("concurrent.futures.thread")  # These hooks run last to first, so theirs must come first.
    threading._register_atexit(callback)  # type: ignore[attr-defined]


class UploadedSegments(Segments):
    """Uploads at each flush, and by itself a while after a frame. A file stays on disk until its upload has worked."""

    def __init__(self, url: str) -> None:
        super().__init__(os.path.join(tempfile.gettempdir(), f"tensorview-upload-{os.urandom(8).hex()}"))
        self._url = url
        self._waiting: collections.deque[str] = collections.deque()
        self._uploading = threading.RLock()
        self._timer: threading.Timer | None = None
        self._started = time.monotonic()
        self._process = os.getpid()
        self._is_failing = False
        upload_at_exit(self._close_at_exit)

    def append(self, draft: Draft) -> None:
        with self._lock, explaining(self.folder):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            super().append(draft)
            self._schedule()

    def finished(self, path: str) -> None:
        self._waiting.append(path)

    def flush(self) -> None:
        super().close()
        # Under a lock of its own, so that adding goes on during an upload.
        with self._uploading:
            while self._waiting:
                self._upload(self._waiting[0])
                os.remove(self._waiting.popleft())
            self._is_failing = False

    def close(self) -> None:
        self.flush()
        with self._lock, contextlib.suppress(OSError):
            os.rmdir(self.folder)

    def _upload(self, path: str) -> None:
        try:
            store, folder = open_store(self._url)
            if not store.async_impl:  # The others are object stores, where this would create a mistyped bucket.
                store.makedirs(folder, exist_ok=True)
            store.put_file(path, f"{folder}/{os.path.basename(path)}")
        except Exception as error:  # Each store's client has errors of its own.
            raise WriteError(
                f"cannot upload to {self._url}: {type(error).__name__}: {error}. Nothing is lost: "
                f"flush again, or copy the files in {self.folder} there"
            ) from error

    def _schedule(self) -> None:
        with self._lock:
            if self._timer is None:
                wait = (time.monotonic() - self._started) * _WAIT_PER_AGE
                self._timer = threading.Timer(min(max(wait, SHORTEST_WAIT_SECONDS), LONGEST_WAIT_SECONDS), self._tick)
                self._timer.daemon = True
                self._timer.start()

    def _tick(self) -> None:
        self._timer = None
        try:
            self.flush()
        except WriteError as error:
            if not self._is_failing:
                _logger.warning("TensorView: %s", error)
            self._is_failing = True
            self._schedule()

    def _close_at_exit(self) -> None:
        if os.getpid() == self._process:
            try:
                self.close()
            except WriteError as error:
                _logger.warning("TensorView: %s", error)
