"""A real torchrun that listens on loopback only."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


def torchrun(script, ranks, logdir):
    """Run a script on some ranks. Its arguments are the logdir and the `init_method` for its process group."""
    # The ranks meet through files, because torch's TCP store listens on every interface.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-id=test", "--local-addr=127.0.0.1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *meeting]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with tempfile.TemporaryDirectory() as folder:
        program = [Path(__file__).with_name("rank.py"), script, logdir, Path(folder, "group").as_uri()]
        job = subprocess.run(
            [*launcher, "--rdzv-endpoint", Path(folder, "rendezvous"), *program],
            env={**os.environ, **loopback, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"},
            stderr=subprocess.PIPE,
            text=True,
            timeout=600,
        )
    if job.returncode:
        pytest.fail(job.stderr, pytrace=False)
