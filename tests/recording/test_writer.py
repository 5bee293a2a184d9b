import collections
import dataclasses
import enum
import os
import tempfile
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.catalog.catalog import Catalog
from tensorboard_plugin_tensorview.core.limits import MAX_NEST_DEPTH
from tensorboard_plugin_tensorview.core.selection import Selection
from tensorboard_plugin_tensorview.recording import segments as segment_files
from tests.support.recordings import assert_same_nest, opened, recorded, segments
from tests.support.sources import check_contract
from tests.support.strategies import arrays, assert_identical, keys

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Batch:
    inputs: object
    target: object


def listing(folder):
    return Catalog.of(str(folder)).run(".").listing()


def test_every_dtype_keeps_the_contract(tmp_path):
    numbers = np.arange(24).reshape(2, 3, 4)
    narrow = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.int4, ml_dtypes.uint2]
    dtypes = ["?", "i1", "u8", "f2", "f8", "c8", np.longdouble, "M8[ms]", "m8[D]", *narrow]
    expected = {np.dtype(dtype).name: numbers.astype(dtype) for dtype in dtypes} | {
        "strings": np.array([["", "é\0", b"\xff\0"], [b"", "\ud800", " a\n"]], object),
        "masked": np.ma.MaskedArray(numbers, numbers % 5 == 0),
        "masked strings": np.ma.MaskedArray(np.array(["a", "b"], object), [True, False]),
        "scalar": np.array(2.5),
        "one string": np.array("a", object),
        "empty": np.zeros((0, 3)),
        "no strings": np.zeros((2, 0), object),
    }
    with tv.Writer(tmp_path / "run") as writer:
        for name, array in expected.items():
            writer.add(name, array, 0)
    check_contract(segments(tmp_path / "run")[0], expected, tmp_path)


@pytest.mark.parametrize(
    ("value", "want"),
    [
        (np.arange(6, dtype=">f4").reshape(2, 3).T[::-1], np.array([[2, 5], [1, 4], [0, 3]], "f4")),
        (np.broadcast_to(np.int8(7), (2, 2)), np.full((2, 2), 7, "i1")),
        (np.array(["ab", "c"]), np.array(["ab", "c"], object)),
        (np.array([b"ab", b"c"]), np.array([b"ab", b"c"], object)),
        (np.float32(1.5), np.array(1.5, "f4")),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        (bytearray(b"\0\1"), np.array(b"\0\1", object)),
        (type("Frame", (), {"__array__": lambda self, *_, **__: np.ones(2)})(), np.ones(2)),
    ],
)
def test_what_stands_for_an_array(tmp_path, value, want):
    assert_identical(recorded(tmp_path, value).read(), want)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Tensors of many checksum blocks, which start at odd offsets."""
    folder = tmp_path_factory.mktemp("large")
    numbers = np.random.default_rng(0).random((5, 70, 3001), np.float32)
    strings = np.array([str(n) * (n % 400) for n in range(3000)], object).reshape(30, 100)
    with tv.Writer(folder) as writer:
        writer.add("x", {"odd": np.ones(3, "u1"), "numbers": numbers, "strings": strings})
    return [(opened(folder, "x/numbers"), numbers), (opened(folder, "x/strings"), strings)]


@settings(max_examples=50)
@given(data=st.data())
def test_slices_are_those_of_numpy(large, data):
    for tensor, array in large:
        key = data.draw(keys(array.shape))
        assert_identical(tensor.read(Selection.resolve(key, array.shape)), np.asarray(array[key], array.dtype))


def test_a_huge_value_is_written_in_chunks_and_read_in_batches(tmp_path):
    column = np.arange(4096, dtype="f4")
    huge = np.broadcast_to(column[:, None], (4096, 6000))
    tracemalloc.start()
    try:
        tensor = recorded(tmp_path, huge)
        assert_identical(tensor.read(tensor.select(":, 77")), column)
        assert tracemalloc.get_traced_memory()[1] < huge.nbytes / 3
    finally:
        tracemalloc.stop()
    assert_identical(tensor.read(tensor.select(":1000")), huge[:1000])


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.text() | st.binary()
odd_keys = st.sampled_from([1, "1", "a/b", "a", "b", "", None, "None", 2.5, b"a", (1, "a"), 2**70, '"1"']) | st.text()
nests = st.recursive(
    scalars | arrays() | st.lists(st.integers(-9, 9) | st.floats(), max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(odd_keys, inner, max_size=4)
        | st.builds(Pair, inner, inner)
        | st.builds(Batch, inner, inner)
    ),
    max_leaves=12,
)


@settings(max_examples=150)
@given(nests)
def test_nests_come_back(nest):
    with tempfile.TemporaryDirectory() as folder:
        with tv.Writer(folder) as writer:
            writer.add("x", {"nest": nest})
        logs = tv.open(folder)
        assert logs.problems() == []
        assert_same_nest(logs.nest(".", "x"), {"nest": nest})


@pytest.mark.parametrize("value", [None, 3, -0.0, "a", (1, 2), [[1, 2.5], (3, 4)], 2**80, [], {}, Pair(1, None)])
def test_a_bare_python_value_comes_back(tmp_path, value):
    with tv.Writer(tmp_path) as writer:
        writer.add("x", value)
    assert_same_nest(tv.open(tmp_path).nest(".", "x"), value)


def test_the_tree_has_type_names_and_placeholders(tmp_path):
    shared = np.ones(2)
    nest = {"batch": Batch(Pair(shared, shared), None), "lock": object(), "after": 1}
    nest["self"] = nest
    with tv.Writer(tmp_path) as writer:
        writer.add("x", nest)
    tree = listing(tmp_path)
    assert [each.name for each in tree.tensors] == ["x/batch/inputs/left", "x/batch/inputs/right", "x/after"]
    assert tree.groups == {"x": "dict", "x/batch": "Batch", "x/batch/inputs": "Pair"}
    assert tree.placeholders == {
        "x/batch/target": "None",
        "x/lock": "object: not a tensor or a container that can be stored",
        "x/self": "cycle: the dict that contains it",
    }


def test_keys_that_collide_as_text_stay_apart(tmp_path):
    colour = enum.Enum("Colour", "RED")
    nest = {1: 0, "1": 1, "a/b": 2, "a": {"b": 3}, colour.RED: 4, "Colour.RED": 5, np.int64(7): 6}
    with tv.Writer(tmp_path) as writer:
        writer.add("x", nest)
    logs = tv.open(tmp_path)
    assert [logs.tensor(".", name)[...] for name in logs.tensors(".")] == list(range(7))
    assert list(logs.nest(".", "x")) == [1, "1", "a/b", "a", "Colour.RED'", "Colour.RED", 7]


def test_what_lies_too_deep_hides_nothing_beside_it(tmp_path):
    nest = 0
    for _ in range(2000):
        nest = {"value": 1, "in": nest}
    with tv.Writer(tmp_path) as writer:
        writer.add("x", nest)
    tree = listing(tmp_path)
    assert len(tree.tensors) == MAX_NEST_DEPTH
    assert all("deeper than the limit" in label for label in tree.placeholders.values())
    assert tv.open(tmp_path).nest(".", "x")["in"]["value"] == 1


def test_registered_types(tmp_path):
    class Interval:
        def __init__(self, low, high):
            self.low, self.high = low, high

    class OneWay:
        pass

    tv.register(Interval, vars, from_dict=lambda parts: Interval(**parts))
    tv.register(OneWay, lambda value: {"me": value, "n": 1}, name="Loop")
    with tv.Writer(tmp_path) as writer:
        writer.add("x", [Interval(np.zeros(2), 4), OneWay()])
    interval, loop = tv.open(tmp_path).nest(".", "x")
    assert (type(interval), interval.low.tolist(), interval.high) == (Interval, [0, 0], 4)
    assert (loop["n"], loop["me"].label) == (1, "cycle: the OneWay that contains it")
    assert listing(tmp_path).groups == {"x": "list", "x/0": "Interval", "x/1": "Loop"}


def test_axes_and_labels(tmp_path):
    labels = {"token": ["a", " b"], -1: range(3), 0: [None]}
    tensor = recorded(tmp_path, np.zeros((1, 2, 2, 3)), axes=[None, "token", "token", "head"], labels=labels)
    assert tensor.details.axes == (None, "token", "token", "head")
    got = {axis: values.read().tolist() for axis, values in tensor.details.labels.items()}
    assert got == {0: ["None"], 1: ["a", " b"], 2: ["a", " b"], 3: [0, 1, 2]}


def test_axes_go_to_the_tensors_of_a_nest_that_they_fit(tmp_path):
    with tv.Writer(tmp_path) as writer:
        writer.add("x", {"a": [1, 2], "b": 3}, axes=["n"], labels={"n": np.array(["p", "q"])})
    logs = tv.open(tmp_path)
    assert (logs.tensor(".", "x/a").labels, logs.tensor(".", "x/b").axes) == ({0: ["p", "q"]}, ())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": ["a"]}, r"1 names, but the shape \[2, 3\]"),
        ({"axes": [0, 1]}, "axes are names"),
        ({"labels": {1: ["a"]}}, "3 entries but 1 labels"),
        ({"labels": {"key": [1, 2]}}, "none of the 2 axes"),
        ({"labels": {0: [[1], [2]]}}, "not a flat list"),
        ({"labels": ["a", "b"]}, "dict by axis"),
        ({"step": 1.5}, "whole number"),
        ({"step": "3"}, "whole number"),
        ({"step": 2**63}, "64 bits"),
        ({"step": np.ones(2, int)}, r"shape \[2\]"),
        ({"tag": ""}, "a tag is text"),
    ],
)
def test_a_refused_call_says_why_and_writes_nothing(tmp_path, options, message):
    with tv.Writer(tmp_path) as writer, pytest.raises(ValueError, match=message):
        writer.add(**{"tag": "x", "value": np.zeros((2, 3)), **options})
    assert os.listdir(tmp_path) == []


def test_a_step_left_out_follows_the_last_of_its_tag(tmp_path):
    with tv.Writer(tmp_path) as writer:
        for tag, step in [("a", None), ("a", None), ("b", None), ("a", np.int32(10)), ("a", None), ("b", -3.0)]:
            writer.add(tag, 0, step)
    logs = tv.open(tmp_path)
    assert (logs.steps(".", "a"), logs.steps(".", "b")) == ([0, 1, 10, 11], [-3, 0])


def test_a_value_is_taken_at_the_call_and_shows_without_a_flush(tmp_path):
    array = np.zeros(2)
    logs = tv.open(tmp_path)
    with tv.Writer(tmp_path) as writer:
        for step in range(3):
            writer.add("x", array, step)
            array += 1
            assert logs.tensor(".", "x")[0] == step
    with pytest.raises(ValueError, match="is closed"):
        writer.add("x", array)


def test_files_roll_by_size_and_stay_where_they_began(tmp_path, monkeypatch):
    monkeypatch.setattr(segment_files, "SEGMENT_BYTES", 2000)
    monkeypatch.chdir(tmp_path)
    with tv.Writer("run") as writer:
        monkeypatch.chdir("run")
        for step in range(9):
            writer.add("x", np.full(100, step), step)
    assert len(segments(tmp_path / "run")) == 3
    logs = tv.open(tmp_path)
    assert [logs.tensor("run", "x", step)[99] for step in logs.steps("run", "x")] == list(range(9))


def test_a_logdir_that_is_a_file_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"cannot record to .*file"):
        tv.Writer(tmp_path / "file")
