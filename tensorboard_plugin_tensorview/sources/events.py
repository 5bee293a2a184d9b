"""Event files: the tensors and texts among the summaries that TensorFlow and torch write."""

from typing import Any

from google.protobuf.message import DecodeError

from ..core.files import File
from ..core.protos import message_types
from .tf.log import TensorLog
from .tf.tensor_proto import HEADER_SCHEMA

_TYPES = message_types(
    Event={"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary")},
    Summary={"value": (1, "repeated Value")},
    Value={"tag": (1, "bytes"), "node_name": (7, "bytes"), "tensor": (8, "Tensor"), "metadata": (9, "Metadata")},
    Tensor=HEADER_SCHEMA,
    Metadata={"plugin_data": (1, "PluginData")},
    PluginData={"plugin_name": (1, "bytes")},
)
# Messages that are joined parse as one, in which repeated fields add up. With only the leaves declared as repeated,
# one call gives the tags and plugin names of a whole batch of events.
_Merged = message_types(
    Event={"summary": (5, "Summary")},
    Summary={"value": (1, "Value")},
    Value={
        "tags": (1, "repeated bytes"),
        "node_names": (7, "repeated bytes"),
        "tensor": (8, "Tensor"),
        "metadata": (9, "repeated bytes"),
    },
    Tensor={},
)["Event"]

_OTHER_TABS = frozenset(
    {
        b"audio",
        b"custom_scalars",
        b"fairness_indicators",
        b"graph_keras_model",
        b"graph_run_metadata",
        b"graph_run_metadata_graph",
        b"graph_tagged_run_metadata",
        b"graphs",
        b"histograms",
        b"hparams",
        b"images",
        b"mesh",
        b"pr_curves",
        b"profile",
        b"projector",
        b"scalars",
    }
)


class EventSource(TensorLog):
    """A tensor for each tag, with every write of every step."""

    message_type = _TYPES["Event"]
    entry_path = (5, 1)
    tensor_path = (8,)

    def __init__(self, file: File, name: str) -> None:
        super().__init__(file, name)
        # TensorFlow 1 gives a tag's metadata only with its first event.
        self._tags_of_other_tabs: set[bytes] = set()

    def can_skip(self, payloads: list[bytes]) -> bool:
        try:
            merged = _Merged.FromString(b"".join(payloads)).summary.value
            plugins = {_TYPES["Metadata"].FromString(data).plugin_data.plugin_name for data in set(merged.metadata)}
        except DecodeError:
            return False
        if not merged.HasField("tensor") and not plugins:
            return True
        return plugins <= _OTHER_TABS and self._tags_of_other_tabs.issuperset([*merged.tags, *merged.node_names])

    def note(self, message: Any) -> None:
        for entry, value in enumerate(message.summary.value[:]):
            tag = value.tag or value.node_name
            if value.HasField("metadata"):
                if value.metadata.plugin_data.plugin_name in _OTHER_TABS:
                    self._tags_of_other_tabs.add(tag)
                    continue
                self._tags_of_other_tabs.discard(tag)
            if value.HasField("tensor") and tag not in self._tags_of_other_tabs:
                name = tag.decode(errors="backslashreplace") or '""'
                self.add(name, message.step, message.wall_time, entry, value.tensor)
