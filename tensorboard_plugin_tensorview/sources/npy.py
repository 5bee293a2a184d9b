"""numpy's .npy files."""

import ast
import re
from typing import Any

import ml_dtypes
import numpy as np

from ..core.blobs import Blob
from ..core.dtypes import DType
from ..core.errors import FormatError, TooLargeError
from ..core.limits import MIB
from ..core.nests import Branch, Node
from ..core.selection import Shape
from ..core.strided import StridedTensor, contiguous_strides
from ..core.tensor import checked_shape
from .base import FileSource

MAX_NPY_HEADER_BYTES = MIB

MAGIC = b"\x93NUMPY"
_PYTHON_2_LONG = re.compile(r"(?<=\d)L(?=\s*[,)])")


class NpySource(FileSource):
    """One array."""

    def load(self) -> Node:
        return read_npy(self.blob)


def read_npy(blob: Blob) -> Node:
    """Return the array in a blob, without reading its values."""
    start = blob.read(0, min(blob.size, 12))
    if not start.startswith(MAGIC) or len(start) < 12:
        raise FormatError("it does not start like a .npy file: save it again with np.save")
    width = 2 if start[6] == 1 else 4
    length = int.from_bytes(start[8 : 8 + width], "little")
    if length > MAX_NPY_HEADER_BYTES:
        raise TooLargeError(f"the header has {length} bytes: the limit is {MAX_NPY_HEADER_BYTES}")
    text = blob.read(8 + width, length, "the header").decode("utf-8" if start[6] == 3 else "latin-1")
    header: Any = ast.literal_eval(_PYTHON_2_LONG.sub("", text))
    dtype, shape = np.lib.format.descr_to_dtype(header["descr"]), checked_shape(header["shape"])
    strides = contiguous_strides(shape, dtype.itemsize, fortran=header["fortran_order"])
    return _node(blob, dtype, shape, 8 + width + length, strides)


def _node(blob: Blob, dtype: DType, shape: Shape, offset: int, strides: Shape) -> Node:
    if dtype.fields:
        fields = {name: _node(blob, field[0], shape, offset + field[1], strides) for name, field in dtype.fields.items()}
        return Branch.of("structured array", fields)
    if dtype.subdtype:
        base, inner = dtype.subdtype
        return _node(blob, base, shape + inner, offset, strides + contiguous_strides(inner, base.itemsize))
    if dtype == np.dtype("V2"):
        tensor = StridedTensor(blob, ml_dtypes.bfloat16, shape, offset=offset, strides=strides)
        return tensor.annotated(notes=("The file says V2, which is what np.save writes for bfloat16.",))
    return StridedTensor(blob, dtype, shape, offset=offset, strides=strides)
