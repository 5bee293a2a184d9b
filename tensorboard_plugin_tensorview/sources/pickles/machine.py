"""Parses a pickle into scalars, lists, tuples and records of calls. Nothing is imported, called or hashed.

Python's own unpickler will not do, even with `find_class` replaced: it allocates whatever a length or a memo index
claims, and hashing a deeply nested key overflows the C stack.
"""

import pickletools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...core.blobs import Blob
from ...core.errors import FormatError, TooLargeError
from ...core.limits import MAX_IN_MEMORY_BYTES, MAX_NEST_NODES
from ..damage import parsing

MAX_PICKLE_OPCODES = 10_000_000

Expected = TypeVar("Expected")

_LITERALS = frozenset(
    "INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE "  # noqa: SIM905
    "SHORT_BINUNICODE BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8".split()
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_LENGTHS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_RENAMED_MODULES = (("numpy.core.", "numpy._core."), ("__builtin__.", "builtins."), ("copy_reg.", "copyreg."))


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


def unpickle(blob: Blob, persistent: Callable[[Any], Any] = lambda _: Call("persistent id")) -> tuple[Any, int]:
    """Return the pickle that starts a blob, and its length. `persistent` gives what a persistent id stands for."""
    reader = _Reader(blob)
    with parsing("the pickle"):
        try:
            return _Machine(persistent).run(reader), reader.stream.tell()
        except ValueError:
            if reader.stream.tell() >= MAX_IN_MEMORY_BYTES:
                raise TooLargeError(f"the pickle is past the limit of {MAX_IN_MEMORY_BYTES} bytes") from None
            raise


class _Reader:
    """A file that never allocates more than it holds, whatever length is asked for."""

    def __init__(self, blob: Blob) -> None:
        self._size = min(blob.size, MAX_IN_MEMORY_BYTES)
        self.stream = blob.part(0, self._size).stream()
        self.readline = self.stream.readline

    def read(self, count: int) -> bytes:
        if count > self._size:
            self.stream.seek(self._size)
            return b""
        return self.stream.read(count)


class _Machine:
    def __init__(self, persistent: Callable[[Any], Any]) -> None:
        self._persistent = persistent
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._objects = 0

    def run(self, reader: Any) -> Any:
        stack = self._stack
        memo: list[Any] = []
        argument: Any
        for count, (opcode, argument, _) in enumerate(pickletools.genops(reader)):
            name = opcode.name
            if name in _LITERALS:
                stack.append(argument)
            elif name in ("BINPUT", "LONG_BINPUT", "PUT"):
                if argument > count + 1:
                    raise IndexError(f"the memo index {argument} is past the number of values so far")
                memo.extend([None] * (argument + 1 - len(memo)))
                memo[argument] = stack[-1]
            elif name == "MEMOIZE":
                memo.append(stack[-1])
            elif name in ("BINGET", "LONG_BINGET", "GET"):
                stack.append(memo[argument])
            elif name == "MARK":
                self._marks.append(len(stack))
            elif name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            elif (made := self._make(name, argument)) is not None:
                stack.append(made)
                self._objects += 1
            else:
                self._change(name)
            if count > MAX_PICKLE_OPCODES or self._objects > MAX_NEST_NODES:
                raise TooLargeError(
                    f"the pickle is past the limit of {MAX_PICKLE_OPCODES} instructions or {MAX_NEST_NODES} objects: "
                    "save its values as arrays of a fixed dtype"
                )
        return stack.pop()

    def _pop_from(self, start: int) -> list[Any]:
        if not 0 <= start <= len(self._stack):
            raise IndexError("too few values on the stack")
        values = self._stack[start:]
        del self._stack[start:]
        return values

    def _pop(self, count: int) -> list[Any]:
        return self._pop_from(len(self._stack) - count)

    def _pop_marked(self) -> list[Any]:
        return self._pop_from(self._marks.pop())

    def _make(self, opcode: str, argument: Any) -> Any:
        """Return the new object that an instruction makes, or None if it is of another kind."""
        match opcode:
            case "TUPLE":
                return tuple(self._pop_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(_TUPLE_LENGTHS[opcode]))
            case "REDUCE" | "NEWOBJ":
                return _call(*self._pop(2))
            case "BINPERSID":
                return self._persistent(self._stack.pop())
            case "PERSID":
                return self._persistent(argument)
            case "NEWOBJ_EX":
                maker, args, keywords = self._pop(3)
                return _call(maker, (*expect(args, tuple), keywords))
            case "INST":
                return _call(_global(*argument.split(" ", 1)), tuple(self._pop_marked()))
            case "OBJ":
                maker, *args = self._pop_marked()
                return _call(maker, tuple(args))
            case "GLOBAL":
                return _global(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                return _global(*(expect(part, str) for part in self._pop(2)))
            case "EMPTY_LIST":
                return []
            case "LIST":
                return self._pop_marked()
            case "EMPTY_DICT":
                return Call("builtins.dict")
            case "DICT":
                return Call("builtins.dict", pairs=_pairs(self._pop_marked()))
            case "EMPTY_SET":
                return Call("builtins.set")
            case "FROZENSET":
                return Call("builtins.frozenset", items=self._pop_marked())
            case "BYTEARRAY8":
                return bytes(argument)
        return None

    def _change(self, opcode: str) -> None:
        stack = self._stack
        match opcode:
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = self._pop(1) if opcode == "APPEND" else self._pop_marked()
                (stack[-1] if isinstance(stack[-1], list) else expect(stack[-1], Call).items).extend(values)
            case "SETITEM" | "SETITEMS":
                values = self._pop(2) if opcode == "SETITEM" else self._pop_marked()
                expect(stack[-1], Call).pairs.extend(_pairs(values))
            case "BUILD":
                state = stack.pop()
                expect(stack[-1], Call).state = state
            case "POP" if self._marks and self._marks[-1] == len(stack):
                self._marks.pop()
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._pop_marked()
            case "DUP":
                stack.append(stack[-1])
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _:
                raise FormatError(f"the pickle's instruction {opcode} needs data that is not in the file")


def _pairs(values: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(values[::2], values[1::2], strict=True))


def _global(module: str, name: str) -> Global:
    dotted = f"{module:.200}.{name:.200}"
    for old, new in _RENAMED_MODULES:
        if dotted.startswith(old):
            dotted = new + dotted.removeprefix(old)
    return Global(dotted)


def _call(maker: Any, args: Any) -> Call:
    return Call(maker.name if isinstance(maker, Global | Call) else "object", expect(args, tuple))
