"""The leaves that adapters make, beyond those of the core."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import DTypeLike

from ..core.dtypes import Array
from ..core.nests import Branch, Node, Placeholder
from ..core.selection import Box, as_slice
from ..core.sparse import SparseTensor
from ..core.tensor import ArrayTensor, Tensor

COPY_CELLS = 1 << 22
"""At most this many values of a tensor are copied at a time on their way to a file."""


@dataclass(frozen=True)
class Traced(Placeholder):
    """A tensor of a function that is being compiled. Its values exist only when the function runs."""

    label: str = "a traced tensor, which has no values yet"
    value: Any = field(default=None, compare=False)


class SparseValue(SparseTensor):
    """A sparse tensor that keeps its arrays as they came, where a whole row may have a single index."""

    def __init__(self, shape: Iterable[int], indices: Array, values: Array) -> None:
        super().__init__(values.dtype, shape, lambda: (indices, values))
        self.indices = indices
        self.values = values


class _FetchedTensor(Tensor):
    def __init__(self, dtype: DTypeLike, shape: Iterable[int], fetch: Callable[[tuple[slice, ...]], Array]) -> None:
        super().__init__(dtype, shape)
        self._fetch = fetch

    def read_box(self, box: Box) -> Array:
        return self._fetch(tuple(map(as_slice, box)))


def fetched(shape: tuple[int, ...], fetch: Callable[[tuple[slice, ...]], Array]) -> Tensor:
    """Return a tensor whose slices `fetch` copies to the host: now if it is small, else in pieces as it is read."""
    if math.prod(shape) > COPY_CELLS:
        return _FetchedTensor(fetch((slice(0, 1),) * len(shape)).dtype, shape, fetch)
    return ArrayTensor(fetch((slice(None),) * len(shape)))


def with_facts(tensor: Tensor, *notes: str, **attributes: Any) -> Tensor:
    """Return the tensor with more notes and attributes."""
    known = tensor.details
    return tensor.annotated(notes=(*known.notes, *notes), attributes={**known.attributes, **attributes})


def map_leaves(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return the same nest with each leaf changed, in the order in which `walk` visits them."""
    if not isinstance(node, Branch):
        return change(node)
    return Branch(node.kind, node.type_name, tuple([(key, map_leaves(child, change)) for key, child in node.items]))
