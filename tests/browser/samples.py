"""The logdir that the tests of the page share."""

import numpy as np
import scipy.sparse

import tensorboard_plugin_tensorview as tv

CUBE = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
TOKENS = ["The", " cat", " sat", "\n"]
ATTENTION = np.random.default_rng(0).dirichlet(np.ones(4), (2, 4)).astype(np.float32)
STRINGS = [[" two  spaces", ""], ["line\nbreak", "<b>bold</b>"], ["=1+1", b"\xff\x00"]]
LONG_TEXT = "".join(f"line {number}\n" for number in range(3000))
SIDE = 100_000
LENGTH = 10**9


def with_holes(path, shape, planted):
    """A huge .npy file of zeros that takes no room on disk."""
    array = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
    for index, value in planted.items():
        array[index] = value
    array.flush()


def write_files(folder):
    folder.mkdir()
    np.save(folder / "cube.npy", CUBE)
    np.save(folder / "wider.npy", np.arange(60, dtype=np.int32).reshape(3, 4, 5))
    np.save(folder / "line.npy", np.array([7, 8, 9]))
    np.save(folder / "floats.npy", np.array([[7.3864746, -0.0, 0.99999], [np.nan, -np.inf, 1.5e-7]], np.float32))
    np.save(folder / "ids.npy", np.array([2**63 - 1, -(2**53) - 1]))
    np.save(folder / "complex.npy", np.array([3 - 4j, -1 + 0j], np.complex64))
    np.save(folder / "empty.npy", np.zeros((0, 3)))
    with_holes(folder / "square.npy", (SIDE, SIDE), {(-1, -1): 9, (0, -1): 7, (-1, 0): 8, (54_321, 12_345): 5})
    with_holes(folder / "long.npy", (LENGTH,), {-1: 9, 123_456_789: 5})
    (folder / "broken.npy").write_bytes(b"\x93NUMPY\x01\x00\x10\x00not a header at all")


def write_recording(folder):
    with tv.Writer(folder) as writer:
        for step in (0, 10, 20):
            writer.add("weights", CUBE + 100 * step, step=step)
        writer.add("attention", ATTENTION, axes=["head", "query", "key"], labels={"query": TOKENS, "key": TOKENS}, step=0)
        writer.add("strings", np.array(STRINGS, object), step=0)
        writer.add("documents", np.array(["short", LONG_TEXT], object), step=0)
        writer.add("loss", np.float32(0.25), step=0)
        writer.add("batch", {"pair": (np.ones(2), np.zeros(3)), "lock": object()}, step=0)
        entries = ([1.5, 0.0, -2.5], ([0, 0, 999_999], [0, 2, 999_998]))
        writer.add("sparse", scipy.sparse.coo_matrix(entries, shape=(10**6, 10**6)), step=0)
        writer.add("resumed", np.array([1, 2]), step=5)
    with tv.Writer(folder) as writer:
        writer.add("resumed", np.array([3, 4]), step=5)


def write_samples(logdir):
    write_files(logdir / "files")
    write_recording(logdir / "train")
