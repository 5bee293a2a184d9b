"""A slice of a tensor under a mapping: its values, its picture or its health pill."""

import math
from typing import Any, NamedTuple

from ..core.dtypes import STRING, dtype_name
from ..core.errors import BadRequestError, TooLargeError
from ..core.limits import MAX_IMAGE_CELLS, MAX_VIEW_CELLS
from ..core.selection import Selection, Shape
from ..core.tensor import Tensor
from .picture import png_base64
from .stats import stats


class View(NamedTuple):
    """`values` is an array when there is no mapping."""

    dtype: str
    shape: Shape
    values: Any


def view(tensor: Tensor, selection: Selection, mapping: str | None = None, *, limited: bool = True) -> View:
    """Return a slice under a mapping. If `limited`, refuse a result that is too large to send."""
    shape = selection.shape
    if tensor.dtype == STRING and not shape:
        shape = (1,) * len(tensor.shape)
    chosen = mapping.strip().lower() if isinstance(mapping, str) else mapping
    values: Any
    if chosen in (None, "", "none"):
        if limited:
            require_at_most(selection, MAX_VIEW_CELLS)
        values = tensor.read(selection).reshape(shape)
    elif chosen == "image/png":
        if limited:
            require_at_most(selection, MAX_IMAGE_CELLS)
        values = png_base64(tensor, selection)
    elif chosen == "health-pill":
        values = None if tensor.dtype == STRING else _health_pill(tensor, selection)
    else:
        raise BadRequestError(f'{mapping!r} is not a mapping: use "none", "image/png" or "health-pill"')
    return View(dtype_name(tensor.dtype), shape, values)


def require_at_most(selection: Selection, limit: int) -> None:
    """Refuse a selection of more cells than a limit, and suggest a corner of it that fits."""
    shape = selection.shape
    # An empty slice still has a list for each row that comes before its empty axis.
    cells = math.prod(shape[: shape.index(0)] if 0 in shape else shape)
    if cells <= limit:
        return
    ranges = [index for index, entry in enumerate(selection.entries) if isinstance(entry, range) and len(entry) > 1]
    corner = tuple(
        entry[: 64 if index in ranges[-2:] else 1] if isinstance(entry, range) else entry
        for index, entry in enumerate(selection.entries)
    )
    raise TooLargeError(
        f"the slice has {cells:,} cells, and the limit is {limit:,}: take a smaller slice, such as {Selection(corner)}"
    )


def _health_pill(tensor: Tensor, selection: Selection) -> list[Any]:
    found = stats(tensor, selection)
    counts = (found.count, found.nan, found.neginf, found.negative, found.zero, found.positive, found.posinf)
    # With no finite value, these are what TensorFlow's DebugNumericSummary gives.
    moments = (math.inf, -math.inf, math.nan, math.nan)
    if found.min is not None:
        moments = (found.min, found.max, found.mean, found.variance)
    return [1, *counts, *moments, -1, len(selection.shape), *selection.shape]
