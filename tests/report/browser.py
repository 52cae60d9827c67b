"""Opens a page in headless Chromium, with no network."""

import json
import os
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

_WATCH = """<script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("unhandledrejection", (event) => problems.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""
_ASK = """<script>
addEventListener("load", async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((each) => each.textContent.trim());
  const answer = await (async () => { %s })().catch((error) => problems.push(String(error)));
  document.body.textContent = JSON.stringify({ answer, problems });
});
</script>"""


def ask(path, script):
    """What the body of an async function returns in the loaded page, which must raise no error.

    It may call `all(selector)` for elements, and `texts(selector)` for their text.
    """
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's chromium")
    page = path.read_text("utf-8").replace("<head>", f"<head>{_WATCH}", 1)
    probed = path.with_name("probed.html")
    probed.write_text(page + _ASK % script, "utf-8")
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",  # It does not start as root otherwise.
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={path.parent / 'profile'}",
        "--window-size=1280,900",
        "--virtual-time-budget=5000",
        "--dump-dom",
        probed.as_uri(),
    ]
    # The reader's own time zone must not move the data's times.
    environment = os.environ | {"TZ": "Asia/Tokyo"}
    done = subprocess.run(command, capture_output=True, timeout=180, check=True, env=environment)
    result = json.loads(BeautifulSoup(done.stdout.decode(), "html.parser").body.text)
    assert result["problems"] == []
    return result["answer"]
