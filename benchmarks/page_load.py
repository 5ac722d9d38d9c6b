"""The size of the HTML page for 100,000 requests, and how soon Chromium makes it usable.

Usage: python benchmarks/page_load.py [--requests N]. It needs the test dependencies, and chromium.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_machine, print_targets
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from view_traces import service

PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def seconds_until_usable(browser, file):
    """From asking for the file until the chart of all requests is painted and a second request is open."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    started = time.perf_counter()
    page.goto(f"{file.as_uri()}#events")
    page.locator("tr.opens").nth(1).click()
    page.evaluate(PAINTED)
    elapsed = time.perf_counter() - started
    page.close()
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    requests = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        trace, file = service(requests).save(Path(folder, "trace.json")), Path(folder, "page.html")
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "vmtrace", "view", trace, "-o", file], check=True)
        making_s = time.perf_counter() - started
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        usable_s = statistics.median(seconds_until_usable(browser, file) for _ in range(5))
        print_machine()
        print(f"{requests:,} requests, each with a random UUID. The page took {making_s:.1f} s to make.")
        print_targets(
            [
                ("size of the page", file.stat().st_size / 1e6, 5, "{:.2f} MB"),
                ("usable after (median of 5)", usable_s, 2, "{:.2f} s"),
            ]
        )


if __name__ == "__main__":
    main()
