"""Reads a picture as a user does: by its pixels and by the text that is drawn on it."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.support.server import wait_for

NAN, POSINF, NEGINF, ABOVE = (221, 47, 45), (0, 62, 212), (255, 127, 0), (255, 61, 184)
BELOW = (25, 211, 255)

# A canvas keeps no text, so the calls that draw it are overheard.
OVERHEAR = """{
    const context = CanvasRenderingContext2D.prototype;
    const {fillText, reset} = context;
    context.reset = function () { this.canvas.texts = []; reset.call(this); };
    context.fillText = function (text, x, y, ...rest) {
        const at = this.getTransform().transformPoint({x, y});
        (this.canvas.texts ??= []).push([text, at.x, at.y]);
        fillText.call(this, text, x, y, ...rest);
    };
}"""


class Picture:
    """Make it before the tab is opened. Points are (x, y) on the canvas."""

    def __init__(self, tab):
        self.tab = tab
        self.canvas = tab.frame.locator(".picture canvas")
        self.tooltip = tab.role("tooltip")
        tab.page.add_init_script(f"if (!window.overheard) {OVERHEAR}; window.overheard = true")

    def settle(self):
        expect(self.canvas).to_be_visible()
        expect(self.tab.frame.locator(".picture")).to_have_attribute("aria-busy", "false")

    def placed_texts(self):
        self.settle()
        return self.canvas.evaluate("canvas => canvas.texts ?? []")

    def texts(self):
        return [text for text, _, _ in self.placed_texts()]

    def expect_texts(self, *texts):
        wait_for(lambda: set(texts) <= set(self.texts()), 30)

    def points_of(self, wanted):
        return [(x, y) for text, x, y in self.placed_texts() if text == wanted]

    def cell_at(self, row, column):
        """Where the ticks with these texts meet; with facets, in the one at the bottom left."""
        ticks = self.placed_texts()
        y = max((y for text, x, y in ticks if text == row and x == min(x for x, _ in self.points_of(row))))
        bottom = max(y for _, y in self.points_of(column))
        return min(x for text, x, y in ticks if text == column and y == bottom), y

    def pixels(self):
        self.settle()
        _, data = self.canvas.evaluate("canvas => canvas.toDataURL()").split(",")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB"))

    def colour_at(self, point):
        return tuple(self.pixels()[round(point[1]), round(point[0])].tolist())

    def patch_of(self, colour):
        """The middle and the area of the leftmost patch of a colour. The legend, on the right, has another."""
        ys, xs = np.nonzero((self.pixels() == colour).all(axis=-1))
        near = xs < xs.min() + 14
        return (xs[near].mean(), ys[near].mean()), int(near.sum())

    def hover(self, point):
        self.settle()
        box = self.canvas.bounding_box()
        self.tab.page.mouse.move(box["x"] + float(point[0]), box["y"] + float(point[1]))

    def click(self, point):
        self.hover(point)
        self.tab.page.mouse.down()
        self.tab.page.mouse.up()

    def drag(self, start, end):
        self.hover(start)
        self.tab.page.mouse.down()
        box = self.canvas.bounding_box()
        self.tab.page.mouse.move(box["x"] + end[0], box["y"] + end[1], steps=3)
        self.tab.page.mouse.up()
