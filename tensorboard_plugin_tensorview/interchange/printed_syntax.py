"""The grammar of what Python and the frameworks print. Text is parsed, and never evaluated."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import TooLargeError
from ..core.limits import MAX_NEST_DEPTH, MAX_NEST_NODES, MAX_RANK, MIB
from .json_syntax import SyntaxFault, too_deep, too_many_parts

MAX_PRINTED_CHARACTERS = 32 * MIB

_REAL = r"(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|(?:np\.)?(?:nan|inf(?:inity)?))"
_SIGN = "[-+\N{MINUS SIGN}]"
_TOKEN = re.compile(
    rf"""(?P<shortened>\.\.\.|\N{{HORIZONTAL ELLIPSIS}})
    |(?P<number>(?i:{_SIGN}?(?:0x[0-9a-f]+|{_REAL}(?:\s*{_SIGN}\s*{_REAL}j|j)?)))(?![\w.])
    |(?P<string>[bu]?(?:'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"))
    |(?P<curly>[\u2018\u201c][^\u2019\u201d\n]*[\u2019\u201d])
    |(?P<missing>--)
    |(?P<name>[^\W\d][\w.]*)
    |(?P<opening>[\[({{<])""",
    re.VERBOSE,
)
# torch puts a heading before a parameter's values, and JAX before the bits of a random key.
_SPACE = re.compile(r"(?:\s+|#[^\n]*|Parameter containing:|Array\(\([0-9, ]*\), dtype=key<\w+>\) overlaying:)*")
_KEYWORD = re.compile(r"([^\W\d]\w*)\s*=")
_LABEL = re.compile(r"([^\W\d][\w./ -]{0,200}?(?:\[[^\]\n]{0,50}\])?) ?(?:=|:| (?=[\[{<]|[\w.]+\(|Parameter c))")
_ANGLE_CALL = re.compile(r"(tf\.Tensor|[\w.]*Variable)\b[^\n<>]{0,500}?(?=shape=)|(tf\.RaggedTensor)")
_OPAQUE = re.compile(r"[^<>\n]*(?:<[^<>\n]*>[^<>\n]*)*>")
_CONSTANTS = {"None": None, "True": True, "False": False}
_SHORTENED = (
    "the values were shortened with ... when they were printed. Print them whole, after "
    "np.set_printoptions(threshold=sys.maxsize) for numpy, TensorFlow and JAX, "
    'or torch.set_printoptions(profile="full"); or use tv.dumps'
)


class BareArray(list[Any]):
    """A list that only an array's `str` gives: it has no commas, or has `--` for a masked value, here None."""


@dataclass(frozen=True)
class Name:
    """A dotted name that is not called, such as a dtype."""

    text: str
    position: int


@dataclass(frozen=True)
class Opaque:
    """What Python prints for an object, in angle brackets."""

    text: str


@dataclass(frozen=True)
class Pairs:
    """A dict, whose keys may be any syntax."""

    items: list[tuple[Any, Any]]
    position: int


@dataclass(frozen=True)
class Call:
    """A name with arguments, such as `array([1], dtype=int8)` or `<tf.Tensor: shape=...>`."""

    name: str
    position: int
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)


def parse_printed(text: str) -> list[tuple[str | None, Any]]:
    """Return the values that a text holds one after another, each with the `label =` or `label:` before it."""
    if len(text) > MAX_PRINTED_CHARACTERS:
        raise TooLargeError(f"printed text is limited to {MAX_PRINTED_CHARACTERS // MIB} MiB: use JSON or .npy")
    return _Parser(text).document()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._containers = 0

    def document(self) -> list[tuple[str | None, Any]]:
        found: list[tuple[str | None, Any]] = []
        self._skip_space()
        while not found or self._position < len(self._text):
            start = self._position
            label = _LABEL.match(self._text, start)
            if label:
                self._position = label.end()
            value = self._value(0)
            self._skip_space()
            _ = self._take(",") or self._take(";")
            is_alone = not found and self._position == len(self._text)
            if not label and not is_alone and not isinstance(value, list | tuple | Pairs | Call):
                raise self._fault("expected one value, or arrays one after another: put numbers in brackets", start)
            found.append((label[1] if label else None, value))
        if any(label for label, _ in found) and not any(isinstance(v, list | tuple | Pairs | Call) for _, v in found):
            raise self._fault("expected an array, a list or a dict", 0)
        return found

    def _fault(self, cause: str, position: int | None = None) -> SyntaxFault:
        return SyntaxFault(cause, self._text, self._position if position is None else position)

    def _unexpected(self, wanted: str) -> SyntaxFault:
        found = self._text[self._position : self._position + 20]
        return self._fault(f"expected {wanted}, but " + (f"found {found!r}" if found else "the text ends too early"))

    def _skip_space(self) -> bool:
        start = self._position
        space = _SPACE.match(self._text, start)
        self._position = space.end() if space else start
        return self._position > start

    def _take(self, mark: str) -> bool:
        """Step over a mark and the space after it, if it comes next."""
        if not self._text.startswith(mark, self._position):
            return False
        self._position += len(mark)
        self._skip_space()
        return True

    def _close(self, mark: str) -> bool:
        found = self._text.startswith(mark, self._position)
        self._position += found
        return found

    def _value(self, depth: int) -> Any:
        self._skip_space()
        start = self._position
        token = _TOKEN.match(self._text, start)
        if token is None:
            raise self._unexpected("a value")
        kind, word = token.lastgroup, token[0]
        if kind == "shortened":
            raise self._fault(_SHORTENED)
        self._position = token.end()
        try:
            if kind == "number":
                return _number(word)
            if kind in ("string", "curly"):
                return _string(word)
        except (ValueError, SyntaxError) as error:
            raise self._fault(f"{word!r:.40} cannot be read: {error}", start) from None
        if kind == "missing":
            return None
        if kind == "name" and not self._close("("):
            return _CONSTANTS[word] if word in _CONSTANTS else Name(word, start)
        self._containers += 1
        if self._containers > MAX_NEST_NODES:
            raise too_many_parts()
        if depth > MAX_NEST_DEPTH + MAX_RANK:
            raise too_deep()
        self._skip_space()
        if kind == "name":
            return self._arguments(Call(word, start), ")", depth + 1)
        return {"[": self._list, "(": self._tuple, "{": self._dict, "<": self._angled}[word](depth + 1)

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        separators = set()
        masked = False
        while not self._close("]"):
            masked = masked or self._text.startswith("--", self._position)
            items.append(self._value(depth))
            spaced = self._skip_space()
            if self._take(","):
                separators.add(",")
            elif not self._text.startswith("]", self._position):
                separators.add(" ")
                if self._text.startswith(("...", "\N{HORIZONTAL ELLIPSIS}"), self._position):
                    raise self._fault(_SHORTENED)
                if not spaced or len(separators) > 1:
                    raise self._unexpected("a comma or ]")
            if len(separators) > 1:
                raise self._fault("some values of this list have commas between them and some do not")
        is_bare = masked or " " in separators or (len(items) == 1 and isinstance(items[0], BareArray))
        return BareArray(items) if is_bare else items

    def _tuple(self, depth: int) -> Any:
        items = []
        has_comma = False
        while not self._close(")"):
            items.append(self._value(depth))
            has_comma = self._after_item(")") or has_comma
        return items[0] if len(items) == 1 and not has_comma else tuple(items)

    def _dict(self, depth: int) -> Pairs:
        pairs = Pairs([], self._position)
        while not self._close("}"):
            key = self._value(depth)
            self._skip_space()
            if not self._take(":"):
                raise self._unexpected("a colon")
            pairs.items.append((key, self._value(depth)))
            self._after_item("}")
        return pairs

    def _angled(self, depth: int) -> Call | Opaque:
        start = self._position
        if head := _ANGLE_CALL.match(self._text, start):
            self._position = head.end()
            return self._arguments(Call(head[1] or head[2], start), ">", depth)
        if not (rest := _OPAQUE.match(self._text, start)):
            raise self._fault("this < is never closed")
        self._position = rest.end()
        return Opaque(f"<{rest[0]}")

    def _arguments(self, call: Call, closing: str, depth: int) -> Call:
        while not self._close(closing):
            if keyword := _KEYWORD.match(self._text, self._position):
                if keyword[1] in call.keywords:
                    raise self._fault(f"{keyword[1]} is given twice")
                self._position = keyword.end()
                call.keywords[keyword[1]] = self._value(depth)
            else:
                call.arguments.append(self._value(depth))
            # tf.Variable leaves out a comma.
            if not (closing == ">" and self._skip_space() and _KEYWORD.match(self._text, self._position)):
                self._after_item(closing)
        return call

    def _after_item(self, closing: str) -> bool:
        self._skip_space()
        if self._take(","):
            return True
        if not self._text.startswith(closing, self._position):
            raise self._unexpected(f"a comma or {closing}")
        return False


def _number(word: str) -> int | float | complex:
    word = word.lower().replace("\N{MINUS SIGN}", "-").replace("np.", "")
    if word.endswith("j"):
        return complex("".join(word.split()))
    if "x" in word:
        return int(word, 16)
    # ml_dtypes prints -0.0 as -0.
    return int(word) if word.lstrip("+-").isdigit() and word != "-0" else float(word)


def _string(word: str) -> Any:
    if word[0] in "\u2018\u201c" or (word[0] in "'\"" and "\\" not in word):
        return word[1:-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(word)  # One quoted string, and nothing else, reaches this.
