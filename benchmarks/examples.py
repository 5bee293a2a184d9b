"""Opening 100,000 tf.Examples and reading every value, against a loop of TensorFlow's Example.FromString."""

import multiprocessing
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import peak_mib, report, scratch, seconds
from tensorboard_plugin_tensorview.core.files import LocalFile
from tensorboard_plugin_tensorview.core.tensor import Tensor
from tensorboard_plugin_tensorview.sources.registry import open_source

RECORDS = 100_000
SCALAR_FEATURES = {"narrow": 0, "wide": 12}


def write_examples(path: Path, scalars: int) -> None:
    """Write a label, a text, 1 to 15 floats and so many more numbers in each record."""
    import tensorflow as tf

    random = np.random.default_rng(0)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for number in range(RECORDS):
            example = tf.train.Example()
            features = example.features.feature
            features["label"].int64_list.value.append(number % 10)
            features["text"].bytes_list.value.append(b"record %d" % number)
            features["scores"].float_list.value.extend(random.random(1 + number % 15).tolist())
            for extra in range(scalars):
                features[f"number{extra}"].int64_list.value.append(number * extra)
            writer.write(example.SerializeToString())


def payloads(path: Path) -> Iterator[bytes]:
    """Yield the records, without the cost of checking them."""
    data, position = path.read_bytes(), 0
    while position < len(data):
        (length,) = struct.unpack_from("<Q", data, position)
        yield data[position + 12 : position + 12 + length]
        position += length + 16


def with_protobuf(path: Path, parse: Callable[[bytes], Any]) -> int:
    """Collect each feature's values in lists, and return how many there are."""
    columns: dict[str, list[Any]] = defaultdict(list)
    for payload in payloads(path):
        for name, feature in parse(payload).features.feature.items():
            columns[name].extend(getattr(feature, feature.WhichOneof("kind")).value)
    return sum(map(len, columns.values()))


def with_tensorview(path: Path) -> int:
    """Index the file, read each feature whole, and return how many values there are."""
    source = open_source(LocalFile(path), path.name)
    while source.advance():
        pass
    nodes = (series.open(0) for series in source.series)
    return sum(np.ma.count(node.read()) for node in nodes if isinstance(node, Tensor))


def peak_of_opening(path: Path) -> float:
    """Return the peak memory of a process that does nothing else."""
    with_tensorview(path)
    return peak_mib()


def measure(label: str, path: Path) -> None:
    """Report on one file."""
    import tensorflow as tf

    parse = tf.train.Example.FromString
    assert with_tensorview(path) == with_protobuf(path, parse)
    ours, theirs = seconds(lambda: with_tensorview(path), 3), seconds(lambda: with_protobuf(path, parse), 3)
    report(f"{label}: open and read all", ours, "s")
    report(f"{label}: against a loop of Example.FromString", ours / theirs, "x", at_most=1.5)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        report(f"{label}: peak memory", fresh.submit(peak_of_opening, path).result(), "MiB", at_most=300)


def main() -> None:
    """Measure records with few features and with many."""
    with scratch() as folder:
        for name, scalars in SCALAR_FEATURES.items():
            write_examples(folder / f"{name}.tfrecord", scalars)
            measure(f"{RECORDS:,} examples of {3 + scalars} features", folder / f"{name}.tfrecord")


if __name__ == "__main__":
    main()
