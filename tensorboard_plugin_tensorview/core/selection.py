"""numpy's basic indexing: parsed from text, never evaluated, and resolved against a shape."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import SupportsIndex, TypeAlias

from .dtypes import Array
from .errors import BadRequestError, TooLargeError
from .limits import MAX_RANK, MAX_SLICING_LENGTH

Item: TypeAlias = int | slice | EllipsisType | None
Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[range, ...]
"""One ascending range for each axis of a tensor."""

_INTEGER = re.compile(r"[+-]?\s*\d+(_\d+)*", re.ASCII)
_NEW_AXIS = ("none", "newaxis", "np.newaxis")
# What editors and keyboards put in place of a typed minus or three dots.
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{HORIZONTAL ELLIPSIS}": "...", "\ufeff": ""})


def parse_slicing(text: str | None) -> tuple[Item, ...]:
    """Turn `"[0, 2:8, ...]"`, with or without its brackets, into the key that Python would pass to numpy."""
    if text is None:
        return ()
    if not isinstance(text, str):
        raise BadRequestError(f'a slicing is text such as "[0, 2:8]", not {type(text).__name__}')
    if len(text) > MAX_SLICING_LENGTH:
        raise BadRequestError(f"the slicing has {len(text)} characters: the limit is {MAX_SLICING_LENGTH}")
    inner = text.translate(_TYPOGRAPHY).strip()
    for opening, closing in ("[]", "()"):
        if inner.startswith(opening) and inner.endswith(closing):
            inner = inner[1:-1].strip()
    if not inner:
        return ()
    if "[" in inner or "]" in inner:
        raise BadRequestError(
            f"the brackets in {text!r} are unbalanced or nested: use one pair or none, as in [0, 2:8]. "
            "Lists of indices are not supported"
        )
    return tuple(_parse_item(part.strip()) for part in inner.removesuffix(",").split(","))


def _parse_item(text: str) -> Item:
    if not text:
        raise BadRequestError("the slicing has nothing before one of its commas: use : for a whole axis")
    if text.lower() in ("...", "ellipsis"):
        return ...
    if text.lower() in _NEW_AXIS:
        return None
    bounds = [bound.strip() for bound in text.split(":")]
    if len(bounds) == 1:
        return _parse_integer(text)
    if len(bounds) > 3:
        raise BadRequestError(f"{text!r} has too many colons: a range is start:stop or start:stop:step")
    return slice(*(None if bound.lower() in ("", "none") else _parse_integer(bound) for bound in bounds))


def _parse_integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise BadRequestError(f"{text!r} is not an index: use a whole number, start:stop:step, ... or None")
    return int("".join(text.split()))


def _checked_item(item: object) -> Item:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        if item.step == 0:
            raise BadRequestError("the step of a range cannot be zero: use 1 for every entry, or -1 to reverse")
        return item
    if isinstance(item, SupportsIndex) and not isinstance(item, bool) and not getattr(item, "ndim", 0):
        return operator.index(item)
    raise BadRequestError(f"a {type(item).__name__} is not an index: use integers, slices, ... and None")


def _resolve_item(item: int | slice, axis: int, length: int, name: str | None, clamp: bool) -> int | range:
    if isinstance(item, slice):
        picked = range(length)[item]
        if clamp and not picked:
            return range(length)
        return picked if len(picked) > 1 else range(picked[0], picked[0] + 1) if picked else range(0)
    if -length <= item < length:
        return item % length
    if clamp:
        return range(0) if not length else length - 1 if item > 0 else 0
    named = f' ("{name}")' if name else ""
    advice = f"use 0 to {length - 1}" if length else "use :"
    entries = "1 entry" if length == 1 else f"{length} entries"
    raise BadRequestError(f"index {item} is out of range for axis {axis}{named}, which has {entries}: {advice}")


def as_slice(picked: range) -> slice:
    """Return the slice that picks the same indices."""
    return slice(picked.start, picked.stop if picked.stop >= 0 else None, picked.step)


def box_shape(box: Box) -> Shape:
    """Return the shape of the values in a box."""
    return tuple(map(len, box))


def whole_box(shape: Shape) -> Box:
    """Return the box that covers a tensor."""
    return tuple(map(range, shape))


@dataclass(frozen=True)
class Selection:
    """A slicing that fits one shape. `entries` has an index or a range for each axis, and None for a new axis."""

    entries: tuple[int | range | None, ...]

    @classmethod
    def resolve(
        cls, key: object, shape: Shape, names: Sequence[str | None] = (), *, clamp: bool = False
    ) -> "Selection":
        """Resolve a Python index as numpy would. With `clamp`, fit what is out of range instead of refusing it."""
        items = [_checked_item(item) for item in (key if isinstance(key, tuple) else (key,))]
        if items.count(...) > 1:
            raise BadRequestError("the slicing has more than one ...: keep one, and use : for the other axes")
        given = sum(isinstance(item, int | slice) for item in items)
        if given > len(shape) and not clamp:
            raise BadRequestError(f"too many indices: got {given}, and the shape {list(shape)} takes {len(shape)}")
        if items.count(None) > MAX_RANK:
            raise BadRequestError(f"the slicing adds too many axes: the limit is {MAX_RANK}")
        rest = items.index(...) if ... in items else len(items)
        items[rest : rest + 1] = [slice(None)] * (len(shape) - given)
        entries: list[int | range | None] = []
        axis = 0
        for item in items:
            if not isinstance(item, int | slice):
                entries.append(None)
            elif axis < len(shape):
                entries.append(_resolve_item(item, axis, shape[axis], names[axis] if names else None, clamp))
                axis += 1
        return cls(tuple(entries))

    @property
    def picks(self) -> tuple[int | range, ...]:
        """The index or range on each axis of the tensor."""
        return tuple(entry for entry in self.entries if entry is not None)

    @property
    def ranges(self) -> tuple[range, ...]:
        """The indices on each axis of the tensor, in the order asked for, which may descend."""
        return tuple(range(pick, pick + 1) if isinstance(pick, int) else pick for pick in self.picks)

    @property
    def box(self) -> Box:
        """The same cells, with every axis ascending."""
        return tuple(picked if picked.step > 0 else picked[::-1] for picked in self.ranges)

    @property
    def shape(self) -> Shape:
        """The shape that numpy would give the result."""
        return tuple(1 if entry is None else len(entry) for entry in self.entries if not isinstance(entry, int))

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    def arrange(self, values: Array) -> Array:
        """Turn the values of `box` into the result: reverse, drop and add axes."""
        directions = tuple(slice(None, None, 1 if picked.step > 0 else -1) for picked in self.ranges)
        return (values[directions] if directions else values).reshape(self.shape)

    def require_at_most(self, limit: int) -> None:
        """Refuse more cells than a limit, and suggest a corner that fits."""
        shape = self.shape
        # An empty slice still has a list for each row that comes before its empty axis.
        cells = math.prod(shape[: shape.index(0)] if 0 in shape else shape)
        if cells <= limit:
            return
        ranges = [index for index, entry in enumerate(self.entries) if isinstance(entry, range) and len(entry) > 1]
        corner = tuple(
            entry[: 64 if index in ranges[-2:] else 1] if isinstance(entry, range) else entry
            for index, entry in enumerate(self.entries)
        )
        raise TooLargeError(
            f"the slice has {cells:,} cells, and the limit is {limit:,}: "
            f"take a smaller slice, such as {Selection(corner)}"
        )

    def __str__(self) -> str:
        return f"[{', '.join(map(_entry_text, self.entries))}]"


def _entry_text(entry: int | range | None) -> str:
    if not isinstance(entry, range):
        return str(entry)
    stop = entry[-1] + (1 if entry.step > 0 else -1) if entry else 0
    return f"{entry.start}:{stop if stop >= 0 else ''}" + (f":{entry.step}" if entry.step != 1 else "")
