"""Taking a view elsewhere: links, Python and files."""

import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.samples import ATTENTION, CUBE


def test_send_a_link_to_one_cell(open_tab, samples):
    tab = open_tab(samples)
    tab.choose("weights")
    tab.click("Earlier step")
    tab.enter("Slice", "[1, ::-1]")
    expect(tab.row_headers).to_have_text(["2", "1", "0"])
    tab.click("Transpose")
    tab.expect_cells(CUBE[1, ::-1].T + 1000)
    tab.role("gridcell", "1018").click()
    tab.click("Copy link")
    link = tab.copied("the link")
    expect(tab.page).to_have_url(link)

    tab.goto(link)
    tab.expect_cells(CUBE[1, ::-1].T + 1000)
    expect(tab.current_cell).to_have_text("1018")
    expect(tab.role("textbox", "Go to index")).to_have_value("[1, 1, 2]")
    expect(tab.role("textbox", "Step")).to_have_value("10")

    # A link pasted over an open page changes only the address's fragment.
    tab.page.goto(link.replace("step=10", "step=20"))
    expect(tab.current_cell).to_have_text("2018")


def test_a_link_to_what_is_gone_says_what_to_do(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="no & such=tensor")
    expect(tab.role("alert")).to_contain_text("no & such=tensor")
    tab = open_tab(samples, run="files", tensor="cube.npy", reshape="7,7", cell="99,x", digits="900", view="gone")
    tab.click("open this one afresh")
    tab.expect_cells(CUBE[0])


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"tensor": "attention", "slice": "1,::-1,1:3"}, ATTENTION[1, ::-1, 1:3]),
        ({"tensor": "weights", "step": "all", "slice": "1:,0,0"}, [CUBE[0, 0] + 1000, CUBE[0, 0] + 2000]),
        (
            {"tensor": "weights", "step": 0, "reshape": "6,4", "reduce": "l2", "over": 0, "within": "[1:3, ..., 0]"},
            np.linalg.norm(CUBE.reshape(6, 4)[1:3], axis=0, keepdims=True),
        ),
    ],
)
def test_the_copied_python_reads_what_is_shown(open_tab, samples, state, expected):
    tab = open_tab(samples, run="train", **state)
    tab.click("Copy Python")
    names = {}
    exec(tab.copied("the Python"), names)
    np.testing.assert_allclose(names["x"], expected)
    expect(tab.role("gridcell").last).to_have_text(re.compile(r"\d"))
    np.testing.assert_allclose(np.array(tab.cells(), float), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"run": "watched", "tensor": "output", "step": "all"}, [[4, 5], [None, None]]),
        ({"run": "files", "tensor": "ids.npy", "reduce": "max"}, [2**63 - 1]),
        ({"run": "files", "tensor": "complex.npy", "part": "imaginary"}, [-4, 0]),
        ({"run": "train", "tensor": "sparse", "reduce": "sum", "over": 0, "slice": ":,:3"}, [[1.5, None, 0]]),
        ({"run": "train", "tensor": "weights", "step": 20, "minus_step": 0, "slice": "0,0"}, [2000] * 4),
    ],
)
def test_the_copied_python_keeps_gaps_and_digits(open_tab, samples, state, expected):
    tab = open_tab(samples, **state)
    tab.click("Copy Python")
    names = {}
    exec(tab.copied("the Python"), names)
    assert names["x"].tolist() == expected


def test_export_saves_the_slice_or_says_why_not(open_tab, samples):
    tab = open_tab(samples, run="files", tensor="cube.npy", slice="1,:,::2", rank=3)
    tab.click("Export")
    with tab.page.expect_download() as download:
        tab.click("NumPy (.npy)")
    assert np.array_equal(np.load(io.BytesIO(download.value.path().read_bytes())), CUBE[1, :, ::2])

    tab.choose("strings")
    tab.click("Export")
    tab.click("NumPy (.npy)")
    expect(tab.frame.get_by_text("Could not export")).to_contain_text("CSV or JSON")
