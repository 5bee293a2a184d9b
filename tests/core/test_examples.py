import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.examples import decode_example, examples_node
from tensorboard_plugin_tensorview.core.nests import Placeholder, walk
from tensorboard_plugin_tensorview.core.tensor import Tensor
from tests.support.strategies import assert_identical
from tests.support.tf_examples import example, sequence_example


def leaves(node):
    return {name: leaf.read().tolist() for name, leaf in walk(node, "") if isinstance(leaf, Tensor)}


def test_features_come_as_plain_arrays():
    decoded = decode_example(example(age=[-1], score=[0.5, 1.5], name=[b"a\0", b""], empty=[], blank=None))
    assert decoded.pop("blank") is None
    assert {type(value) for value in decoded.values()} == {np.ndarray}
    assert_identical(decoded["age"], np.int64([-1]))
    assert_identical(decoded["score"], np.float32([0.5, 1.5]))
    assert_identical(decoded["name"], np.array([b"a\0", b""], object))
    assert_identical(decoded["empty"], np.int64([]))


def test_shapes():
    serialized = example(one=[7], word=[b"a"], grid=[1, 2, 3, 4], blank=None)
    decoded = decode_example(serialized, {"one": [], "word": (), "grid": [-1, 2], "blank": [], "absent": [3]})
    assert_identical(decoded["one"], np.array(7))
    assert_identical(decoded["word"], np.array(b"a", object))
    assert_identical(decoded["grid"], np.array([[1, 2], [3, 4]]))
    assert decoded["blank"] is None
    with pytest.raises(ValueError, match=r"'grid' has 4 values, which do not fit the shape \[3\]"):
        decode_example(serialized, {"grid": [3]})


def test_feature_lists():
    serialized = sequence_example({"id": [1]}, {"even": [[1, 2], [3, 4]], "uneven": [[1], [2, 3]]})
    decoded = decode_example(serialized, {"even": [2, 1, 2]})
    assert {name: value.tolist() for name, value in decoded.items()} == {
        "id": [1],
        "even": [[[1, 2]], [[3, 4]]],
        "uneven": [[1, None], [2, 3]],
    }


def test_joined_examples_merge_as_in_tensorflow():
    decoded = decode_example(example(a=[1], b=[2]) + example(a=[3]))
    assert {name: value.tolist() for name, value in decoded.items()} == {"a": [3], "b": [2]}


@pytest.mark.parametrize("serialized", [b"\xff", b"\x18\x01", example(a=[1])[:-1], "text", None])
def test_anything_else_is_refused(serialized):
    with pytest.raises(ValueError, match="example 0 is"):
        decode_example(serialized)


def test_labels_predictions_and_weights_are_filed_apart():
    node = examples_node(
        [example(x=[1, 2], y=[1], p=[0.5], q=[0.25], w=[2.0]), example(x=[3], y=[0], p=[1.0], q=[0.0])],
        shapes={"y": [], "w": []},
        label_keys="y",
        prediction_keys={"old": "p", "new": ["p", "q"]},
        weight_keys=["w", "typo"],
    )
    assert node.type_name == "tf.Example"
    assert leaves(node) == {
        "features/x": [[1, 2], [3, None]],
        "labels/y": [1, 0],
        "predictions/old/p": [[0.5], [1.0]],
        "predictions/new/p": [[0.5], [1.0]],
        "predictions/new/q": [[0.25], [0.0]],
        "weights/w": [2.0, None],
    }
    assert isinstance(dict(walk(node, ""))["weights/typo"], Placeholder)


def test_a_shape_must_fit_every_example():
    with pytest.raises(ValueError, match="2 values in example 0 and 1 in example 2"):
        examples_node([example(x=[1, 2]), example(x=[]), example(x=[3])], shapes={"x": [-1]})
