"""Slices, steps and shapes, and how the page keeps its place."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.browser.samples import CUBE


def test_a_bad_slice_keeps_the_view_and_says_why(open_tab, samples):
    tab = open_tab(samples, run="files", tensor="cube.npy", slice="1")
    tab.enter("Slice", "[5]")
    expect(tab.role("alert")).to_contain_text("use 0 to 1")
    expect(tab.role("textbox", "Slice")).to_have_value("[5]")
    tab.expect_cells(CUBE[1])
    tab.enter("Slice", "[0, 2:2]")
    expect(tab.role("alert")).to_contain_text("nothing of axis 1")
    tab.enter("Slice", "")
    tab.expect_cells(CUBE[0])
    expect(tab.role("alert")).to_have_count(0)
    tab.choose("empty.npy")
    expect(tab.role("heading", "This tensor is empty")).to_be_visible()


def test_axis_controls_and_the_slice_box_stay_in_step(open_tab, samples):
    tab = open_tab(samples, run="files", tensor="cube.npy")
    box = tab.role("textbox", "Slice")
    tab.role("slider", "axis 0").press("ArrowRight")
    expect(box).to_have_value("[1, :, :]")
    tab.role("combobox", "Role of axis 0").select_option("Columns")
    expect(box).to_have_value("[:, :, 0]")
    tab.expect_cells(CUBE[:, :, 0].T)
    tab.enter("Slice", ":, 2")
    expect(tab.role("slider", "axis 1")).to_have_value("2")
    tab.expect_cells(CUBE[:, 2])


def test_steps_by_slider_key_number_and_as_an_axis(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="weights", slice="1,:2")
    tab.expect_cells(CUBE[1, :2] + 2000)
    tab.role("slider", "Step slider").press("Home")
    tab.expect_cells(CUBE[1, :2])
    tab.page.keyboard.press("]")
    tab.expect_cells(CUBE[1, :2] + 1000)
    tab.enter("Step", "15")
    expect(tab.role("alert")).to_have_text("There is no step 15: try 10 or 20.")
    tab.enter("Step", "20")
    tab.expect_cells(CUBE[1, :2] + 2000)
    tab.click("As axis")
    tab.expect_cells([CUBE[1, 0] + 100 * step for step in (0, 10, 20)])
    expect(tab.row_headers).to_have_text(["00", "110", "220"])


def test_an_earlier_write_of_a_step_can_be_opened(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="resumed")
    tab.expect_cells([[3], [4]])
    tab.click("Open the earlier write")
    tab.expect_cells([[1], [2]])


def test_a_step_with_statistics_only_says_so_and_offers_values(open_tab, samples):
    tab = open_tab(samples, run="watched", tensor="output")
    tab.expect_cells([[4], [5]])
    tab.click("Later step")
    expect(tab.role("heading", "Step 1 has statistics only")).to_be_visible()
    expect(tab.role("main")).to_contain_text(re.compile("every=N.*max6.5"))
    expect(tab.role("button", "Copy Python")).to_be_disabled()
    tab.click("Open step 0, which has values")
    tab.expect_cells([[4], [5]])

    tab.role("combobox", "Reduction").select_option("mean")
    tab.click("Later step")
    tab.click("Undo the reduction")
    expect(tab.role("heading", "Step 1 has statistics only")).to_be_visible()
    tab.click("As axis")
    expect(tab.role("group", "Tensor health")).to_contain_text("no NaN or Inf stored")


def test_a_late_answer_never_replaces_a_newer_one(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="weights", step=0)
    tab.expect_cells(CUBE[0])
    held = []
    slow = re.compile(r"/view\?.*step=10&")
    tab.page.route(slow, lambda route: held.append(route))
    with tab.page.expect_request(slow):
        tab.click("Later step")
    assert tab.cells() == CUBE[0].astype(str).tolist(), "the old values stay until new ones come"
    with tab.page.expect_event("requestfailed", lambda request: bool(slow.search(request.url))):
        tab.click("Later step")
        tab.expect_cells(CUBE[0] + 2000)
        held[0].continue_()
    tab.expect_cells(CUBE[0] + 2000)


def test_a_slow_request_is_asked_about_by_its_ticket(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="weights", step=0)
    tab.expect_cells(CUBE[0])
    slow = re.compile(r"/describe\?.*step=10")
    tab.page.route(slow, lambda route: None)
    with tab.page.expect_request(slow) as held:
        tab.click("Later step")
    ticket = re.search(r"ticket=(\w+)", held.value.url)[1]
    tab.page.wait_for_event("request", lambda request: request.url.endswith(f"/progress?ticket={ticket}"))


def test_the_slice_is_fitted_to_other_tensors_and_not_lost(open_tab, samples):
    tab = open_tab(samples, run="files", tensor="wider.npy")
    wider = np.arange(60).reshape(3, 4, 5)
    tab.enter("Slice", "2, 1:, :2")
    tab.expect_cells(wider[2, 1:, :2])
    tab.choose("cube.npy")
    tab.expect_cells(CUBE[1, 1:, :2])
    tab.choose("line.npy")
    tab.expect_cells([[7], [8], [9]])
    expect(tab.page).to_have_url(re.compile("line.npy"))
    tab.choose("wider.npy")
    tab.expect_cells(wider[2, 1:, :2])
    expect(tab.page).to_have_url(re.compile("wider.npy"))
    tab.page.go_back()
    tab.expect_cells([[7], [8], [9]])


def test_another_shape_and_a_complex_part(open_tab, samples):
    tab = open_tab(samples, run="files", tensor="cube.npy")
    tab.enter("View as shape", "5, 5")
    expect(tab.role("alert")).to_contain_text("24")
    tab.enter("View as shape", "[4, -1]")
    tab.expect_cells(CUBE.reshape(4, -1))
    tab.choose("complex.npy")
    tab.expect_cells([["3-4j"], ["-1+0j"]])
    tab.role("combobox", "Part of complex values").select_option("Magnitude")
    tab.expect_cells([[5], [1]])
