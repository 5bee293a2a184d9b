"""JSON text as Python values, through the standard parser."""

import json
import json.decoder
import json.scanner
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.dtypes import Array
from ..core.errors import FormatError, TooLargeError
from ..core.limits import KIB, MAX_IN_MEMORY_BYTES, MAX_NEST_DEPTH, MAX_NEST_NODES, MAX_RANK, MIB
from .cells import EXACT_INTEGERS, concatenate, natural_array

PACKING_CHARACTERS = 4 * MIB
"""In a longer text, lists of numbers are packed as they are parsed: a Python float in a list takes 32 bytes."""
MAX_PACKED_NUMBERS = MAX_IN_MEMORY_BYTES // 8

_CHUNK_CHARACTERS = 256 * KIB
_SPACE = re.compile(r"\s*")
_NEGATIVE_ZERO = re.compile(r"-0[\s,\]]")
_NUMBERS = re.compile(r'[-+0-9.eE,\s"_NaInfityul]*')


class SyntaxFault(FormatError):  # noqa: N818
    """Text that breaks the grammar at a known place."""

    def __init__(self, cause: str, text: str, position: int) -> None:
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        super().__init__(f"line {line}, column {column}: {cause}")
        self.position = position


class Repeated:
    """Stands for the values of a key that one object has twice."""

    def __repr__(self) -> str:
        return "given twice"


def parse_json(text: str, *, pack: bool) -> Any:
    """Parse JSON, with Python's NaN and Infinity. JSON Lines give a list.

    With `pack`, long lists of numbers may come as 1-D arrays.
    """
    # MATLAB breaks base64 strings into lines, and writes -0.0 as -0.
    decoder = json.JSONDecoder(
        strict=False, object_pairs_hook=_object, parse_int=_integer if _NEGATIVE_ZERO.search(text) else None
    )
    if pack and len(text) > PACKING_CHARACTERS:
        decoder = _PackingDecoder(decoder)
    documents = []
    position = _after_space(text, 0)
    try:
        while True:
            value, end = decoder.raw_decode(text, position)
            documents.append(value)
            position = _after_space(text, end)
            if position == len(text):
                return documents if len(documents) > 1 else value
            if "\n" not in text[end:position] or not isinstance(value, dict | list | np.ndarray):
                raise json.JSONDecodeError("there is more text after the JSON value", text, position)
    except json.JSONDecodeError as error:
        raise SyntaxFault(f"not valid JSON: {_cause(error)}", text, error.pos) from None
    except RecursionError:
        raise too_deep() from None
    except TooLargeError:
        raise
    except ValueError as error:  # An integer of thousands of digits.
        raise TooLargeError(f"a number is too long: {error}") from None


def too_deep() -> TooLargeError:
    """Return the error for nesting past the limit."""
    return TooLargeError(f"the text is nested deeper than the limit of {MAX_NEST_DEPTH} levels")


def too_many_parts() -> TooLargeError:
    """Return the error for a nest with too many parts."""
    return TooLargeError(f"the text has more than the limit of {MAX_NEST_NODES} parts: save it as .npz")


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[max(0, error.pos - KIB) : error.pos], error.doc[error.pos : error.pos + 20]
    if not after or error.msg.startswith("Unterminated"):
        return "the text ends too early"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments: remove this one"
    if after.startswith(("]", "}")) and before.rstrip().endswith(","):
        return "remove the comma before this bracket"
    return f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')}, at {after!r}"


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _integer(digits: str) -> int | float:
    return -0.0 if digits == "-0" else int(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = {}
        for key, value in pairs:
            fields[key] = Repeated() if key in fields else value
    return fields


class _PackingDecoder(json.JSONDecoder):
    """Follows the structure in Python, counting its parts, and leaves lists of numbers to the fast decoder."""

    def __init__(self, fast: json.JSONDecoder) -> None:
        super().__init__(strict=False, object_pairs_hook=_object, parse_int=_integer)
        self._fast = fast
        self._parts = self._numbers = 0
        self._standard_array, self._standard_object = vars(self)["parse_array"], vars(self)["parse_object"]
        self.parse_array, self.parse_object = self._array, self._object
        self.scan_once = vars(json.scanner)["py_make_scanner"](self)

    def _count(self, parts: int, numbers: int = 0) -> None:
        self._parts += parts
        self._numbers += numbers
        if self._parts > MAX_NEST_NODES:
            raise too_many_parts()
        if self._numbers > MAX_PACKED_NUMBERS:
            raise TooLargeError(f"the text has more than the limit of {MAX_PACKED_NUMBERS} numbers: save it as .npy")

    def _counting(self, scan: Callable[[str, int], Any]) -> Callable[[str, int], Any]:
        def counted(text: str, position: int) -> Any:
            self._count(1)
            return scan(text, position)

        return counted

    def _object(self, place: tuple[str, int], strict: bool, scan: Any, *rest: Any) -> Any:
        return self._standard_object(place, strict, self._counting(scan), *rest)

    def _array(self, place: tuple[str, int], scan: Any) -> Any:
        text, start = place
        numbers = _NUMBERS.match(text, start)
        if numbers and text.startswith("]", numbers.end()) and text.count(",", start, numbers.end()) >= MAX_RANK:
            packed = self._pack(text, start, numbers.end())
            if packed is not None:
                return packed, numbers.end() + 1
        return self._standard_array(place, self._counting(scan))

    def _pack(self, text: str, start: int, end: int) -> Array | None:
        """Return the numbers between two brackets, or None to leave them, and any damage, to the standard parser."""
        self._count(0, text.count(",", start, end) + 1)
        pieces = []
        while start <= end:
            cut = text.find(",", start + _CHUNK_CHARACTERS, end)
            cut = end if cut < 0 else cut
            try:
                piece = natural_array(self._fast.decode(f"[{text[start:cut]}]"))
            except ValueError:
                return None
            if piece is None or not len(piece) or piece.dtype.kind not in "iuf":
                return None
            pieces.append(piece)
            start = cut + 1
        if len({piece.dtype for piece in pieces}) > 1:
            integers = (np.ma.getdata(piece) for piece in pieces if piece.dtype.kind != "f")
            if any(max(int(piece.max()), -int(piece.min())) > EXACT_INTEGERS for piece in integers):
                return None
        return concatenate(pieces)
