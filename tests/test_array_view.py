import base64
import io
import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tensorboard_plugin_tensorview.array_view import array_view
from tests.support.strategies import arrays, key_text, keys

WORDS = np.array([["a", "b", "c"], ["d", "e", "f"]], object)


def pixels(array, slicing=None):
    image = Image.open(io.BytesIO(base64.b64decode(array_view(array, slicing, "image/png")[2])))
    assert image.mode == "RGB"
    return np.asarray(image).tolist()


@given(st.data(), arrays())
def test_slices_as_numpy_does(data, array):
    key = data.draw(keys(array.shape))
    want = np.asarray(array[key])
    dtype, shape, values = array_view(array, key_text(key))
    assert (dtype, shape) == (array.dtype.name, want.shape)
    assert repr(values) == repr(want.tolist())


@pytest.mark.parametrize("mapping", [None, "", "none"])
def test_one_number_is_a_scalar(mapping):
    assert array_view(np.float32([[1, 2.5, 3], [4, 5, 6]]), "[0, 1]", mapping) == ("float32", (), 2.5)


@pytest.mark.parametrize("words", [WORDS, WORDS.astype("U1"), WORDS.astype(">U4")])
def test_strings(words):
    assert array_view(words, "[:2, :2]") == ("string", (2, 2), [["a", "b"], ["d", "e"]])
    assert array_view(words, "[1, 1]") == ("string", (1, 1), [["e"]])
    assert array_view(words[0, 0, ...]) == ("string", (), "a")
    assert array_view(words, mapping="health-pill") == ("string", (2, 3), None)


def test_bytes_come_back_as_stored():
    assert array_view(np.array([b"\xff\x00", "é"], object))[2] == [b"\xff\x00", "é"]
    assert array_view(np.array([b"ab"]), "0") == ("string", (1,), [b"ab"])


def test_byte_order_is_not_part_of_the_name():
    assert array_view(np.array([1, 258], ">i4"), "1") == ("int32", (), 258)


def test_a_matrix_indexes_as_an_array():
    assert array_view(np.arange(4).reshape(2, 2).view(np.matrix), "0")[1:] == ((2,), [0, 1])


def test_image_is_grey_from_min_to_max_with_marks():
    array = np.array([[-2, 0, 8], [np.nan, np.inf, -np.inf]], ml_dtypes.bfloat16)
    assert pixels(array) == [[[0] * 3, [51] * 3, [255] * 3], [[221, 47, 45], [0, 62, 212], [255, 127, 0]]]


@pytest.mark.parametrize(
    "row",
    [
        np.array([-1.7e308, 1.7e308]),
        np.array([0, 5e-324]),
        np.array([2**62, 2**62 + 1]),
        np.int8([-128, 127]),
        np.array([False, True]),
        np.array([1j, 3 + 4j]),
    ],
)
def test_image_spans_any_range(row):
    assert pixels(row, "None") == [[[0] * 3, [255] * 3]]


def test_image_of_a_constant_or_of_no_finite_value():
    assert pixels(np.ones((1, 1))) == [[[128] * 3]]
    assert pixels(np.full((1, 1), np.nan)) == [[[221, 47, 45]]]


def test_colour_image():
    assert pixels(np.uint8([[[10, 20, 30]]])) == [[[10, 20, 30]]]
    assert pixels(np.array([[[0, 0.2, 1], [0, np.nan, 0]]])) == [[[0, 51, 255], [221, 47, 45]]]
    assert pixels(np.array([[[-1, -0.6, 1]]])) == [[[0, 51, 255]]]


def test_health_pill_is_of_the_slice():
    array = np.array([[np.nan, -np.inf, -3, 0, 1, 2, np.inf, np.inf], [9] * 8])
    assert array_view(array, "0", "health-pill") == (
        "float64",
        (8,),
        [1, 8, 1, 1, 1, 1, 2, 2, -3, 2, 0, pytest.approx(3.5), -1, 1, 8],
    )


def test_health_pill_with_no_finite_value():
    pill = array_view(np.array([np.nan]), mapping="health-pill")[2]
    assert pill == pytest.approx(
        [1, 1, 1, 0, 0, 0, 0, 0, math.inf, -math.inf, math.nan, math.nan, -1, 1, 1], nan_ok=True
    )


@pytest.mark.parametrize(
    ("array", "slicing", "mapping", "cause"),
    [
        (np.ones(3), "[3]", None, "index 3 is out of range"),
        (np.ones(3), 1, None, "a slicing is text"),
        (np.ones(3), None, "jpeg", "'jpeg' is not a mapping"),
        (np.ones((3, 3)), "[:0]", "image/png", "empty slice"),
        (np.ones(3), None, "image/png", "2-D"),
        (np.ones((2, 2, 2)), None, "image/png", "2-D"),
        (WORDS, None, "image/png", "needs numbers"),
        (np.zeros(2, [("age", "i4")]), None, None, r"array\['age'\]"),
    ],
)
def test_refusals_name_the_cause(array, slicing, mapping, cause):
    with pytest.raises(ValueError, match=cause):
        array_view(array, slicing, mapping)
