"""The form in which Rust programs serialize tch tensors, in and out."""

import json
import math
import re
from collections.abc import Set
from typing import Any

import numpy as np

from ..core.dtypes import Array, DType, dtype_name, dtype_named, kind_of, widen
from ..core.errors import BadRequestError, FormatError
from ..core.tensor import ArrayTensor, Tensor
from ..core.wire import to_wire
from .cells import join_parts, part_dtype, rows_of, shape_from, split_parts, to_array

_KINDS = {
    "uint8": "uint8",
    "int8": "int8",
    "int16": "int16",
    "int": "int32",
    "int64": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "bool": "bool",
    "complex_half": "complex32",
    "complex_float": "complex64",
    "complex_double": "complex128",
}
_KEYS = {"requires_grad", "device", "shape", "data", "kind"}
_DEVICE = re.compile(r"cpu|mps|vulkan|cuda\(([0-9]{1,9})\)")
_EXACT_HALF_INTEGERS = 2048
_NULL_NOTE = "The text has null for some values, which is how Rust writes NaN and infinities. They show as not stored."


def has_tch_keys(keys: Set[Any]) -> bool:
    """Say whether an object with these keys could be taken for a tensor."""
    return {"shape", "data"} <= keys <= _KEYS and ("device" in keys or "requires_grad" in keys)


def is_tch(fields: dict[str, Any]) -> bool:
    """Say whether a JSON object is a tensor."""
    return has_tch_keys(fields.keys()) and ("kind" in fields or isinstance(fields["data"], dict))


def read_tch(fields: dict[str, Any]) -> Tensor:
    """Return a tensor whose `data` is `{kind: values}`, or is raw bytes beside a `kind`."""
    shape = shape_from(fields["shape"], "the shape")
    data = fields["data"]
    if not isinstance(data, dict):
        values = _from_bytes(data, _dtype(fields["kind"]))
    elif len(data) == 1:
        ((kind, numbers),) = data.items()
        values = _from_numbers(numbers, _dtype(kind))
    else:
        raise FormatError(f'"data" must have one kind, as in {{"float": [1.5]}}, and it has {len(data)}')
    if values.size != math.prod(shape):
        raise FormatError(f"the shape {list(shape)} needs {math.prod(shape)} values, but the data has {values.size}")
    requires_grad = fields.get("requires_grad", False)
    if not isinstance(requires_grad, bool):
        raise FormatError(f"requires_grad is {requires_grad!r:.40}, and must be true or false")
    name = str(fields.get("device", "cpu"))
    device = _DEVICE.fullmatch(name.lower())
    if not device:
        raise FormatError(f"the device {name!r:.40} is unknown: use cpu, cuda(N), mps or vulkan")
    return ArrayTensor(values.reshape(shape)).annotated(
        attributes={"device": f"cuda:{device[1]}" if device[1] else device[0], "requires_grad": requires_grad},
        notes=(_NULL_NOTE,) if np.ma.is_masked(values) else (),
    )


def _dtype(kind: object) -> DType:
    if str(kind).lower() not in _KINDS:
        raise FormatError(f"the kind {kind!r:.40} is unknown: use one of {', '.join(_KINDS)}")
    name = _KINDS[str(kind).lower()]
    try:
        return dtype_named(name)
    except FormatError:
        return np.dtype(np.complex64)  # Older ml_dtypes have no complex32, and this holds the same values.


def _from_bytes(data: Any, dtype: DType) -> Array:
    raw = to_array(data, np.dtype(np.bool_ if dtype.kind == "b" else np.uint8)).ravel()
    if np.ma.is_masked(raw) or len(raw) % dtype.itemsize:
        raise FormatError(f"the data is not the bytes of whole {dtype.name} values")
    return raw.view(dtype)


def _from_numbers(numbers: Any, dtype: DType) -> Array:
    part = part_dtype(dtype)
    shape, rows = rows_of(numbers)
    if part == np.float16 and all(isinstance(cell, int | np.integer) for row in rows for cell in row):
        largest = max((cell for row in rows for cell in row), default=0)
        if _EXACT_HALF_INTEGERS < largest < 1 << 16:
            raise FormatError(
                f"{largest} could be a value or the bits of one, which Rust's half crate writes: "
                f"write values with a point, as in {largest}.0"
            )
    values = to_array(numbers, part).ravel()
    if kind_of(dtype) != "complex":
        return values
    if len(values) % 2 or shape[1:] not in ((), (2,)):
        raise FormatError("complex values must be pairs of a real and an imaginary part")
    return join_parts([values[0::2], values[1::2]], dtype)


def tch_text(tensor: Tensor) -> str:
    """Return a tensor as JSON that serde reads into the kind's own type, or refuse what that cannot hold."""
    kind = next((kind for kind, name in _KINDS.items() if name == tensor.dtype.name), None)
    if kind is None:
        raise BadRequestError(f"tch has no kind for {dtype_name(tensor.dtype)}: convert it, or use the jdata form")
    values = tensor.read().ravel() if tensor.layout == "dense" else None
    if values is None or np.ma.is_masked(values):
        raise BadRequestError("the tch form has no way to say that a cell is not stored: use the jdata form")
    parts = split_parts(np.ma.getdata(values))
    if not all(np.isfinite(widen(part)).all() for part in parts):
        raise BadRequestError("Rust's JSON has no NaN or infinity: use the jdata form")
    rows = [to_wire(part) if kind_of(part.dtype) == "float" else part.tolist() for part in parts]
    attributes = tensor.details.attributes
    name, _, number = str(attributes.get("device", "cpu")).partition(":")
    device = f"cuda({number or 0})" if name == "cuda" else name
    return json.dumps(
        {
            "requires_grad": bool(attributes.get("requires_grad", False)),
            "device": device if _DEVICE.fullmatch(device) else "cpu",
            "shape": tensor.shape,
            "data": {kind: rows[0] if len(rows) == 1 else list(zip(*rows, strict=True))},
        }
    )
