import csv
import io

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.core.dtypes import widen
from tensorboard_plugin_tensorview.core.errors import BadRequestError, NoValuesError
from tensorboard_plugin_tensorview.core.ragged import RaggedTensor
from tensorboard_plugin_tensorview.core.selection import Selection
from tensorboard_plugin_tensorview.core.sparse import SparseTensor
from tensorboard_plugin_tensorview.core.tensor import ArrayTensor, Tensor, ValuelessTensor
from tensorboard_plugin_tensorview.interchange.export import FORMATS, export, file_name
from tensorboard_plugin_tensorview.interchange.slices import TEXT_CHUNK_CELLS
from tests.support.strategies import NARROW_DTYPES, arrays, assert_identical, keys


def exported(tensor, form, key=...):
    tensor = tensor if isinstance(tensor, Tensor) else ArrayTensor(tensor)
    return b"".join(export(tensor, Selection.resolve(key, tensor.shape), form).pieces)


def csv_rows(tensor, key=...):
    return list(csv.reader(io.StringIO(exported(tensor, "csv", key).decode(), newline="")))


@given(arrays(), st.data())
def test_every_format_holds_what_numpy_slices(array, data):
    key = data.draw(keys(array.shape))
    want = np.asarray(array[key])
    assert_identical(tv.loads(exported(array, "json", key)), want)
    saved = np.load(io.BytesIO(exported(array, "npy", key)))
    assert_identical(saved, widen(want) if want.dtype in NARROW_DTYPES else want)
    rows = csv_rows(array, key)
    fields = [row[-1] for row in rows[1:]] if want.ndim > 2 else [field for row in rows for field in row]
    if want.ndim > 2:
        want = np.array([array[tuple(map(int, row[:-1]))] for row in rows[1:]], array.dtype)
    assert len(fields) == saved.size
    read = {"b": lambda text: text == "True", "i": int, "u": int, "c": complex}.get(array.dtype.kind, float)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(np.array(list(map(read, fields)), saved.dtype), want.ravel().astype(saved.dtype))


@pytest.mark.parametrize("shape", [(2, TEXT_CHUNK_CELLS + 5), (TEXT_CHUNK_CELLS // 2, 3)])
def test_a_slice_of_many_chunks(shape):
    array = np.asfortranarray(np.arange(np.prod(shape), dtype="i4").reshape(shape))
    key = (slice(None, None, -1), slice(None, None, -1))
    assert_identical(np.array(csv_rows(array, key)).astype("i4"), array[key])
    assert_identical(tv.loads(exported(array, "json", key)), array[key])


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_huge_slice_starts_at_once(form):
    tensor = ArrayTensor(np.broadcast_to(np.int8(1), (10**6, 10**6)))
    assert len(next(export(tensor, tensor.select(), form).pieces)) < 1 << 20


def test_a_sparse_slice_is_written_as_its_entries():
    indices, values = np.array([[0, 5], [999_999, 3]]), np.array([-1.5, 0])
    sparse = SparseTensor(float, (10**6, 10**6), lambda: (indices, values)).annotated(axes=("=user", None))
    assert csv_rows(sparse) == [["'=user", "axis1", "value"], ["0", "5", "-1.5"], ["999999", "3", "0.0"]]
    back = tv.loads(exported(sparse, "json", (slice(None, None, -1), None, slice(1, None, 2))))
    assert back.shape == (10**6, 1, 500_000)
    assert [part.tolist() for part in back.entries()] == [[[0, 0, 1], [999_999, 0, 2]], [0, -1.5]]
    assert tv.loads(exported(sparse, "json", (1, 1))).mask
    with pytest.raises(BadRequestError, match="has 999999999998 such: export it as CSV or JSON"):
        exported(sparse, "npy")
    assert np.load(io.BytesIO(exported(sparse, "npy", (0, 5)))) == -1.5


def test_not_stored_differs_from_zero_and_from_empty_text():
    ragged = RaggedTensor([[0, 2, 3]], ArrayTensor(np.array([0, 1, 2], "i1")))
    assert exported(ragged, "csv") == b"0,1\r\n2,\r\n"
    assert csv_rows(ragged, (..., 1)) == [["1"], [""]]
    assert_identical(tv.loads(exported(ragged, "json")), ragged.read())
    texts = np.ma.MaskedArray(np.array([["", "x"]], object), [[0, 1]])
    assert exported(texts, "csv") == b'"",\r\n'
    for tensor in (texts, np.ma.masked_all(2)):
        with pytest.raises(BadRequestError, match="not stored"):
            exported(tensor, "npy")


def test_csv_cells_never_become_formulas():
    risky = ["=1+1", "+a", "-2", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "'quoted", "base64:AA=="]
    plain = ['a,"b"\r\n=c', "\xe9"]
    rows = csv_rows(np.array([*risky, *plain, b"\xff"], object))
    assert rows == [[text] for text in [*(f"'{text}" for text in risky), *plain, "base64:/w=="]]
    assert exported(np.array([[-1.5, -np.inf, -0.0, 0.1]], "f4"), "csv") == b"-1.5, -inf,-0.0,0.1\r\n"
    assert exported(np.array([-1 - 2j]), "csv") == b"(-1.0-2.0j)\r\n"


def test_npy_holds_strings_without_a_pickle():
    for cells in (["a", "\xe9\xe9", ""], [b"\xff\0a", b""]):
        assert np.load(io.BytesIO(exported(np.array(cells, object), "npy"))).tolist() == cells
    for cells, cause in (([b"a\0"], "zero bytes"), ([b"a", "a"], "mix text and bytes")):
        with pytest.raises(BadRequestError, match=cause):
            exported(np.array(cells, object), "npy")


def test_npy_says_when_it_widens():
    tensor = ArrayTensor(np.ones(2, ml_dtypes.bfloat16))
    assert export(tensor, tensor.select(), "npy").notes == (
        ".npy has no bfloat16, so the same values are saved as float32.",
    )


@pytest.mark.parametrize("form", FORMATS)
def test_a_tensor_without_values_fails_before_anything_is_sent(form):
    tensor = ValuelessTensor("c8", (2, 2, 2), "only statistics were kept")
    with pytest.raises(NoValuesError):
        export(tensor, tensor.select(), form)


def test_names_are_safe():
    assert file_name('../a "b"\r\n/fc.weight', 3, "csv") == "a_b_fc_weight_step3.csv"
    assert file_name("\u91cd\u307f", None, "npy") == "tensor_all_steps.npy"
