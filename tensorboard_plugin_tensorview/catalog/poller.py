"""Keeps a catalog up to date for as long as somebody asks it things."""

import logging
import threading
import time

from ..core.remote import is_remote
from .catalog import Catalog

_PAUSE_SECONDS = 0.4
# Stores charge for each listing.
_REMOTE_PAUSE_SECONDS = 1.5
_TURN_SECONDS = 0.5
_IDLE_SECONDS = 30
_WAKING_SECONDS = 1

_logger = logging.getLogger(__name__)


class Poller:
    """Scans on a thread of its own. It rests while the tab is closed, so that other tabs' users pay nothing."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._pause = _REMOTE_PAUSE_SECONDS if any(map(is_remote, catalog.roots.values())) else _PAUSE_SECONDS
        self._lock = threading.Lock()
        self._running = False
        self._wanted_until = 0.0
        self._awake_at = 0.0
        self._scanned = threading.Event()

    def keep_fresh(self) -> None:
        """Call at each request. After a rest, this waits briefly for the scan that catches up."""
        with self._lock:
            self._wanted_until = time.monotonic() + _IDLE_SECONDS
            if not self._running:
                self._running = True
                self._scanned.clear()
                self._awake_at = time.monotonic() + _WAKING_SECONDS
                threading.Thread(target=self._poll, name="tensorview-scan", daemon=True).start()
        self._scanned.wait(self._awake_at - time.monotonic())

    def _poll(self) -> None:
        while True:
            try:
                busy = self._catalog.scan(_TURN_SECONDS)
            except Exception:
                _logger.exception("The scan of the logdir failed, and will be tried again")
                busy = False
            self._scanned.set()
            if not busy:
                time.sleep(self._pause)
                with self._lock:
                    if time.monotonic() > self._wanted_until:
                        self._running = False
                        return
