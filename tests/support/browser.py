"""Asks headless Chromium what a page shows."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
]

PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.innerText);
addEventListener("load", () => { document.body.dataset.answer = JSON.stringify((() => {%s})()); });
</script>"""


def evaluate(page: Path, script: str) -> Any:
    """Run a function body in a copy of the page, alone in its folder, and return its result."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "page.html")
        copy.write_bytes(page.read_bytes() + (PROBE % script).encode())
        # Chromium does not start as root with its sandbox on.
        flags = [*FLAGS, "--no-sandbox"] if os.geteuid() == 0 else FLAGS
        command = [chromium, *flags, f"--user-data-dir={folder}/profile", "--dump-dom"]
        done = subprocess.run([*command, copy.as_uri()], capture_output=True, timeout=120)
    answer = re.search(r'<body data-answer="([^"]*)"', done.stdout.decode())
    assert answer, done.stderr.decode()
    return json.loads(html.unescape(answer[1]))
