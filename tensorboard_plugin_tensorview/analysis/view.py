"""A slice of a tensor under a mapping: its values, its picture or its health pill."""

import math
from typing import Any, NamedTuple

from ..core.dtypes import STRING, dtype_name
from ..core.errors import BadRequestError
from ..core.limits import MAX_IMAGE_CELLS, MAX_VIEW_CELLS
from ..core.selection import Selection, Shape
from ..core.tensor import Tensor
from .picture import png_base64
from .stats import number_stats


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
            selection.require_at_most(MAX_VIEW_CELLS)
        values = tensor.read(selection).reshape(shape)
    elif chosen == "image/png":
        if limited:
            selection.require_at_most(MAX_IMAGE_CELLS)
        values = png_base64(tensor, selection)
    elif chosen == "health-pill":
        values = None if tensor.dtype == STRING else _health_pill(tensor, selection)
    else:
        raise BadRequestError(f'{mapping!r} is not a mapping: use "none", "image/png" or "health-pill"')
    return View(dtype_name(tensor.dtype), shape, values)


def _health_pill(tensor: Tensor, selection: Selection) -> list[Any]:
    found = number_stats(tensor, selection)
    counts = (found.count, found.nan, found.neginf, found.negative, found.zero, found.positive, found.posinf)
    # With no finite value, these are what TensorFlow's DebugNumericSummary gives.
    moments: tuple[Any, ...] = (math.inf, -math.inf, math.nan, math.nan)
    if found.min is not None:
        moments = (found.min, found.max, found.mean, found.variance)
    return [1, *counts, *moments, -1, len(selection.shape), *selection.shape]
