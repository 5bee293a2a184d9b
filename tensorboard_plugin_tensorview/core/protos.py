"""Protocol buffer classes for the parts of TensorFlow's messages that are read."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_types(**schema: Mapping[str, tuple[int, str]]) -> dict[str, Any]:
    """Return a class for each message, given as `{field: (number, type)}`.

    A type is as in a .proto file, after an optional `repeated`, `oneof` (the group is named "kind") or `map` (from
    strings). The classes have a pool of their own, so they cannot clash with TensorFlow's.
    """
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declaration) in fields.items():
            _add_field(message, field_name, number, declaration)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in schema}


def _add_field(message: Any, name: str, number: int, declaration: str) -> None:
    label, _, type_name = declaration.rpartition(" ")
    field = message.field.add(name=name, number=number)
    field.label = _Field.LABEL_REPEATED if label in ("repeated", "map") else _Field.LABEL_OPTIONAL
    if label == "oneof":
        if not message.oneof_decl:
            message.oneof_decl.add(name="kind")
        field.oneof_index = 0
    elif label == "map":
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry", options={"map_entry": True})
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, type_name)
        type_name = entry.name
    if type_name.islower():
        field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, type_name
