"""Every step of a tensor as one tensor."""

import numpy as np

from ..core import progress
from ..core.cache import CACHE
from ..core.derived import StackedTensor
from ..core.dtypes import kind_of
from ..core.errors import BadRequestError
from ..core.tensor import ArrayTensor, Details, Layout, Tensor
from .run import Run

_BYTES_PER_STEP = 128
_NON_FINITE = {"nan": np.nan, "posinf": np.inf, "neginf": -np.inf}


def history(run: Run, name: str) -> tuple[Tensor, str]:
    """Return the steps stacked on a new axis 0 that is labelled with them, and the version of that tensor."""
    version = f"{run.version}/{name}"
    run.write(name)  # Raises if the file has changed, which a cached stack would not notice.
    stack = CACHE.get(("history", version), lambda: _stack(run, name), lambda stack: stack.shape[0] * _BYTES_PER_STEP)
    return stack, version


def require_same_steps(stack: Tensor, other: Tensor) -> None:
    """Refuse two stacks whose cells would be of different steps."""
    if stack.details.labels[0].read().tolist() != other.details.labels[0].read().tolist():
        raise BadRequestError("the two tensors were recorded at different steps: subtract them one step at a time")


def _stack(run: Run, name: str) -> Tensor:
    listed = run.steps(name)
    with_values = sorted(listed.with_values())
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
    is_one_float = set(shape) <= {1} and kind_of(model.dtype) == "float" and model.dtype.itemsize <= 8
    without_values = set(listed.without_values)
    fate = "take their value from the statistics" if is_one_float else "have statistics only show as not stored"
    odd_steps = {
        fate: len(without_values),
        "have another dtype or rank than the last show as not stored": len(with_values) - len(alike),
    }
    details = Details(
        axes=("step", *(model.details.axes or [None] * len(shape))),
        # The other axes lose their labels, since those may differ from step to step.
        labels={0: ArrayTensor(np.array(listed.steps))},
        notes=tuple(f"Steps that {what}: {count}." for what, count in odd_steps.items() if count),
    )

    def part(index: int) -> Tensor | None:
        step = listed.steps[index]
        if is_one_float and step in without_values:
            return _from_statistics(run.write(name, step).tensor, model)
        return run.write(name, step).tensor if step in alike else None

    return StackedTensor(model.dtype, (len(listed.steps), *shape), part, layout, details)


def _from_statistics(tensor: Tensor, model: Tensor) -> Tensor | None:
    """Return the one value of a float tensor like `model`, such as a loss, which its statistics give exactly."""
    summary = tensor.details.summary or {}
    if (tensor.dtype, tensor.shape) != (model.dtype, model.shape) or "min" not in summary:
        return None
    value = next((value for kind, value in _NON_FINITE.items() if summary.get(kind)), summary["min"])
    return ArrayTensor(np.full(tensor.shape, value, tensor.dtype))
