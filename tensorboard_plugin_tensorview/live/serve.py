"""The process behind `show`: TensorBoard with this tab alone, on loopback. It removes its folder as it ends."""

import shutil
import signal
import sys
import threading
import time
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..core.user_folder import claim
from ..server.plugin import TensorViewPlugin
from .viewer import Viewer, turn

_CHECK_SECONDS = 1

_asked = threading.Event()


class _Plugin(TensorViewPlugin):
    def get_plugin_apps(self) -> dict[str, Callable[..., Iterable[bytes]]]:
        return {"/*": self._note_and_serve}

    def _note_and_serve(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        _asked.set()
        return self._serve(environ, start_response)


def serve(viewer: Viewer, port: int, idle_seconds: float) -> None:
    """Serve until idle or terminated, or until the folder is gone."""
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    lock = claim(viewer.server_lock)
    draft = viewer.address_file.with_suffix(".draft")
    draft.write_text(_launch(viewer.logdir, port), encoding="utf-8")
    draft.rename(viewer.address_file)
    wanted_at = time.monotonic()
    while viewer.folder.exists():
        with turn():
            now = time.monotonic()
            if _asked.is_set() or viewer.has_programs():
                _asked.clear()
                wanted_at = now
            if terminated.is_set() or now - wanted_at > idle_seconds:
                lock.release()
                shutil.rmtree(viewer.folder, ignore_errors=True)
                return
        time.sleep(_CHECK_SECONDS)


def _launch(logdir: Path, port: int) -> str:
    from tensorboard import compat

    # TensorBoard imports TensorFlow, which takes seconds, unless it finds this module.
    compat.notf = sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
    from tensorboard import program
    from tensorboard.plugins.core.core_plugin import CorePluginLoader

    board = program.TensorBoard(plugins=[_Plugin, CorePluginLoader()])
    board.configure(logdir=str(logdir), host="127.0.0.1", port=port, load_fast="false", reload_interval=0)
    try:
        return str(board.launch())
    except program.TensorBoardServerException as error:
        raise SystemExit(f"{error.msg}. Set TENSORVIEW_PORT to another port, or leave it unset") from error


if __name__ == "__main__":
    serve(Viewer(Path(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3]))
