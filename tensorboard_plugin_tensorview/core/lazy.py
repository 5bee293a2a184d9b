"""The public face of a Tensor."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .dtypes import Array, dtype_name
from .limits import MAX_FILLED_IN_CELLS
from .selection import Selection
from .tensor import Entries, Tensor


class LazyTensor:
    """A tensor that is read on demand. Indexing it as in numpy reads just that part, masked where not stored."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.dtype = tensor.dtype
        self.shape = tensor.shape
        self.axes = tensor.details.axes or (None,) * len(tensor.shape)
        self.attributes = dict(tensor.details.attributes)

    @property
    def labels(self) -> dict[int, list[Any]]:
        """The labels of each axis that has them, by its number."""
        return {axis: labels.read().tolist() for axis, labels in self._tensor.details.labels.items()}

    def __getitem__(self, key: Any) -> Array:
        selection = self._select(key)
        if self._tensor.layout != "dense":
            selection.require_at_most(MAX_FILLED_IN_CELLS)
        return np.array(self._tensor.read(selection), subok=True, order="C")

    def entries(self, key: Any = ...) -> tuple[Array, Array]:
        """Return the whole tensor's indices, [count, rank], and the values of the stored cells of a slice."""
        nothing = Entries(np.empty((0, len(self.shape)), np.int64), np.empty(0, self.dtype))
        indices, values = zip(nothing, *self._tensor.entries(self._select(key).box), strict=True)
        return np.concatenate(indices), np.concatenate(values)

    def _select(self, key: Any) -> Selection:
        return self._tensor.select(key) if isinstance(key, str) else Selection.resolve(key, self.shape, self.axes)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        values = self[...]
        if np.ma.is_masked(values):
            raise ValueError(
                "a plain array would show cells that are not stored as zeros: use tensor[...], which masks them"
            )
        return np.asarray(values, dtype)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self._tensor.layout} tensor {dtype_name(self.dtype)}{list(self.shape)}>"
