"""Users' own types, and the way back from a node to a Python value."""

import collections
import dataclasses
import functools
import keyword
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from ..core.errors import BadRequestError
from ..core.nests import Branch, Node, Plain
from ..core.tensor import Tensor

Value = TypeVar("Value")

_SAVERS: dict[type, tuple[str, Callable[[Any], Any]]] = {}
_LOADERS: dict[str, Callable[[dict[Any, Any]], Any]] = {}


def register(
    cls: type[Value],
    to_dict: Callable[[Value], Mapping[Any, Any]],
    *,
    from_dict: Callable[[dict[Any, Any]], Value] | None = None,
    name: str | None = None,
) -> None:
    """Store instances of `cls`, and of its subclasses, as the dict of tensors or nests that `to_dict` gives.

    They are stored under `name`, by default that of the class. A program that has registered the same name with
    `from_dict` gets instances back; any other gets the dict.
    """
    if not isinstance(cls, type) or not callable(to_dict):
        raise BadRequestError('register takes a class and a function, as in register(Box, lambda box: {"x": box.x})')
    name = name or cls.__name__
    _SAVERS[cls] = (name, to_dict)
    if from_dict:
        _LOADERS[name] = from_dict


def registered_parts(value: Any) -> tuple[str, dict[Any, Any]] | None:
    """Return the stored name and the parts of a value whose type is registered."""
    for cls in type(value).__mro__:
        if cls in _SAVERS:
            name, to_dict = _SAVERS[cls]
            parts = to_dict(value)
            return name, dict(parts) if isinstance(parts, Mapping) else {"value": parts}
    return None


def rebuild(node: Node, leaf: Callable[[Tensor], Any] = lambda tensor: tensor) -> Any:
    """Return the Python nest for a node. Dense tensors become numpy arrays, and `leaf` is given all the others.

    Namedtuples and dataclasses come back as new types of the same name: nothing that a file names is imported.
    """
    if isinstance(node, Tensor):
        return node.read().copy() if node.layout == "dense" and node.has_values else leaf(node)
    if isinstance(node, Plain):
        return node.value
    if not isinstance(node, Branch):
        return node
    items = {key: rebuild(child, leaf) for key, child in node.items}
    if node.kind == "list":
        return list(items.values())
    if node.kind == "tuple":
        return tuple(items.values())
    if node.kind == "registered" and node.type_name in _LOADERS:
        return _LOADERS[node.type_name](items)
    if node.kind in ("namedtuple", "dataclass") and all(map(_is_field_name, items)):
        return _look_alike(node.kind, node.type_name, tuple(items))(*items.values())
    return items


def _is_field_name(key: Hashable) -> bool:
    # The standard library compiles field names into code, and these come from a file.
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key) and not key.startswith("__")


@functools.lru_cache(maxsize=1024)
def _look_alike(kind: str, type_name: str, fields: tuple[str, ...]) -> Callable[..., Any]:
    name = type_name if _is_field_name(type_name) else kind
    if kind == "dataclass":
        return dataclasses.make_dataclass(name, fields)
    return collections.namedtuple(name, fields, rename=True)
