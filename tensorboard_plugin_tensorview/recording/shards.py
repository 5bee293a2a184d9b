"""Where a shard lies in its whole tensor, and the whole read from its shards."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..core.dtypes import Array
from ..core.errors import FormatError
from ..core.selection import Box, Shape, box_shape
from ..core.tensor import Tensor, checked_shape
from .leaves import with_facts

Place: TypeAlias = tuple[Sequence[range], ...]
"""For each axis, the runs of the whole tensor's indices that a shard holds, one after another."""


def place_shape(place: Place) -> Shape:
    """Return the shape of the shard that fills a place."""
    return tuple(sum(map(len, runs)) for runs in place)


class Term(NamedTuple):
    """Says that a rank holds only one of `total` terms, which `operation` has yet to combine."""

    operation: str
    number: int
    total: int


@dataclass(frozen=True)
class Shard:
    """What part of a whole tensor of `shape` one rank holds. It travels as the attribute "shard"."""

    shape: Shape
    place: Place
    term: Term | None = None

    def mark(self, local: Tensor) -> Tensor:
        """Return the rank's tensor, saying what it is a part of."""
        runs = [[[run.start, run.stop] for run in axis] for axis in self.place]
        record: dict[str, Any] = {"shape": list(self.shape), "runs": runs}
        if self.term:
            record["term"] = self.term._asdict()
        return with_facts(local, *self.notes(), shard=record)

    def notes(self) -> list[str]:
        """Return what a viewer of the rank's tensor must know."""
        notes = []
        if self.term:
            notes.append(
                f"Not the tensor's values: this rank holds one of {self.term.total} terms "
                f"that are yet to be combined ({self.term.operation})."
            )
        if place_shape(self.place) != self.shape:
            where = ", ".join(" and ".join(f"{run.start}:{run.stop}" for run in axis) or "0:0" for axis in self.place)
            notes.append(f"This rank's shard: [{where}] of a tensor of shape {list(self.shape)}.")
        return notes

    @classmethod
    def of(cls, local: Tensor) -> "Shard | None":
        """Invert `mark`."""
        record = local.details.attributes.get("shard")
        if record is None:
            return None
        try:
            shape = checked_shape(record["shape"])
            place = tuple(
                [range(length)[start:stop] for start, stop in axis]
                for length, axis in zip(shape, record["runs"], strict=True)
            )
            term = record.get("term")
            term = term and Term(str(term["operation"]), int(term["number"]), int(term["total"]))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise FormatError(f"the place of a shard is damaged: {error!r}") from error
        if place_shape(place) != local.shape:
            raise FormatError(f"a shard of shape {list(local.shape)} does not fit its place in the whole tensor")
        return cls(shape, place, term)


class AssembledTensor(Tensor):
    """A tensor read from pieces, whose places are equal or apart. Cells that no piece holds are not stored.

    Of the pieces in one place, the first is used.
    """

    def __init__(self, dtype: DTypeLike, shape: Iterable[int], pieces: Iterable[tuple[Place, Tensor]]) -> None:
        super().__init__(dtype, shape)
        self._pieces: dict[Place, Tensor] = {}
        for place, piece in pieces:
            self._pieces.setdefault(tuple(map(tuple, place)), piece)
        self.is_complete = sum(math.prod(place_shape(place)) for place in self._pieces) == self.size

    def read_box(self, box: Box) -> Array:
        values = np.zeros(box_shape(box), self.dtype)
        missing = np.ones(values.shape, bool)
        for place, piece in self._pieces.items():
            for target, source in _overlaps(box, place):
                part = piece.read_box(source)
                values[target] = np.ma.getdata(part)
                missing[target] = np.ma.getmask(part)
        return values if self.is_complete and not missing.any() else np.ma.MaskedArray(values, missing)


def _overlaps(box: Box, place: Place) -> Iterator[tuple[tuple[slice, ...], Box]]:
    """Yield each block that a box shares with a place: where it is in the box's values, and where in the shard."""
    if not box:
        yield (), ()
        return
    picked, start = box[0], 0
    for run in place[0]:
        first, end = (max(0, -((picked.start - bound) // picked.step)) for bound in (run.start, run.stop))
        if inside := picked[first:end]:
            shift = start - run.start
            local = range(inside[0] + shift, inside[-1] + shift + 1, inside.step)
            for target, source in _overlaps(box[1:], place[1:]):
                yield (slice(first, end), *target), (local, *source)
        start += len(run)
