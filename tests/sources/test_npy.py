import datetime
import io
import pickle

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from tensorboard_plugin_tensorview.core.blobs import MemoryBlob
from tensorboard_plugin_tensorview.core.errors import FileChangedError, FormatError, TooLargeError
from tensorboard_plugin_tensorview.sources.npy import read_npy
from tests.support.sources import check_contract, index, tensors_of
from tests.support.strategies import arrays, assert_identical, key_text, keys

pytestmark = pytest.mark.filterwarnings("ignore:Stored array in format", "ignore:Custom dtypes are saved")


def objects(cells, shape=-1):
    return np.fromiter(cells, object, len(cells)).reshape(shape)


def padded(rows, dtype):
    width = max(map(len, rows))
    array = np.ma.masked_all((len(rows), width), dtype)
    for number, row in enumerate(rows):
        array[number, : len(row)] = row
    return array


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.npy"


@given(arrays(dtypes=("?", "i1", "u2", "i8", "f2", "f4", "f8", "c8", "c16")), st.data())
def test_slicing_matches_numpy(array, data):
    stored = array.astype(array.dtype.newbyteorder(data.draw(st.sampled_from("<>"))), data.draw(st.sampled_from("CF")))
    file = io.BytesIO()
    np.lib.format.write_array(file, stored, version=data.draw(st.sampled_from([(1, 0), (2, 0), (3, 0)])))
    blob = MemoryBlob(file.getvalue())
    tensor = read_npy(blob, blob.stream(), pytest.fail)
    key = data.draw(keys(array.shape))
    assert_identical(tensor.read(tensor.select(key_text(key))), array[key])


@pytest.mark.parametrize(
    "array",
    [
        np.array([[1.5, np.nan], [-300, 0]], ml_dtypes.bfloat16),
        np.array([1.5, -np.inf], ml_dtypes.float8_e5m2),
        np.array(["2024-02-29", "NaT"], "M8[D]"),
        np.array([3, -4], "m8[25us]"),
        np.empty((0, 3), np.float32),
        np.array(7, np.int16),
    ],
    ids=lambda array: array.dtype.name,
)
def test_other_dtypes(array, path, tmp_path):
    np.save(path, array)
    check_contract(path, {"x.npy": array}, tmp_path)


def test_long_double_keeps_its_precision(path):
    array = np.longdouble([1, 2]) / 3
    np.save(path, array)
    assert (tensors_of(index(path))["x.npy"].read() == array).all()


def test_bfloat16_comes_with_a_note(path):
    np.save(path, np.ones(2, ml_dtypes.bfloat16))
    assert "V2" in tensors_of(index(path))["x.npy"].details.notes[0]


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_one_byte_types_are_not_guessed(dtype, path):
    array = np.array([0, 1, -2], dtype)
    np.save(path, array)
    tensor = tensors_of(index(path))["x.npy"]
    assert tensor.read().tolist() == [cell.tobytes() for cell in array]
    assert "raw bytes" in tensor.details.notes[0]


@pytest.mark.parametrize("dtype", ["<U4", ">U4", "S4", "O", "T"])
@pytest.mark.parametrize("order", "CF")
def test_strings(dtype, order, path, tmp_path):
    if dtype == "T" and not hasattr(np.dtypes, "StringDType"):
        pytest.skip("StringDType needs numpy 2")
    cells = [["a", "", " b\n"], ["c\0d", "e" if dtype == "S4" else "猫🙂", "ffff"]]
    array = np.array(cells, dtype, order=order)
    np.save(path, array)
    check_contract(path, {"x.npy": array.astype(object)}, tmp_path)


def test_many_strings_are_read_again_when_needed(path):
    words = objects([f"word {number}" for number in range(10_000)])
    np.save(path, words)
    assert_identical(tensors_of(index(path))["x.npy"].read(), words)


def test_mixed_objects_show_as_text(path):
    np.save(path, objects(["a", np.str_("b"), None, 1.5, np.int8(3), b"\xff", datetime.date(2024, 1, 2)]))
    tensor = tensors_of(index(path))["x.npy"]
    assert tensor.read().tolist() == ["a", "b", None, "1.5", "3", b"\xff", "2024-01-02"]
    assert "not strings" in tensor.details.notes[0]


def test_code_point_beyond_unicode(path):
    path.write_bytes(with_header("{'descr': '<U1', 'fortran_order': False, 'shape': (1,)}", b"\xff" * 4))
    with pytest.raises(FormatError, match="beyond Unicode"):
        tensors_of(index(path))["x.npy"].read()


def test_python_2_header(path):
    header = "{'descr': [(u'a1L', '<i2')], 'fortran_order': False, 'shape': (2L, 1L), }"
    path.write_bytes(with_header(header, b"\1\0\2\0"))
    assert tensors_of(index(path))["x.npy/a1L"].read().tolist() == [[1], [2]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("text", ["U3", "O"])
def test_structured_arrays_give_a_tensor_a_field(order, text, path, tmp_path):
    point = np.dtype([("x", "i1"), ("y", ">f8")], align=True)
    dtype = np.dtype(
        [(("title", "id"), "i8"), ("at", point), ("box", "f4", (2, 3)), ("名", text), ("day", "M8[s]")], align=True
    )
    table = np.zeros((2, 2), dtype, order)
    table["id"] = [[2**60 + 1, 2], [3, 4]]
    table["at"]["x"], table["at"]["y"] = [[1, 2], [3, 4]], [[0.5, 1.5], [2.5, 3.5]]
    table["box"] = np.arange(24).reshape(2, 2, 2, 3)
    table["名"] = [["a", "bc"], ["", "def"]]
    table["day"] = [[0, 1], [10**9, 5]]
    np.save(path, table)
    expected = {
        "x.npy/id": table["id"],
        "x.npy/at/x": table["at"]["x"],
        "x.npy/at/y": table["at"]["y"].astype(float),
        "x.npy/box": table["box"],
        "x.npy/名": table["名"].astype(object),
        "x.npy/day": table["day"],
    }
    check_contract(path, expected, tmp_path)


def test_saved_dict_opens_as_a_nest(path, tmp_path):
    weights = np.arange(6, dtype=np.float32).reshape(2, 3).T
    masked = np.ma.MaskedArray([[1, 2], [3, 4]], [[0, 1], [0, 0]]).T
    matrix = scipy.sparse.csr_matrix([[0, 2.0]])
    np.save(path, {"w": weights, "log": {"loss": [0.5, 0.25], np.int64(3): np.float16(2)}, "m": masked, "s": matrix})
    expected = {
        "x.npy/w": weights,
        "x.npy/log/loss": np.array([0.5, 0.25]),
        "x.npy/log/3": np.array(2, np.float16),
        "x.npy/m": masked,
        "x.npy/s": np.ma.masked_equal([[0, 2.0]], 0),
    }
    check_contract(path, expected, tmp_path)


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([[1, 2, 3], [], [4]], np.int64),
        ([["a", "b"], ["c"]], object),
        ([[np.float32(1)], [np.float32(2), np.float32(3)]], np.float32),
        ([np.int8([1, 2]), np.array([]), np.int8([3])], np.int8),
    ],
)
def test_ragged_rows(cells, dtype, path, tmp_path):
    np.save(path, objects(cells))
    check_contract(path, {"x.npy": padded(cells, dtype)}, tmp_path)


def test_rows_that_differ_along_any_axis(path, tmp_path):
    rows = [np.arange(12.0).reshape(2, 3, 2), np.arange(4.0).reshape(1, 2, 2)] * 2
    np.save(path, objects(rows, (2, 2)))
    expected = np.ma.masked_all((2, 2, 2, 3, 2))
    expected[:, 0], expected[:, 1, :1, :2] = rows[:2]
    check_contract(path, {"x.npy": expected}, tmp_path)


def test_unlike_cells_are_listed_apart(path, tmp_path):
    np.save(path, objects([np.int8([1]), np.float32([2, 3]), {"a": 1}]))
    expected = {"x.npy/0": np.int8([1]), "x.npy/1": np.float32([2, 3]), "x.npy/2/a": np.array(1)}
    check_contract(path, expected, tmp_path)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol(protocol, path):
    cube = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    values = {
        "c": cube,
        "f": cube.T,
        "k": cube.transpose(1, 2, 0),
        "brain": np.array([1.5], ml_dtypes.bfloat16),
        "time": np.array([5], "M8[3s]"),
        "bytes": objects([b"\xff", b""]),
        "complex": np.array(1j),
    }
    header = with_header("{'descr': '|O', 'fortran_order': False, 'shape': ()}")
    path.write_bytes(header + pickle.dumps({**values, "complex": 1j}, protocol))
    tensors = tensors_of(index(path))
    for name, want in values.items():
        assert_identical(tensors[f"x.npy/{name}"].read(), want)


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (b"", FormatError, "cut short"),
        (b"not an array", FormatError, "does not start like"),
        (b"\x93NUMPY\x09\x00\0\0", FormatError, "version 9.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", TooLargeError, "limit"),
        (with_header("__import__('os')"), FormatError, "header"),
        (with_header("[" * 5000), FormatError, "header"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), FormatError, "not a shape"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999,)}"), FormatError, "cut short"),
    ],
    ids=range(8),
)
def test_bad_files(content, error, cause, path):
    path.write_bytes(content)
    with pytest.raises(error, match=cause):
        index(path)


def test_appended_arrays_are_not_passed_over_in_silence(path):
    with path.open("wb") as file:
        np.save(file, [1])
        np.save(file, [2])
    source = index(path)
    assert tensors_of(source)["x.npy"].read().tolist() == [1]
    assert "only its first array" in source.problems[0]


def test_rewritten_file_is_not_mixed_with_the_old(path):
    np.save(path, np.zeros(4))
    tensor = tensors_of(index(path))["x.npy"]
    np.save(path, np.ones(5))
    with pytest.raises(FileChangedError):
        tensor.read()
