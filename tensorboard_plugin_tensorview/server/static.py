"""The files of the page."""

import os
from pathlib import Path
from typing import Any

from werkzeug import Request, Response
from werkzeug.datastructures import Headers
from werkzeug.exceptions import NotFound
from werkzeug.security import safe_join

_PACKAGE = Path(__file__).parent.parent
# An installed package holds the page; in a checkout it lies beside the package.
_FRONTEND = _PACKAGE / "frontend" if (_PACKAGE / "frontend").is_dir() else _PACKAGE.parent / "frontend"
# Not from the mimetypes module, which on Windows may call JavaScript plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css"}


class _TypedResponse(Response):
    """Keeps its Content-Type in a 304, as TensorBoard prints a warning for each answer that has none."""

    def get_wsgi_headers(self, environ: dict[str, Any]) -> Headers:
        headers = super().get_wsgi_headers(environ)
        headers["Content-Type"] = self.content_type
        return headers


def static_file(request: Request, name: str) -> Response:
    """Return a script or stylesheet."""
    path = Path(safe_join(str(_FRONTEND), name) or "")
    if path.suffix not in _TYPES or not os.path.isfile(path):
        raise NotFound(f"the page has no file {name!r}")
    response = _TypedResponse(path.read_bytes(), mimetype=_TYPES[path.suffix], headers={"Cache-Control": "no-cache"})
    response.add_etag()
    return response.make_conditional(request)
