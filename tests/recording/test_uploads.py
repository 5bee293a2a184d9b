import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.recording import uploads
from tests.support.server import wait_for


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(uploads, "SHORTEST_WAIT_SECONDS", 1000)
    monkeypatch.setattr(uploads, "LONGEST_WAIT_SECONDS", 1000)
    return tmp_path


def values(url, run="."):
    logs = tv.open(url)
    return [logs.tensor(run, "x", step)[...].item() for step in logs.steps(run, "x")]


def test_each_flush_publishes_an_object(s3, spool, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with tv.Writer(f"{s3.url}/flushed/") as writer:
        writer.add("x", 10)
        writer.add("x", 11)
        writer.flush()
        writer.flush()
        assert values(f"{s3.url}/flushed", "rank1") == [10, 11]
        writer.add("x", 12)
    assert values(f"{s3.url}/flushed", "rank1") == [10, 11, 12]
    assert len(s3.store.find(f"{s3.url}/flushed")) == 2
    assert os.listdir(spool) == []


def test_a_failed_upload_loses_nothing(s3):
    with tv.Writer(f"{s3.url}/retried") as writer:
        writer.add("x", 1)
        s3.fail_next(1, "PUT")
        with pytest.raises(OSError, match=r"cannot upload to s3://.*planted failure.*flush again"):
            writer.flush()
        writer.add("x", 2)
    assert values(f"{s3.url}/retried") == [1, 2]


def test_values_are_published_without_a_flush_even_after_failures(s3, monkeypatch, caplog):
    monkeypatch.setattr(uploads, "LONGEST_WAIT_SECONDS", 0.01)
    with tv.Writer(f"{s3.url}/timed") as writer:
        s3.fail_next(2, "PUT")
        writer.add("x", 5)
        wait_for(lambda: s3.store.find(f"{s3.url}/timed"))
        assert values(f"{s3.url}/timed") == [5]
    assert caplog.text.count("cannot upload") == 1


def test_a_program_that_never_closes_its_writer_publishes_as_it_ends(s3):
    code = "import sys, tensorboard_plugin_tensorview as tv; tv.Writer(sys.argv[1]).add('x', 3)"
    subprocess.run([sys.executable, "-c", code, f"{s3.url}/ended"], check=True)
    assert values(f"{s3.url}/ended") == [3]


def test_a_window_of_a_recording_moves_little_in_few_requests(s3):
    array = np.arange(256 * 16384, dtype=np.float32).reshape(256, 16384)
    with tv.Writer(f"{s3.url}/window") as writer:
        writer.add("x", array)
    tensor = tv.open(f"{s3.url}/window").tensor(".", "x")
    s3.requests.clear()
    assert np.array_equal(tensor[100:164, 9000:9064], array[100:164, 9000:9064])
    assert len(s3.requests) <= 4
    assert sum(size for _, _, size in s3.requests) < 5 << 20


def test_a_file_url_gets_its_folders(tmp_path):
    with tv.Writer(f"file://{tmp_path}/a/b") as writer:
        writer.add("x", 4)
    assert values(tmp_path / "a", "b") == [4]


@pytest.mark.parametrize(("steps", "ending", "last"), [(0, "w.add('x', 7)", 7), (5, "raise KeyError", 4)])
def test_a_watcher_that_is_never_closed_publishes_what_it_holds(s3, steps, ending, last):
    code = f"""
import sys, tensorboard_plugin_tensorview as tv
w = tv.watch(None, sys.argv[1])
for step in range({steps}):
    w.add('x', step)
    w.step()
{ending}"""
    subprocess.run([sys.executable, "-c", code, f"{s3.url}/watched{steps}"], check=False)
    assert tv.open(f"{s3.url}/watched{steps}").tensor(".", "x")[...] == last
