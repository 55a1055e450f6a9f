"""Headless Chromium, driven over its debugging pipe."""

import json
import os
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe"""


class Browser:
    def __init__(self, folder):
        flags = [*FLAGS.split(), f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._session, self._unread = {}, b""
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        self._call("Page.enable")

    def close(self):
        self._process.communicate(b'{"id": 0, "method": "Browser.close"}\0', timeout=60)

    def open(self, path, width=1280):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        self._call("Page.navigate", until="Page.loadEventFired", url=path.as_uri())

    def value(self, script):
        found = self._call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def each(self, selector, script):
        """The value of a script for each visible element `e` that a selector matches."""
        visible = f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => e.checkVisibility())"
        return self.value(f"{visible}.map(e => {script})")

    def press(self, *keys):
        for key in keys:
            code = {"Tab": 9, "Enter": 13}.get(key, 0)
            text = {"Tab": "", "Enter": "\r"}.get(key, key)
            self._call(
                "Input.dispatchKeyEvent", type="keyDown", key=key, text=text, windowsVirtualKeyCode=code
            )
            self._call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def _call(self, method, until=None, **params):
        """Send a command, and wait for its result or for the event `until`."""
        command = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        result = None
        while result is None or until:
            message = self._receive()
            assert "error" not in message, message
            result = message.get("result", result)
            until = None if message.get("method") == until else until
        return result

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "Chromium has stopped"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        return json.loads(text)
