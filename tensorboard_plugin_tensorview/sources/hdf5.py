"""HDF5 files and Keras's weights, through h5py."""

from ..core.errors import FormatError
from ..core.nests import Node
from .base import FileSource
from .zips import ZIP_MAGIC, Archive

_KERAS_WEIGHTS = "model.weights.h5"


class Hdf5Source(FileSource):
    """The datasets of a file, or of the weights inside a .keras archive."""

    def load(self) -> Node:
        try:
            from .h5.groups import read_groups
        except ImportError as error:
            raise FormatError("reading HDF5 needs h5py: install it with `pip install h5py`, and restart") from error
        zipped = self.blob.read(0, len(ZIP_MAGIC), "the signature") == ZIP_MAGIC
        return read_groups(Archive(self.blob).blob(_KERAS_WEIGHTS) if zipped else self.blob, self.complain)
