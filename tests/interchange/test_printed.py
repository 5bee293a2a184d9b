import collections
import json
import re

import ml_dtypes
import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.interchange.text import read_text
from tests.support.nests_equal import assert_same_nest
from tests.support.strategies import NUMPY_DTYPES, assert_identical


def sample(code, shape=(2, 3, 11)):
    """Values that print exactly in four decimals."""
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    kind = np.dtype(code).kind
    if kind in "biu":
        return np.asarray(values - 9 * (kind == "i")).astype(code)
    values = np.array((values - 9) / 4 * (1 - 2j if kind == "c" else 1))
    values.flat[1:4] = [np.nan, np.inf, -np.inf]
    return np.asarray(values + 0).astype(code)


@pytest.mark.parametrize("shape", [(2, 3, 11), (), (2, 0), (3, 1)])
@pytest.mark.parametrize("code", [*NUMPY_DTYPES, ml_dtypes.bfloat16, ">i4"])
def test_numpy(code, shape):
    values = sample(code, shape)
    assert_identical(tv.loads(repr(values)), values)
    if values.size:
        np.testing.assert_array_equal(np.array(tv.loads(str(values))).astype(code).astype("c16"), values.astype("c16"))


@pytest.mark.parametrize(
    "value",
    [
        np.array([1e-30, 1e30], "f4"),
        np.array(["it's", '"a, b"', "...", "\n"]),
        np.array([b"a", "b"], object),
        np.array(["2020-01-01", "NaT"], "M8[D]"),
        np.array([(1, 0.5)], [("a", "i4"), ("b", "f4")]),
        np.ma.MaskedArray(np.array([[1, 2], [3, 4]], "i2"), [[0, 1], [0, 0]]),
        np.ma.MaskedArray([1.5, 2], True),
        {"scale": np.array([[0.2, 0.2], [0.1, 0.3]], "f4"), 1: (np.ones(1), None, True), "z": [1 + 2j, b"a"]},
    ],
)
def test_numpy_reprs(value):
    assert_same_nest(tv.loads(repr(value)), value)


def test_torch():
    import torch

    for code in ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]:
        for shape in [(2, 3, 11), (), (2, 0), (0,)]:
            values = sample(code, shape)
            assert_identical(tv.loads(repr(torch.from_numpy(values))), values)
    assert_identical(tv.loads(repr(torch.ones(2).bfloat16())), np.ones(2, ml_dtypes.bfloat16))
    weight, ones = torch.nn.Parameter(torch.ones(2)), np.ones(2, "f4")
    state = collections.OrderedDict(w=weight, out=weight * 1, shape=weight.shape)
    assert_same_nest(tv.loads(str(state)), {"w": ones, "out": ones, "shape": (2,)})
    assert read_text(repr(weight * 2), viewing=True).details.attributes == {"device": "cpu", "requires_grad": True}
    assert_identical(tv.loads(repr(torch.ones(2, 2).max(0))).values, ones)
    assert_identical(tv.loads(repr(torch.nested.nested_tensor([torch.ones(2), torch.ones(1)])))[0], ones)
    dense = torch.tensor([[0, 1.5], [2, 0], [0, 0]], dtype=torch.float64)
    for sparse in (dense.to_sparse(), dense.to_sparse_csr(), dense.to_sparse_csc()):
        assert_identical(tv.loads(repr(sparse))[...], np.ma.masked_equal(dense.numpy(), 0))
    assert strict_attributes(tv.dumps(weight, form="tch")) == ("cpu", True)
    for shortened in (torch.arange(10_000), torch.ones(100, 100)):
        with pytest.raises(ValueError, match=r"shortened with \.\.\..*torch\.set_printoptions"):
            tv.loads(repr(shortened))


def strict_attributes(text):
    fields = json.loads(text)
    return fields["device"], fields["requires_grad"]


def test_tensorflow():
    import tensorflow as tf

    cases = [sample(code, shape) for code in ["?", "i4", "f2", "f4", "c8"] for shape in [(2, 3, 11), (), (2, 0), (1,)]]
    for values in [*cases, np.array([b"a b", b"\xff"], object), np.array(b"a", object), sample(ml_dtypes.bfloat16)]:
        for text in (repr(tf.constant(values)), str(tf.constant(values)), repr(tf.Variable(values, name="a/b"))):
            assert_identical(tv.loads(text), values)
    assert tv.loads(repr(tf.ragged.constant([[1, 2], [3]])))[...].tolist() == [[1, 2], [3, None]]
    assert tv.loads(repr(tf.sparse.from_dense([[1, 0], [0, 2]])))[...].tolist() == [[1, None], [None, 2]]
    assert tv.loads(repr({"shape": tf.TensorShape([None, 2])})) == {"shape": (None, 2)}


def test_jax():
    import jax.numpy as jnp

    for values in (sample("f4"), sample("i4", ()), sample("f4", (2, 0)), sample(ml_dtypes.bfloat16)):
        assert_identical(tv.loads(repr({"a": jnp.asarray(values)}))["a"], values)
    assert_identical(tv.loads(repr(jnp.array(1.5))), np.array(1.5, "f4"))
    assert_identical(tv.loads(str(jnp.asarray(sample("f4")))), sample("f8"))


def test_keras():
    import keras
    import tensorflow as tf
    from keras.src.legacy.saving import json_utils

    values = sample("f4")
    nest = {"array": values, "tensor": sample("i4"), "bytes": b"ab", "empty": np.ones((2, 0), "u1")}
    config = keras.saving.serialize_keras_object(nest | {"tensor": keras.ops.convert_to_tensor(nest["tensor"])})
    assert_same_nest(tv.loads(json.dumps(config)), nest)
    legacy = json_utils.Encoder().encode({"pair": (1, (2,)), "shape": tf.TensorShape([None, 3]), "bytes": b"ab"})
    assert_same_nest(tv.loads(legacy), {"pair": (1, (2,)), "shape": (None, 3), "bytes": b"ab"})
    assert tv.loads('{"class_name": "__tuple__", "config": {"value": [3, 3]}}') == (3, 3)
    assert_identical(tv.loads(repr(keras.Variable(values, name="w"))), values)


PAIR = np.array([1, -2], "i1")
PRINTED = "array([ 1, -2], dtype=int8)"


@pytest.mark.parametrize(
    ("text", "want"),
    [
        (f"\ufeff  {PRINTED},\r\n\r\n", PAIR),
        (f">>> x[:2]\n{PRINTED}\n>>> ", PAIR),
        (f">>> f(\n...   1)\n{PRINTED}", PAIR),
        (f"In [3]: x\nOut[3]: \n{PRINTED}", PAIR),
        (f"(Pdb) p x\r\n{PRINTED}\r\n(Pdb) ", PAIR),
        (f"(Pdb) {PRINTED}", PAIR),
        (f"\x1b[31mOut[\x1b[1m3]: \x1b[0m{PRINTED}", PAIR),
        (f"```python\n{PRINTED}\n```", PAIR),
        ("```json\n[true, null]\n```", [True, None]),
        ("[rank0]: [[1 2]\n[rank0]:  [3 4]]", np.array([[1, 2], [3, 4]])),
        ("array([\xa01,\xa0\u22122], dtype=np.int8)  # first", PAIR),
        (f"{{\u2018a\u2019: {PRINTED}}}", {"a": PAIR}),
        (f"x = {PRINTED}", {"x": PAIR}),
        (f"loss: 0.5, x[0]={PRINTED}\nfc.bias {PRINTED}", {"loss": 0.5, "x[0]": PAIR, "fc.bias": PAIR}),
        (f"x: {PRINTED}\nx: {PRINTED}", {"x": [PAIR, PAIR]}),
        (f"{PRINTED} {PRINTED}", [PAIR, PAIR]),
        ("[np.float32(1.5), np.True_, NaN, -Inf]", [np.float32(1.5), np.True_, np.nan, -np.inf]),
        ("[1 -2]", np.array([1, -2])),
        ("['a' 'bc']", np.array(["a", "bc"])),
        ("[[1 --]]", np.ma.MaskedArray([[1, 0]], [[0, 1]])),
        ("array([1, 'a', None], dtype=object)", [1, "a", None]),
    ],
)
def test_text_as_people_paste_it(text, want):
    assert_same_nest(tv.loads(text), want)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (repr(np.arange(10_000)), "shortened with ..."),
        (str(np.ones((100, 100))), "np.set_printoptions(threshold=sys.maxsize)"),
        ("[1, 2, \u2026]", "shortened"),
        ("{'a':\n array([300], dtype=uint8)}", "line 2, column 2: 300 is out of range for uint8"),
        ("tensor([1.5], dtype=torch.int32)", "1.5 is not a whole number"),
        ("array([1e40], dtype=float32)", "out of range for float32"),
        ("array([7.0], dtype=int2)", "out of range"),
        ("array(['abc'], dtype='<U1')", "do not fit"),
        ("array([1], dtype=quad)", "'quad' is not a dtype"),
        ("tf.Tensor([1 2], shape=(3,), dtype=int32)", "the shape is [3], but the values have the shape [2]"),
        ("array([[1, 2], [3]])", "rows differ in length"),
        ("[[1 2]\n [3]]", "rows differ in length"),
        ("array([[1, 2],\n [3,", "line 2, column 5: expected a value, but the text ends too early"),
        ("[1,5 2,5]", "expected a comma"),
        ("[1 2,5]", "some values of this list have commas"),
        ("[1+2]", "expected a comma"),
        ("1 2\n3 4", "put numbers in brackets"),
        ("{1: 2, 1: 3}", "given twice"),
        ("<tf.Tensor 'x:0' shape=(None, 2) dtype=float32>", "does not show its values"),
        ("hello", "a name, not a value"),
        ("lambda: 1", "expected an array"),
        ("np.ones(3)", "nothing is ever run"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        tv.loads(text)


@pytest.mark.parametrize("code", ["open({!r}, 'w')", "array([open({!r}, 'w')])", "__import__('os').mkdir({!r})"])
def test_nothing_is_run(code, tmp_path):
    with pytest.raises(ValueError, match="line 1"):
        tv.loads(code.format(str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())


def test_a_random_key_or_a_deque_does_not_spoil_the_nest():
    import jax

    key = jax.random.key(7)
    nest = tv.loads(repr({"key": key, "recent": collections.deque([np.array([1.5])], maxlen=3)}))
    assert nest["key"].tolist() == jax.random.key_data(key).tolist()
    assert_same_nest(nest["recent"], [np.array([1.5])])
