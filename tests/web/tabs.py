"""Using a page as a person does: with the mouse and the keys, and by what it shows."""

import re

import numpy as np


class Tab:
    def __init__(self, page, screenshots):
        self.page = page
        self._screenshots = screenshots

    def shows(self, selector, text):
        from playwright.sync_api import expect

        expect(self.page.locator(selector)).to_contain_text(text)

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def push(self, name):
        self.page.get_by_role("button", name=re.compile(f"^{re.escape(name)}")).last.click()

    def on_screen(self, point, size):
        """Where a point of a picture of this (width, height) is, while the whole picture is shown."""
        box = self.page.locator("#stage").bounding_box()
        extent = np.array([box["width"], box["height"]])
        zoom = (extent / size).min()
        return ([box["x"], box["y"]] + extent / 2 + (np.add(point, 0.5) - np.divide(size, 2)) * zoom).tolist()

    def click(self, point, size):
        self.page.mouse.click(*self.on_screen(point, size))

    def drag(self, start, end, size):
        self.page.mouse.move(*self.on_screen(start, size))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(end, size), steps=3)
        self.page.mouse.up()

    def pixels(self, points, size):
        """The RGB colours that are drawn at these points of the picture."""
        read = """async ([stage, places]) => {
            await new Promise(requestAnimationFrame);
            const { left, top } = stage.getBoundingClientRect();
            return places.map(([x, y]) => [...stage.getContext("2d").getImageData(x - left, y - top, 1, 1).data]);
        }"""
        places = [self.on_screen(point, size) for point in points]
        return np.array(self.page.evaluate(read, [self.page.query_selector("#stage"), places]))[:, :3]

    def until_saved(self):
        self.shows("#status", re.compile("^Saved$"))

    def photograph(self, name):
        self.page.screenshot(path=self._screenshots / f"{name}.png")
