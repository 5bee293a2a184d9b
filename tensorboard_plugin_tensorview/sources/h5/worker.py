"""Runs the HDF5 library in a process of its own, because a damaged file can crash it or make it loop for ever.

The worker opens no file: it asks this process for bytes. Only our own two processes write the pickles between them.
"""

import contextlib
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from ...core.blobs import Blob, Span
from ...core.errors import FormatError, TensorViewError

Result = TypeVar("Result")

MAX_SILENT_SECONDS = 30.0

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_lock = threading.Lock()
# By the id of the process that owns it, since a fork must not share its parent's.
_workers: "dict[int, subprocess.Popen[bytes]]" = {}
_numbers: "weakref.WeakKeyDictionary[Blob, int]" = weakref.WeakKeyDictionary()
_counter = itertools.count()


def in_worker(function: Callable[..., Result], blob: Blob, *arguments: Any) -> Result:
    """Return `function(blob, *arguments)`. The result may refer to the blob."""
    with _lock:
        worker = _running_worker()
        stand_in = _StandIn(_numbers.setdefault(blob, next(_counter)), blob.size, blob.gap)
        try:
            kind, content = _exchange(worker, blob, (function, stand_in, arguments))
            while kind == "read":
                kind, content = _exchange(worker, blob, blob.read(*content))
        except BaseException as error:
            # Whatever broke off the exchange, the worker is no longer in step.
            _workers.pop(os.getpid())
            worker.kill()
            with contextlib.suppress(OSError):
                worker.communicate()
            if isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
                raise FormatError(
                    "the HDF5 library crashed or hung on it: the file is damaged, so copy it again"
                ) from None
            raise
    if kind == "error":
        raise content
    return cast(Result, content)


def _running_worker() -> "subprocess.Popen[bytes]":
    worker = _workers.get(os.getpid())
    if worker is None or worker.poll() is not None:
        command = [sys.executable, "-c", _START, *sys.path]
        worker = _workers[os.getpid()] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return worker


def _exchange(worker: "subprocess.Popen[bytes]", blob: Blob, message: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _: Any) -> Blob:
            return blob

    assert worker.stdin
    assert worker.stdout
    watchdog = threading.Timer(MAX_SILENT_SECONDS, worker.kill)
    watchdog.start()
    try:
        pickle.dump(message, worker.stdin)
        worker.stdin.flush()
        return Unpickler(worker.stdout).load()
    finally:
        watchdog.cancel()


@dataclass(frozen=True)
class _StandIn(Blob):
    """The caller's blob, as the worker sees it. Equal numbers mean the same blob."""

    number: int
    size: int
    gap: int

    def fill(self, spans: Sequence[Span]) -> None:
        for offset, buffer in spans:
            _answer("read", (offset, len(buffer)))
            buffer[:] = np.frombuffer(pickle.load(sys.stdin.buffer), np.uint8)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "blob" if isinstance(value, _StandIn) else None


def _answer(kind: str, content: Any) -> None:
    _Pickler(sys.stdout.buffer, pickle.HIGHEST_PROTOCOL).dump((kind, content))
    sys.stdout.buffer.flush()


def serve() -> None:
    """The worker's own loop. It ends when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            function, blob, arguments = pickle.load(sys.stdin.buffer)
            try:
                _answer("result", function(blob, *arguments))
            except TensorViewError as error:
                _answer("error", error)
    # A normal exit would have the library close its files through a Python that has gone.
    os._exit(0)
