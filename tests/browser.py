"""Drives a headless Chromium through its DevTools pipe."""
import base64
import contextlib
import json
import os
import select
import shutil
import time
from pathlib import Path

import pytest

from harness import TIME_LIMIT, started

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--remote-debugging-pipe"]


KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}


class Browser:
    def __init__(self, process):
        self.process, self.unread, self.last_id, self.session = process, b"", 0, {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIME_LIMIT)[0], "timed out"
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "the browser ended"
            self.unread += chunk
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request) + "\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, scheme="light", width=1280, height=1000, scripts=True, touch=False,
             fragment=""):
        self.load("about:blank")  # Otherwise a new fragment would not load the file again.
        self.resize(width, height)
        self.call("Emulation.setTouchEmulationEnabled", enabled=touch)
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.load(Path(path).resolve().as_uri() + fragment)

    def load(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def go(self, steps):
        """Back for -1, and Forward for 1."""
        history = self.call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] + steps]
        self.call("Page.navigateToHistoryEntry", entryId=entry["id"])
        self.wait_until(f"location.href === {json.dumps(entry['url'])}")

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_until(self, expression):
        deadline = time.monotonic() + TIME_LIMIT
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, expression
            time.sleep(0.02)

    def each(self, selector, expression):
        """The expression's value for each element `e` that the selector finds."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def texts(self, selector):
        """Of the elements that are shown."""
        return [text for text in self.each(selector, "e.checkVisibility() ? e.innerText : null")
                if text is not None]

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def middle_of(self, selector, text=None):
        """Scrolls to the first such element whose text starts like this."""
        starts = self.each(selector, f"e.textContent.startsWith({json.dumps(text or '')})")
        element = f"document.querySelectorAll({json.dumps(selector)})[{starts.index(True)}]"
        self.evaluate(f"{element}.scrollIntoView({{block: 'nearest'}})")
        if self.evaluate("document.documentElement.classList.contains('running')"):
            self.call("Runtime.evaluate", awaitPromise=True,  # so that the scroll event is over
                      expression="new Promise(requestAnimationFrame)")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def point_at(self, selector, text=None):
        point = self.middle_of(selector, text)
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
        return point

    def click(self, selector, text=None):
        point = self.point_at(selector, text)
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def tap(self, selector, text=None):
        point = self.middle_of(selector, text)
        self.evaluate("tapped = false; addEventListener('click', () => tapped = true)")
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[point])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.wait_until("tapped")

    def press(self, *keys):
        for key in keys:
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            for kind in "keyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def focused(self):
        return self.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")

    def paste(self):
        """What the clipboard gives a text field."""
        self.evaluate("field = document.createElement('textarea'); document.body.append(field);"
                      "field.focus()")
        self.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
        return self.evaluate("field.remove(); field.value")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def problems(self):
        """Exceptions, policy violations, and requests for anything but the page itself."""
        self.evaluate("0")
        return (self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded")
                + self.seen("Network.requestWillBeSent")[1:])


@contextlib.contextmanager
def opened_browser(profile_folder):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("chromium is not installed")
    flags = [*FLAGS, f"--user-data-dir={profile_folder}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium won't start as root otherwise.
    # It reads commands from descriptor 3, and answers on 4.
    with started(["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium,
                  *flags]) as process:
        yield Browser(process)
