import errno
import multiprocessing
import os
import pickle
import random
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.recording import segments as segment_files
from tests.support.recordings import segments

# Forking with threads alive is what data loaders do, and what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
FORK = multiprocessing.get_context("fork")


def value_at(step):
    """Most take one write, and every eighth takes several."""
    return np.full(300_000 if step % 8 == 7 else 50, step, "i4")


def sound_steps(folder, tag="x"):
    logs = tv.open(folder)
    steps = logs.steps(".", tag)
    for step in steps:
        assert np.array_equal(logs.tensor(".", tag, step)[...], value_at(step))
    assert logs.problems() == []
    return steps


def add_steps(writer, tag, steps):
    for step in steps:
        writer.add(tag, value_at(step), step)


def finish(*processes):
    for process in processes:
        process.join(120)
        assert process.exitcode == 0


def test_all_that_was_flushed_survives_kill_9_and_a_restart_adds_to_it(tmp_path):
    def train(start, flushed):
        writer = tv.Writer(tmp_path)
        for step in range(start, start + 100):
            writer.add("x", value_at(step), step)
            writer.flush()
            flushed.send(step)
        signal.pause()

    chance = random.Random(0)
    promised = []
    for start in range(0, 8000, 1000):
        receiver, sender = FORK.Pipe(duplex=False)
        process = FORK.Process(target=train, args=(start, sender))
        process.start()
        sender.close()
        promised.append(receiver.recv())
        time.sleep(chance.random() / 200)
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        with receiver, pytest.raises(EOFError):  # noqa: PT012
            while True:
                promised.append(receiver.recv())
    assert set(promised) <= set(sound_steps(tmp_path))


def test_threads_and_two_writers_in_one_run(tmp_path):
    with tv.Writer(tmp_path) as first, tv.Writer(tmp_path) as second, ThreadPoolExecutor(4) as pool:
        list(pool.map(add_steps, [first, first, first, second], "xxxx", [range(n, 64, 4) for n in range(4)]))
    assert sound_steps(tmp_path) == list(range(64))
    assert len(segments(tmp_path)) == 2


def test_forked_workers_share_a_writer_that_is_in_use(tmp_path):
    with tv.Writer(tmp_path) as writer, ThreadPoolExecutor(1) as pool:
        add_steps(writer, "x", [0])
        workers = [FORK.Process(target=add_steps, args=(writer, "x", range(n, 25, 3))) for n in (1, 2, 3)]
        # The fork happens while another thread holds the lock, as it does in the middle of a frame.
        lock = writer._recorder._segments()._lock
        pool.submit(lock.acquire).result()
        for worker in workers:
            worker.start()
        pool.submit(lock.release).result()
        add_steps(writer, "x", range(25, 32))
        finish(*workers)
    assert sound_steps(tmp_path) == list(range(32))


def test_a_writer_can_be_pickled_for_a_spawned_worker(tmp_path):
    with tv.Writer(tmp_path) as writer:
        add_steps(writer, "x", [0])
        with pickle.loads(pickle.dumps(writer)) as twin:
            add_steps(twin, "x", [1])
        add_steps(writer, "x", [2])
    assert sound_steps(tmp_path) == [0, 1, 2]


def test_a_full_disk_is_a_clear_error_and_recording_goes_on_afterwards(tmp_path, monkeypatch):
    write = segment_files._Segment._write

    def fill_up(segment, data):
        write(segment, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with tv.Writer(tmp_path) as writer:
        add_steps(writer, "x", [0])
        with monkeypatch.context() as patch:
            patch.setattr(segment_files._Segment, "_write", fill_up)
            for step in (1, 2, 7):
                with pytest.raises(OSError, match=f"{tmp_path.name}: the disk is full .* Free some space") as caught:
                    add_steps(writer, "x", [step])
                assert caught.value.errno == errno.ENOSPC
        add_steps(writer, "x", [8])
    assert sound_steps(tmp_path) == [0, 8]
    assert len(segments(tmp_path)) == 2


def test_a_write_that_the_kernel_cuts_short_is_an_error(tmp_path):
    def train():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with tv.Writer(tmp_path) as writer:
            with pytest.raises(OSError, match="File too large"):
                add_steps(writer, "x", range(8))
            add_steps(writer, "x", [8])

    process = FORK.Process(target=train)
    process.start()
    finish(process)
    assert sound_steps(tmp_path) == [0, 1, 2, 3, 4, 5, 6, 8]


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_signal_handler_may_record_in_the_middle_of_a_frame(tmp_path, monkeypatch, interrupt):
    write = segment_files._Segment._write

    def write_and_handle(segment, data):
        write(segment, data)
        if len(data) > 100_000:
            monkeypatch.undo()
            add_steps(writer, "x", [1])
            writer.flush()
            if interrupt:
                raise KeyboardInterrupt

    with tv.Writer(tmp_path) as writer:
        add_steps(writer, "x", [0])
        monkeypatch.setattr(segment_files._Segment, "_write", write_and_handle)
        try:
            add_steps(writer, "x", [7])
        except KeyboardInterrupt:
            assert interrupt
        add_steps(writer, "x", [8])
    assert sound_steps(tmp_path) == ([0, 1, 8] if interrupt else [0, 1, 7, 8])
