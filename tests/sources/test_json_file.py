import json
import tracemalloc

import numpy as np
import pytest

import tensorboard_plugin_tensorview as tv
from tensorboard_plugin_tensorview.core.cache import ByteCache
from tensorboard_plugin_tensorview.core.errors import FileChangedError, FormatError, TooLargeError
from tensorboard_plugin_tensorview.interchange import text as text_module
from tensorboard_plugin_tensorview.sources import json_file
from tests.support.sources import check_contract, index, tensors_of
from tests.support.strategies import assert_identical

MATRIX = np.arange(6000, dtype="f4").reshape(60, 100)


def written(folder, text, name="a.json", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_contract_with_any_encoding_and_line_end(encoding, tmp_path):
    nest = json.loads(tv.dumps({"m": MATRIX, "\xe9": [[1, 2], [3, 4]], "gaps": [0.5, None], "lr": 0.1}))
    text = json.dumps(nest, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    expected = {
        "a.jdt/m": MATRIX,
        "a.jdt/\xe9": np.array([[1, 2], [3, 4]]),
        "a.jdt/gaps": np.ma.MaskedArray([0.5, 0], [0, 1]),
        "a.jdt/lr": np.array(0.1),
    }
    check_contract(written(tmp_path, text, "a.jdt", encoding), expected, tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.json", '{"eos_token_id": [1, 2], "architectures": ["Llama"]}'),
        ("preprocessor_config.json", '{"image_mean": [0.5, 0.5, 0.5]}'),
        ("tokenizer.json", '{"ids": [101], "merges": [["a", "b"]], "vocab": {"_ArrayType_x": 1}}'),
        ("model.safetensors.index.json", '{"metadata": {"total_size": 5}, "weight_map": {"w": "a"}}'),
        ("trainer_state.json", '{"log_history": [{"loss": NaN, "step": 1}]}'),
        ("log.json", '{"loss": 1}\n{"loss": 2}\n{"lo'),
        ("notes.json", '{"code": "x = [[1, 2]]", "requires_grad": true, "names": ["a"]}'),
        ("commented.json", '// settings\n{"a": 1,}'),
        ("empty.json", ""),
    ],
)
def test_other_json_passes_without_noise(name, text, tmp_path):
    source = index(written(tmp_path, text, name))
    assert (source.series, source.problems, source.groups, source.placeholders) == ([], [], {}, {})


@pytest.mark.parametrize(
    ("name", "text", "listed"),
    [
        ("a.json", "[[1, 2], [3, 4]]", {"a.json": [[1, 2], [3, 4]]}),
        ("a.json", '{"w": [1, 2]}\n{"w": [3]}\n', {"a.json/0/w": [1, 2], "a.json/1/w": [3]}),
        ("a.json", '[[1, 2], ["_Inf_"]]', {"a.json/0": [1, 2], "a.json/1": [np.inf]}),
        ("config.json", tv.dumps({"mean": np.array([0.5])}), {"config.json/mean": [0.5]}),
    ],
)
def test_arrays_are_listed(name, text, listed, tmp_path):
    tensors = tensors_of(index(written(tmp_path, text, name)))
    assert {name: tensor.read().tolist() for name, tensor in tensors.items()} == listed


def test_damage_is_reported_with_its_place_and_hides_nothing_else(tmp_path):
    bad = {"_ArrayType_": "uint8", "_ArraySize_": [1], "_ArrayData_": [300]}
    source = index(written(tmp_path, json.dumps({"deep": [bad], "good": [1, 2]})))
    assert source.problems == ['at "deep/0": 300 is out of range for uint8, which holds 0 to 255']
    assert (list(tensors_of(source)), list(source.placeholders)) == (["a.json/good"], ["a.json/deep/0"])
    with pytest.raises(FormatError, match="line 2, column 13: not valid JSON: the text ends too early"):
        index(written(tmp_path, '{\n"w": [[1, 2]'))


def test_values_that_left_the_cache_are_parsed_again_from_the_same_file_only(tmp_path, monkeypatch):
    tensor = tensors_of(index(written(tmp_path, tv.dumps([np.ones(2), MATRIX]))))["a.json/1"]
    monkeypatch.setattr(json_file, "CACHE", ByteCache(0))
    assert_identical(tensor.read(), MATRIX)
    monkeypatch.setattr(json_file, "CACHE", ByteCache(0))
    written(tmp_path, "[1]")
    with pytest.raises(FileChangedError):
        tensor.read()


def test_a_large_file_makes_no_python_object_for_each_number(tmp_path):
    count = 300_000
    path = written(tmp_path, "[" + ",".join(["0.1234567890123"] * count) + "]")
    tracemalloc.start()
    tensor = tensors_of(index(path))["a.json"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tensor.shape == (count,)
    assert peak < path.stat().st_size + count * 32


def test_a_file_past_a_limit_is_refused_only_if_it_holds_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "MAX_LISTED_PARTS", 5)
    with pytest.raises(TooLargeError, match="more than 5 parts"):
        index(written(tmp_path, json.dumps([{"box": [1, 2]}] * 3)))
    monkeypatch.setattr(text_module, "MAX_IN_MEMORY_BYTES", 10)
    assert index(written(tmp_path, json.dumps({"text": "a" * 20}))).series == []
    with pytest.raises(TooLargeError, match="the limit is"):
        index(written(tmp_path, json.dumps([1] * 20)))
