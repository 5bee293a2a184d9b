"""float4 values, which torch and safetensors pack two to a byte."""

import ml_dtypes
import numpy as np

from ..core.dtypes import Array
from ..core.selection import Box
from ..core.tensor import Tensor


class PackedFloat4Tensor(Tensor):
    """Two float4 values in each uint8 along the last axis. The first is in the low bits, as torch defines it."""

    def __init__(self, pairs: Tensor) -> None:
        *leading, last = pairs.shape or (1,)
        super().__init__(ml_dtypes.float4_e2m1fn, (*leading, 2 * last))
        self._pairs = pairs

    def read_box(self, box: Box) -> Array:
        columns = np.arange(box[-1].start, box[-1].stop, box[-1].step)
        covering = range(box[-1][0] // 2, box[-1][-1] // 2 + 1)
        pairs = np.atleast_1d(self._pairs.read_box((*box[:-1], covering) if self._pairs.shape else ()))
        shifts = (columns % 2 * 4).astype(np.uint8)
        bits: Array = (pairs[..., columns // 2 - covering.start] >> shifts) & np.uint8(0xF)
        return bits.view(self.dtype)
