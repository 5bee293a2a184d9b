"""The package as users get it, in an environment with no ML framework."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import launch

CHECKOUT = Path(__file__).parent.parent
SOURCES = ["README.md", "pyproject.toml", "setup.py", "frontend", "tensorboard_plugin_tensorview"]


def call(*command, cwd=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """What to give pip, for each form of the package."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in SOURCES:
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, copy / name)
    shutil.copy(CHECKOUT / ".gitignore", copy)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "all"],
    ):
        call("git", *words, cwd=copy)
    call(sys.executable, "-m", "build", "--no-isolation", cwd=copy)
    return {
        "wheel": [*copy.glob("dist/*.whl")],
        "sdist": [*copy.glob("dist/*.tar.gz")],
        "git": [f"git+{copy.as_uri()}"],
        "editable": ["--editable", copy],
    }


@pytest.fixture(scope="module")
def bare(tmp_path_factory, forms):
    """The bin folder of a new environment with the package's own dependencies and nothing else."""
    folder = tmp_path_factory.mktemp("bare")
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--no-compile", *forms["wheel"])
    return folder / "bin"


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    import h5py
    import torch
    from torch.utils.tensorboard import SummaryWriter

    folder = tmp_path_factory.mktemp("logs")
    value = torch.tensor([1.5, -2], dtype=torch.bfloat16)
    torch.save({"w": value}, folder / "model.pt")
    with SummaryWriter(folder) as writer:
        writer.add_tensor("logged", value, 0)
    with h5py.File(folder / "weights.h5", "w") as file:
        file["w"] = [1]
    return folder


@pytest.mark.parametrize("form", ["wheel", "sdist", "git", "editable"])
def test_each_form_serves_the_page_and_the_values(bare, forms, logdir, form):
    call(bare / "pip", "install", "--force-reinstall", "--no-deps", *forms[form])
    with launch([bare / "tensorboard", "--logdir", logdir]) as server:
        for path in (CHECKOUT / "frontend").rglob("*.[jc]*s"):
            status, _, body = server.raw(f"static/{path.relative_to(CHECKOUT / 'frontend').as_posix()}")
            assert (status, bool(body)) == (200, True), path
        for name in ("logged", "model.pt/w"):
            assert server.get("view", run=".", tensor=name) == {"dtype": "bfloat16", "shape": [2], "values": [1.5, -2]}
        (problem,) = server.get("runs")["problems"]
        assert "pip install" in problem["message"]


def test_the_environment_has_no_framework(bare):
    installed = {package["name"].lower() for package in json.loads(call(bare / "pip", "list", "--format=json"))}
    assert "tensorboard" in installed
    assert not any(name.startswith(("torch", "jax", "tensorflow", "keras", "scipy", "h5py")) for name in installed)


def test_the_command_opens_one_file(bare, logdir):
    with launch([bare / "tensorview", logdir / "model.pt"]) as server:
        assert [tensor["name"] for tensor in server.get("tensors", run=".")["tensors"]] == ["model.pt/w"]
