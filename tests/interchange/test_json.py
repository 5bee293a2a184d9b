import base64
import json
import re
import tracemalloc
import zlib

import jdata
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.core.errors import TensorViewError, TooLargeError
from tensorboard_plugin_tensorview.core.nests import as_tensor, walk
from tensorboard_plugin_tensorview.interchange import json_syntax
from tensorboard_plugin_tensorview.interchange.text import read_text
from tests.support.nests_equal import assert_same_nest
from tests.support.server import strict_json
from tests.support.strategies import NUMPY_DTYPES, assert_identical

TCH_KINDS = {"uint8": "u1", "int8": "i1", "int16": "i2", "int": "i4", "int64": "i8", "half": "f2", "float": "f4"}
TCH_KINDS |= {"double": "f8", "bool": "?", "complex_float": "c8", "complex_double": "c16"}


def annotated(kind, size, data=None, **more):
    fields = {"Type": kind, "Size": size, **more} | ({} if data is None else {"Data": data})
    return {f"_Array{key}_": value for key, value in fields.items()}


def zipped(kind, size, data, **more):
    return annotated(kind, size, **{"ZipType": "zlib", "ZipData": base64.b64encode(data).decode(), **more})


def tch(data, shape=(2,), device="cpu"):
    return {"requires_grad": False, "device": device, "shape": shape, "data": data}


def loaded(value):
    return tv.loads(json.dumps(value))


def sample(code, shape=(20, 21)):
    values = np.random.default_rng(0).uniform(0, 100, (2, *shape))
    return (values[0] + 1j * values[1] if code[0] == "c" else values[0]).astype(code)


@pytest.mark.parametrize("compression", [None, "zlib", "gzip", "lzma", "base64"])
def test_what_jdata_saves_is_read(compression, tmp_path):
    nest = {code: sample(code) for code in NUMPY_DTYPES[1:]} | {"inf": -np.inf, "z": 1 + 2j}
    nest |= {"special": np.array([np.nan, np.inf, -0.0], "f4"), "large": np.array([2**63 - 1])}
    options = {"compression": compression} if compression else {"compressarraysize": 10**9}
    jdata.save(nest, str(tmp_path / "a.json"), **options)
    assert_same_nest(tv.loads((tmp_path / "a.json").read_bytes()), nest)


@pytest.mark.parametrize("form", ["jdata", "compressed"])
def test_jdata_reads_what_is_written(form, tmp_path):
    nest = {code: sample(code) for code in NUMPY_DTYPES[1:]} | {"inf": -np.inf, "large": np.array([2**63 - 1, 1])}
    if form == "compressed":
        nest["special"] = np.array([np.nan, np.inf], "f4")
    (tmp_path / "a.json").write_text(tv.dumps(nest, form=form))
    assert_same_nest(dict(jdata.load(str(tmp_path / "a.json"))), nest)


@pytest.mark.parametrize("code", ["f4", "f8", "i8", "c16"])
@pytest.mark.parametrize("count", [0, 5, 400])
def test_sparse_matrices_pass_both_ways(code, count, tmp_path):
    dense = np.where(np.arange(420).reshape(20, 21) < count, sample(code) + 1, 0)
    jdata.save(scipy.sparse.coo_matrix(dense), str(tmp_path / "a.json"))
    read = tv.loads((tmp_path / "a.json").read_text())[...]
    assert np.array_equal(read.filled(0), dense)
    assert read.count() == count
    written = jdata.decode(strict_json(tv.dumps(scipy.sparse.csr_matrix(dense))))
    assert np.array_equal(written.toarray().astype(code), dense)


@pytest.mark.parametrize(
    ("fields", "want"),
    [
        (annotated("INT16", [2, 3], [1, 4, 2, 5, 3, 6], Order="c"), np.array([[1, 2, 3], [4, 5, 6]], "i2")),
        (annotated("int16", [2, 2], [1, 3, 2, 4], Order="Column"), np.array([[1, 2], [3, 4]], "i2")),
        (annotated("int16", [2, 2], [[1, 2], [3, 4]], Order="row"), np.array([[1, 2], [3, 4]], "i2")),
        (annotated("int8", [2.0], [1.0, -2e0]), np.array([1, -2], "i1")),
        (annotated("logical", [1, 2], [1, 0]), np.array([[True, False]])),
        (annotated("double", [1, 1], 5), np.array([[5.0]])),
        (annotated("half", [3], ["+_Inf_", "-_Inf_", "NaN"]), np.array([np.inf, -np.inf, np.nan], "f2")),
        (annotated("single", [2], [[1, 2], [3, "_Inf_"]], IsComplex=1), np.array([1 + 3j, complex(2, np.inf)], "c8")),
        (annotated("double", [2], [1, None]), np.ma.MaskedArray([1.0, 0], [0, 1])),
        (zipped("int16", [2], zlib.compress(b"\1\0\0\2"), ZipEndian="BIG", ZipLevel=9), np.array([256, 2], "i2")),
        (zipped("uint8", [2, 2], zlib.compress(b"\1\3\2\4"), Order="col"), np.array([[1, 2], [3, 4]], "u1")),
        (tch({"complex_float": [[1, 2], [3, 4]]}), np.array([1 + 2j, 3 + 4j], "c8")),
        (tch({"complex_double": [1, 2, 3, 4]}), np.array([1 + 2j, 3 + 4j])),
        (tch({"float": [1.5, None]}), np.ma.MaskedArray(np.array([1.5, 0], "f4"), [0, 1])),
        (tch(list(np.array([1.5, 2], "f4").tobytes())) | {"kind": "float"}, np.array([1.5, 2], "f4")),
        ({"_MapData_": [[1, {"_ByteStream_": "/w=="}]]}, {1: b"\xff"}),
        ([[1, 2], [3, 4.5]], [[1, 2], [3, 4.5]]),
        ([np.nan, -np.inf], [np.nan, -np.inf]),
    ],
)
def test_forms_of_other_writers(fields, want):
    assert_same_nest(loaded(fields), want)


def test_forms_of_matlab():
    data = base64.encodebytes(zlib.compress(bytes(range(200)))).decode()
    text = json.dumps(annotated("uint8", [200], ZipType="zlib", ZipData=data)).replace("\\n", "\n")
    assert_identical(tv.loads(text), np.arange(200, dtype="u1"))
    assert np.signbit(tv.loads('{"_ArrayType_":"double","_ArraySize_":[2],"_ArrayData_":[-0,0]}')).tolist() == [1, 0]
    assert loaded(annotated("double", [1, 3], [[3], [7]], IsSparse=True))[...].tolist() == [[None, None, 7]]
    cube = loaded(annotated("int8", [300, 2, 2], [[300], [1], [2], [-5]], IsSparse=True))
    assert [part.tolist() for part in cube.entries()] == [[[299, 0, 1]], [-5]]


@pytest.mark.parametrize("kind", TCH_KINDS)
def test_tch_passes_both_ways(kind):
    values = sample(TCH_KINDS[kind], (2, 3))
    fields = strict_json(tv.dumps(values, form="tch"))
    assert fields == tch({kind: fields["data"][kind]}, [2, 3])
    numbers = np.array(fields["data"][kind], values.real.dtype)
    assert numbers.shape == ((6, 2) if "complex" in kind else (6,))
    assert numbers.tobytes() == values.tobytes()
    assert_identical(loaded(fields), values)


def test_tch_keeps_its_device_and_complex_halves():
    fields = tch({"complex_half": [[1.5, -2.0]]}, [1], "cuda(1)") | {"requires_grad": True}
    tensor = read_text(json.dumps(fields), viewing=True)
    assert tensor.details.attributes == {"device": "cuda:1", "requires_grad": True}
    assert tensor.read().astype("c8").tolist() == [1.5 - 2j]
    written = strict_json(tv.dumps(tensor, form="tch"))
    assert (written["device"], written["requires_grad"], *written["data"].values()) == ("cuda(1)", True, [[1.5, -2]])


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.array([np.nan]), "no NaN"), (np.ones(1, "u4"), "no kind for uint32"), (np.ma.masked_all(1), "not stored")],
)
def test_tch_refuses_what_rust_cannot_read(value, cause):
    with pytest.raises(ValueError, match=f'"w" cannot be written: .*{cause}'):
        tv.dumps({"w": value}, form="tch")


GOOD_ZLIB = zlib.compress(b"\1\2")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (annotated("single", [2, 2], [1, 2, 3]), "needs 4 values, but _ArrayData_ has 3"),
        (annotated("single", [10**9, 10**9], [1]), "but _ArrayData_ has 1"),
        (annotated("single", [2, 3], [[1, 2], [3, 4], [5, 6]]), "nested as [3, 2]"),
        (annotated("double", [0, 2**61], []), "too large for an empty array"),
        (annotated("double", [2, 2], [[1, 2], [1, [2]], [5, 6]], IsSparse=True), "not a whole number"),
        (annotated("single", [-1], []), "not a shape"),
        (annotated("single", [1]), "either _ArrayData_ or"),
        (annotated("quad", [1], [1]), "'quad' is unknown"),
        (annotated("uint8", [1], [256]), "256 is out of range for uint8"),
        (annotated("uint64", [1], [-1]), "-1 is out of range"),
        (annotated("int64", [1], [2**63]), "out of range"),
        (annotated("int64", [1], [1e18]), "may have been rounded"),
        (annotated("int32", [1], [1.5]), "1.5 is not a whole number"),
        (annotated("int32", [1], ["_NaN_"]), "not a whole number"),
        (annotated("logical", [1], [2]), "out of range for bool"),
        (annotated("half", [1], [70000]), "out of range for float16"),
        (annotated("single", [1], ["1,5"]), "not a real number"),
        (annotated("double", [2, 2], [1, 2], Shape="diag"), "_ArrayShape_ is not supported"),
        (annotated("double", [1], [1], Order="F"), "_ArrayOrder_ is 'f'"),
        (annotated("double", [2, 2], [[0], [1], [5]], IsSparse=True), "JData counts from 1"),
        (zipped("uint8", [2], GOOD_ZLIB, Shuffle=4), "_ArrayShuffle_ is not supported"),
        (zipped("uint8", [2], GOOD_ZLIB, ZipType="blosc2zstd"), "'blosc2zstd' is not supported"),
        (zipped("uint8", [2], GOOD_ZLIB[:-1] + b"\0"), "checksum"),
        (zipped("uint8", [2], GOOD_ZLIB[:-2]), "cut short"),
        (zipped("uint8", [3], GOOD_ZLIB), "needs 3 values"),
        (zipped("uint8", [2], GOOD_ZLIB, ZipData="!"), "not base64"),
        ({"_DataLink_": "other.json"}, "_DataLink_ is not followed"),
        (tch({"float": [1]}), "needs 2 values, but the data has 1"),
        (tch({"quad": [1, 2]}), "the kind 'quad' is unknown"),
        (tch({"int8": [1, 128]}), "128 is out of range"),
        (tch({"half": [15360, 0]}), "a value or the bits of one"),
        (tch({"int": [1, 2]}, device="tpu"), "the device 'tpu' is unknown"),
        ({"class_name": "__numpy__", "config": {"value": [[1], [1, 2]], "dtype": "int8"}}, "rows differ"),
    ],
)
def test_bad_arrays_are_refused_with_their_place_and_cause(fields, cause):
    with pytest.raises(ValueError, match=f'at "layers/0": .*{re.escape(cause)}'):
        loaded({"layers": [fields]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "a": 2}', 'at "a": the key is given twice'),
        ('{"a": true,\n "b": [1, 2', "line 2, column 12: expected a comma or ], but the text ends too early"),
        ('{"_ArrayType_": "int8", "_ArraySize_": [2], "_ArrayData_": [1 2]}', "line 1, column 63: not valid JSON"),
        ('{"_ArrayType_": "int8", // note', "JSON has no comments"),
        ('{"_ArrayType_": "int8",\n}', "comma"),
        (" \n", "empty"),
        (b'["\xe9"]', "byte 2 is not valid UTF-8"),
        ("[" * 100_000, "deeper than the limit"),
        ("[" * 200 + "]" * 200, "deeper than the limit"),
        ("(" * 100_000, "deeper than the limit"),
        ("1" * 100_000, "too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_text_is_refused(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        tv.loads(text)


@pytest.mark.parametrize(("size", "cause"), [(2, "more than the 2 bytes"), (2**40, "more than the limit of 512 MiB")])
def test_a_compression_bomb_takes_little_memory(size, cause):
    text = json.dumps(zipped("uint8", [size], zlib.compress(bytes(50 << 20), 1)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=cause):
        tv.loads(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def viewed(text):
    tensors = {name: as_tensor(node) for name, node in walk(read_text(text, viewing=True), "")}
    return {name: tensor.read() for name, tensor in tensors.items() if tensor}


def test_packed_lists_read_as_the_standard_parser_reads_them(monkeypatch):
    ints = list(range(50))
    nest = {
        "rows": [ints, [0.5] * 50],
        "mixed": [*ints, 0.5, None, "_NaN_", -np.inf],
        "large": [*ints, 2**64 - 1],
        "inexact": [2**60 + 1, *ints, 0.5],
        "words": ["a,l"] * 50,
        "typed": annotated("int8", [50], ints),
        "complex": annotated("single", [50], [ints, ints], IsComplex=True),
        "sparse": annotated("double", [99], [[index + 1 for index in ints], ints], IsSparse=True),
        "tch": tch({"complex_float": ints}, [25]),
    }
    want = viewed(json.dumps(nest))
    assert want["mixed"][-4:].tolist() == pytest.approx([0.5, None, np.nan, -np.inf], nan_ok=True)
    assert want["inexact/0"] == 2**60 + 1
    monkeypatch.setattr(json_syntax, "PACKING_CHARACTERS", 0)
    monkeypatch.setattr(json_syntax, "_CHUNK_CHARACTERS", 20)
    assert isinstance(json_syntax.parse_json(json.dumps(nest), pack=True)["mixed"], np.ndarray)
    assert_same_nest(viewed(json.dumps(nest)), want)
    for bad, cause in ((128, "128 is out of range"), (0.5, "0.5 is not a whole number")):
        with pytest.raises(ValueError, match=cause):
            viewed(json.dumps(annotated("int8", [51], [*ints, bad])))
    monkeypatch.setattr(json_syntax, "MAX_NEST_NODES", 10)
    with pytest.raises(TooLargeError, match="parts"):
        viewed(json.dumps([[]] * 11))


SEEDS = [
    tv.dumps({1: (np.array([1 + 2j]), -np.float32("nan"), b"a", 2**70), "t": np.zeros(1, [("a", "U1")])}),
    tv.dumps([scipy.sparse.eye(2), np.arange(3), np.array([1], "M8[s]")], form="compressed"),
    json.dumps([tch({"half": [1, 2]}), {"class_name": "__ragged__", "row_splits": [[0, 1]], "value": [1]}]),
    tv.dumps({1: (np.ma.masked_all(2), np.int8(1), np.timedelta64(1, "s")), "s": scipy.sparse.eye(2)}, form="printed"),
    "OrderedDict([('a', <tf.RaggedTensor [[1], []]>), ('b', array([(1, 2.)], dtype=[('a', 'i4'), ('b', 'f4')]))])",
    "x = tensor(crow_indices=tensor([0, 1]), col_indices=tensor([0]), values=tensor([1.]), size=(1, 2))",
]
WORDS = [
    "",
    "null",
    "[]",
    "{}",
    "[[1]]",
    '"a"',
    "-1",
    "0",
    "1e999",
    "1.5",
    "true",
    "None",
    "()",
    "9" * 30,
    "1j",
    "'V0'",
]


@settings(max_examples=1000)
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=False), st.booleans())
def test_damaged_text_gives_only_our_errors(seed, random, viewing):
    parts = list(re.finditer(r"""\[[^\[\]]*\]|"[^"]*"|'[^']*'|[\w.]+""", seed))
    for part in sorted(random.sample(parts, random.randint(1, 2)), key=lambda part: -part.start()):
        seed = seed[: part.start()] + random.choice([*WORDS, random.choice(parts)[0]]) + seed[part.end() :]
    try:
        viewed(seed) if viewing else tv.loads(seed)
    except TensorViewError as error:
        assert str(error)  # noqa: PT017
