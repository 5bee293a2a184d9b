"""Python's own scalars and sequences as JSON, with their exact types and bits: the keys of a recorded nest."""

import base64
import struct
from typing import Any


def to_literal(value: Any) -> Any:
    """Return the JSON form of None, a number, a string, or lists and tuples of those. Raises TypeError for others."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) < 2**53 else {"int": hex(value)}
    if isinstance(value, float):
        return {"float": struct.pack(">d", value).hex()}
    if isinstance(value, complex):
        return {"complex": struct.pack(">2d", value.real, value.imag).hex()}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, list):
        return [to_literal(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [to_literal(item) for item in value]}
    raise TypeError(f"a {type(value).__name__} is no literal")


def from_literal(literal: Any) -> Any:
    """Invert `to_literal`."""
    match literal:
        case list():
            return [from_literal(item) for item in literal]
        case {"tuple": items}:
            return tuple([from_literal(item) for item in items])
        case {"int": digits}:
            return int(digits, 16)
        case {"float": digits}:
            return struct.unpack(">d", bytes.fromhex(digits))[0]
        case {"complex": digits}:
            return complex(*struct.unpack(">2d", bytes.fromhex(digits)))
        case {"bytes": text}:
            return base64.b64decode(text)
        case dict():
            raise ValueError(f"{literal!r:.80} is no literal")
    return literal
