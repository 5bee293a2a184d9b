"""Files written by torch.save and torch.jit.save, read without torch."""

import pickle
import re
from functools import cache, partial
from typing import Any

from ..core.blobs import Blob
from ..core.errors import FormatError
from ..core.limits import KIB
from ..core.nests import Branch, Node
from .base import FileSource
from .damage import parsing
from .pickles.describer import Describer
from .pickles.machine import unpickle
from .pickles.numpy_types import NUMPY_BUILDERS
from .pickles.torch_modules import module_or_object
from .pickles.torch_storages import Storage, StorageBytes, storage_of
from .pickles.torch_tensors import TORCH_BUILDERS
from .pickles.values import expect
from .zips import ZIP_MAGIC, Archive

_LEGACY_NUMBER = 0x1950A86A20F9469CFC6C
_LEGACY_STARTS = tuple(pickle.dumps(_LEGACY_NUMBER, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1))
_LEGACY_COUNT_BYTES = 8
_FIRST_TORCH_MEMBER = re.compile(rb"/(data\.pkl|version|data/\d)")
_PICKLE_MEMBER = re.compile(r"[^/]*/data\.pkl")
_TAR_MAGIC_AT = 257
# Many programs use the other suffixes, such as .bin and .pkl, so a file with one of those need not be torch's.
_OWN_SUFFIXES = (".pt", ".pth", ".ptl", ".pt.tar", ".pth.tar")


class TorchSource(FileSource):
    """Whatever was saved, with each tensor as a view of the file."""

    def load(self) -> Node | None:
        start = self.blob.read(0, min(self.blob.size, KIB // 2))
        ours = self.name.lower().endswith(_OWN_SUFFIXES)
        if start.startswith(ZIP_MAGIC):
            return self._load_zip(ours or bool(_FIRST_TORCH_MEMBER.search(start)))
        if start.startswith(_LEGACY_STARTS):
            return self._load_legacy()
        if not ours:
            return None
        if start.startswith(b"ustar", _TAR_MAGIC_AT):
            raise FormatError("this is a tar archive: unpack it, or if torch 0.1 wrote it, load and save it again")
        raise FormatError("it does not start like a file from torch.save: save or download it again")

    def _describe(self, value: Any, length: int) -> Node:
        return Describer(NUMPY_BUILDERS | TORCH_BUILDERS, length, self.complain, module_or_object).describe(value)

    def _load_zip(self, expected: bool) -> Node | None:
        try:
            archive = Archive(self.blob)
            name = next(filter(_PICKLE_MEMBER.fullmatch, archive.members), None)
            if name is None:
                raise FormatError("this zip archive has no data.pkl, so torch.save did not write it")
        except FormatError:
            if expected:
                raise
            return None
        folder = name.removesuffix("data.pkl")
        root = self._read_record(archive, folder, "data")
        # Tracing and freezing move a TorchScript module's tensors into its constants.
        if f"{folder}constants.pkl" in archive.members:
            constants = self._read_record(archive, folder, "constants")
            if isinstance(constants, Branch) and constants.items:
                if not isinstance(root, Branch):  # A frozen module has no fields left.
                    return Branch.of("TorchScript", {"constants": constants})
                return Branch(root.kind, root.type_name, (*root.items, ("constants", constants)))
        return root

    def _read_record(self, archive: Archive, folder: str, record: str) -> Node:
        order = archive.blob(f"{folder}byteorder") if f"{folder}byteorder" in archive.members else None
        big_endian = order is not None and order.read(0, min(order.size, KIB)) == b"big"
        # One blob for each storage, by which a comparison knows tied weights.
        storages = StorageBytes(cache(lambda key: archive.blob(f"{folder}{record}/{key}")), big_endian)
        return self._describe(*unpickle(archive.blob(f"{folder}{record}.pkl"), partial(storage_of, storages)))

    def _load_legacy(self) -> Node:
        """Five pickles, of which the fourth is the value and the fifth the order of the storages that follow."""
        sizes: dict[str, int] = {}
        starts: dict[str, int] = {}

        @cache
        def storage_bytes(key: str) -> Blob:
            return self.blob.part(starts[key], sizes[key], "its data")

        def persistent(identity: Any) -> Any:
            if identity[0] == "module":  # A class, beside its source code.
                return identity[1]
            call = storage_of(StorageBytes(storage_bytes, big_endian=False), identity)
            storage: Storage = call.args[0]
            sizes.setdefault(storage.key, storage.size)
            return call

        position = 0
        values = []
        for _ in range(5):
            value, length = unpickle(self.blob.part(position, self.blob.size - position), persistent)
            values.append(value)
            position += length
        pickled = position
        with parsing("the list of storages"):
            for key in values[4]:
                starts[expect(key, str)] = position + _LEGACY_COUNT_BYTES
                position = starts[key] + sizes[key]
        return self._describe(values[3], pickled)
