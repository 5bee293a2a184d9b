"""What a 64 x 64 window of a 1 GiB tensor moves from an S3 server on loopback."""

import numpy as np

import tensorboard_plugin_tensorview as tv
from benchmarks.harness import MIB, report, scratch
from tests.support.s3 import running_s3


def main() -> None:
    values = np.random.default_rng(0).random((16384, 16384), np.float32)
    with scratch() as folder, running_s3() as s3:
        with tv.Writer(folder / "recording") as writer:
            writer.add("x", values, step=0)
        (folder / "npy").mkdir()
        np.save(folder / "npy/x.npy", values)
        for run, name in {"npy": "x.npy", "recording": "x"}.items():
            for path in (folder / run).iterdir():
                s3.put(f"{run}/{path.name}", path.read_bytes())
            logs = tv.open(f"{s3.url}/{run}")
            s3.requests.clear()
            assert np.array_equal(logs.tensor(".", name)[9000:9064, 5000:5064], values[9000:9064, 5000:5064])
            report(f"remote window, {run}: requests", len(s3.requests), "", at_most=8)
            report(f"remote window, {run}: moved", sum(size for _, _, size in s3.requests) / MIB, "MiB", at_most=8)


if __name__ == "__main__":
    main()
