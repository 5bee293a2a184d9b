"""Routes that take values out of the tab and bring them in."""

from typing import Any

from werkzeug import Response

from ...core.errors import BadRequestError, TooLargeError
from ...core.limits import MIB
from ...core.nests import as_tensor, walk
from ...interchange.export import export, file_name
from ...interchange.text import read_text, require_listable
from ..call import Call, route

MAX_PASTE_BYTES = 32 * MIB


@route("export")
def export_route(call: Call) -> Response:
    target, form = call.target(), call.text("format").lower()
    started = export(target.tensor, target.selection, form)
    name = file_name(call.text("tensor"), target.write.step if target.write else None, form)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(started.pieces, content_type=started.content_type, headers=headers)


@route("paste", "POST")
def paste(call: Call) -> dict[str, Any]:
    body = call.request.stream.read(MAX_PASTE_BYTES + 1)
    if len(body) > MAX_PASTE_BYTES:
        raise TooLargeError(f"a paste is limited to {MAX_PASTE_BYTES // MIB} MiB: save it as a file in the logdir")
    root = read_text(body, viewing=True)
    require_listable(root)
    if not any(as_tensor(node) for _, node in walk(root, "")):
        raise BadRequestError("the text holds no values: paste JSON, or what Python prints for an array")
    run = call.catalog.add_in_memory("paste", "pasted", root)
    return {"run": run.name, "tensors": [listed._asdict() for listed in run.listing().tensors]}
