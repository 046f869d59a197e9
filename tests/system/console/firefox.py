"""Headless Firefox, driven through Marionette. Playwright needs a build of its own."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shop import eventually

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
PREFERENCES = {
    "marionette.port": 0,
    # It then reaches nothing but the addresses that a test gives it.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.auto": False,
    "app.normandy.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "toolkit.telemetry.enabled": False,
    # These cost time, and the tests gain nothing from them.
    "browser.newtabpage.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.frame_rate": 10,
    "ui.prefersReducedMotion": 1,
}
VISIBLE = "[...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"


class Firefox:
    """A message is its length, a colon, and JSON."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.reader = connection, connection.makefile("rb")
        self.receive()
        self.call("NewSession")
        self.call("SetWindowRect", width=1280, height=1000)

    def receive(self) -> Any:
        length = b"".join(iter(lambda: self.reader.read(1) or b":", b":"))
        return json.loads(self.reader.read(int(length)))

    def call(self, command: str, **parameters: object) -> Any:
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.connection.sendall(b"%d:%s" % (len(message), message))
        _, _, error, result = self.receive()
        assert not error, error
        return (result or {}).get("value")

    def run(self, script: str, *arguments: object) -> Any:
        return self.call("ExecuteScript", script=f"return {script}", args=arguments)

    def find(self, selector: str, text: str = "") -> str:
        """Waits for a visible element that contains the text."""
        script = f"{VISIBLE}.find((node) => node.textContent.includes(arguments[1]))"
        found: str = eventually(lambda: self.run(script, selector, text))[ELEMENT]
        return found

    def click(self, selector: str, text: str = "") -> None:
        self.call("ElementClick", id=self.find(selector, text))

    def type(self, selector: str, text: str) -> None:
        self.call("ElementSendKeys", id=self.find(selector), text=text)

    def expect(self, selector: str, texts: list[str]) -> None:
        eventually(
            lambda: self.run(f"{VISIBLE}.map((node) => node.textContent)", selector) == texts
        )


@contextlib.contextmanager
def firefox(profile: Path) -> Iterator[Firefox]:
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox is not on PATH"
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    environment = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            file = profile / "MarionetteActivePort"
            port = int(eventually(lambda: file.exists() and file.read_text(), seconds=120))
            with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
                yield Firefox(connection)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
