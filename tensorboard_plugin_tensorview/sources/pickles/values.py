"""What a parsed pickle is made of beside scalars, lists and tuples, and checked ways to look inside it."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...core.errors import FormatError

Expected = TypeVar("Expected")


@dataclass(frozen=True)
class Global:
    """A class, function or constant, known only by its dotted name."""

    name: str


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """An object that the pickle would make by calling `name`. Dicts and sets are calls too."""

    name: str
    args: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)
    pairs: list[tuple[Any, Any]] = field(default_factory=list)


def expect(value: Any, kind: type[Expected]) -> Expected:
    """Return a pickled value if it has the given type. Only then is it safe to hash, print or hand to numpy."""
    if not isinstance(value, kind):
        raise FormatError(f"the pickle has a {type(value).__name__} in place of a {kind.__name__}: it is damaged")
    return value


def fields_of(value: Any) -> dict[str, Any]:
    """Return the text keys of a pickled dict, or of the pair of dicts that an object with slots has as its state."""
    parts = value if isinstance(value, tuple) else (value,)
    return {key: item for part in parts if isinstance(part, Call) for key, item in part.pairs if isinstance(key, str)}


def integers(value: Any) -> tuple[int, ...]:
    """Return a pickled shape or strides."""
    if isinstance(value, Call) and value.name == "torch.Size":
        (value,) = value.args
    return tuple(expect(number, int) for number in value)
