"""From a slider's move to the frame that shows the new 512 x 512 slice, in Chromium on a real TensorBoard."""

import numpy as np
from playwright.sync_api import expect, sync_playwright

from benchmarks.harness import report, scratch
from tests.browser.tab import Tab, address, launch_chromium
from tests.support.server import serve

SIDE = 512
MOVES = 120

# Every move is to a slice that was never shown, and counts as done after the frame that follows its painting.
MOVE_SLIDER = """async (slider, moves) => {
    const picture = document.querySelector(".picture");
    const painted = () => new Promise(done => new MutationObserver((_, observer) => {
        if (picture.ariaBusy === "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(done));
    }).observe(picture, {attributeFilter: ["aria-busy"]}));
    const times = [];
    for (let index = 1; index <= moves; index++) {
        const [start, shown] = [performance.now(), painted()];
        slider.value = index;
        slider.dispatchEvent(new Event("input", {bubbles: true}));
        await shown;
        times.push(performance.now() - start);
    }
    return times;
}"""

FETCH_ONLY = """async (_, [side, moves]) => {
    const times = [];
    for (let index = 1; index <= moves; index++) {
        const start = performance.now();
        const query = `run=.&tensor=stack.npy&slicing=${moves + index}&height=${side}&width=${side}&format=binary`;
        await (await fetch(`/data/plugin/tensorview/overview?${query}`)).arrayBuffer();
        times.push(performance.now() - start);
    }
    return times;
}"""


def main() -> None:
    with scratch() as logdir:
        values = np.random.default_rng(0).standard_normal((2 * MOVES + 1, SIDE, SIDE), dtype=np.float32)
        np.save(logdir / "stack.npy", values)
        with serve(logdir) as server, sync_playwright() as playwright:
            browser = launch_chromium(playwright)
            tab = Tab(browser.new_page(viewport={"width": 1400, "height": 900}))
            tab.goto(address(server, run=".", tensor="stack.npy"))
            expect(tab.role("img", "Histogram")).to_be_visible(timeout=60_000)
            expect(tab.role("group", "Tensor health")).to_contain_text("all finite", timeout=60_000)
            slider = tab.role("slider", "axis 0")
            repaints = slider.evaluate(MOVE_SLIDER, MOVES)
            fetches = slider.evaluate(FETCH_ONLY, [SIDE, MOVES])
    label = f"repaint of a {SIDE} x {SIDE} slice"
    report(f"{label}, median", float(np.median(repaints)), "ms")
    report(f"{label}, 95th percentile", float(np.percentile(repaints, 95)), "ms", at_most=50)
    report(f"{label}, to only fetching it", float(np.median(repaints) / np.median(fetches)), "x")


if __name__ == "__main__":
    main()
