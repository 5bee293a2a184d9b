"""The reader for every format that comes down to bytes, an offset, a dtype, a shape and strides."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from .blobs import Blob
from .dtypes import Array
from .errors import FormatError
from .limits import MIB
from .selection import Box, Shape, box_shape
from .tensor import Tensor, order_by_stride, slices_within, split_box

_SCRATCH_BYTES = 8 * MIB
_MAX_SPANS = 1 << 14


def contiguous_strides(shape: Shape, itemsize: int, *, fortran: bool = False) -> tuple[int, ...]:
    """Return the strides, in bytes, of an array without gaps."""
    return tuple(itemsize * math.prod(shape[:axis] if fortran else shape[axis + 1 :]) for axis in range(len(shape)))


class StridedTensor(Tensor):
    """Values laid out in a blob. `dtype` is as stored; `offset` and `strides` are bytes; the default is row-major."""

    def __init__(
        self,
        blob: Blob,
        dtype: DTypeLike,
        shape: Iterable[int],
        *,
        offset: int = 0,
        strides: Sequence[int] | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        self.blob = blob
        self.offset = offset
        self.stored_dtype = np.dtype(dtype)
        self.strides = contiguous_strides(self.shape, self.stored_dtype.itemsize) if strides is None else tuple(strides)
        if self.stored_dtype.hasobject:
            raise FormatError("Python objects cannot be read from raw bytes")
        if len(self.strides) != len(self.shape) or any(stride < 0 for stride in self.strides):
            raise FormatError(f"the strides {list(self.strides)} do not fit the shape {list(self.shape)}")
        if self.size:
            last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
            blob.require(offset, last + self.stored_dtype.itemsize, f"the data of shape {list(self.shape)}")

    @property
    def storage_order(self) -> tuple[int, ...]:
        return order_by_stride(self.strides)

    def read_box(self, box: Box) -> Array:
        shape = box_shape(box)
        steps = [picked.step * stride * (len(picked) > 1) for picked, stride in zip(box, self.strides, strict=True)]
        outer, span = self._plan(shape, steps)
        count = math.prod(shape[axis] for axis in outer)
        cells = math.prod(shape)
        if count > _MAX_SPANS or count * span > max(_SCRATCH_BYTES, cells * self.stored_dtype.itemsize):
            values = np.empty(shape, self.dtype)
            for chunk in split_box(box, cells // 2, order_by_stride(steps)):
                values[slices_within(box, chunk)] = self.read_box(chunk)
            return values

        offsets = [self.offset + sum(picked.start * stride for picked, stride in zip(box, self.strides, strict=True))]
        for axis in outer:
            offsets = [offset + position * steps[axis] for offset in offsets for position in range(shape[axis])]
        scratch = np.empty((count, span), np.uint8)
        self.blob.fill(list(zip(offsets, scratch, strict=True)))
        for axis, step in zip(outer, contiguous_strides(tuple(shape[axis] for axis in outer), span), strict=True):
            steps[axis] = step
        return np.ndarray(shape, self.stored_dtype, scratch, strides=steps).astype(self.dtype, copy=False)

    def _plan(self, shape: Shape, steps: Sequence[int]) -> tuple[list[int], int]:
        """Return the axes that need a read for each index, slowest first, and the bytes that one read spans."""
        outer = list(order_by_stride(steps))
        span = self.stored_dtype.itemsize
        while outer and steps[outer[-1]] - span <= self.blob.gap:
            axis = outer.pop()
            span += (shape[axis] - 1) * steps[axis]
        return outer, span
