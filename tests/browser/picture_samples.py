"""The logdir that the tests of pictures and statistics share."""

import numpy as np
import scipy.sparse

import tensorboard_plugin_tensorview as tv

NOISE = np.random.default_rng(0).standard_normal((3000, 4000), dtype=np.float32)
PLANTED = {(2217, 1234): np.nan, (100, 3999): np.inf, (2999, 3): -np.inf}
OUTLIER = (20, 30)
SMALL = NOISE[:40, :50].copy()
SMALL[OUTLIER] = 1e6
SIDE = 100_000
NEEDLE = (54_321, 12_345)
SPIKE, DIP, GAP = 333_333, 777_777, 900_001
CUBE = NOISE[:60, :40].reshape(3, 20, 40).copy()
CUBE[2, 5, 3:12] = np.nan
CUBE[-1, -1, -1] = np.inf
COLOURS = [(200, 30, 10), (10, 180, 90), (40, 60, 250)]


def write_files(folder):
    folder.mkdir()
    planted = NOISE.copy()
    for cell, value in PLANTED.items():
        planted[cell] = value
    line = np.full(1_000_000, 5, np.float32)
    line[[SPIKE, DIP, GAP]] = 9, 1, np.nan
    batch = np.broadcast_to(np.array(COLOURS, np.uint8)[:, None, None], (3, 20, 24, 3))
    arrays = {
        "planted": planted,
        "small": SMALL,
        "cube": CUBE,
        "line": line,
        "rows": np.arange(3)[:, None] * 100 + np.arange(20),
        "counts": np.arange(48).reshape(6, 8) + 100,
        "decades": 10.0 ** np.arange(-6, 6).reshape(3, 4),
        "batch": batch,
        "planar": batch[1].transpose(2, 0, 1) / 255,
        "rgba": np.broadcast_to(np.array([*COLOURS[0], 255], np.uint8), (20, 24, 4)),
        "few": np.float32([[0.34, -0.335, -1.5, -0.158], [-0.073, 0.476, 0.05, 1.35]]),
        "channels": np.append(np.linspace(2, 5, 767), 26000),
        "narrow": 1 + np.linspace(-4e-9, 4e-9, 50),
        "words": np.array([["plain", "a needle"], ["needles", "hay"]]),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    # Zeros that take no room on disk.
    np.lib.format.open_memmap(folder / "zeros.npy", "w+", np.float32, (SIDE, SIDE)).flush()


def write_picture_samples(logdir):
    write_files(logdir / "files")
    with tv.Writer(logdir / "run") as writer:
        for step in range(3):
            writer.add("growing", np.arange(48.0).reshape(6, 8) * 10**step, step=step)
        writer.add("tenths", np.float32([[0.2, 0.2], [0.1, 0.3]]), step=0)
        writer.add("lone", scipy.sparse.coo_array(([3.0], tuple(zip(NEEDLE))), shape=(SIDE, SIDE)), step=0)
        writer.add("gaps", scipy.sparse.coo_array(([0.0, 5.0], ([0, 1], [0, 1])), shape=(3, 3)), step=0)
        writer.add(
            "vast",
            scipy.sparse.coo_array(([np.nan, 1.0], tuple(zip(NEEDLE, (0, 0), strict=True))), shape=(SIDE, SIDE)),
            step=0,
        )
