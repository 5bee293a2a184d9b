import contextlib
import shutil
import socket
import urllib.parse

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.array_view import array_view
from tests.support.server import serve, strict_json, wait_for

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if "live" not in path.parts}


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    np.lib.format.open_memmap(folder / "huge.npy", "w+", np.float32, (100_000, 100_000))[-1, -1] = 7
    np.save(folder / "hollow.npy", np.empty((10**9, 0)))
    (folder / "damaged.npy").write_bytes(b"nonsense, and enough of it")
    with tv.Writer(folder / "run") as writer:
        writer.add("cube", -CUBE, step=2)
        writer.add("cube", CUBE, step=2, axes=["head", "query", "key"], labels={"query": ["a", " b", "c"]})
        writer.add("words", np.array([["a", "b" * 5000]], object), step=0)
        writer.add("brain", np.array([-0.1], ml_dtypes.bfloat16), step=0)
        writer.add("complex", np.complex64([0.5 - 2j]), step=0)
        writer.add("batch", {"x": np.int8([-2]), "lock": object()}, step=0)
    return folder


@pytest.fixture(scope="module")
def server(logdir):
    before = snapshot(logdir)
    with serve(logdir) as running:
        yield running
    assert snapshot(logdir) == before, "viewing wrote to the logdir"


def test_listings(server):
    runs = server.get("runs")
    assert {".", "run"} <= set(runs["runs"])
    assert [problem["path"] for problem in runs["problems"]] == ["damaged.npy"]
    listing = server.get("tensors", run="run")
    assert [tensor["name"] for tensor in listing["tensors"]] == ["cube", "words", "brain", "complex", "batch/x"]
    assert listing["tensors"][0] == {"name": "cube", "dtype": "float32", "shape": [2, 3, 4]}
    assert (listing["groups"], list(listing["placeholders"])) == ({"batch": "dict"}, ["batch/lock"])
    assert server.get("steps", run="run", tensor="cube") == {"steps": [2], "repeated": [2], "without_values": []}


@pytest.mark.parametrize("mapping", [None, "image/png", "health-pill"])
def test_view_answers_as_array_view_does(server, mapping):
    dtype, shape, values = array_view(CUBE, "[1, ::-1]", mapping)
    body = server.get("view", run="run", tensor="cube", slicing="[1, ::-1]", mapping=mapping)
    assert body == {"dtype": dtype, "shape": list(shape), "values": values}


def test_an_earlier_write_can_be_opened(server):
    assert server.get("view", run="run", tensor="cube", step=2, write=0, slicing="1, 2, 3")["values"] == -23


def test_a_long_string_comes_whole_when_alone(server):
    assert server.get("view", run="run", tensor="words")["values"][0][1]["length"] == 5000
    assert server.get("view", run="run", tensor="words", slicing="0, 1")["values"] == [["b" * 5000]]


def test_the_far_corner_of_a_huge_tensor(server):
    assert server.get("view", run=".", tensor="huge.npy", slicing="-1, -2:")["values"] == [0, 7]


def test_describe_and_labels(server):
    body = server.get("describe", run="run", tensor="cube", slicing="9, ::-2", clamp="true")
    assert body["selection"] == [
        {"index": 1},
        {"start": 2, "step": -2, "count": 2},
        {"start": 0, "step": 1, "count": 4},
    ]
    assert (body["axes"], body["labelled"], body["write"], body["writes"]) == (["head", "query", "key"], [1], 1, 2)
    assert body["version"] != server.get("describe", run="run", tensor="cube", write=0)["version"]
    assert server.get("labels", run="run", tensor="cube", axis=1, range="1:")["labels"] == [" b", "c"]


def test_derived_tensors(server):
    body = server.get("view", run="run", tensor="cube", step="all", reshape="[6, -1]", reduce="sum", over="1")
    assert body["values"] == CUBE.reshape(6, 4).sum(1, keepdims=True).tolist()
    assert server.get("view", run="run", tensor="complex", part="imaginary")["values"] == [-2]


def test_a_cell_in_full(server):
    assert server.get("cell", run="run", tensor="brain", slicing="0") == {
        "value": -0.100097656,
        "exact": "-0.10009765625",
        "bits": [{"sign": "1", "exponent": "01111011", "mantissa": "1001101"}],
    }
    assert server.get("cell", run="run", tensor="complex")["exact"] == "0.5-2j"
    assert server.get("cell", run="run", tensor="batch/x")["bits"] == [{"all": "11111110"}]


def test_entries(server):
    body = server.get("entries", run="run", tensor="cube", slicing="1, :, 3", offset=1, limit=1)
    assert body == {"count": 3, "indices": [[1, 1, 3]], "values": [19]}


@pytest.mark.parametrize(
    ("route", "query", "status", "cause"),
    [
        ("view", {"run": "run"}, 400, '"tensor" is missing'),
        ("view", {"run": "run", "tensor": "cube", "step": "1.5"}, 400, "whole numbers"),
        ("view", {"run": "run", "tensor": "cube", "slicing": "2"}, 400, 'axis 0 ("head")'),
        ("view", {"run": "run", "tensor": "cube", "mapping": "jpeg"}, 400, "not a mapping"),
        ("view", {"run": "run", "tensor": "cube", "step": 3}, 404, "the nearest is 2"),
        ("view", {"run": "run", "tensor": "cubes"}, 404, 'did you mean "cube"'),
        ("view", {"run": "..", "tensor": "cube"}, 404, "no run"),
        ("view", {"run": ".", "tensor": "huge.npy"}, 413, "such as [0:64, 0:64]"),
        ("view", {"run": ".", "tensor": "huge.npy", "mapping": "image/png"}, 413, "smaller slice"),
        ("view", {"run": ".", "tensor": "hollow.npy"}, 413, "smaller slice"),
        ("absent", {}, 404, "no route"),
        ("static/%2e%2e/setup.py", {}, 404, "no file"),
        ("static/%00.js", {}, 404, "no file"),
        (f"static/{'x' * 300}.js", {}, 404, "no file"),
    ],
)
def test_refusals(server, route, query, status, cause):
    got, headers, body = server.raw(route, **query)
    assert (got, headers["Content-Type"], headers["X-Content-Type-Options"]) == (status, "application/json", "nosniff")
    assert cause in strict_json(body)["error"]["message"]


def test_a_post_needs_the_same_origin(server):
    assert server.raw("paste", b"[1]", {"Origin": "http://other.invalid"})[0] == 403
    assert server.raw("paste", b"[1]", {"Sec-Fetch-Site": "same-site"})[0] == 403
    assert server.raw("paste", b"[1]", {"Origin": server.url})[0] == 200
    assert server.raw("paste")[0] == 405


ROUTES = ["steps", "view", "describe", "labels", "cell", "entries", "stats", "histogram", "overview", "find"]
ODD = st.sampled_from(
    ["", "0", "1", "-1", "2", "all", "0,0", "9" * 30, "nan", "\0", ":0", "None", "0,-1", "top", "std", "real"]
)
NAMES = "step write slicing mapping reshape part reduce over within axis range limit height width what minus_step"


@settings(max_examples=300)
@given(
    st.sampled_from(ROUTES),
    st.sampled_from(["cube", "words", "brain", "complex", "batch", "batch/x"]),
    st.dictionaries(st.sampled_from(NAMES.split()), ODD, max_size=3),
)
def test_odd_requests_get_an_answer_or_a_planned_refusal(server, route, tensor, query):
    status, body = server.request(route, run="run", tensor=tensor, **query)
    assert status in (200, 400, 404, 413), body


def test_a_job_shows_progress_and_stops_when_its_client_leaves(server):
    address = urllib.parse.urlsplit(server.url)
    with contextlib.closing(socket.create_connection((address.hostname, address.port))) as client:
        client.sendall(b"GET /data/plugin/tensorview/stats?run=.&tensor=huge.npy&ticket=t HTTP/1.0\r\n\r\n")
        wait_for(lambda: server.get("progress", ticket="t")["done"])
        assert server.get("view", run=".", tensor="huge.npy", slicing="-1, -1")["values"] == 7
    shares = [0.0]

    def has_ended():
        body = server.get("progress", ticket="t")
        shares.append((body["done"] or 0) / (body["total"] or 1))
        return body["done"] is None

    wait_for(has_ended)
    assert max(shares) < 0.5


def test_files_that_appear_grow_and_go_are_followed(server, logdir):
    with tv.Writer(logdir / "live") as writer:
        for step in range(2):
            writer.add("x", step, step=step)
            writer.flush()
            wait_for(lambda step=step: server.request("view", run="live", tensor="x")[1].get("values") == step)
    shutil.rmtree(logdir / "live")
    assert server.request("view", run="live", tensor="x")[0] == 404


def test_an_unchanged_script_keeps_the_type_without_which_tensorboard_warns(server):
    _, first, _ = server.raw("static/index.js")
    status, headers, body = server.raw("static/index.js", headers={"If-None-Match": first["ETag"]})
    assert (status, headers["Content-Type"], body) == (304, first["Content-Type"], b"")
