import json

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.cli.commands import export as command
from tensorboard_plugin_tensorview.cli.main import main
from tensorboard_plugin_tensorview.core.errors import FileChangedError
from tensorboard_plugin_tensorview.interchange.export import Export
from tests.support.strategies import assert_identical

MATRIX = np.arange(6, dtype="i2").reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", w=MATRIX)


def test_the_format_follows_the_name(tmp_path, capsys):
    assert main(["export", "a.npz", "w", "--slice", "1", "-o", "row.JSON", "--json"]) == 0
    report = {"file": "row.JSON", "format": "json", "dtype": "int16", "shape": [3], "notes": []}
    assert json.loads(capsys.readouterr().out) == report
    assert_identical(tv.loads((tmp_path / "row.JSON").read_text()), MATRIX[1])
    assert main(["export", "a.npz"]) == 0
    assert_identical(np.load("a_npz_w_step0.npy"), MATRIX)
    assert main(["export", "a.npz", "-o", "w.txt"]) == 2
    assert "add --format" in capsys.readouterr().err


def test_standard_output(capsys):
    assert main(["export", "a.npz", "--format", "csv", "-o", "-"]) == 0
    assert capsys.readouterr().out == "0,1,2\r\n3,4,5\r\n"


def test_a_file_is_replaced_only_on_request_and_only_whole(tmp_path, monkeypatch, capsys):
    def failing():
        yield b"0,1"
        raise FileChangedError("a.npz was changed")

    kept = tmp_path / "w.csv"
    kept.write_text("old")
    assert main(["export", "a.npz", "-o", "w.csv"]) == 2
    assert "add --force" in capsys.readouterr().err
    with monkeypatch.context() as patch:
        patch.setattr(command, "export", lambda *_: Export("text/csv", failing()))
        assert main(["export", "a.npz", "-o", "w.csv", "--force"]) == 2
    assert (kept.read_text(), sorted(path.name for path in tmp_path.iterdir())) == ("old", ["a.npz", "w.csv"])
    assert main(["export", "a.npz", "-o", "w.csv", "--force"]) == 0
    assert kept.read_text() == "0,1,2\n3,4,5\n"
