"""Load an HTML file in headless Chromium, to see the DOM that a real browser builds from it."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser

import pytest

BROWSER_NAMES = ["chromium", "chromium-browser", "google-chrome"]
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def dump_dom(path):
    """Return the serialised DOM of an HTML file. Without Chromium, skip the test, or fail it in CI."""
    browser = next(filter(shutil.which, BROWSER_NAMES), None)
    if browser is None:
        if os.getenv("CI"):
            pytest.fail("Chromium is not installed.")
        pytest.skip("Chromium is not installed.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile_directory:
        command = [browser, *BROWSER_FLAGS, f"--user-data-dir={profile_directory}"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium cannot start its sandbox as root.
        command += ["--dump-dom", path.as_uri()]
        return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


class Page(HTMLParser):
    """A loaded page: `tags` is the set of its tag names, and `texts` its text nodes in document order."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.feed(dump_dom(path))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        if data.strip():
            self.texts.append(" ".join(data.split()))

    def get_texts_after(self, text, count=1):
        """Return the `count` text nodes that follow the first one equal to `text`."""
        start = self.texts.index(text) + 1
        return self.texts[start : start + count]
