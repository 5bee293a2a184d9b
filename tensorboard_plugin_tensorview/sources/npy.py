"""numpy's .npy files."""

import ast
import math
import re
from typing import IO, Any, NamedTuple

import numpy as np

from ..core.blobs import Blob
from ..core.deferred import DeferredTensor
from ..core.dtypes import Array, DType, dtype_named
from ..core.errors import FormatError, TooLargeError
from ..core.limits import KIB, MIB
from ..core.nests import Node
from ..core.selection import Shape
from ..core.strided import contiguous_strides
from ..core.tensor import ArrayTensor, checked_shape
from .base import FileSource
from .damage import Complain, parsing
from .pickles.describer import Describer
from .pickles.machine import unpickle
from .pickles.numpy_types import NUMPY_BUILDERS
from .pickles.torch_modules import module_or_object
from .pickles.torch_tensors import TORCH_BUILDERS
from .raw_arrays import raw_array

MAX_NPY_HEADER_BYTES = MIB

_MAGIC = b"\x93NUMPY"
# The width of the header's length, and its encoding, by major version.
_VERSIONS = {1: (2, "latin-1"), 2: (4, "latin-1"), 3: (4, "utf-8")}
_PYTHON_2_LONG = re.compile(r"(?<=\d)L(?=[,)])")
# np.save writes these codes of ml_dtypes' types, though np.load refuses them.
_NARROW_CODES = {"<f1": "float8_e5m2", "|f1": "float8_e5m2", "<c4": "complex32"}
_KEPT_PICKLE_BYTES = 64 * KIB


class NpySource(FileSource):
    """One array."""

    def load(self) -> Node:
        return read_npy(self.blob, self.blob.stream(4 * KIB), self.complain)


class _Header(NamedTuple):
    dtype: DType
    shape: Shape
    fortran: bool
    end: int


def read_npy(blob: Blob, start: IO[bytes], complain: Complain) -> Node:
    """Return the array in a blob, whose header is read from `start`. Only object arrays are read at once."""
    with parsing("the header"):
        dtype, shape, fortran, offset = _read_header(start)
    if dtype.hasobject:
        return _object_array(blob.part(offset, blob.size - offset), complain)
    end = offset + math.prod(shape) * dtype.itemsize
    blob.require(offset, end - offset, f"the data of shape {list(shape)}")
    if blob.size >= end + len(_MAGIC) and blob.read(end, len(_MAGIC)) == _MAGIC:
        complain(f"only its first array is shown, and another starts at byte {end}: save several with np.savez")
    return raw_array(blob, dtype, shape, offset, contiguous_strides(shape, dtype.itemsize, fortran=fortran))


def _read_header(stream: IO[bytes]) -> _Header:
    def take(count: int) -> bytes:
        data = stream.read(count)
        if len(data) < count:
            raise FormatError("the header ends early: the file is cut short, or still being written")
        return data

    if take(len(_MAGIC)) != _MAGIC:
        raise FormatError("it does not start like a .npy file: save it again with np.save")
    major, minor = take(2)
    if major not in _VERSIONS:
        raise FormatError(f"version {major}.{minor} of the .npy format is unknown: versions 1 to 3 can be read")
    width, encoding = _VERSIONS[major]
    length = int.from_bytes(take(width), "little")
    if length > MAX_NPY_HEADER_BYTES:
        raise TooLargeError(f"the header has {length} bytes: the limit is {MAX_NPY_HEADER_BYTES}")
    text = take(length).decode(encoding)
    try:
        fields = ast.literal_eval(text)
    except SyntaxError:
        fields = ast.literal_eval(_PYTHON_2_LONG.sub("", text))
    if not isinstance(fields["fortran_order"], bool):
        raise FormatError("the header's fortran_order is neither True nor False: save it again with np.save")
    dtype = np.lib.format.descr_to_dtype(_with_narrow_dtypes(fields["descr"]))
    return _Header(dtype, checked_shape(fields["shape"]), fields["fortran_order"], len(_MAGIC) + 2 + width + length)


def _with_narrow_dtypes(descr: Any) -> Any:
    """Replace the codes of ml_dtypes' types by the names that it has taught numpy."""
    if isinstance(descr, list):
        return [(name, _with_narrow_dtypes(field), *shape) for name, field, *shape in descr]
    if descr == ">V2":
        raise FormatError("big-endian bfloat16 cannot be read: save it after astype(np.float32)")
    return dtype_named(_NARROW_CODES[descr]).name if descr in _NARROW_CODES else descr


def _object_array(pickle: Blob, complain: Complain) -> Node:
    def describe(complain: Complain) -> Node:
        value, length = unpickle(pickle)
        return Describer(NUMPY_BUILDERS | TORCH_BUILDERS, length, complain, module_or_object).describe(value)

    def reload() -> Array:
        again = describe(lambda _: None)
        assert isinstance(again, ArrayTensor)  # A blob's bytes do not change.
        return again.array

    node = describe(complain)
    if isinstance(node, ArrayTensor) and pickle.size > _KEPT_PICKLE_BYTES:
        # The index of every file stays in memory, so many strings belong in the cache instead.
        return DeferredTensor(node.dtype, node.shape, reload).annotated(notes=node.details.notes)
    return node
