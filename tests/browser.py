"""Drives a headless Chromium through its DevTools pipe, and Firefox through Marionette."""
import base64
import contextlib
import json
import os
import select
import shutil
import socket
import time
from pathlib import Path

import pytest

from harness import TIME_LIMIT, started, wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--remote-debugging-pipe"]


KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40, "End": 35, "Home": 36}


class Browser:
    """What a test does with a page, in either browser."""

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
            self.evaluate("new Promise(done => requestAnimationFrame(done))")  # after the scroll
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def focused(self):
        return self.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")

    def point_at(self, selector, text=None):
        self.move_mouse(self.middle_of(selector, text), clicks=False)

    def click(self, selector, text=None):
        self.move_mouse(self.middle_of(selector, text), clicks=True)

    def tap(self, selector, text=None):
        point = self.middle_of(selector, text)
        self.evaluate("window.tapped = false, addEventListener('click', () => window.tapped = 1)")
        self.touch(point)
        self.wait_until("window.tapped")

    def paste(self):
        """What the clipboard gives a text field."""
        self.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
        self.press_paste()
        return self.evaluate("(field => (field.remove(), field.value))(document.activeElement)")


class Chromium(Browser):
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
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def press(self, *keys):
        for key in keys:
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            for kind in "keyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def problems(self):
        """Exceptions, policy violations, and requests for anything but the page itself."""
        self.evaluate("0")
        return (self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded")
                + self.seen("Network.requestWillBeSent")[1:])

    def move_mouse(self, point, clicks):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
        for kind in ("mousePressed", "mouseReleased") if clicks else ():
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def touch(self, point):
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[point])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press_paste(self):
        self.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])


@contextlib.contextmanager
def opened_chromium(profile_folder):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("chromium is not installed")
    flags = [*FLAGS, f"--user-data-dir={profile_folder}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium won't start as root otherwise.
    # It reads commands from descriptor 3, and answers on 4.
    with started(["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium,
                  *flags]) as process:
        yield Chromium(process)


FIREFOX_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True,
                       "dom.w3c_touch_events.enabled": 1, "focusmanager.testmode": True}
WEBDRIVER_KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Escape": "\ue00c", "End": "\ue010",
                  "Home": "\ue011", "ArrowLeft": "\ue012", "ArrowUp": "\ue013",
                  "ArrowRight": "\ue014", "ArrowDown": "\ue015", "Control": "\ue009"}


class Firefox(Browser):
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()
        self.call("WebDriver:NewSession")

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, "the browser ended"
            length += byte
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **params):
        request = json.dumps([0, 1, command, params]).encode()
        self.stream.write(b"%d:%s" % (len(request), request))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return (result or {}).get("value")

    def evaluate(self, expression):
        return self.call("WebDriver:ExecuteScript", script=f"return ({expression})", args=[],
                         sandbox=None)

    def evaluate_in_browser(self, expression):
        self.call("Marionette:SetContext", value="chrome")
        try:
            return self.evaluate(expression)
        finally:
            self.call("Marionette:SetContext", value="content")

    def open(self, path, scheme="light", width=1280, height=1000, scripts=True, touch=False,
             fragment=""):
        self.call("WebDriver:Navigate", url="about:blank")
        self.evaluate_in_browser(f"""
            Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override",
                                      {int(scheme == "light")}),
            Services.prefs.setIntPref("ui.primaryPointerCapabilities", {1 if touch else 6}),
            Services.prefs.setBoolPref("javascript.enabled", {json.dumps(scripts)}),
            Services.console.reset()""")
        self.resize(width, height)
        self.call("WebDriver:Navigate", url=Path(path).resolve().as_uri() + fragment)

    def resize(self, width, height):
        self.evaluate_in_browser(
            f"void (gBrowser.selectedBrowser.style.cssText = 'min-width: {width}px; "
            f"max-width: {width}px; min-height: {height}px; max-height: {height}px')")
        self.wait_until(f"innerWidth === {width} && innerHeight === {height}")

    def go(self, steps):
        self.call("WebDriver:Back" if steps < 0 else "WebDriver:Forward")

    def act(self, source, *actions):
        self.call("WebDriver:PerformActions", actions=[{**source, "actions": actions}])

    def use_pointer(self, kind, point, presses):
        buttons = [{"type": each, "button": 0} for each in ("pointerDown", "pointerUp") if presses]
        # A move to where the pointer is would be no event.
        moves = [{"type": "pointerMove", "x": int(point["x"]), "y": int(point["y"]) + offset}
                 for offset in (1, 0)]
        self.act({"type": "pointer", "id": kind, "parameters": {"pointerType": kind}},
                 *moves, *buttons)

    def move_mouse(self, point, clicks):
        self.use_pointer("mouse", point, clicks)

    def touch(self, point):
        self.use_pointer("touch", point, True)

    def use_keys(self, *strokes):
        self.act({"type": "key", "id": "keys"},
                 *({"type": kind, "value": WEBDRIVER_KEYS.get(key, key)} for kind, key in strokes))

    def press(self, *keys):
        self.use_keys(*((kind, key) for key in keys for kind in ("keyDown", "keyUp")))

    def press_paste(self):
        self.use_keys(("keyDown", "Control"), ("keyDown", "v"), ("keyUp", "v"),
                      ("keyUp", "Control"))

    def problems(self):
        """The page's exceptions."""
        self.evaluate("0")
        return self.evaluate_in_browser("""Services.console.getMessageArray().filter(
            each => each instanceof Ci.nsIScriptError && each.sourceName.startsWith("file:") &&
                    !(each.flags & (each.warningFlag | each.infoFlag))).map(String)""")


@contextlib.contextmanager
def opened_firefox(profile_folder):
    firefox = shutil.which("firefox-esr")
    if not firefox:
        pytest.skip("firefox-esr is not installed")
    (profile_folder / "user.js").write_text("".join(
        f'user_pref("{name}", {json.dumps(value)});\n'
        for name, value in FIREFOX_PREFERENCES.items()))
    port = profile_folder / "MarionetteActivePort"
    with started(["sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh", firefox, "--headless",
                  "--no-remote", "--marionette", "--profile", profile_folder],
                 env={"HOME": profile_folder, "MOZ_REMOTE_ALLOW_SYSTEM_ACCESS": 1,
                      "MOZ_HEADLESS_WIDTH": 1600, "MOZ_HEADLESS_HEIGHT": 1400}):
        number = int(wait_until(lambda: port.exists() and port.read_text()))
        with socket.create_connection(("127.0.0.1", number), TIME_LIMIT) as connection:
            browser = Firefox(connection)
            browser.call("WebDriver:SetWindowRect", width=1500, height=1300)
            yield browser
