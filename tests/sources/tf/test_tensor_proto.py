import random

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from tensorboard_plugin_tensorview.core.blobs import MemoryBlob
from tensorboard_plugin_tensorview.core.errors import FormatError, TensorViewError
from tensorboard_plugin_tensorview.core.selection import Selection
from tensorboard_plugin_tensorview.sources.tf.tensor_proto import ProtoTensor
from tests.support.strategies import assert_identical
from tests.support.tfrecords import mutated, proto

NUMPY_DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"
ML_DTYPES = (
    "bfloat16 float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz float4_e2m1fn "
    "int4 uint4 int2 uint2"
)


def opened(message):
    return ProtoTensor(MemoryBlob(message if isinstance(message, bytes) else message.SerializeToString()), "it")


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES.split(), *(getattr(ml_dtypes, name) for name in ML_DTYPES.split())])
def test_every_dtype_as_tensorflow_encodes_it(dtype):
    import tensorflow as tf

    values = np.array([[1, -1, 0], [-2, 1, 1]]).astype(dtype)
    for array in (values, values[0, 1:2], values[0, 1, ...], values[:0]):
        assert_identical(opened(tf.make_tensor_proto(array)).read(), array)
    filled = tf.make_tensor_proto(values[0, :1])
    filled.tensor_shape.dim.add(size=3)
    assert_identical(opened(filled).read(), np.repeat(values[:1, :1], 3, axis=1))


@pytest.mark.parametrize(
    ("message", "want"),
    [
        (proto("DT_FLOAT", [4], float_val=[1, 2]), np.float32([1, 2, 2, 2])),
        (proto("DT_FLOAT", [2]), np.float32([0, 0])),
        (proto("DT_FLOAT_REF", [], float_val=[-0.0]), np.float32(-0.0)),
        (proto("DT_INT64", [3], int64_val=[-(2**63), 2**63 - 1]), np.int64([-(2**63), 2**63 - 1, 2**63 - 1])),
        (proto("DT_UINT64", [1], uint64_val=[2**64 - 1]), np.uint64([2**64 - 1])),
        (proto("DT_QINT8", [2], int_val=[-128, 127]), np.int8([-128, 127])),
        (proto("DT_COMPLEX128", [2], dcomplex_val=[1, 2]), np.complex128([1 + 2j, 1 + 2j])),
        (proto("DT_STRING", [3], string_val=[b"a\0", b""]), np.array([b"a\0", b"", b""], object)),
        (proto("DT_STRING", [2]), np.array([b"", b""], object)),
        (proto("DT_STRING", [2], tensor_content=b"\x01\x02abc"), np.array([b"a", b"bc"], object)),
        (proto("DT_INT8", [1], tensor_content=b"\x07", int_val=[1]), np.int8([7])),
    ],
)
def test_fills_and_rare_encodings(message, want):
    assert_identical(opened(message).read(), want)


def test_values_in_several_pieces_or_not_packed():
    pieces = proto("DT_INT32", [4], int_val=[1, -2]).SerializeToString() + b"\x38\x03" + b"\x3a\x01\x04"
    assert_identical(opened(pieces).read(), np.int32([1, -2, 3, 4]))
    unpacked = proto("DT_FLOAT", [1]).SerializeToString() + b"\x2d" + np.float32(1.5).tobytes()
    assert_identical(opened(unpacked).read(), np.float32([1.5]))


@pytest.fixture(scope="module")
def varints():
    generator = np.random.default_rng(0)
    array = generator.integers(-(2**63), 2**63, (40, 70, 61)) >> generator.integers(0, 64, (40, 70, 61))
    return array, opened(proto("DT_INT64", array.shape, int64_val=array.ravel().tolist()))._decode()


@given(st.data())
def test_slices_of_varints_match_numpy(varints, data):
    array, tensor = varints
    key = data.draw(npst.basic_indices(array.shape))
    assert_identical(tensor.read(Selection.resolve(key, array.shape)), array[key])


def test_one_varint_from_each_of_many_groups():
    array = np.arange(3000 * 128).reshape(3000, 128)
    tensor = opened(proto("DT_INT64", array.shape, int64_val=array.ravel().tolist()))
    assert_identical(tensor.read(tensor.select(":, -1")), array[:, -1])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (proto("DT_FLOAT", [3], tensor_content=bytes(8)), "needs 12 bytes, but there are 8"),
        (proto("DT_INT32", [1], int_val=[1, 2]), "holds 1 values, but there are 2"),
        (proto("DT_FLOAT", [1], int_val=[1]), "values are in int_val"),
        (proto("DT_COMPLEX64", [1], scomplex_val=[1]), "needs 8 bytes"),
        (proto("DT_FLOAT", [2**20, 2**20], float_val=[1]), "but there are 1"),
        (proto("DT_FLOAT", [-1]), "not a shape"),
        (proto("DT_STRING", [2], tensor_content=b"\x01\x09abc"), "strings need 12 bytes"),
        (proto("DT_RESOURCE", []), "resource handle"),
    ],
)
def test_what_disagrees_is_refused(message, cause):
    with pytest.raises(FormatError, match=cause):
        opened(message)._decode()


def test_any_bytes_give_values_or_one_of_our_errors():
    generator = random.Random(0)
    seeds = [
        proto("DT_INT64", [2, 2], int64_val=[1, -1, 300]),
        proto("DT_HALF", [2], half_val=[15360, 1065353216]),
        proto("DT_COMPLEX64", [2], scomplex_val=[1, 2]),
        proto("DT_STRING", [2], string_val=[b"a", b"bc"]),
        proto("DT_STRING", [2], tensor_content=b"\x01\x02abc"),
        proto("DT_DOUBLE", [1], tensor_content=bytes(8)),
    ]
    outcomes = set()
    for _ in range(4000):
        try:
            tensor = opened(mutated(generator.choice(seeds).SerializeToString(), generator))
            window = tensor.select(",".join([":3"] * len(tensor.shape)))
            outcomes.add(tensor.read(window).shape == window.shape)
        except TensorViewError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
