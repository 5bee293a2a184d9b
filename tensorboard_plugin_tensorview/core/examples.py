"""tf.Example records that a program holds: decoded one at a time, or filed for a recording."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .dtypes import Array
from .errors import BadRequestError, FormatError
from .features import OTHER_RECORDS, Column, Key, by_name, columns_of, example_type, spread
from .nests import Branch, Node, Placeholder
from .tensor import ArrayTensor, Tensor

Shapes: TypeAlias = Mapping[str, Sequence[int]]
FeatureKeys: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None
"""The name of one feature, several names, or either for each model."""


def decode_example(serialized: bytes, shapes: Shapes | None = None) -> dict[str, Any]:
    """Return the features of a serialized tf.Example or tf.SequenceExample as numpy arrays.

    Values are int64, float32 or `bytes` objects, and a feature of no kind is None. A feature list is
    [frames, longest], masked where a frame is shorter. `shapes` reshapes the features that it names: `[]` gives a
    scalar, and one length may be -1. Raises a ValueError for other bytes, or for a shape that does not fit.
    """
    _, nodes = _decode([serialized], shapes)
    return {name: _only_record(node) for name, node in nodes.items()}


def _only_record(node: Node) -> Any:
    if isinstance(node, Branch):
        return {form: _only_record(item) for form, item in node.items}
    if not isinstance(node, Tensor):
        return None
    values = node.read().reshape(node.shape[1:])
    return values if np.ma.is_masked(values) else np.ma.getdata(values)


def examples_node(
    examples: Iterable[bytes] | bytes,
    *,
    shapes: Shapes | None = None,
    label_keys: FeatureKeys = None,
    prediction_keys: FeatureKeys = None,
    weight_keys: FeatureKeys = None,
) -> Branch:
    """Return a tensor for each feature, with a row for each example, under features, labels, predictions and weights.

    A key that no example has becomes a placeholder. Shapes and errors are as for `decode_example`.
    """
    type_name, nodes = _decode([examples] if isinstance(examples, bytes | str) else list(examples), shapes)
    unclaimed = dict(nodes)

    def claim(keys: FeatureKeys) -> Branch:
        if isinstance(keys, Mapping):
            return Branch.of("dict", {model: claim(own) for model, own in keys.items() if own})
        names = [keys] if isinstance(keys, str) else list(keys or ())
        for name in names:
            unclaimed.pop(name, None)
        missing = Placeholder("none of the examples has this feature")
        return Branch.of("dict", {name: nodes.get(name, missing) for name in names})

    roles = {"labels": claim(label_keys), "predictions": claim(prediction_keys), "weights": claim(weight_keys)}
    groups = {"features": Branch.of("dict", unclaimed), **roles}
    return Branch.of(type_name, {name: group for name, group in groups.items() if group.items})


def _decode(records: Sequence[Any], shapes: Shapes | None) -> tuple[str, dict[str, Node]]:
    for number, record in enumerate(records):
        if not isinstance(record, bytes | bytearray | memoryview):
            raise BadRequestError(
                f"example {number} is a {type(record).__name__}, not bytes: "
                "pass example.SerializeToString(), or tensor.numpy()"
            )
    columns = columns_of(map(bytes, records))
    if OTHER_RECORDS in columns:
        raise FormatError(
            f"example {columns[OTHER_RECORDS].rows[0]} is not a serialized tf.Example or tf.SequenceExample: "
            "it is another message, or damaged"
        )
    tensors: dict[Key, Tensor] = {}
    for key, column in columns.items():
        shape = shapes.get(key.name) if shapes and key.kind else None
        if shape is None:
            tensors[key] = column.tensor(len(records)).annotated(axes=key.axes)
        else:
            values = _reshaped(key.name, column, list(shape), len(records))
            tensors[key] = ArrayTensor(values).annotated(axes=("record", *[None] * (values.ndim - 1)))
    return example_type(columns), by_name(tensors)


def _reshaped(name: str, column: Column, shape: list[int], records: int) -> Array:
    """Return [records, *shape], masked in the records that have no values when others do."""
    ends = np.cumsum(column.lengths[0])
    if len(column.lengths) > 1:
        ends = np.concatenate([[0], np.cumsum(column.lengths[1])])[ends]
    counts = np.diff(ends, prepend=0)
    filled = (counts > 0) | (not counts.any())
    rows, counts = column.rows[filled], counts[filled]
    if (counts != counts[0]).any():
        odd = np.argmax(counts != counts[0])
        raise BadRequestError(
            f"the feature {name!r} has {counts[0]} values in example {rows[0]} and {counts[odd]} in example "
            f"{rows[odd]}, so the shape {shape} cannot fit both: leave it out of shapes"
        )
    try:
        values = column.values.reshape(len(rows), *column.values[: counts[0]].reshape(shape).shape)
    except (TypeError, ValueError):
        raise BadRequestError(
            f"the feature {name!r} has {counts[0]} values, which do not fit the shape {shape}: "
            "correct the shape, or leave it out of shapes"
        ) from None
    return spread(values, rows, records)
