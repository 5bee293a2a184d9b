"""TensorBoard's entry point.

An import error here would take all of TensorBoard down, so the rest of the package is imported at the first request.
"""

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tensorboard.plugins import base_plugin
from werkzeug import Request

if TYPE_CHECKING:
    from .app import App

NAME = "tensorview"

# "name:path", where the colon is not that of "s3://" or of a Windows drive.
_NAMED_LOGDIR = re.compile(r"(?P<name>[^/:][^:]*):(?!//)(?P<path>.+)")


def logdirs(logdir: str, logdir_spec: str) -> dict[str, str]:
    """Return the folders that TensorBoard's flags name, by the prefix of their runs."""
    if logdir:
        return {".": logdir}
    roots: dict[str, str] = {}
    for part in filter(None, map(str.strip, logdir_spec.split(","))):
        named = None if os.path.splitdrive(part)[0] else _NAMED_LOGDIR.fullmatch(part)
        name, path = (named["name"], named["path"]) if named else (part.rstrip("/") or part, part)
        if roots.setdefault(name, path) != path:
            roots[f"{name} ({path})"] = path
    return roots


class TensorViewPlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    """The TensorView tab."""

    plugin_name = NAME

    def __init__(self, context: Any, roots: Mapping[str, str] | None = None) -> None:
        self._roots = roots or logdirs(context.logdir or "", getattr(context.flags, "logdir_spec", None) or "")
        self._app: App | None = None
        self._lock = threading.Lock()

    def is_active(self) -> bool:
        """Always, since an empty tab says how to fill it."""
        return True

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(es_module_path="/static/index.js", tab_name="TensorView")

    def get_plugin_apps(self) -> dict[str, Callable[..., Iterable[bytes]]]:
        return {"/*": self._serve}

    def _serve(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with self._lock:
            if self._app is None:
                from .app import App

                self._app = App(self._roots)
        request = Request(environ)
        return self._app.respond(request, request.path.partition(f"/plugin/{NAME}/")[2])(environ, start_response)
