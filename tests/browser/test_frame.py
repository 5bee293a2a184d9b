"""The tree, the dialogs, the keyboard and the themes."""

from playwright.sync_api import expect

from tests.browser.samples import CUBE

UNNAMED = """() => [...document.querySelectorAll('button, input, select, textarea, a, [tabindex]')]
    .filter(control => !(control.ariaLabel || control.textContent.trim() || control.labels?.length))
    .map(control => control.outerHTML)"""
OUT_OF_SIGHT = """() => [...document.querySelectorAll('button, input, select')]
    .filter(control => control.getBoundingClientRect().right > innerWidth).map(control => control.outerHTML)"""


def test_the_tree_shows_types_nests_and_problems(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="loss")
    tab.expect_cells([[0.25]])
    for name in ("cube.npy int32 [2, 3, 4]", "batch dict", "pair tuple", "1 float64 [3]"):
        expect(tab.role("treeitem", name)).to_be_visible()
    expect(tab.role("treeitem").filter(has_text="lock")).to_contain_text("object")
    tab.role("treeitem", "batch dict").click()
    expect(tab.role("treeitem", "pair tuple")).to_have_count(0)
    tab.click("⚠ 1 problem")
    expect(tab.role("dialog")).to_contain_text("files/broken.npy")


def test_the_keyboard_alone_finds_a_value(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="loss")
    tab.role("grid").focus()
    keyboard = tab.page.keyboard
    keyboard.press("/")
    keyboard.type("TRAIN weig\n")
    tab.expect_cells(CUBE[0] + 2000)
    keyboard.type("[")
    tab.expect_cells(CUBE[0] + 1000)
    keyboard.type("g1 2 -1\n")
    expect(tab.current_cell).to_have_text("1023")
    keyboard.press("ArrowUp")
    expect(tab.current_cell).to_have_text("1019")

    tab.role("searchbox").fill("")
    tab.role("tree").press("j")
    expect(tab.role("treeitem").and_(tab.frame.locator("[aria-selected=true]"))).to_contain_text("attention")
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    expect(tab.role("heading", "train / strings")).to_be_visible()
    keyboard.press("?")
    expect(tab.role("dialog", "Help")).to_contain_text("Next tensor")
    keyboard.press("Escape")
    expect(tab.role("dialog")).to_have_count(0)


def test_controls_have_names_fit_1024_pixels_and_follow_the_theme(open_tab, samples):
    tab = open_tab(samples, run="train", tensor="weights", cell="1,1,1")
    tab.page.set_viewport_size({"width": 1024, "height": 700})
    expect(tab.current_cell).to_be_in_viewport()
    body = tab.frame.locator("body")
    assert body.evaluate(UNNAMED) == []
    assert body.evaluate(OUT_OF_SIGHT) == []
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    tab.set_dark(True)
    expect(body).to_have_css("background-color", "rgb(48, 48, 48)")
