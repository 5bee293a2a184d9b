import random
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.errors import FileChangedError, FormatError, TensorViewError
from tensorboard_plugin_tensorview.core.files import LocalFile
from tensorboard_plugin_tensorview.sources.registry import open_source
from tensorboard_plugin_tensorview.sources.tf import log
from tests.support.sources import check_contract, index, tensors_of
from tests.support.strategies import assert_identical
from tests.support.tfrecords import damaged, event, framed, mutated, proto

LARGE = np.arange(200 * 100, dtype=np.float32).reshape(200, 100)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.out.tfevents.1.host"


@pytest.fixture(scope="module")
def large():
    return event("large", proto("DT_FLOAT", LARGE.shape, tensor_content=LARGE.tobytes()))


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, fill = [], LocalFile.fill_from_latest

    def counting(file, spans):
        sizes.extend(len(buffer) for _, buffer in spans)
        return fill(file, spans)

    monkeypatch.setattr(LocalFile, "fill_from_latest", counting)
    return sizes


def number(tag, value, step=0, **options):
    return event(tag, proto("DT_INT32", [], int_val=[value]), step, **options)


def writes(source):
    return {
        series.name: [
            (step, series.open(place).read().tolist()) for step, place in zip(series.steps, series.places, strict=True)
        ]
        for series in source.series
    }


def test_torch_tensors_and_text_are_listed_and_other_summaries_are_not(tmp_path):
    import torch
    from torch.utils.tensorboard import SummaryWriter

    floats = np.array([[1.5, -0.0, np.inf], [-3.0, 2.0**-24, -np.inf]])
    expected = {name: floats.astype(name) for name in ("float16", "float32", "float64", "complex64", "complex128")}
    expected["complex64"].imag = 7
    for name in ("int8", "uint8", "int16", "int32", "int64"):
        expected[name] = np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name)
    expected |= {"bool": floats > 0, "scalar": np.array(2.5), "empty": np.zeros((0, 3), np.int64), "large": LARGE}
    expected |= {"large half": (LARGE - 999).astype(np.float16), "large ints": (LARGE - 999).astype(np.int64) ** 3}
    with SummaryWriter(tmp_path / "run") as writer:
        writer.add_scalar("loss", 1.0, 0)
        writer.add_scalar("float32", 1.0, 0, new_style=True)
        writer.add_histogram("histogram", torch.arange(9.0), 0)
        writer.add_image("image", torch.zeros(3, 2, 2), 0)
        writer.add_pr_curve("curve", torch.tensor([0, 1]), torch.tensor([0.2, 0.7]), 0)
        for name, array in expected.items():
            writer.add_tensor(name, torch.from_numpy(array), 0)
        writer.add_tensor("brain", torch.tensor([-1.5, 2.0**-133, 0, 2.0**127], dtype=torch.bfloat16), 0)
        writer.add_text("note", "héllo", 0)
    expected["brain"] = np.array([-1.5, 2.0**-133, 0, 2.0**127], ml_dtypes.bfloat16)
    expected["note/text_summary"] = np.array(["héllo".encode()], object)
    check_contract(next((tmp_path / "run").iterdir()), expected, tmp_path)


def test_tensorflow_tensors_and_text_are_listed_and_other_summaries_are_not(tmp_path):
    import tensorflow as tf

    expected = {
        "cube": np.arange(24.0).reshape(2, 3, 4),
        "brain": np.array([1.5, np.nan], ml_dtypes.bfloat16),
        "words": np.array([[b"a", b""], [b"\x80", b"\0"]], object),
        "many words": np.array([b"word %d" % count for count in range(9000)], object),
        "empty": np.zeros((2, 0), np.float32),
        "large": LARGE,
    }
    writer = tf.summary.create_file_writer(str(tmp_path / "run"))
    with writer.as_default(step=3):
        tf.summary.scalar("loss", 1.0)
        tf.summary.histogram("histogram", LARGE)
        tf.summary.image("image", np.zeros((1, 2, 2, 1)))
        for name, array in expected.items():
            tf.summary.write(name, array)
        tf.summary.text("note", "hello")
    writer.close()
    check_contract(next((tmp_path / "run").iterdir()), {**expected, "note": np.array(b"hello", object)}, tmp_path)


def test_version_1_summaries_whose_metadata_stands_only_on_the_first_event(tmp_path):
    import tensorflow as tf

    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session, v1.summary.FileWriter(str(tmp_path)) as writer:
        value = v1.placeholder(tf.float32, [2])
        owned = v1.SummaryMetadata(plugin_data={"plugin_name": "histograms"})
        v1.summary.tensor_summary("owned", value, summary_metadata=owned)
        v1.summary.scalar("loss", value[0])
        v1.summary.tensor_summary("plain", value)
        v1.summary.text("note", tf.constant("hi"))
        merged = v1.summary.merge_all()
        for step in range(200):
            writer.add_summary(session.run(merged, {value: [step, 1]}), step)
    assert writes(index(next(tmp_path.iterdir()))) == {
        "plain": [(step, [step, 1]) for step in range(200)],
        "note": [(step, b"hi") for step in range(200)],
    }


def test_a_tag_that_another_tab_has_used_is_listed_once_it_is_given_tensors(path):
    scalars = number("x", 0, plugin="scalars") * 3000
    path.write_bytes(scalars + number("x", 1, plugin="tensor") + number("x", 2) + scalars + number("x", 3))
    assert writes(index(path)) == {"x": [(0, 1), (0, 2)]}


def test_every_write_is_kept_and_times_never_go_back(path):
    order = [(5, 30.0), (-2, 40.0), (5, 10.0), (2**62, float("nan"))]
    path.write_bytes(b"".join(number("x", n, step, wall_time=time) for n, (step, time) in enumerate(order)))
    source = index(path)
    assert writes(source) == {"x": [(5, 0), (-2, 1), (5, 2), (2**62, 3)]}
    assert list(source.series[0].times) == [30, 40, 40, 40]


def test_a_file_that_grows_a_byte_at_a_time_waits_quietly(path):
    first, data = number("x", 7), number("x", 7) + number("x", 8, 1)
    path.write_bytes(b"")
    source = index(path)
    for length in range(1, len(data) + 1):
        with path.open("ab") as file:
            file.write(data[length - 1 : length])
        assert source.grow(LocalFile(path))
        while source.advance():
            pass
        assert sum(len(series.steps) for series in source.series) == (length >= len(first)) + (length == len(data))
    assert (writes(source), source.problems) == ({"x": [(0, 7), (1, 8)]}, [])


def test_damage_at_any_byte_is_reported_and_hides_no_other_record(path):
    records = [number("x", step, step) for step in range(3)]
    for position in range(len(records[1])):
        for middle in (damaged(records[1], position), records[1][: max(position, 1)]):
            path.write_bytes(records[0] + middle + records[2])
            source = index(path)
            assert writes(source) == {"x": [(0, 0), (2, 2)]}
            assert len(source.problems) == 1
            assert f"byte {len(records[0])}" in source.problems[0]


@pytest.mark.parametrize("junk", [bytes(700_001), random.Random(0).randbytes(700_001)], ids=["zeros", "noise"])
def test_records_after_a_long_damaged_stretch_are_found(path, junk):
    path.write_bytes(junk + number("x", 1))
    source = index(path)
    assert (writes(source), len(source.problems)) == ({"x": [(0, 1)]}, 1)


def test_records_within_the_length_that_a_torn_large_record_claims_are_found(path, large):
    path.write_bytes(large[:-1000] + b"".join(number("x", step, step) for step in range(50)))
    source = index(path)
    assert list(source.series[-1].steps) == list(range(50))
    assert source.problems


def test_a_large_record_is_listed_unread_and_checked_once(path, large, bytes_read):
    path.write_bytes(large * 3)
    source = index(path)
    assert (source.series[0].dtype, source.series[0].shape) == ("float32", LARGE.shape)
    assert sum(bytes_read) < len(large) / 2
    for checked_before in (False, True):
        bytes_read.clear()
        tensor = tensors_of(source)["large"]
        assert_identical(tensor.read(tensor.select("150, 3:9")), LARGE[150, 3:9])
        assert (sum(bytes_read) < len(large) / 4) == checked_before


def test_a_damaged_large_record_never_shows_a_value(path, large):
    path.write_bytes(damaged(large, 50_000) + number("x", 1))
    source = index(path)
    tensors = tensors_of(source)
    for _ in range(2):
        with pytest.raises(FormatError, match="byte 0 does not match its checksum"):
            tensors["large"].read(tensors["large"].select("0, 0"))
    assert (tensors["x"].read(), len(source.problems)) == (1, 1)


def test_a_replaced_file_is_not_read_through_the_old_index(path, large):
    path.write_bytes(large)
    tensor = tensors_of(index(path))["large"]
    tensor.read()
    path.write_bytes(number("x", 1) + large)
    with pytest.raises(FileChangedError):
        tensor.read()


def test_what_has_no_values_or_cannot_be_understood_hides_nothing(path):
    odd = event("handle", proto("DT_RESOURCE", [])) + event("bad", proto("DT_FLOAT", [-1])) + framed(b"\xff\xff")
    path.write_bytes(odd + number("x", 1))
    source = index(path)
    assert (writes(source), source.placeholders) == ({"x": [(0, 1)]}, {"handle": "a resource handle"})
    assert ["'bad'" in problem for problem in source.problems] == [True, False]


def test_a_long_file_is_indexed_in_slices(path, monkeypatch):
    monkeypatch.setattr(log, "SLICE_SECONDS", -1)
    path.write_bytes(number("x", 1) * 1000)
    source = open_source(LocalFile(path), path.name)
    assert source.advance()
    assert 0 < len(source.series[0].steps) < 1000


@pytest.mark.parametrize("large_record_bytes", [0, 1 << 16], ids=["skimmed", "parsed"])
def test_any_record_gives_values_or_one_of_our_errors(path, monkeypatch, large_record_bytes):
    monkeypatch.setattr("tensorboard_plugin_tensorview.sources.tf.records.LARGE_RECORD_BYTES", large_record_bytes)
    generator = random.Random(0)
    seed = event("x", proto("DT_INT32", [2], int_val=[1, -1]), 3, plugin="tensor")[12:-4]
    path.write_bytes(framed(*(mutated(seed, generator) for _ in range(1500))))
    outcomes = set()
    for series in index(path).series:
        for place in series.places:
            try:
                outcomes.add(series.open(place).read().size >= 0)
            except TensorViewError:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_no_framework_is_imported():
    modules = ", ".join(f"tensorboard_plugin_tensorview.sources.{name}" for name in ("events", "examples", "tfdbg"))
    code = f"import sys, {modules}; sys.exit('tensorflow' in sys.modules or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
