"""Text and bytes in JSON that every parser accepts."""

import base64
import re
from typing import Any

from ..core.errors import BadRequestError, FormatError
from .cells import JDATA_CONSTANTS

BYTES_KEY = "_ByteStream_"
TEXT_CLASS = "__str__"

_SURROGATE = re.compile("[\ud800-\udfff]")


def has_surrogates(text: str) -> bool:
    """Say whether a string holds what UTF-8 cannot, which Rust's parser refuses."""
    return not text.isascii() and bool(_SURROGATE.search(text))


def string_to_json(value: object) -> Any:
    """Return `str` or `bytes` as a JSON value that no reader takes for anything else."""
    if isinstance(value, bytes):
        return {BYTES_KEY: base64.b64encode(value).decode()}
    if not isinstance(value, str):
        raise BadRequestError(f"an object array holds a {type(value).__name__}, not a string: turn it into a list")
    if value in JDATA_CONSTANTS or has_surrogates(value):
        return {"class_name": TEXT_CLASS, "base64": base64.b64encode(value.encode("utf-8", "surrogatepass")).decode()}
    return value


def is_wrapped_string(value: dict[str, Any]) -> bool:
    """Say whether a JSON object is one that `string_to_json` writes."""
    return value.keys() == {BYTES_KEY} or value.get("class_name") == TEXT_CLASS


def string_from_json(value: Any) -> Any:
    """Invert `string_to_json`. Any other value comes back as it is."""
    if not isinstance(value, dict) or not is_wrapped_string(value):
        return value
    if BYTES_KEY in value:
        return from_base64(value[BYTES_KEY], BYTES_KEY)
    try:
        return from_base64(value.get("base64"), TEXT_CLASS).decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise FormatError(f"{TEXT_CLASS} does not hold UTF-8") from None


def from_base64(text: object, what: str) -> bytes:
    """Decode base64, which MATLAB breaks into lines and pads too much."""
    if not isinstance(text, str):
        raise FormatError(f"{what} must be a base64 string")
    digits = "".join(text.split()).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise FormatError(f"{what} is not base64: {error}") from None
