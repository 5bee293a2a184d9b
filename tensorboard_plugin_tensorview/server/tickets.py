"""Progress of the requests under way, and the end of those that nobody waits for."""

import contextlib
import selectors
import socket
import time
from collections.abc import Iterator

from werkzeug import Request

from ..core import progress
from ..core.errors import CancelledError

_CHECK_SECONDS = 0.05

_progress: dict[str, tuple[int, int]] = {}


def progress_of(ticket: str) -> tuple[int, int] | None:
    """Return how much of a request's job is done, and of how much."""
    return _progress.get(ticket)


@contextlib.contextmanager
def tracking(request: Request) -> Iterator[None]:
    """File the progress of the jobs in this block under the request's ticket, and stop them if the client leaves."""
    ticket = request.args.get("ticket", "")
    connection = request.environ.get("werkzeug.socket")
    next_check = time.monotonic() + _CHECK_SECONDS
    reported = False

    def listen(done: int, total: int) -> None:
        nonlocal next_check, reported
        _progress[ticket], reported = (done, total), True
        if connection and time.monotonic() > next_check:
            next_check = time.monotonic() + _CHECK_SECONDS
            if _is_closed(connection):
                raise CancelledError("the client has left")

    try:
        with progress.listening(listen):
            yield
    finally:
        if reported:
            _progress.pop(ticket, None)


def _is_closed(connection: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        try:
            return bool(selector.select(0)) and not connection.recv(1, socket.MSG_PEEK)
        except OSError:
            return True
