import io
import json
import sys

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.catalog.catalog import Catalog
from tensorboard_plugin_tensorview.cli.main import main
from tensorboard_plugin_tensorview.core.errors import FileChangedError, UnavailableError
from tests.support.s3 import PAGE_SIZE
from tests.support.server import launch, wait_for


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_a_listing_of_many_pages_is_whole(s3):
    count = 2 * PAGE_SIZE + 1
    for number in range(count):
        s3.put(f"paged/run{number % 2}/{number}.npy", npy(np.array([number])))
    s3.put("paged-sibling/x.npy", npy(np.ones(1)))
    logs = tv.open(f"{s3.url}/paged/")
    assert any("continuation-token" in target for _, target, _ in s3.requests)
    assert logs.runs() == ["run0", "run1"]
    assert len(logs.tensors("run0")) + len(logs.tensors("run1")) == count
    assert logs.tensor("run0", "14.npy")[0] == 14


def test_a_window_moves_little_in_few_requests(s3):
    # Rows as long as those of a square 1 GiB matrix. benchmarks/remote.py takes the whole of one.
    array = np.arange(256 * 16384, dtype=np.float32).reshape(256, 16384)
    s3.put("window/x.npy", npy(array))
    s3.requests.clear()
    window = tv.open(f"{s3.url}/window/x.npy").tensor(".", "x.npy")[100:164, 9000:9064]
    assert np.array_equal(window, array[100:164, 9000:9064])
    assert sum(size for _, _, size in s3.requests) < 5 << 20
    assert sum(size > 1 << 17 for _, _, size in s3.requests) == 1


def test_a_replaced_object_is_never_read_as_the_old_one(s3):
    s3.put("replaced/x.npy", npy(np.zeros(100_000)))
    logs = tv.open(f"{s3.url}/replaced")
    old = logs.tensor(".", "x.npy")
    s3.put("replaced/x.npy", npy(np.ones(100_000)))
    with pytest.raises(FileChangedError):
        old[:]
    assert logs.tensor(".", "x.npy")[0] == 1


def test_a_failing_request_is_reported_and_then_forgotten(s3):
    s3.put("failing/x.npy", npy(np.arange(100_000)))
    catalog = Catalog({".": f"{s3.url}/failing"})
    s3.fail_next(1, "GET /tensors/failing/x.npy")
    catalog.scan()
    assert "planted failure" in catalog.problems()[0].message
    catalog.scan()
    assert catalog.problems() == []

    s3.fail_next(1, "list-type")
    catalog.scan()
    assert "planted failure" in catalog.problems()[0].message
    tensor = catalog.run(".").write("x.npy").tensor

    s3.fail_next(1, "GET")
    with pytest.raises(UnavailableError, match="planted failure"):
        tensor.read()
    assert tensor.read()[-1] == 99_999


def test_the_commands_take_urls(s3, capsys):
    s3.put("commands/x.npy", npy(np.arange(3)))
    assert main(["show", f"{s3.url}/commands", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["values"] == [0, 1, 2]
    assert main(["ls", f"{s3.url}/absent"]) == 2
    with launch([sys.executable, "-m", "tensorboard_plugin_tensorview", f"{s3.url}/commands"]) as server:
        assert server.get("view", run=".", tensor="x.npy", slicing="::-1")["values"] == [2, 1, 0]
        s3.put("commands/later/y.npy", npy(np.ones(1)))
        wait_for(lambda: "later" in server.get("runs")["runs"])
