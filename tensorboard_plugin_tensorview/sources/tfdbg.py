"""The values in a dump from `tf.debugging.experimental.enable_dump_debug_info`."""

from typing import Any

from ..core.errors import TooLargeError
from ..core.files import File
from ..core.protos import message_types
from .tf.log import TensorLog
from .tf.tensor_proto import HEADER_SCHEMA

MAX_DUMPED_TENSORS = 500_000

_FULL_TENSOR = 7


class DebugDumpSource(TensorLog):
    """One of the two files that hold values: eager executions, or the outputs of ops inside graphs.

    Each output has a name of its own, at step 0. Steps that counted an op's runs would lose the order of execution.
    """

    message_type = message_types(
        DebugEvent={"wall_time": (1, "double"), "execution": (9, "Execution"), "trace": (10, "Trace")},
        Execution={
            "op": (1, "string"),
            "outputs": (2, "int32"),
            "mode": (6, "int32"),
            "tensors": (7, "repeated Tensor"),
        },
        Trace={"op": (2, "string"), "slot": (3, "int32"), "mode": (4, "int32"), "tensor": (5, "Tensor")},
        Tensor=HEADER_SCHEMA,
    )["DebugEvent"]
    tensor_path = ()

    def __init__(self, file: File, name: str) -> None:
        super().__init__(file, name)
        self._is_eager = name.lower().endswith(".execution")
        self.entry_path = (9, 7) if self._is_eager else (10, 5)
        self._count = 0
        self._told_of_mode = False

    def note(self, message: Any) -> None:
        if not message.HasField("execution" if self._is_eager else "trace"):
            return
        if len(self.series) + len(self.placeholders) >= MAX_DUMPED_TENSORS:
            raise TooLargeError(
                f"only the first {MAX_DUMPED_TENSORS} tensors are listed, which is the limit: "
                "dump fewer, with op_regex or circular_buffer_size"
            )
        run = message.execution if self._is_eager else message.trace
        if run.mode != _FULL_TENSOR:
            self._tell_of_mode()
        elif self._is_eager:
            # Resource handles and outputs that were filtered out are skipped without saying which.
            separator = ":" if len(run.tensors) == run.outputs else ":dumped"
            for entry, tensor in enumerate(run.tensors):
                self.add(f"eager_{self._count}_{run.op}{separator}{entry}", 0, message.wall_time, entry, tensor)
        else:
            self.add(f"graph_{self._count}_{run.op}:{run.slot}", 0, message.wall_time, 0, run.tensor)
        self._count += 1

    def _tell_of_mode(self) -> None:
        if not self._told_of_mode:
            self.complain('the dump holds no values: pass tensor_debug_mode="FULL_TENSOR" to enable_dump_debug_info')
        self._told_of_mode = True
