"""Lists of Python values as arrays. A value that the dtype cannot hold is an error, never wrapped or cut."""

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from ..core.dtypes import STRING, Array, DType, dtype_name, dtype_named, kind_of
from ..core.errors import FormatError, TooLargeError
from ..core.limits import MAX_IN_MEMORY_BYTES, MAX_RANK, MIB
from ..core.selection import Shape
from ..core.tensor import checked_shape

Row: TypeAlias = list[Any] | Array
"""Cells, where None is one that is not stored. The JSON parser packs long rows of numbers into arrays."""

EXACT_INTEGERS = 2**53
JDATA_CONSTANTS = {"_NaN_": math.nan, "_Inf_": math.inf, "+_Inf_": math.inf, "-_Inf_": -math.inf}

_CONSTANTS = {**JDATA_CONSTANTS, "NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_DIGITS = re.compile(r"[-+]?[0-9]{1,30}")
_TYPE_CODE = re.compile(r"[<>|=]?([biufcUSV][0-9]{1,9}|[mM]8(\[\w+\])?)|T")
_ALIASES = {
    "half": "float16",
    "single": "float32",
    "double": "float64",
    "longdouble": np.dtype(np.longdouble).name,
    "clongdouble": np.dtype(np.clongdouble).name,
    "bool_": "bool",
    "object": "string",
}
_PARTS = {"complex32": "float16", "bcomplex32": "bfloat16"}


def dtype_spelled(text: str) -> DType:
    """Return the dtype for a name in any letter case, or for a type code such as `<U3`."""
    if _TYPE_CODE.fullmatch(text):
        try:
            return np.dtype(text)
        except (TypeError, ValueError):
            raise FormatError(f"{text!r} is not a dtype of numpy") from None
    name = text if "[" in text else text.lower()
    return dtype_named(_ALIASES.get(name, name))


def spell_dtype(dtype: DType) -> str:
    """Invert `dtype_spelled`, keeping the byte order and the width of strings."""
    if dtype.kind == "T":
        return "T"
    return dtype.str if not dtype.isnative or (kind_of(dtype) == "string" and dtype != STRING) else dtype.name


def part_dtype(dtype: DType) -> DType:
    """Return the dtype of each half of a complex number. Any other dtype is its own part."""
    if kind_of(dtype) != "complex":
        return dtype
    return dtype_named(_PARTS[dtype.name]) if dtype.name in _PARTS else np.finfo(dtype).dtype


def split_parts(values: Array) -> list[Array]:
    """Return the real and imaginary parts of 1-D complex values, bit for bit. Other values are one part."""
    if kind_of(values.dtype) != "complex":
        return [values]
    pairs = np.ascontiguousarray(np.ma.getdata(values)).view(part_dtype(values.dtype)).reshape(-1, 2)
    return [masked_where(np.ma.getmaskarray(values), part) for part in pairs.T]


def join_parts(parts: Sequence[Array] | Array, dtype: DType) -> Array:
    """Invert `split_parts`."""
    if len(parts) == 1:
        return parts[0]
    pairs = np.stack([np.ma.getdata(part) for part in parts], axis=-1)
    return masked_where(np.ma.getmaskarray(parts[0]) | np.ma.getmaskarray(parts[1]), pairs.view(dtype).ravel())


def masked_where(missing: Array, values: Array) -> Array:
    """Mark cells as not stored, if there are any."""
    return np.ma.MaskedArray(values, missing) if missing.any() else values


def concatenate(pieces: Sequence[Array]) -> Array:
    """Join 1-D arrays, keeping which cells are not stored."""
    joined: Array = (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)
    return joined


def is_row(value: object) -> bool:
    """Say whether a parsed value was a list in the text."""
    return isinstance(value, list | np.ndarray)


def shape_from(value: object, what: str) -> Shape:
    """Return the shape that a text states."""
    if not isinstance(value, list | tuple):
        raise FormatError(f"{what} is {value!r:.60}, and must be a list of lengths")
    shape = checked_shape(int(length) if type(length) is float and length.is_integer() else length for length in value)
    # numpy refuses these, although they take no memory.
    if 0 in shape and math.prod(filter(None, shape)) > EXACT_INTEGERS:
        raise FormatError(f"{what} {list(shape)} is too large for an empty array")
    return shape


def rows_of(value: Any) -> tuple[Shape, list[Row]]:
    """Return the shape of a scalar or of rectangular lists, and the innermost lists."""
    if not is_row(value):
        return (), [[value]]
    shape, rows = [len(value)], [value]
    while shape[-1] and is_row(rows[0][0]):
        if len(shape) == MAX_RANK:
            raise FormatError(f"the lists have more than {MAX_RANK} axes, which is the limit")
        rows = [inner for row in rows for inner in row]
        shape.append(len(rows[0]))
        for row in rows:
            if not is_row(row) or len(row) != shape[-1]:
                found = f"another has {len(row)}" if is_row(row) else f"another is {row!r:.40}"
                raise FormatError(f"the rows differ in length: the first has {shape[-1]} values and {found}")
    return tuple(shape), rows


def to_array(value: Any, dtype: DType) -> Array:
    """Return a scalar or rectangular lists as an array of this dtype."""
    shape, rows = rows_of(value)
    if math.prod(shape) * dtype.itemsize > MAX_IN_MEMORY_BYTES:
        raise TooLargeError(f"the array takes more than the limit of {MAX_IN_MEMORY_BYTES // MIB} MiB: save it as .npy")
    if not any(isinstance(row, np.ndarray) for row in rows):
        rows = [[cell for row in rows for cell in row]]
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    pieces = [_typed(row, native) for row in rows]
    return (pieces[0] if len(pieces) == 1 else concatenate(pieces)).astype(dtype, copy=False).reshape(shape)


def natural_array(value: Any) -> Array | None:
    """Return lists with no stated dtype as an array, or None if no one dtype holds them exactly."""
    try:
        rows = rows_of(value)[1]
    except FormatError:
        return None
    for dtype in _candidates(rows):
        try:
            return to_array(value, np.dtype(dtype))
        except FormatError:
            continue
    return None


def _candidates(rows: list[Row]) -> list[type]:
    types: set[type] = set()
    for row in rows:
        types.update(map(type, row) if isinstance(row, list) else [float if row.dtype.kind == "f" else int])
    types.discard(type(None))
    if types == {bool}:
        return [np.bool_]
    if types == {int}:
        return [np.int64, np.uint64]
    if types <= {str, bytes}:
        constants = all(cell in JDATA_CONSTANTS for row in rows for cell in row if cell is not None)
        return [np.float64 if constants else object]
    if types <= {int, float, complex, str} and (int not in types or all(map(_integers_are_exact, rows))):
        return [np.complex128 if complex in types else np.float64]
    return []


def _integers_are_exact(row: Row) -> bool:
    if isinstance(row, list):
        return all(abs(cell) <= EXACT_INTEGERS for cell in row if type(cell) is int)
    return row.dtype.kind == "f" or not np.ma.getdata((row > EXACT_INTEGERS) | (row < -EXACT_INTEGERS)).any()


def _typed(row: Row, dtype: DType) -> Array:
    kind = kind_of(dtype)
    if isinstance(row, np.ndarray):
        if kind not in ("bool", "int", "float"):
            return _typed(row.tolist(), dtype)
        values = _cast(np.ma.getdata(row), dtype)
        return np.ma.MaskedArray(values, row.mask) if isinstance(row, np.ma.MaskedArray) else values
    types = set(map(type, row))
    if type(None) in types:
        missing = np.array([cell is None for cell in row])
        values = np.zeros(len(row), dtype)
        values[~missing] = _typed([cell for cell in row if cell is not None], dtype)
        return np.ma.MaskedArray(values, missing)
    if kind in ("string", "time"):
        return _objects_as(row, types, dtype)
    if kind == "complex":
        pairs = [(cell.real, cell.imag) if type(cell) is complex else (cell, 0) for cell in row]
        return join_parts([_typed([pair[half] for pair in pairs], part_dtype(dtype)) for half in (0, 1)], dtype)
    if kind == "float":
        numbers = row if types <= {int, float} else [_float(cell, dtype) for cell in row]
        try:
            return _cast(np.array(numbers, np.result_type(np.float64, dtype) if dtype.itemsize > 8 else float), dtype)
        except OverflowError:
            raise FormatError(f"an integer is out of range for {dtype.name}") from None
    numbers = row if types <= {int, bool} else [_integer(cell, dtype) for cell in row]
    _require_range(min(numbers, default=0), max(numbers, default=0), dtype)
    return np.array(numbers, np.uint64 if dtype.kind == "u" else np.int64).astype(dtype)


def _cast(numbers: Array, dtype: DType) -> Array:
    """Return integers or doubles in a real dtype. Floats round to the nearest; nothing else changes."""
    if numbers.dtype == dtype or not numbers.size:
        return numbers.astype(dtype, copy=False)
    with np.errstate(all="ignore"):
        if kind_of(dtype) != "float":
            if numbers.dtype.kind == "f":
                for cell in numbers[(numbers != np.rint(numbers)) | (np.abs(numbers) >= EXACT_INTEGERS)][:1].tolist():
                    _integer(cell, dtype)
            _require_range(int(numbers.min()), int(numbers.max()), dtype)
            return numbers.astype(dtype)
        values = numbers.astype(dtype)
        limits = ml_dtypes.finfo(dtype)
        # The narrowest floats have no infinity: they give NaN or their largest value instead.
        overflows = ~np.isfinite(values) | (np.abs(numbers) > float(limits.max) * (1 + float(limits.eps)))
        kept = np.where(np.isnan(numbers), np.isnan(values), np.isinf(values))
        lost = np.where(np.isfinite(numbers), overflows, ~kept)
    if lost.any():
        raise FormatError(f"{numbers[lost][0]} is out of range for {dtype.name}, whose largest value is {limits.max}")
    return values


def _require_range(least: int, most: int, dtype: DType) -> None:
    low, high = (0, 1) if dtype.kind == "b" else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    if least < low or most > high:
        found = least if least < low else most
        shown = found if found.bit_length() < 256 else "an integer"
        raise FormatError(f"{shown} is out of range for {dtype.name}, which holds {low} to {high}")


def _integer(cell: object, dtype: DType) -> int:
    if isinstance(cell, float) and cell.is_integer():
        if abs(cell) >= EXACT_INTEGERS:
            raise FormatError(f"{cell} may have been rounded: write all the digits of a large {dtype.name}")
        return int(cell)
    if isinstance(cell, int) or (isinstance(cell, str) and _DIGITS.fullmatch(cell)):
        return int(cell)
    raise FormatError(f"{cell!r:.60} is not a whole number, so it cannot be {dtype.name}")


def _float(cell: object, dtype: DType) -> Any:
    if isinstance(cell, int | float):
        return cell
    if isinstance(cell, str) and cell in _CONSTANTS:
        return _CONSTANTS[cell]
    if isinstance(cell, str) and dtype.itemsize > 8:
        try:
            return dtype.type(cell)
        except ValueError:
            pass
    raise FormatError(f"{cell!r:.60} is not a real number, so it cannot be {dtype.name}")


def _objects_as(row: list[Any], types: set[type], dtype: DType) -> Array:
    is_time = kind_of(dtype) == "time"
    allowed = {str, int} if is_time else {str, bytes}
    if not types <= allowed:
        odd = next(cell for cell in row if type(cell) not in allowed)
        raise FormatError(f"{odd!r:.60} cannot be a value of {dtype_name(dtype)}")
    try:
        values = np.array(row, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise FormatError(f"the values are not {spell_dtype(dtype)}: {error}") from None
    if not is_time and values.tolist() != row:
        raise FormatError(f"the strings do not fit {spell_dtype(dtype)}")
    return values
