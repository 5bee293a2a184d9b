"""Files written by torch.save and torch.jit.save, read without torch."""

import pickle
import re
from functools import cache, partial
from typing import Any

from ..core.errors import FormatError
from ..core.limits import KIB
from ..core.nests import Branch, Node
from .base import FileSource
from .pickles.describer import Describer
from .pickles.machine import unpickle
from .pickles.numpy_types import NUMPY_BUILDERS
from .pickles.torch_modules import module_or_object
from .pickles.torch_storages import StorageBytes, storage_of, unpickle_legacy
from .pickles.torch_tensors import TORCH_BUILDERS
from .zips import ZIP_MAGIC, Archive

_LEGACY_NUMBER = 0x1950A86A20F9469CFC6C
_LEGACY_STARTS = tuple(pickle.dumps(_LEGACY_NUMBER, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1))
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
            return self._describe(*unpickle_legacy(self.blob))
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
