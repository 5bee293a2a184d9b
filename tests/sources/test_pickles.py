import pickle

import numpy as np
import pytest

from tensorboard_plugin_tensorview.core.blobs import MemoryBlob
from tensorboard_plugin_tensorview.core.errors import FormatError, TooLargeError
from tensorboard_plugin_tensorview.core.nests import Placeholder, Plain, walk
from tensorboard_plugin_tensorview.sources.pickles import machine
from tensorboard_plugin_tensorview.sources.pickles.describer import Describer
from tensorboard_plugin_tensorview.sources.pickles.numpy_types import NUMPY_BUILDERS


def describe(data, complain=pytest.fail):
    value, length = machine.unpickle(MemoryBlob(data))
    return Describer(NUMPY_BUILDERS, length, complain).describe(value)


class Forged:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("opcode", [pickle.BINBYTES8, pickle.BYTEARRAY8, pickle.BINUNICODE8])
def test_a_claimed_length_is_not_allocated(opcode):
    with pytest.raises(FormatError, match="pickle is damaged"):
        describe(opcode + (1 << 60).to_bytes(8, "little") + b"abc.")


def test_a_huge_memo_index_is_not_allocated():
    with pytest.raises(FormatError, match="memo index"):
        describe(b"N" + pickle.LONG_BINPUT + b"\xff\xff\xff\xff.")


def test_deep_nesting_is_cut_off_even_in_a_key():
    deep = b"N" + pickle.TUPLE1 * 100_000
    nodes = dict(walk(describe(b"}" + deep + deep + b"s."), ""))
    assert "deeper than the limit" in list(nodes.values())[-1].label


@pytest.mark.parametrize("leaf", [1, None])
def test_repeated_references_are_refused(leaf):
    value = leaf
    for _ in range(60):
        value = [value, value]
    with pytest.raises(TooLargeError, match="unfolds"):
        describe(pickle.dumps(value))


def test_too_many_instructions(monkeypatch):
    monkeypatch.setattr(machine, "MAX_PICKLE_OPCODES", 100)
    with pytest.raises(TooLargeError, match="100 instructions"):
        describe(pickle.dumps([None] * 200))


@pytest.mark.parametrize(
    "state",
    [
        (1, (10**6,), np.dtype(object), False, ["too few"]),
        (1, (2,), np.dtype("f8"), False, b"too few"),
        # Raw bytes that numpy would take for pointers, since the flags deny that there are objects.
        (1, (1,), Forged(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0)), False, b"A" * 8),
        (
            1,
            (1,),
            Forged(np.dtype, ("V8", False, True), (3, "|", None, ("a",), {"a": (np.dtype("f8"), 1 << 20)}, 8, 1, 16)),
            False,
            b"A" * 8,
        ),
    ],
)
def test_forged_arrays_become_placeholders(state):
    problems = []
    root = describe(pickle.dumps({"bad": Forged(*np.empty(0).__reduce__()[:2], state), "good": 1}), problems.append)
    assert [type(node) for _, node in root.items] == [Placeholder, Plain]
    assert [problem[:5] for problem in problems] == ["bad: "]


def test_python_2_array():
    data = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89U\x02\xff\x07tb."
    )
    assert describe(data).read().tolist() == [255, 7]
