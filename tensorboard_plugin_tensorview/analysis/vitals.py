"""The few statistics that say how a tensor is doing: as `watch` recorded them, or else from its values."""

import bisect
import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..catalog.catalog import Catalog
from ..catalog.run import Run, Write
from ..core.dtypes import dtype_named, kind_of
from ..core.errors import FormatError, NotFoundError, TooLargeError
from ..core.tensor import Tensor
from .memo import remembered
from .stats import number_stats

MAX_GLANCED_CELLS = 1 << 22
"""A larger tensor is not read just for a bar in the tree."""

COUNTS = ("nan", "posinf", "neginf", "zero")
RECORDED = (*COUNTS, "absmax", "rms")


class Vitals(NamedTuple):
    """`size` counts the stored values. `absmax` and `rms` are of the finite ones, and NaN without any."""

    size: int
    nan: int
    posinf: int
    neginf: int
    zero: int
    absmax: float
    rms: float


def holds_numbers(dtype: str) -> bool:
    """Say whether tensors of a dtype have vitals."""
    return kind_of(dtype_named(dtype)) not in ("string", "time")


def measure(tensor: Tensor) -> Vitals:
    """Read all of a tensor of numbers."""
    stats = number_stats(tensor, tensor.select())
    absmax = rms = math.nan
    if stats.mean is not None and stats.std is not None:
        absmax, rms = max(abs(float(stats.min)), abs(float(stats.max))), math.hypot(stats.mean, stats.std)
    return Vitals(stats.count, stats.nan, stats.posinf, stats.neginf, stats.zero, absmax, rms)


def vitals_of(write: Write, *, max_cells: float = math.inf) -> Vitals | None:
    """Return the vitals of a write, if they were recorded or can be had by reading at most `max_cells` values."""
    tensor, summary = write.tensor, write.tensor.details.summary or {}
    if all(name in summary for name in RECORDED):
        return Vitals(tensor.size, *(summary[name] for name in RECORDED))
    if not tensor.has_values or kind_of(tensor.dtype) in ("string", "time") or tensor.size > max_cells:
        return None
    return remembered(("vitals", write.version), lambda: measure(tensor), lambda _: 0)


def health(catalog: Catalog, name: str, tensors: Iterable[str], step: int | None) -> dict[str, Mapping[str, Any]]:
    """Return counts for those tensors that have them cheaply, each at its last step up to `step`.

    A job's counts are summed over its ranks, so that no rank's NaN is hidden behind another's values.
    """
    job = catalog.run(name)
    ranks = [run for run, _ in catalog.members(name) if run.name != job.name]
    answer: dict[str, Mapping[str, Any]] = {}
    for tensor in tensors:
        writes = _writes_up_to(ranks, tensor, step) or _writes_up_to([job], tensor, step)
        try:
            parts = [vitals_of(write, max_cells=MAX_GLANCED_CELLS) for write in writes]
        except (FormatError, TooLargeError):  # Opening the tensor says why.
            continue
        if parts and all(parts):
            sums = {field: sum(getattr(part, field) for part in parts) for field in ("size", *COUNTS)}
            answer[tensor] = {"step": writes[0].step, **sums}
    return answer


def _writes_up_to(runs: Iterable[Run], tensor: str, step: int | None) -> list[Write]:
    """Return the writes of the last step up to `step` that any of the runs has, or of the first if there is none."""
    writes = []
    for run in runs:
        with contextlib.suppress(NotFoundError, FormatError, TooLargeError):
            writes.append(run.write(tensor, None if step is None else _step_up_to(run.steps(tensor).steps, step)))
    latest = max((write.step for write in writes), default=None)
    return [write for write in writes if write.step == latest]


def _step_up_to(steps: list[int], step: int) -> int:
    return steps[max(0, bisect.bisect_right(steps, step) - 1)]
