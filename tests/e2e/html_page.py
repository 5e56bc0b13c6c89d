"""Opens the page of `report --html` in headless Chromium, and uses it as a reader would."""

import json
import re

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

# What the policy refuses is logged, and what it allowed would be a resource.
REQUESTS = "return performance.getEntriesByType('resource').map(entry => entry.name)"
DRAWN = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"

# A number's cell has its exact value for a title.
TABLE = """
const table = document.querySelector(arguments[0] + " table");
const heads = [...table.tHead.rows[0].cells].map(cell => cell.textContent);
return [...table.tBodies[0].rows].map(row => Object.fromEntries([...row.cells].map(
    (cell, i) => [heads[i], cell.title || cell.firstChild?.textContent])));
"""

PAINTED = """
const [canvas, part] = arguments;
const copy = new OffscreenCanvas(3, canvas.height).getContext("2d");
copy.drawImage(canvas, -Math.round(canvas.width * part), 0);
const pixels = copy.getImageData(0, 0, 3, canvas.height).data;
const colors = new Set(new Uint32Array(pixels.buffer));
return [...colors].filter(color => (color & 0xff) + 40 < ((color >> 16) & 0xff)).length > 0;
"""


def data_of(path):
    """What the page's scripts are given."""
    return json.loads(re.search(r'id="data">(.*)</script>', path.read_text())[1])


def blocks_of(row):
    """Yields the start, the length, the count and the figures of each span or block of a row."""
    numbers, end = map(int, row), 0
    for gap in numbers:
        start, length, label = end + gap, next(numbers), next(numbers)
        count, *figures = [next(numbers) for _ in range(4)] if label < 0 else [1]
        end = start + length
        yield start, length, count, figures


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())
        self.settle()

    def settle(self):
        self.browser.execute_async_script(DRAWN)

    def problems(self):
        return self.browser.get_log("browser") + self.browser.execute_script(REQUESTS)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def table(self, section):
        return self.browser.execute_script(TABLE, section)

    def press(self, section, text):
        self.find(section).find_element(By.XPATH, f".//button[.='{text}']").click()
        self.settle()

    def type(self, selector, keys):
        self.find(selector).send_keys(keys)
        self.settle()

    def track(self, title):
        path = f"//div[contains(@class, 'track')][div/span='{title}']//canvas"
        return self.browser.find_element(By.XPATH, path)

    def point_at(self, canvas, part, y):
        """Moves the mouse `part` of the way across a canvas, and `y` pixels down it."""
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", canvas)
        self.settle()
        size = canvas.size
        offset = round((part - 0.5) * size["width"]), y - size["height"] // 2
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(canvas, *offset)

    def do(self, actions):
        actions.perform()
        self.settle()

    def control_wheel(self, canvas, delta):
        """WebDriver's own wheel ignores the keys that are held."""
        box = self.browser.execute_script("return arguments[0].getBoundingClientRect()", canvas)
        event = {"type": "mouseWheel", "x": box["x"] + 50, "y": box["y"] + 5, "modifiers": 2}
        self.browser.execute_cdp_cmd(
            "Input.dispatchMouseEvent", event | {"deltaX": 0, "deltaY": delta}
        )
        self.settle()

    def tip(self, canvas, part, y):
        self.do(self.point_at(canvas, part, y))
        return self.text(".tip")

    def is_blue(self, canvas, part):
        """Whether a plot has drawn anything `part` of the way across."""
        return self.browser.execute_script(PAINTED, canvas, part)

    def in_view(self):
        return self.text(".ruler output").removesuffix(" in view")
