"""Every step of a tensor as one tensor."""

import numpy as np

from ..core import progress
from ..core.cache import CACHE
from ..core.derived import StackedTensor
from ..core.tensor import ArrayTensor, Details, Layout, Tensor
from .run import Run

_BYTES_PER_STEP = 128


def history(run: Run, name: str) -> tuple[Tensor, str]:
    """Return the steps stacked on a new axis 0 that is labelled with them, and the version of that tensor."""
    version = f"{run.version}/{name}"
    run.write(name)  # Raises if the file has changed, which a cached stack would not notice.
    stack = CACHE.get(("history", version), lambda: _stack(run, name), lambda stack: stack.shape[0] * _BYTES_PER_STEP)
    return stack, version


def _stack(run: Run, name: str) -> Tensor:
    listed = run.steps(name)
    with_values = sorted(set(listed.steps) - set(listed.without_values))
    model = run.write(name, (with_values or listed.steps)[-1]).tensor
    shape = model.shape
    layout: Layout = "dense"
    alike = set()
    for done, step in enumerate(with_values):
        progress.report(done, len(with_values))
        tensor = run.write(name, step).tensor
        if (tensor.dtype, len(tensor.shape)) == (model.dtype, len(model.shape)):
            alike.add(step)
            shape = tuple(map(max, shape, tensor.shape))
            layout = layout if tensor.layout == "dense" else tensor.layout
    left_out = {
        "have statistics only": len(listed.without_values),
        "have another dtype or rank than the last": len(with_values) - len(alike),
    }
    details = Details(
        axes=("step", *(model.details.axes or [None] * len(shape))),
        # The other axes lose their labels, since those may differ from step to step.
        labels={0: ArrayTensor(np.array(listed.steps))},
        notes=tuple(f"Steps that {why} show as not stored: {count}." for why, count in left_out.items() if count),
    )

    def part(index: int) -> Tensor | None:
        step = listed.steps[index]
        return run.write(name, step).tensor if step in alike else None

    return StackedTensor(model.dtype, (len(listed.steps), *shape), part, layout, details)
