import collections
import dataclasses
import json
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.core.limits import MAX_NEST_DEPTH
from tensorboard_plugin_tensorview.core.ragged import RaggedTensor
from tensorboard_plugin_tensorview.core.sparse import SparseTensor
from tensorboard_plugin_tensorview.core.tensor import ArrayTensor
from tests.support.nests_equal import assert_same_nest
from tests.support.server import strict_json
from tests.support.strategies import NUMPY_DTYPES, arrays, assert_identical

RESERVED = ["_NaN_", "-_Inf_", "_ArrayType_", "_ArrayData_", "_MapData_", "_ByteStream_", "_DataLink_", "class_name"]
RESERVED += ["__tuple__", "__str__", "items", "NaN", "...", ">>> ", "\ud800", "\ud83d\ude00"]

texts = st.text(st.characters(), max_size=5) | st.sampled_from(RESERVED)
atoms = st.none() | st.booleans() | st.integers() | texts | st.binary(max_size=4)
keys = atoms | st.floats(allow_nan=False) | st.tuples(st.integers(), texts)
string_arrays = st.lists(texts | st.binary(max_size=3), max_size=3).map(lambda cells: np.array(cells, object))
fixed_strings = (st.lists(texts, min_size=1) | st.lists(st.binary(), min_size=1)).map(np.array)


def with_missing(array):
    return np.ma.MaskedArray(array, np.arange(array.size).reshape(array.shape) % 3 == 0) if array.size else array


def nests(numbers, tensors):
    leaves = atoms | numbers | tensors | tensors.map(with_missing) | string_arrays | fixed_strings
    leaves |= tensors.filter(lambda array: array.size).map(lambda array: array.ravel()[0])
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.lists(inner, max_size=3).map(tuple)
            | st.dictionaries(keys, inner, max_size=3)
        ),
        max_leaves=8,
    )


def assert_portable(parsed):
    """JavaScript holds every number exactly, and Rust every string."""
    if isinstance(parsed, dict):
        assert_portable(list(parsed.items()))
    elif isinstance(parsed, list | tuple):
        for item in parsed:
            assert_portable(item)
    elif isinstance(parsed, str):
        parsed.encode()
    elif isinstance(parsed, int):
        assert abs(parsed) < 2**53


@settings(max_examples=300)
@given(nests(st.floats() | st.complex_numbers(), arrays()), st.sampled_from(["jdata", "compressed"]))
def test_json_keeps_the_nest_the_dtypes_and_the_bits(nest, form):
    text = tv.dumps(nest, form=form)
    assert_portable(strict_json(text))
    assert_same_nest(tv.loads(text), nest)


def with_usual_nans(array):
    parts = array.ravel().view(array.real.dtype).copy()
    if array.dtype.kind not in "biu":
        with np.errstate(invalid="ignore"):
            parts[np.isnan(parts)] = np.nan
    return parts.view(array.dtype).reshape(array.shape)


@settings(max_examples=300)
@given(nests(st.floats(allow_nan=False) | st.complex_numbers(allow_nan=False), arrays().map(with_usual_nans)))
def test_printed_text_keeps_the_nest_the_dtypes_and_the_values(nest):
    assert_same_nest(tv.loads(tv.dumps(nest, form="printed")), nest)


@pytest.mark.parametrize("name", [name for name in dir(ml_dtypes) if "float" in name])
def test_every_value_of_a_narrow_float_comes_back(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    values = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
    assert_identical(tv.loads(tv.dumps(values)), values)


@pytest.mark.parametrize("form", ["jdata", "compressed", "printed"])
@pytest.mark.parametrize(
    "value",
    [
        np.array([1.5, -0.0, np.inf], ">f4"),
        np.array([1 + 2j], ">c16"),
        np.array([2**64 - 1], ">u8"),
        np.array([-8, 7], ml_dtypes.int4),
        np.array(["2020-01-02T03", "NaT"], "M8[h]"),
        np.array([5, "NaT"], "m8[10ms]"),
        np.datetime64("2020-01-02"),
        np.timedelta64(3, "s"),
        np.str_("a"),
        np.bytes_(b"\xff"),
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        pytest.param(-(10**5000), id="huge"),
        {"requires_grad": False, "device": "cpu", "shape": [1], "data": {"float": [1.0]}},
        {"class_name": "__numpy__", "config": {"value": [1], "dtype": "int8"}},
        {"_ArrayType_": "single", "_ArraySize_": [1], "_ArrayData_": [1]},
        {1: "a", "1": "b", np.int8(2): "c", (1, None): "d"},
    ],
)
def test_unusual_values_come_back(value, form):
    assert_same_nest(tv.loads(tv.dumps(value, form=form)), value)


@pytest.mark.parametrize("form", ["jdata", "printed"])
def test_a_long_double_keeps_its_digits(form):
    third = np.array([1, np.inf], np.longdouble) / 3
    back = tv.loads(tv.dumps(third, form=form))
    assert (back.dtype, list(back)) == (third.dtype, list(third))


def test_a_structured_array_comes_back_whole():
    table = np.array([(1, [0.5, 2], ("a",))] * 2, [("id", "i2"), ("xy", "f4", 2), ("inner", [("name", "U3")])])
    assert_same_nest(tv.loads(tv.dumps(table)), table)


@pytest.mark.parametrize("form", ["jdata", "printed"])
def test_sparse_and_ragged_tensors_stay_so(form):
    indices, values = np.array([[0, 5], [999_999, 3]]), np.array([2**60, 0])
    sparse = SparseTensor(np.int64, (10**6, 10**6), lambda: (indices, values))
    ragged = RaggedTensor([[0, 2, 2], [0, 1, 3]], ArrayTensor(np.array([1, 2, 3], np.float16)))
    text = tv.dumps([sparse, ragged], form=form)
    sparse_back, ragged_back = tv.loads(text)
    assert sparse_back.shape == sparse.shape
    assert_same_nest(tuple(sparse_back.entries()), (indices, values))
    assert_identical(ragged_back[...], ragged.read())
    assert tv.dumps([sparse_back, ragged_back], form=form) == text


def test_records_keep_their_type_names():
    point = collections.namedtuple("Point", "x y")
    batch = dataclasses.make_dataclass("Batch", ["where"])
    back = tv.loads(tv.dumps(batch(point(np.float32(1), 2))))
    assert dataclasses.is_dataclass(back)
    assert (type(back).__name__, type(back.where).__name__) == ("Batch", "Point")
    assert_same_nest(back.where._asdict(), {"x": np.float32(1), "y": 2})


def test_the_text_is_readable():
    nest = {"w": np.array([[0.1, np.nan], [-np.inf, -0.0]], np.float32), "n": 3}
    annotated = '{"_ArrayType_": "single", "_ArraySize_": [2, 2], "_ArrayData_": [0.1, "_NaN_", "-_Inf_", -0.0]}'
    assert tv.dumps(nest) == f'{{"w": {annotated}, "n": 3}}'
    assert tv.dumps(nest, form="printed") == "{'w': array([[0.1, nan], [-inf, -0.0]], dtype=float32), 'n': 3}"


@pytest.mark.parametrize("form", ["jdata", "printed"])
def test_the_deepest_nest_comes_back(form):
    nest = np.ones(1)
    for _ in range(MAX_NEST_DEPTH):
        nest = {1: nest}
    text = tv.dumps(nest, form=form)
    assert tv.dumps(tv.loads(text), form=form) == text
    with pytest.raises(ValueError, match="deeper than the limit"):
        tv.dumps([nest], form=form)


def test_what_cannot_come_back_is_refused_with_its_place():
    cycle = {"a": []}
    cycle["a"].append(cycle)
    with pytest.raises(ValueError, match='"a/0" cannot be written: cycle'):
        tv.dumps(cycle)
    with pytest.raises(ValueError, match=r'"x" cannot be written: object.*tv\.register'):
        tv.dumps({"x": object()})
    with pytest.raises(ValueError, match="'yaml' is unknown: use one of jdata"):
        tv.dumps(1, form="yaml")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_javascript_changes_no_value():
    random = np.random.default_rng(0)
    nest = [np.frombuffer(random.bytes(4096), code) for code in NUMPY_DTYPES[1:]] + [2**63 + 1, "\ud800", b"\xff"]
    # JSON.stringify alone would drop the sign of zero.
    script = """const value = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.log(JSON.stringify(value, (_, item) => Object.is(item, -0) ? "minus zero" : item))"""
    result = subprocess.run(["node", "-e", script], input=tv.dumps(nest), capture_output=True, text=True, check=True)
    assert_same_nest(tv.loads(result.stdout.replace(json.dumps("minus zero"), "-0.0")), nest)
