import pickle
import tarfile

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv

VALUES = np.array([[1, 2]])


def write(kind, path):
    """Write VALUES with the real writer, and return the tensor's name."""
    with path.open("w+b") as file:
        if kind == "npy":
            np.save(file, VALUES)
            return path.name
        if kind == "npz":
            np.savez(file, w=VALUES)
        elif kind == "safetensors":
            from safetensors.numpy import save

            file.write(save({"w": VALUES}))
        elif kind == "hdf5":
            import h5py

            with h5py.File(file, "w") as group:
                group["w"] = VALUES
        elif kind == "tfrecord":
            import tensorflow as tf

            example = tf.train.Example(features={"feature": {"w": {"int64_list": {"value": VALUES[0]}}}})
            with tf.io.TFRecordWriter(str(path)) as writer:
                writer.write(example.SerializeToString())
        else:
            import torch

            torch.save({"w": torch.from_numpy(VALUES)}, file, _use_new_zipfile_serialization=kind == "torch")
    return f"{path.name}/w"


def check(location, name):
    logs = tv.open(location)
    assert (logs.problems(), logs.tensors(".")) == ([], [name])
    assert logs.tensor(".", name)[...].tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *[("torch", f"model.{suffix}") for suffix in ("tar", "pt.tar", "pkl", "th", "torch")],
        ("legacy torch", "model.pkl"),
        *[("tfrecord", name) for name in ("part-r-00000", "x.tfrecord0", "train_001-of-002", "v1.2-00000-of-00001")],
        ("npz", "x.npy"),
        ("npy", "x.npz"),
        ("torch", "x.npy"),
        ("legacy torch", "x.safetensors"),
        ("safetensors", "x.pt"),
        ("torch", "x.h5"),
    ],
)
def test_the_scan_finds_unusual_and_wrong_names(tmp_path, kind, name):
    check(tmp_path, write(kind, tmp_path / name))


@pytest.mark.parametrize("kind", ["npy", "npz", "safetensors", "hdf5", "tfrecord", "torch", "legacy torch"])
def test_a_file_given_alone_may_have_any_name(tmp_path, kind):
    check(tmp_path / "epoch-3", write(kind, tmp_path / "epoch-3"))


def test_other_files_under_shared_names_pass_without_noise(tmp_path):
    (tmp_path / "x.pkl").write_bytes(pickle.dumps({"a": 1}))
    (tmp_path / "part-00000").write_text("some,text\n" * 9)
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.add(tmp_path / "x.pkl", "x.pkl")
    logs = tv.open(tmp_path)
    assert (logs.runs(), logs.problems()) == ([], [])


def test_a_file_of_no_format_given_alone_is_a_problem(tmp_path):
    (tmp_path / "notes").write_text("some text")
    ((_, message),) = tv.open(tmp_path / "notes").problems()
    assert "neither its name nor its first bytes" in message


def test_shards_that_repeat_their_suffix(tmp_path):
    from safetensors.numpy import save_file

    for number in (1, 2):
        shard = tmp_path / f"model.safetensors-0000{number}-of-00002.safetensors"
        save_file({f"w{number}": VALUES}, shard)
    assert tv.open(tmp_path).tensors(".") == ["model.safetensors/w1", "model.safetensors/w2"]
    ((path, message),) = tv.open(shard).problems()
    assert (path, "open their folder" in message) == ("model.safetensors", True)


def test_asking_for_what_could_not_be_listed_gives_the_cause(tmp_path):
    np.save(tmp_path / "good.npy", VALUES)
    (tmp_path / "food.npz").write_text("version https://git-lfs.github.com/spec/v1\n")
    with tv.Writer(tmp_path) as writer:
        writer.add("batch", {"x": VALUES, "y": object()})
    logs = tv.open(tmp_path)
    with pytest.raises(LookupError, match="Git LFS"):
        logs.tensor(".", "food.npz/w")
    with pytest.raises(LookupError, match="object: not a tensor"):
        logs.tensor(".", "batch/y")
