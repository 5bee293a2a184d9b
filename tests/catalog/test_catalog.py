import os
import threading

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.catalog.catalog import Catalog
from tensorboard_plugin_tensorview.catalog.run import Steps
from tensorboard_plugin_tensorview.core.errors import NotFoundError, TensorViewError
from tensorboard_plugin_tensorview.core.files import LocalFile
from tensorboard_plugin_tensorview.query import Query, resolve


def save(path, value=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.save(file, value)


def names(catalog):
    return {run: [listed.name for listed in catalog.run(run).listing().tensors] for run in catalog.run_names()}


def read(catalog, *query):
    return catalog.consistently(lambda: resolve(catalog, Query(*query)).tensor.read())


def test_runs_are_the_folders_that_hold_tensors(tmp_path):
    for name in ["top.npy", "a b/c/LOUD.NPY", "a b/._junk.npy", ".git/x.npy", "notes/x.txt"]:
        save(tmp_path / name)
    catalog = Catalog.of(str(tmp_path))
    assert names(catalog) == {".": ["top.npy"], "a b/c": ["LOUD.NPY"]}
    assert catalog.problems() == []


def test_one_file_is_a_run_of_its_own(tmp_path):
    save(tmp_path / "x.npy")
    save(tmp_path / "y.npy")
    assert names(Catalog.of(str(tmp_path / "x.npy"))) == {".": ["x.npy"]}


def test_a_name_that_is_not_utf8_can_be_asked_for(tmp_path):
    save(tmp_path / os.fsdecode(b"caf\xe9") / os.fsdecode(b"\xff.npy"), 7)
    catalog = Catalog.of(str(tmp_path))
    ((run, [name]),) = names(catalog).items()
    assert read(catalog, run.encode().decode(), name.encode().decode()) == 7


def test_bad_files_are_problems_and_hide_nothing(tmp_path):
    save(tmp_path / "good.npy")
    save(tmp_path / "cut.npy", np.ones(100))
    os.truncate(tmp_path / "cut.npy", 200)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    os.mkfifo(tmp_path / "pipe.npy")
    (tmp_path / "broken.npy").symlink_to("absent")
    (tmp_path / "loop.npy").symlink_to("loop.npy")
    catalog = Catalog.of(str(tmp_path))
    assert names(catalog) == {".": ["good.npy"]}
    problems = dict(catalog.problems())
    causes = {
        "cut.npy": "cut short",
        "model.safetensors": "Git LFS",
        "pipe.npy": "pipe",
        "broken.npy": "links to",
        "loop.npy": "links to",
    }
    assert problems.keys() == causes.keys()
    assert all(cause in problems[path] for path, cause in causes.items()), problems


def test_a_missing_shard_is_a_problem(tmp_path):
    from safetensors.numpy import save_file

    for number in (1, 3):
        save_file({f"w{number}": np.ones(1)}, tmp_path / f"model-0000{number}-of-00003.safetensors")
    catalog = Catalog.of(str(tmp_path))
    assert names(catalog) == {".": ["model.safetensors/w1", "model.safetensors/w3"]}
    assert catalog.problems() == [
        ("model.safetensors", "only 2 of its 3 shards are here: copy the rest, starting with shard 2")
    ]


def test_links_open_and_loops_end(tmp_path):
    save(tmp_path / "blobs/3f2a", 5)
    save(tmp_path / "elsewhere/y.npy")
    save(tmp_path / "secret.npy")
    logs = tmp_path / "logs"
    (logs / "run").mkdir(parents=True)
    (logs / "run/x.npy").symlink_to(tmp_path / "blobs/3f2a")
    (logs / "linked").symlink_to(tmp_path / "elsewhere")
    (logs / "run/again").symlink_to(logs / "run")
    (logs / "run/up").symlink_to(tmp_path)
    (tmp_path / "elsewhere/back").symlink_to(logs)
    catalog = Catalog.of(str(logs))
    assert names(catalog) == {"linked": ["y.npy"], "run": ["x.npy"]}
    assert read(catalog, "run", "x.npy") == 5
    for run, tensor in [
        ("..", "secret.npy"),
        ("run", "../../secret.npy"),
        (str(tmp_path), "secret.npy"),
        ("run/up", "secret.npy"),
    ]:
        with pytest.raises(NotFoundError):
            read(catalog, run, tensor)


def test_a_rewritten_or_deleted_file_is_noticed_without_waiting_for_a_scan(tmp_path):
    save(tmp_path / "x.npy", np.array(["old"], object))
    catalog = Catalog.of(str(tmp_path))
    assert read(catalog, ".", "x.npy").tolist() == ["old"]
    save(tmp_path / "x.npy", np.array(["newer"], object))
    assert read(catalog, ".", "x.npy").tolist() == ["newer"]
    (tmp_path / "x.npy").unlink()
    with pytest.raises(NotFoundError):
        read(catalog, ".", "x.npy")


def test_reads_during_rewrites_are_right_or_refused(tmp_path):
    save(tmp_path / "x.npy", np.zeros((300, 300)))
    catalog = Catalog.of(str(tmp_path))

    def rewrite():
        for number in range(1, 200):
            save(tmp_path / "x.npy", np.full((300 + number % 3, 300), number))

    writer = threading.Thread(target=rewrite)
    writer.start()
    while writer.is_alive():
        try:
            values = read(catalog, ".", "x.npy")
        except TensorViewError:
            catalog.scan()
        else:
            assert values.min() == values.max()
            assert len(values) == 300 + values[0, 0] % 3
    catalog.scan()
    assert read(catalog, ".", "x.npy")[0, 0] == 199


def test_steps_merge_across_files_and_the_later_write_wins(tmp_path):
    for values in ({5: 50, 1: 10, 3: 30}, {3: 31, 4: 41}):
        with tv.Writer(tmp_path) as writer:
            for step, value in values.items():
                writer.add("x", np.full(step, value), step=step)
    run = Catalog.of(str(tmp_path)).run(".")
    assert run.steps("x") == Steps([1, 3, 4, 5], repeated=[3], without_values=[])
    assert run.listing().tensors == [("x", "int64", (5,))]
    assert [run.write("x", *which).tensor.read()[0] for which in [(), (3,), (3, 0)]] == [50, 31, 30]
    with pytest.raises(NotFoundError, match="no step 9: the nearest is 5"):
        run.write("x", 9)


def test_a_refresh_reads_only_what_is_new(tmp_path, monkeypatch):
    save(tmp_path / "x.npy")
    with tv.Writer(tmp_path) as writer:
        for step in range(2000):
            writer.add("y", np.ones(100), step=step)
        writer.flush()
        catalog = Catalog.of(str(tmp_path))
        reads, original = [], LocalFile.fill_from_latest
        monkeypatch.setattr(
            LocalFile, "fill_from_latest", lambda file, spans: reads.extend(spans) or original(file, spans)
        )
        revision = catalog.revision
        catalog.scan()
        assert (reads, catalog.revision) == ([], revision)
        writer.add("y", np.ones(100), step=2000)
    catalog.scan()
    assert 0 < sum(len(buffer) for _, buffer in reads) < 5000
    assert catalog.revision != revision
    assert catalog.run(".").steps("y").steps == list(range(2001))


def test_all_steps_as_an_axis(tmp_path):
    with tv.Writer(tmp_path) as writer:
        for step, value in {0: np.ones((1, 1), int), 10: np.array([1]), 20: np.array([2, 3])}.items():
            writer.add("x", value, step=step)
    tensor = resolve(Catalog.of(str(tmp_path)), Query(".", "x", "all")).tensor
    assert tensor.read().tolist() == [[None, None], [1, None], [2, 3]]
    assert tensor.read(tensor.select("::-1, 1")).tolist() == [3, None, None]
    assert (tensor.details.axes, tensor.details.labels[0].read().tolist()) == (("step", None), [0, 10, 20])
    assert "another dtype or rank" in tensor.details.notes[0]
