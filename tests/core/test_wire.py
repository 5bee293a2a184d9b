import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

from tensorboard_plugin_tensorview.core.wire import to_wire, wire_json
from tests.support.server import strict_json
from tests.support.strategies import NARROW_DTYPES, arrays


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (np.float32([7.386474609375, -0.0, np.nan, np.inf, -np.inf]), '[7.3864746,-0.0,"NaN","Infinity","-Infinity"]'),
        (
            np.float32([-1.17549435e-38, -1.2345678e15, 1.0000001e-4]),
            "[-1.1754944e-38,-1234567800000000.0,0.00010000001]",
        ),
        (np.float16([0.1]), "[0.099975586]"),
        (np.array([2**53 - 1, 2**53, -(2**53), -(2**63)]), f'[{2**53 - 1},"{2**53}","{-(2**53)}","{-(2**63)}"]'),
        (np.uint64(2**64 - 1), '"18446744073709551615"'),
        (np.complex64([[1 + 2j, complex(np.nan, -1)]]), '[[[1.0,2.0],["NaN",-1.0]]]'),
        (np.array([-8], ml_dtypes.int4), "[-8]"),
        (np.array([b"a\0", b"\xff", "\udc80"], object), '["a\\u0000",{"base64":"/w=="},{"base64":"7bKA"}]'),
        (np.ma.MaskedArray([[0, 1]], [[False, True]]), "[[0,null]]"),
        (np.ma.MaskedArray(1.0, True), "null"),
        (np.array([5, -(2**63)]).view("M8"), '["5","NaT"]'),
        (np.empty((2, 0), "c8"), "[[],[]]"),
        (np.array(["2020-01-02", "NaT"], "datetime64[D]"), '["2020-01-02","NaT"]'),
    ],
)
def test_spellings(values, text):
    assert wire_json(values) == text


@given(arrays(["f2", "f4", "f8", *NARROW_DTYPES]))
def test_floats_read_back_the_same(array):
    back = np.array(strict_json(wire_json(array.ravel())), np.float64).astype(array.dtype)
    numbers = ~np.isnan(array.ravel())
    assert back[numbers].tobytes() == array.ravel()[numbers].tobytes()
    assert np.isnan(back[~numbers]).all()


def test_the_digits_are_numpys_shortest():
    random = np.random.default_rng(0).integers(0, 0x7F800000, 50_000, np.uint32).view(np.float32)
    edges = np.float32([*2.0 ** np.arange(-149, 128), *10.0 ** np.arange(-44, 39)])
    values = np.concatenate([random, -edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    assert to_wire(values) == [float(str(value)) for value in values]


def test_the_float32_that_a_double_would_round_wrongly():
    values = np.uint32([0x15AE43FD, 0x15AE43FE]).view(np.float32)
    assert np.float32(to_wire(values)).tobytes() == values.tobytes()


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is double here")
def test_a_long_double_keeps_its_digits():
    third = np.longdouble(1) / 3
    assert np.longdouble(to_wire(third)) == third


def test_a_long_string_is_shortened_only_among_others():
    text = "x" + "é" * 1000
    assert to_wire(np.array([text], object)) == [text]
    shortened, binary = to_wire(np.array([text, b"\xff" * 2000], object))
    assert shortened == {"text": "x" + "é" * 511, "length": 2001}
    assert (binary["base64"][:4], binary["length"]) == ("////", 2000)
