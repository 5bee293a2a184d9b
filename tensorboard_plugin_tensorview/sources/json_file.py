"""JSON files that hold arrays. Any other JSON file passes without a word."""

import dataclasses
import io
import json
import re
import threading
from collections.abc import Callable, Iterator

from ..core.cache import CACHE
from ..core.deferred import memory_of
from ..core.dtypes import Array
from ..core.files import File
from ..core.limits import KIB, MIB
from ..core.nests import Branch, Node, walk
from ..core.ragged import RaggedTensor
from ..core.selection import Box
from ..core.sparse import SparseTensor
from ..core.tensor import CHUNK_CELLS, ArrayTensor, Entries, Tensor
from ..interchange.json_in import JsonReader
from ..interchange.json_syntax import parse_json, too_deep
from ..interchange.text import ANNOTATED, decoded, require_fitting, require_listable
from .base import FileSource

# The lists of numbers in these are settings, such as token ids, so only annotated arrays count.
_SETTINGS = re.compile(
    r"((^|[._-])(config|tokenizer|vocab|added_tokens|special_tokens_map|trainer_state)|\.index)\.json$", re.IGNORECASE
)
_NUMBER_LIST = re.compile(
    r'(?:^|[:,\[])\s*\[\s*(?:(?:-?[0-9][-+0-9.eE]*|true|false)\s*[,\]]|"?[-+]?_?(?:NaN|Inf)|null\s*,)'
)
_SEARCH_CHARACTERS = MIB
_OVERLAP_CHARACTERS = KIB
_KEPT_BYTES = 16 * KIB


class JsonSource(FileSource):
    """Parses a file to list it. The values of all but a small one then live in the cache, and are parsed anew."""

    def __init__(self, file: File, name: str) -> None:
        super().__init__(file, name)
        self._is_settings = bool(_SETTINGS.search(name))
        self._parsing = threading.Lock()

    def load(self) -> Node | None:
        if not self._may_hold_arrays():
            return None
        problems: list[str] = []
        root, reader = self._parse(problems.append)
        if not reader.annotated_arrays and (self._is_settings or not reader.number_lists):
            return None
        require_listable(root)
        for problem in problems:
            self.complain(problem)
        tensors = _tensors_in(root)
        if sum(map(_memory_of, tensors)) <= _KEPT_BYTES:
            return root
        self._cached(lambda: tensors)
        return self._without_values(root, iter(range(len(tensors))))

    def _may_hold_arrays(self) -> bool:
        """Search the text a piece at a time, which is far cheaper than parsing it."""
        encoding = json.detect_encoding(self.file.read(0, min(4, self.file.size)))
        stream = io.TextIOWrapper(self.file.stream(), encoding, errors="replace")
        tail = ""
        while piece := stream.read(_SEARCH_CHARACTERS):
            text = tail + piece
            if ANNOTATED.search(text) or (not self._is_settings and _NUMBER_LIST.search(text)):
                return True
            tail = text[-_OVERLAP_CHARACTERS:]
        return False

    def _parse(self, complain: Callable[[str], None]) -> tuple[Node, JsonReader]:
        require_fitting(self.file.size)
        reader = JsonReader(viewing=True, complain=complain)
        try:
            return reader.read(parse_json(decoded(self.file.stream().read(self.file.size)), pack=True)), reader
        except RecursionError:
            raise too_deep() from None

    def _cached(self, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
        # Requests that arrive together wait for one parse, instead of each taking its memory.
        with self._parsing:
            return CACHE.get(self, compute, lambda tensors: sum(map(_memory_of, tensors)))

    def _tensors(self) -> list[Tensor]:
        return self._cached(lambda: _tensors_in(self._parse(lambda _: None)[0]))

    def _without_values(self, node: Node, numbers: Iterator[int]) -> Node:
        if isinstance(node, Tensor):
            return _Reparsed(node, self._tensors, next(numbers))
        if isinstance(node, Branch):
            items = tuple([(key, self._without_values(child, numbers)) for key, child in node.items])
            return dataclasses.replace(node, items=items)
        return node


class _Reparsed(Tensor):
    """Stands for one of the tensors that `tensors` gives."""

    def __init__(self, like: Tensor, tensors: Callable[[], list[Tensor]], number: int) -> None:
        super().__init__(like.dtype, like.shape)
        self.layout, self.details = like.layout, like.details
        self._tensors = tensors
        self._number = number

    def read_box(self, box: Box) -> Array:
        return self._tensors()[self._number].read_box(box)

    def entries(self, box: Box, cells: int = CHUNK_CELLS) -> Iterator[Entries]:
        return self._tensors()[self._number].entries(box, cells)


def _tensors_in(root: Node) -> list[Tensor]:
    return [node for _, node in walk(root, "") if isinstance(node, Tensor)]


def _memory_of(tensor: Tensor) -> int:
    if isinstance(tensor, RaggedTensor):
        return sum(level.nbytes for level in tensor.splits) + _memory_of(tensor.values)
    if isinstance(tensor, SparseTensor):
        return sum(map(memory_of, tensor.stored()))
    return memory_of(tensor.array) if isinstance(tensor, ArrayTensor) else 0
