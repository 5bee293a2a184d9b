"""TFRecord framing by TensorBoard's own writer, for records that no framework would write."""

import io

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.summary.writer.record_writer import RecordWriter


def framed(*payloads):
    file = io.BytesIO()
    for payload in payloads:
        RecordWriter(file).write(payload)
    return file.getvalue()


def proto(dtype, shape, **values):
    return TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": length} for length in shape]}, **values)


def event(tag, tensor, step=0, *, wall_time=1.0, plugin=None):
    """One framed event."""
    metadata = None if plugin is None else {"plugin_data": {"plugin_name": plugin}}
    value = {"tag": tag, "tensor": tensor, "metadata": metadata}
    return framed(Event(wall_time=wall_time, step=step, summary={"value": [value]}).SerializeToString())


def damaged(data, position):
    return data[:position] + bytes([data[position] ^ 0x55]) + data[position + 1 :]


def mutated(data, random):
    """The same bytes with a few changed, dropped or added."""
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(data) + 1)
        data[start : start + random.randint(0, 2)] = random.randbytes(random.randint(0, 2))
    return bytes(data)
