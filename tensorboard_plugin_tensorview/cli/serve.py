"""`tensorview PATH` and `tensorview demo`: TensorBoard, opened on the tab."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time
import webbrowser
from collections.abc import Sequence
from typing import Any

from tensorboard import default, program
from tensorboard.plugins import base_plugin

from ..catalog.folders import exists
from ..core.errors import BadRequestError, NotFoundError
from ..server.plugin import NAME, TensorViewPlugin

# Those of TensorBoard's flags that people put before PATH, where their values could be taken for it.
_FLAGS_WITH_VALUES = ("port", "host", "path_prefix", "load_fast")


def serve_command(words: Sequence[str]) -> int:
    """Serve until interrupted."""
    parser = argparse.ArgumentParser(prog="tensorview", allow_abbrev=False, epilog="Other flags go to TensorBoard.")
    parser.add_argument("path", metavar="PATH", help='a logdir, one file, or "demo" for a built-in example')
    for name in _FLAGS_WITH_VALUES:
        parser.add_argument(f"--{name}")
    arguments, flags = parser.parse_known_args(words)
    flags += [f"--{name}={value}" for name in _FLAGS_WITH_VALUES if (value := getattr(arguments, name)) is not None]
    # So that the temporary folder is removed on a plain `kill` too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="tensorview-") as scratch:
        location = arguments.path
        if location == "demo":
            from .demo import write_demo

            print("Training a small model ...", file=sys.stderr)
            write_demo(scratch)
            location = scratch
        elif not exists(location):
            raise NotFoundError(f"there is no file, folder or command {location}: see `tensorview --help`")
        # TensorBoard's other tabs read local folders. For anything else they get an empty one.
        _serve(location, location if os.path.isdir(os.path.expanduser(location)) else scratch, flags)
    return 0


def _serve(location: str, logdir: str, flags: Sequence[str]) -> None:
    class Loader(base_plugin.TBLoader):  # type: ignore[misc]
        def load(self, context: Any) -> TensorViewPlugin:
            return TensorViewPlugin(context, {".": location})

    # The page opens on the first plugin that has a tab.
    plugins = [Loader, *(plugin for plugin in default.get_plugins() if plugin is not TensorViewPlugin)]
    board = program.TensorBoard(plugins=plugins)
    try:
        board.configure(["tensorview", f"--logdir={logdir}", *flags])
        address = f"{board.launch()}#{NAME}"
    except (ValueError, program.TensorBoardServerException) as error:
        raise BadRequestError(getattr(error, "msg", str(error))) from error
    print(f"TensorView is at {address} (press Ctrl+C to quit)", flush=True)
    if sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ):
        webbrowser.open(address)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
