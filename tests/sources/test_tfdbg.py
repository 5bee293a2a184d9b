import numpy as np
import pytest
import tensorflow as tf

from tensorboard_plugin_tensorview.catalog.catalog import Catalog
from tensorboard_plugin_tensorview.core.errors import TooLargeError
from tensorboard_plugin_tensorview.sources import tfdbg
from tests.support.sources import check_contract, index, tensors_of

LARGE = np.arange(20_000, dtype=np.float32)


def dump(folder, mode, **options):
    """Return the files of eager and of graph tensors."""

    @tf.function(autograph=False)
    def model(x):
        with tf.name_scope("block"):
            root = tf.sqrt(x)
        return tf.cast(root, tf.int32), tf.negative(root)

    x, large = tf.constant([4.0, 4.0]), tf.constant(LARGE)
    tf.debugging.experimental.enable_dump_debug_info(str(folder), mode, circular_buffer_size=-1, **options)
    try:
        tf.unique(x)
        model(x)
        model(tf.square(x))
        tf.unique(large)
    finally:
        tf.debugging.experimental.disable_dump_debug_info()
    return next(folder.glob("*.execution")), next(folder.glob("*.graph_execution_traces"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return dump(tmp_path_factory.mktemp("dump"), "FULL_TENSOR")


def test_eager_outputs(files, tmp_path):
    calls = [name for name in tensors_of(index(files[0])) if "inference_model" in name]
    expected = {
        "eager_0_Unique:0": np.float32([4]),
        "eager_0_Unique:1": np.int32([0, 0]),
        calls[0]: np.int32([2, 2]),
        calls[1]: np.float32([-2, -2]),
        "eager_2_Square:0": np.float32([16, 16]),
        calls[2]: np.int32([4, 4]),
        calls[3]: np.float32([-4, -4]),
        "eager_4_Unique:0": LARGE,
        "eager_4_Unique:1": LARGE.astype(np.int32),
    }
    check_contract(files[0], expected, tmp_path)


def test_both_files_are_listed_together_in_the_order_of_execution(files):
    catalog = Catalog.of(str(files[0].parent))
    run = catalog.run(".")
    names = [name for name, _, _ in run.listing().tensors if name.endswith(("block/Sqrt:0", "Square:0"))]
    assert [(name.split("_")[0], run.write(name).tensor.read().tolist()) for name in names] == [
        ("graph", [2, 2]),
        ("eager", [16, 16]),
        ("graph", [4, 4]),
    ]
    assert not catalog.problems()


def test_an_output_is_not_given_the_number_of_one_that_was_filtered_out(tmp_path):
    tensors = tensors_of(index(dump(tmp_path, "FULL_TENSOR", tensor_dtypes=[tf.int32])[0]))
    assert tensors["eager_0_Unique:dumped0"].read().tolist() == [0, 0]


def test_another_mode_says_how_to_get_values(tmp_path):
    source = index(dump(tmp_path, "SHAPE")[0])
    assert source.series == []
    assert ["FULL_TENSOR" in problem for problem in source.problems] == [True]


def test_the_limit_on_tensors(files, monkeypatch):
    monkeypatch.setattr(tfdbg, "MAX_DUMPED_TENSORS", 2)
    with pytest.raises(TooLargeError, match="op_regex"):
        index(files[0])
