"""Values as strict JSON, none of them changed. docs/routes.md has the spellings."""

import base64
import codecs
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .dtypes import Array, kind_of, string_bytes, widen
from .errors import TooLargeError
from .limits import LONG_STRING_BYTES, MAX_VIEW_TEXT_BYTES, MIB

_EXACT_INTEGERS = 2**53
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])


def wire_json(value: Any) -> str:
    """Return RFC 8259 text for dicts and lists of Python values, numpy scalars and arrays."""
    return json.dumps(to_wire(value), allow_nan=False, separators=(",", ":"))


def to_wire(value: Any) -> Any:
    """Return the same structure, of values that JSON and JavaScript both hold exactly."""
    if isinstance(value, np.ndarray | np.generic):
        return _array_to_wire(np.asanyarray(value))
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return value if abs(value) < _EXACT_INTEGERS else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, complex):
        return [to_wire(value.real), to_wire(value.imag)]
    if isinstance(value, bytes):
        return _string_to_wire(value, shorten=False)
    if isinstance(value, Mapping):
        return {key: to_wire(item) for key, item in value.items()}
    return [to_wire(item) for item in value]


def shortest_doubles(values: Array) -> Array:
    """Return float32 values as the doubles that print with float32's shortest digits and read back the same."""
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        # Rounding by arithmetic is ten times as quick as through text, and as right while the power of ten is exact.
        places = 5 - np.floor(np.log10(np.abs(exact)))
        ordinary = (places >= 0) & (places < len(_POWERS_OF_TEN) - 3)
        scale = _POWERS_OF_TEN[np.where(ordinary, places, 0).astype(np.intp)]
        short = exact.copy()
        for extra_digits in (3, 2, 1, 0):
            finer = scale * _POWERS_OF_TEN[extra_digits]
            rounded = np.rint(exact * finer) / finer
            np.copyto(short, rounded, where=ordinary & (rounded.astype(np.float32) == values))
        rest = ~ordinary & np.isfinite(exact) & (exact != 0)
        short[rest] = values[rest].astype("S16").astype(np.float64)
        # Readers round the digits to a double first, which on rare values lands on the neighbouring float32.
        return np.where(short.astype(np.float32) == values, short, exact)


def _array_to_wire(array: Array) -> Any:
    if not isinstance(array, np.ma.MaskedArray):
        return _cells(array.ravel()).reshape(array.shape).tolist()
    stored = ~np.ma.getmaskarray(array)
    cells = np.full(array.shape, None, object)
    cells[stored] = _cells(np.ma.getdata(array)[stored], alone=array.size == 1)
    return cells.tolist()


def _cells(values: Array, *, alone: bool = True) -> Array:
    """Spell a 1-D array, as another 1-D array whose `tolist` gives wire values."""
    kind = kind_of(values.dtype)
    values = widen(values)
    if kind == "string":
        return _string_cells(values.astype(object), shorten=len(values) > 1 or not alone)
    if kind == "time":
        # numpy cannot spell a date that has no unit.
        has_unit = np.datetime_data(values.dtype)[0] != "generic"
        return values.astype(str) if has_unit else np.where(np.isnat(values), "NaT", values.view(np.int64).astype(str))
    if kind == "complex":
        return _objects(
            [list(pair) for pair in zip(_cells(values.real).tolist(), _cells(values.imag).tolist(), strict=True)]
        )
    if kind == "float":
        return _float_cells(values)
    if values.itemsize == 8 and len(values) and max(int(values.max()), -int(values.min())) >= _EXACT_INTEGERS:
        return _objects(to_wire(values.tolist()))
    return values


def _float_cells(values: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        doubles = shortest_doubles(values) if values.itemsize == 4 else values.astype(np.float64)
    cells = doubles.astype(object)
    if values.itemsize > 8:
        too_precise = doubles != values
        cells[too_precise] = values[too_precise].astype(str)
    for spelling, places in (
        ("NaN", np.isnan(values)),
        ("Infinity", values == np.inf),
        ("-Infinity", values == -np.inf),
    ):
        cells[places] = spelling
    return cells


def _string_cells(values: Array, *, shorten: bool) -> Array:
    cells = []
    room = MAX_VIEW_TEXT_BYTES
    for value in values:
        data = string_bytes(value)
        room -= min(len(data), LONG_STRING_BYTES) if shorten else len(data)
        if room < 0:
            raise TooLargeError(
                f"the strings come to more than the limit of {MAX_VIEW_TEXT_BYTES // MIB} MiB: take a smaller slice"
            )
        cells.append(_string_to_wire(data, shorten=shorten))
    return _objects(cells)


def _string_to_wire(data: bytes, *, shorten: bool) -> Any:
    start = data[:LONG_STRING_BYTES] if shorten else data
    length = {"length": len(data)} if len(start) < len(data) else {}
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(start).decode(), **length}
    # The incremental decoder leaves out a character that the cut falls in.
    return {"text": codecs.getincrementaldecoder("utf-8")().decode(start), **length} if length else text


def _objects(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))
