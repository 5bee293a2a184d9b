"""Whole pickled modules, under the names that their `state_dict` would have."""

from collections.abc import Hashable
from typing import Any

from ...core.nests import Branch, Node
from .describer import Describer, class_name, inert_object
from .values import Call, fields_of

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_TORCHSCRIPT_PREFIX = "__torch__."


class _Module(Branch):
    """Its items join those of the module that holds it."""


def module_or_object(describer: Describer, call: Call) -> Node:
    """Describe an object of an unknown class, which is a module if it has a module's fields."""
    fields = _fields(call)
    scripted = call.name.startswith(_TORCHSCRIPT_PREFIX) and bool(fields)
    if not scripted and not all(registry in fields for registry in _REGISTRIES):
        return inert_object(describer, call)
    members: list[tuple[str, Any]] = []
    for registry in _REGISTRIES:
        members += fields_of(fields.pop(registry, None)).items()
    items: list[tuple[Hashable, Node]] = []
    for name, node in describer.items([*members, *fields.items()]):
        if isinstance(node, _Module):
            items += [(f"{name}.{key}", child) for key, child in node.items]
        elif describer.holds_tensor(node):
            items.append((name, node))
    return _Module("dict", class_name(call), tuple(items))


def _fields(call: Call) -> dict[str, Any]:
    """Compiled and traced modules are made from their arguments, where others get a state."""
    if call.name == "torch._dynamo.eval_frame.OptimizedModule" and call.args:
        return {**dict.fromkeys(_REGISTRIES), "_orig_mod": call.args[0]}
    return fields_of(call.args[:1] if call.name == "torch.fx.graph_module.reduce_graph_module" else call.state)
