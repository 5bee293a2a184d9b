"""Names and kinds of numpy's and ml_dtypes' element types."""

from functools import cache
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import FormatError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Kind: TypeAlias = Literal["bool", "int", "float", "complex", "string", "time"]

STRING: DType = np.dtype(object)

_ML_DTYPES: dict[str, DType] = {
    name: np.dtype(member)
    for name, member in vars(ml_dtypes).items()
    if isinstance(member, type) and issubclass(member, np.generic)
}
_NUMPY_DTYPES: dict[str, DType] = {
    np.dtype(code).name: np.dtype(code) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
}
_NUMPY_KINDS: dict[str, Kind] = {
    "b": "bool",
    "i": "int",
    "u": "int",
    "f": "float",
    "c": "complex",
    "m": "time",
    "M": "time",
}


@cache
def kind_of(dtype: DType) -> Kind:
    """Return the family of a dtype. `dtype.kind` will not do: it calls most of ml_dtypes' types void."""
    if dtype.name in _ML_DTYPES:
        return "complex" if "complex" in dtype.name else "float" if "float" in dtype.name else "int"
    return _NUMPY_KINDS.get(dtype.kind, "string")


def logical(stored: DTypeLike) -> DType:
    """Return the dtype in which stored values are handed out: native byte order, and object for any string."""
    dtype = np.dtype(stored)
    if kind_of(dtype) == "string":
        return STRING
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def dtype_name(dtype: DType) -> str:
    """Return the name that users see."""
    return "string" if kind_of(dtype) == "string" else dtype.name


def dtype_named(name: str) -> DType:
    """Invert `dtype_name`."""
    known = {"string": STRING, **_NUMPY_DTYPES, **_ML_DTYPES}
    if name in known:
        return known[name]
    if name.startswith(("datetime64", "timedelta64")):
        try:
            return np.dtype(name)
        except TypeError:
            pass
    raise FormatError(f"{name!r} is not a dtype of numpy or of ml_dtypes {ml_dtypes.__version__}")


def widen(values: Array) -> Array:
    """Return the same numbers in a type that numpy computes with natively: float32, complex64 or int8."""
    if values.dtype.name not in _ML_DTYPES and values.dtype != np.float16:
        return values
    with np.errstate(invalid="ignore"):
        return values.astype({"float": np.float32, "complex": np.complex64, "int": np.int8}[kind_of(values.dtype)])


def string_bytes(value: object) -> bytes:
    """Return the bytes of one cell of a string tensor. Any other object in such a cell counts as its text."""
    return bytes(value) if isinstance(value, bytes | bytearray) else str(value).encode("utf-8", "surrogatepass")
