"""A nest as the metadata and the payload of a frame. sources/recorded_nests.py reads it back."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import STRING, Array, dtype_name, string_bytes
from ..core.frames import Payload, json_bytes
from ..core.limits import MAX_NEST_DEPTH, MIB
from ..core.literals import to_literal
from ..core.nests import Branch, Node, Placeholder, Plain, as_tensor
from ..core.ragged import RaggedTensor
from ..core.selection import whole_box
from ..core.sparse import SparseTensor
from ..core.tensor import ArrayTensor, Tensor, ValuelessTensor, split_box
from .leaves import SparseValue

Record: TypeAlias = dict[str, Any]

_CHUNK_BYTES = MIB


def encode(node: Node, payload: Payload, depth: int = 0) -> Record:
    """Return the record of a node, and add its values to the payload, which reads them only as it is written."""
    if isinstance(node, Placeholder):
        return {"kind": "placeholder", "label": node.label}
    if isinstance(node, Tensor):
        return _tensor(node, payload)
    if isinstance(node, Plain):
        return _plain(node, payload)
    if depth > MAX_NEST_DEPTH:
        return encode(
            Placeholder(f"{node.type_name}: nested deeper than the limit of {MAX_NEST_DEPTH} levels"), payload
        )
    return _branch(node, payload, depth)


def _branch(branch: Branch, payload: Payload, depth: int) -> Record:
    record: Record = {"kind": branch.kind, "type": branch.type_name}
    if branch.kind not in ("list", "tuple"):
        record["keys"] = _keys([key for key, _ in branch.items])
    record["items"] = [encode(child, payload, depth + 1) for _, child in branch.items]
    return record


def _keys(keys: list[Hashable]) -> list[Any]:
    """Keys that are no literals, such as enums and modules, are stored as their text, made unique."""
    taken = {key for key in keys if isinstance(key, str)}
    literals = []
    for key in keys:
        try:
            literals.append(to_literal(key.item() if isinstance(key, np.number | np.bool_) else key))
        except TypeError:
            text = str(key)
            while text in taken:
                text += "'"
            taken.add(text)
            literals.append(text)
    return literals


def _plain(plain: Plain, payload: Payload) -> Record:
    tensor = as_tensor(plain)
    if tensor is None:
        return {"kind": "none"}
    record = _tensor(tensor, payload)
    record["python"] = {}
    if not _same_types([plain.value], [tensor.read().tolist()]):
        text = json_bytes(to_literal(plain.value))
        record["python"] = {"literal": [payload.add(len(text), [text]), len(text)]}
    return record


def _same_types(left: Any, right: Any) -> bool:
    """Say whether two lists of one shape have the same types throughout, which tuples and [1, 2.5] do not keep."""
    if list(map(type, left)) != list(map(type, right)):
        return False
    return type(left[0]) is not list or all(map(_same_types, left, right))


def _tensor(tensor: Tensor, payload: Payload) -> Record:
    record = {**_storage(tensor, payload), "dtype": dtype_name(tensor.dtype), "shape": tensor.shape}
    details = tensor.details
    optional = {
        "axes": details.axes,
        "labels": {str(axis): _tensor(labels, payload) for axis, labels in details.labels.items()},
        "attributes": dict(details.attributes),
        "notes": details.notes,
    }
    return record | {field: value for field, value in optional.items() if value}


def _storage(tensor: Tensor, payload: Payload) -> Record:
    def array(values: Array) -> Record:
        return _tensor(ArrayTensor(values), payload)

    if isinstance(tensor, ValuelessTensor):
        return {"kind": "valueless", "reason": tensor.reason}
    if isinstance(tensor, SparseTensor):
        indices, values = (tensor.indices, tensor.values) if isinstance(tensor, SparseValue) else tensor.stored()
        return {"kind": "sparse", "indices": array(indices), "values": array(values)}
    if isinstance(tensor, RaggedTensor):
        return {"kind": "ragged", "splits": list(map(array, tensor.splits)), "values": _tensor(tensor.values, payload)}
    record = _strings(tensor, payload) if tensor.dtype == STRING else _numbers(tensor, payload)
    if tensor.size and isinstance(tensor.read_box((range(1),) * len(tensor.shape)), np.ma.MaskedArray):
        record["missing"] = payload.add(tensor.size, _raw(_chunks(tensor), np.ma.getmaskarray))
    return record


def _numbers(tensor: Tensor, payload: Payload) -> Record:
    length = tensor.size * tensor.dtype.itemsize
    return {"kind": "dense", "data": payload.add(length, _raw(_chunks(tensor), np.ma.getdata))}


def _strings(tensor: Tensor, payload: Payload) -> Record:
    cells = [cell for chunk in _chunks(tensor) for cell in np.ma.getdata(chunk).flat]
    encoded = list(map(string_bytes, cells))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    is_text = bytes(not isinstance(cell, bytes | bytearray) for cell in cells)
    return {
        "kind": "strings",
        "offsets": payload.add(offsets.nbytes, _raw([offsets], np.asarray)),
        "is_text": payload.add(len(is_text), [is_text]),
        "data": payload.add(int(offsets[-1]), _joined(encoded)),
    }


def _joined(cells: list[bytes], at_once: int = 256) -> Iterator[bytes]:
    return (b"".join(cells[start : start + at_once]) for start in range(0, len(cells), at_once))


def _chunks(tensor: Tensor) -> Iterator[Array]:
    """Yield the values in row-major order, a bounded number at a time."""
    box, cells = whole_box(tensor.shape), _CHUNK_BYTES // tensor.dtype.itemsize
    return map(tensor.read_box, [box] if 0 < tensor.size <= cells else split_box(box, cells, range(len(box))))


def _raw(chunks: Iterable[Array], pick: Callable[[Array], Array]) -> Iterator[memoryview]:
    for chunk in map(pick, chunks):
        yield np.ascontiguousarray(chunk, chunk.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data
