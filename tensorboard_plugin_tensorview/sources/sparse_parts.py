"""Sparse tensors from the dense arrays that scipy and torch save for them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from ..core.dtypes import Array, kind_of
from ..core.errors import FormatError, TooLargeError
from ..core.limits import MAX_IN_MEMORY_BYTES
from ..core.sparse import SparseTensor, expand_compressed
from ..core.tensor import Tensor, checked_shape
from .damage import parsing

COMPRESSED_FORMATS = ("csr", "csc", "bsr", "bsc")
SCIPY_FORMATS = ("coo", "csr", "csc", "bsr", "dia")


def coo_tensor(shape: Iterable[int], indices: Tensor, values: Tensor) -> Tensor:
    """`indices` is [axes, count]."""
    return _sparse(shape, [indices], values, lambda indices, values: (indices.T, values))


def compressed_tensor(layout: str, shape: Iterable[int], pointers: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    """`layout` is one of COMPRESSED_FORMATS."""
    expand = partial(expand_compressed, by_column=layout.endswith("c"), blocked=layout.startswith("b"))
    return _sparse(shape, [pointers, positions], values, expand)


def scipy_tensor(layout: str, lengths: Iterable[int], parts: Mapping[str, Tensor]) -> Tensor:
    """`layout` is one of SCIPY_FORMATS, and `parts` go by scipy's names."""
    shape, data = checked_shape(lengths), parts["data"]
    if layout == "dia":
        return _sparse(shape, [parts["offsets"]], data, partial(_expand_diagonals, shape))
    if layout == "coo" and "coords" in parts:
        return coo_tensor(shape, parts["coords"], data)
    if layout == "coo":
        return _sparse(shape, [parts["row"], parts["col"]], data, lambda row, col, data: (np.c_[row, col], data))
    if len(shape) == 1:
        return _sparse(shape, [parts["indices"]], data, lambda indices, data: (indices[:, None], data))
    return compressed_tensor(layout, shape, parts["indptr"], parts["indices"], data)


def _sparse(
    shape: Iterable[int], indices: Sequence[Tensor], values: Tensor, expand: Callable[..., tuple[Array, Array]]
) -> Tensor:
    if any(kind_of(part.dtype) != "int" for part in indices):
        raise FormatError("the indices of a sparse tensor are not integers: the file is damaged")
    size = sum(part.size * part.dtype.itemsize for part in (*indices, values))
    if size > MAX_IN_MEMORY_BYTES:
        raise TooLargeError(f"a sparse tensor stores {size} bytes: the limit is {MAX_IN_MEMORY_BYTES}")

    def load() -> tuple[Array, Array]:
        with parsing("the sparse tensor"):
            return expand(*(part.read().astype(np.int64) for part in indices), values.read())

    return SparseTensor(values.dtype, shape, load)


def _expand_diagonals(shape: Sequence[int], offsets: Array, data: Array) -> tuple[Array, Array]:
    columns = np.broadcast_to(np.arange(data.shape[1]), data.shape)
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return np.column_stack([rows[inside], columns[inside]]), data[inside]
