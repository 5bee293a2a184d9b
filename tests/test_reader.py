import numpy as np
import pytest
import scipy.sparse

import tensorboard_plugin_tensorview as tv


def test_a_tensor_indexes_as_numpy_does(tmp_path):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    with tv.Writer(tmp_path / "run") as writer:
        writer.add("attention", array, step=3, axes=["head", "query", "key"], labels={"query": ["a", " b", "c"]})
    tensor = tv.open(tmp_path).tensor("run", "attention", step=np.int64(3))
    assert (tensor.dtype, tensor.shape, tensor.axes) == (np.float32, (2, 3, 4), ("head", "query", "key"))
    assert tensor.labels == {1: ["a", " b", "c"]}
    for key in [np.s_[0, :4], np.s_[..., ::-1], np.s_[1, 2, 3], None]:
        assert type(tensor[key]) is np.ndarray
        assert np.array_equal(tensor[key], array[key])
    assert np.array_equal(tensor["[1, -1]"], array[1, -1])
    assert np.array_equal(np.asarray(tensor), list(tensor))


def test_it_follows_a_writer(tmp_path):
    logs = tv.open(tmp_path)
    with tv.Writer(tmp_path / "run") as writer:
        for step in range(3):
            writer.add("x", step, step=step)
            writer.flush()
            assert logs.tensor("run", "x")[()] == step
    assert (logs.runs(), logs.tensors("run"), logs.steps("run", "x"), logs.problems()) == (
        ["run"],
        ["x"],
        [0, 1, 2],
        [],
    )


def test_a_nest_or_a_part_of_it_comes_back(tmp_path):
    with tv.Writer(tmp_path) as writer:
        writer.add("batch", {"pair": (np.ones(1), None), 1: "one"}, step=0)
    logs = tv.open(tmp_path)
    assert logs.nest(".", "batch") == {"pair": (np.ones(1), None), 1: "one"}
    assert logs.nest(".", "batch/pair") == (np.ones(1), None)
    with pytest.raises(LookupError, match="no step 4"):
        logs.nest(".", "batch", 4)


def test_a_tag_comes_back_as_what_it_last_was(tmp_path):
    with tv.Writer(tmp_path) as writer:
        writer.add("x", {"a": 1}, step=0)
        writer.add("x", (1, 2), step=1)
    logs = tv.open(tmp_path)
    assert [logs.nest(".", "x"), logs.nest(".", "x", 0), logs.nest(".", "x/a")] == [(1, 2), {"a": 1}, 1]


def test_a_sparse_tensor_is_never_made_dense(tmp_path):
    with tv.Writer(tmp_path) as writer:
        writer.add("x", scipy.sparse.coo_array(([2.0], ([999_999], [1])), shape=(10**6, 10**6)), step=0)
    tensor = tv.open(tmp_path).tensor(".", "x")
    assert tensor[-1, :2].tolist() == [None, 2.0]
    assert [part.tolist() for part in tensor.entries()] == [[[999_999, 1]], [2.0]]
    with pytest.raises(ValueError, match="smaller slice"):
        tensor[...]


def test_a_mistyped_path_is_an_error(tmp_path):
    with pytest.raises(LookupError, match="no file or folder"):
        tv.open(tmp_path / "absent")


def test_steps_stack_and_subtract_across_logdirs(tmp_path):
    for folder, steps in {"a": (0, 1), "b": (0, 1), "c": (0, 2)}.items():
        with tv.Writer(tmp_path / folder) as writer:
            for step in steps:
                writer.add("x", np.full(min(step, 1) + 1, ord(folder)), step=step)
    a, b, c = (tv.open(tmp_path / folder).tensor(".", "x", "all") for folder in "abc")
    assert b.minus(a)[...].tolist() == [[1, None], [1, 1]]
    assert a.reduce("sum", [0], within=np.s_[1:])[...].tolist() == [[97, 97]]
    assert c.reduce("sum", [0], within=np.s_[1:])[...].tolist() == [[99, 99]]
    with pytest.raises(ValueError, match="different steps"):
        c.minus(a)
