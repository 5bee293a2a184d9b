"""Make the README's picture: the demo, after a click on its banner."""

import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.tab import Tab, address, launch_chromium
from tests.support.server import launch

PICTURE = Path(__file__).parent.parent / "docs/screenshot.png"


def main() -> None:
    expect.set_options(timeout=60_000)
    with launch([sys.executable, "-m", "tensorboard_plugin_tensorview", "demo"]) as server, sync_playwright() as driver:
        tab = Tab(launch_chromium(driver).new_page(viewport={"width": 1400, "height": 780}))
        tab.goto(address(server))
        tab.click("Show the cells")
        expect(tab.current_cell).to_have_text("NaN")
        tab.click("Heatmap")
        tab.role("combobox", "Role of head").select_option(label="Facets")
        expect(tab.role("img", "History of the cell")).to_be_visible()
        tab.page.wait_for_timeout(3000)  # For the panels, which load one by one.
        tab.page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
