"""Pickled dtypes, made anew through numpy's checked constructor: its `__setstate__` trusts offsets and flags."""

import re
from typing import Any

import numpy as np

from ...core.dtypes import STRING, DType, dtype_named
from ...core.errors import FormatError
from .describer import Describer
from .values import Call, Global, expect, fields_of, integers

_CODE = re.compile(r"[biufcmMSUVO]\d{1,9}")
_FIELD_COST = 16


def pickled_dtype(describer: Describer, value: Any) -> DType:
    """Return the dtype that a call stands for. StringDType comes as object."""
    describer.spend(_FIELD_COST)
    call = expect(value, Call)
    if call.name == "numpy._core._internal._convert_to_stringdtype_kwargs":
        return STRING
    code = call.args[0]
    _, order, subarray, names, fields, itemsize, *rest = call.state
    if names is not None:
        described = fields_of(fields)
        names = [expect(name, str) for name in names]
        formats = [pickled_dtype(describer, described[name][0]) for name in names]
        offsets = integers(described[name][1] for name in names)
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": expect(itemsize, int)})
    if subarray is not None:
        return np.dtype((pickled_dtype(describer, subarray[0]), integers(subarray[1])))
    if isinstance(code, Global) and code.name.startswith("ml_dtypes.") and order != ">":
        return dtype_named(code.name.rpartition(".")[2])
    if not isinstance(code, str) or not _CODE.fullmatch(code):
        raise FormatError("an array has a dtype that is neither numpy's nor ml_dtypes'")
    if code.startswith("O"):
        return STRING
    if code[0] in "mM":
        unit, count = rest[-1][1][:2]
        unit = pickled_bytes(describer, unit).decode()
        code += "" if unit == "generic" else f"[{expect(count, int)}{unit}]"
    return np.dtype(f"{expect(order, str):.1}{code}")


def pickled_bytes(describer: Describer, value: Any) -> bytes:
    """Return raw data, which Python 2 wrote as a string."""
    data = getattr(describer.describe(value), "value", None)
    return data.encode("latin-1") if isinstance(data, str) else expect(data, bytes)
