"""A 64 x 64 window through HTTP: of a small and a large tensor, and beside TensorBoard's data provider."""

from functools import partial
from pathlib import Path

import numpy as np
from tensorboard import context
from tensorboard.data import server_ingester
from tensorboard.util import grpc_util

import tensorboard_plugin_tensorview as tv
from benchmarks.harness import report, scratch, seconds, warm
from tests.support.server import Server, serve_tab_only, wait_for


def matrix(side: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((side, side), np.float32)


def window_seconds(server: Server, tensor: str, sides: dict[str, int]) -> list[float]:
    """Return the median time in each run. The runs take turns, at places that no cache could foresee."""
    random = np.random.default_rng(1)

    def fetch(run: str) -> None:
        row, column = random.integers(0, sides[run] - 64, 2)
        status, _, _ = server.raw("view", run=run, tensor=tensor, slicing=f"{row}:{row + 64}, {column}:{column + 64}")
        assert status == 200

    return list(np.median([[seconds(partial(fetch, run), 1) for run in sides] for _ in range(200)], axis=0))


def write_event(folder: Path, values: np.ndarray) -> None:
    import tensorflow as tf

    with tf.summary.create_file_writer(str(folder)).as_default():
        # The provider serves only tensors that claim this data class.
        metadata = tf.compat.v1.SummaryMetadata(data_class="DATA_CLASS_TENSOR", plugin_data={"plugin_name": "bench"})
        tf.summary.write("x", values, step=0, metadata=metadata)
        tf.summary.flush()


def provider_seconds(folder: Path) -> float:
    ingester = server_ingester.SubprocessServerDataIngester(
        server_ingester.get_server_binary(),
        str(folder),
        reload_interval=0,
        channel_creds_type=grpc_util.ChannelCredsType.LOCAL,
    )
    ingester.start()
    provider, asked = ingester.data_provider, {"experiment_id": "", "plugin_name": "bench"}
    wait_for(lambda: provider.list_tensors(context.RequestContext(), **asked))
    return seconds(
        lambda: (
            provider.read_tensors(context.RequestContext(), downsample=1, **asked)["."]["x"][0].numpy[:64, :64].tolist()
        ),
        3,
    )


def main() -> None:
    sides = {"small": 512, "large": 16384}
    event_side = 8175  # 255 MiB, just under the provider's limit.
    with scratch() as folder:
        for run, side in sides.items():
            values = matrix(side)
            with tv.Writer(folder / run) as writer:
                writer.add("x", values, step=0)
            np.save(folder / run / "x.npy", values)
        write_event(folder / "events", matrix(event_side))
        with serve_tab_only(folder) as server:
            for label, tensor in {".npy": "x.npy", "recording": "x"}.items():
                warm(folder)
                small, large = window_seconds(server, tensor, sides)
                report(f"window of 1 GiB, {label}", large * 1000, "ms")
                report(f"window of 1 GiB / of 1 MiB, {label}", large / small, "x", at_most=1.5)
            warm(folder / "events")
            (ours,) = window_seconds(server, "x", {"events": event_side})
        report("window of 255 MiB in an event file", ours * 1000, "ms")
        report(
            "the same through TensorBoard's data provider / ours",
            provider_seconds(folder / "events") / ours,
            "x",
            at_least=100,
        )


if __name__ == "__main__":
    main()
