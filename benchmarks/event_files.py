"""Event files: indexing many scalars, and a window of a large tensor in each encoding."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from benchmarks.harness import MIB, peak_mib, report, scratch, seconds
from benchmarks.tfrecord_files import write_records
from tensorboard_plugin_tensorview.core.files import LocalFile
from tensorboard_plugin_tensorview.core.tensor import Tensor
from tensorboard_plugin_tensorview.sources.registry import open_source

COLUMNS = 8192
TENSOR_BYTES = 255 * MIB
FLOAT, INT64 = 1, 9


def scalar_events(count: int, style: str) -> Iterator[bytes]:
    """Yield ten tags a step, as torch or TensorFlow writes them. In the "mixed" style one in 100 is a tensor."""
    events = [Event(wall_time=1.7e9) for _ in range(100)]
    for number, event in enumerate(events):
        value = event.summary.value.add(tag=f"train/metric{number % 10}")
        if style == "torch":
            value.simple_value = number
        else:
            value.tensor.dtype, value.tensor.tensor_content = FLOAT, bytes(4)
            value.metadata.plugin_data.plugin_name = "scalars"
        if style == "mixed" and not number:
            value.tag, value.metadata.plugin_data.plugin_name = "weights", "tensor"
    for number in range(count):
        events[number % 100].step = number // 10
        yield events[number % 100].SerializeToString()


def index_cost(path: Path) -> tuple[float, float, float]:
    """Return the seconds in all, those of the longest slice, and the peak memory."""
    source = open_source(LocalFile(path), path.name)
    slices, more = [], True
    while more:
        start = time.perf_counter()
        more = source.advance()
        slices.append(time.perf_counter() - start)
    return sum(slices), max(slices), peak_mib()


def measure_scalars(path: Path, style: str) -> None:
    """Index a file and one ten times as long, each in a fresh process, and take the median of three."""
    costs = []
    for count in (200_000, 2_000_000):
        write_records(path, scalar_events(count, style))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            costs.append(sorted(fresh.map(index_cost, [path] * 3))[1])
    (short, _, short_peak), (long, longest_slice, long_peak) = costs
    report(f"2,000,000 scalars, {style}: index", long, "s")
    report(f"2,000,000 scalars, {style}: against 200,000", long / short, "x", at_most=12)
    report(f"2,000,000 scalars, {style}: longest slice", 1000 * longest_slice, "ms")
    report(f"2,000,000 scalars, {style}: memory beyond that for 200,000", long_peak - short_peak, "MiB", at_most=10)


def large_event(field: str) -> bytes:
    """Return an event with about 255 MiB of values in one field. Merging a row again appends it."""
    event = Event(step=1)
    tensor = event.summary.value.add(tag="large").tensor
    random = np.random.default_rng(0)
    row = random.integers(0, 1 << 28, COLUMNS) if field == "int64_val" else random.random(COLUMNS, np.float32)
    rows = TENSOR_BYTES // (4 * COLUMNS)
    if field == "tensor_content":
        tensor.tensor_content = row.tobytes() * rows
    else:
        tensor.MergeFromString(type(tensor)(**{field: row.tolist()}).SerializeToString() * rows)
    tensor.dtype = INT64 if field == "int64_val" else FLOAT
    tensor.tensor_shape.dim.add(size=rows)
    tensor.tensor_shape.dim.add(size=COLUMNS)
    return bytes(event.SerializeToString())


def measure_window(path: Path, field: str) -> None:
    """Time the listing, the first window, which checks the whole record, and later ones."""
    write_records(path, [large_event(field)])
    source = open_source(LocalFile(path), path.name)

    def window() -> None:
        tensor = source.series[0].open(source.series[0].places[0])
        assert isinstance(tensor, Tensor)
        tensor.read(tensor.select("4000:4064, 4000:4064"))

    jobs: list[tuple[str, Callable[[], object], int]] = [
        ("list", source.advance, 1),
        ("first 64x64 window", window, 1),
        ("later windows", window, 25),
    ]
    for label, job, repeats in jobs:
        report(f"255 MiB in {field}: {label}", 1000 * seconds(job, repeats), "ms")


def main() -> None:
    """Measure each style of scalars and each encoding."""
    with scratch() as folder:
        path = folder / "events.out.tfevents.0"
        for style in ("torch", "TensorFlow", "mixed"):
            measure_scalars(path, style)
        for field in ("tensor_content", "float_val", "int64_val"):
            measure_window(path, field)


if __name__ == "__main__":
    main()
