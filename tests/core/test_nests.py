import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorboard_plugin_tensorview.core.errors import TooLargeError
from tensorboard_plugin_tensorview.core.nests import Placeholder, as_tensor, plain_array, to_node, walk


def leaves(value):
    return {name: as_tensor(node).read().tolist() for name, node in walk(to_node(value), "") if as_tensor(node)}


def test_names_join_with_slashes():
    assert leaves({"a/b": 1, "c": [np.ones(1), {7: "x"}]}) == {"a/b": 1, "c/0": [1], "c/1/7": "x"}


def test_keys_that_collide_as_text_stay_apart():
    nest = {"1": 1, 1: 2, "a/b": 3, "a": {"b": 4}, "": 5}
    assert leaves(nest) == {'"1"': 1, "1": 2, '"a/b"': 3, "a/b": 4, '""': 5}


KEYS = st.text('a1/"', max_size=3) | st.just(1)


@given(st.recursive(st.just(0), lambda inner: st.dictionaries(KEYS, inner), max_leaves=30))
def test_no_two_nodes_share_a_name(nest):
    names = [name for name, _ in walk(to_node(nest), "root")]
    assert len(set(names)) == len(names)


def test_a_cycle_is_a_placeholder_and_a_repeat_is_not():
    shared = {"x": 1}
    nest = [shared, shared, object()]
    nest.append(nest)
    assert leaves(nest) == {"0/x": 1, "1/x": 1}
    labels = [node.label for _, node in walk(to_node(nest), "") if isinstance(node, Placeholder)]
    assert [label.partition(":")[0] for label in labels] == ["object", "cycle"]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [([[1, 2.5]], "float64"), ([2**63], "uint64"), ((True,), "bool"), (["a", b"b"], "object"), ([-1, 2], "int64")],
)
def test_rectangular_lists_are_one_tensor(value, dtype):
    array = plain_array(value)
    assert (array.dtype.name, array.tolist()) == (dtype, list(value))


@pytest.mark.parametrize("value", [[[1], [2, 3]], [2**53 + 1, 0.5], [-1, 2**63], [1, True], [1, None], [1, [2]], []])
def test_other_lists_are_not(value):
    assert plain_array(value) is None


def test_a_list_that_repeats_itself_into_billions_is_refused():
    nest = [0]
    for _ in range(30):
        nest = [nest, nest]
    with pytest.raises(TooLargeError):
        to_node(nest)
