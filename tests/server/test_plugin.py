import sys

import numpy as np
import pytest

from tensorboard_plugin_tensorview.server.plugin import logdirs
from tests.support.server import launch, serve


@pytest.mark.parametrize(
    ("spec", "roots"),
    [
        ("a:/x, b:y/z", {"a": "/x", "b": "y/z"}),
        (
            "/x:y/,s3://bucket/x,c:s3://bucket/y",
            {"/x:y": "/x:y/", "s3://bucket/x": "s3://bucket/x", "c": "s3://bucket/y"},
        ),
        ("a:/x,a:/y", {"a": "/x", "a (/y)": "/y"}),
    ],
)
def test_logdir_spec(spec, roots):
    assert logdirs("", spec) == roots


def test_with_tensorflow_a_spec_a_prefix_and_the_python_loader(tmp_path):
    for name in ("one", "two/deep"):
        (tmp_path / name).mkdir(parents=True)
        np.save(tmp_path / name / "x.npy", len(name))
    spec = f"a:{tmp_path / 'one'},b:{tmp_path / 'two'}"
    command = [sys.executable, "-m", "tensorboard.main", "--logdir_spec", spec, "--load_fast", "false"]
    with launch(command, prefix="/under/here") as server:
        assert server.get("runs")["runs"] == ["a", "b/deep"]
        assert server.get("view", run="b/deep", tensor="x.npy")["values"] == 8


def test_with_a_tilde_and_the_fast_loader(tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    np.save(tmp_path / "logs/x.npy", 3)
    monkeypatch.setenv("HOME", str(tmp_path))
    with serve("~/logs", "--load_fast", "true") as server:
        assert server.get("view", run=".", tensor="x.npy")["values"] == 3
