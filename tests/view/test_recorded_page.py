"""The page as `run --open` and `%%vmtrace` make it, from real recordings."""

import json
import sys
import time

import pytest
from running import REPOSITORY

NOTEBOOK = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

shell = InteractiveShell.instance(history_length=0)
cells = []
for cell in json.load(sys.stdin):
    with capture_output() as captured:
        result = shell.run_cell(cell)
    error = result.error_in_exec or result.error_before_exec
    cells.append([result.result, error and repr(error), [output.data for output in captured.outputs]])
json.dump(cells, sys.stdout)
"""


def test_run_open_gives_the_browser_a_page_with_every_view(cli, visit):
    browser = cli.write('#!/bin/sh\necho "$1" > opening && mv opening opened\n', "browser")
    browser.chmod(0o700)
    cli.run("--open", "--enable", "ic_stats", REPOSITORY / "examples" / "shop.py", env={"BROWSER": browser})
    deadline = time.monotonic() + 60
    while not (cli.folder / "opened").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (cli.folder / "opened").read_text().strip() == (cli.folder / "vmtrace.html").as_uri()

    page = visit(cli.folder / "vmtrace.html")
    tabs = page.get_by_role("tab")
    assert tabs.all_inner_texts() == ["Overview", "Events", "Counters", "Functions", "GC", "Inline caches"]
    for tab in tabs.all():
        tab.click()
        panel = page.get_by_role("tabpanel")
        for row in panel.locator("tr.opens").all()[:2]:
            row.click()
        assert not {"undefined", "NaN", "null", "[object"} & set(panel.inner_text().split())
    assert str(REPOSITORY) not in page.locator("main").text_content()


def test_the_magic_runs_the_cell_and_shows_its_report(cli, request):
    pytest.importorskip("IPython")
    cells = [
        "%load_ext vmtrace\nbase = 40",
        "%%vmtrace -o kept.json.gz\ndef add(n):\n    return base + n\nfor n in range(7):\n    add(n)\nadd(2)",
        "add(n)",
        "%%vmtrace\nadd('text')",
        "%%vmtrace --enable a/b --bogus\nadd(1)",
    ]
    done = cli.execute(
        sys.executable, "-c", NOTEBOOK, input=json.dumps(cells), env={"IPYTHONDIR": cli.folder}
    )
    assert done.returncode == 0, done.stderr
    _, recorded, later, failed, misused = json.loads(done.stdout)
    assert (recorded[:2], later[:2]) == ([42, None], [46, None])
    assert "add (" in recorded[2][0]["text/plain"]
    assert failed[1].startswith("TypeError")
    assert "add (" in failed[2][0]["text/plain"]
    assert misused[1].startswith("UsageError")
    report = json.loads(cli("report", "kept.json.gz", "--json").stdout)
    assert [row["calls"] for row in report["functions"] if row["name"] == "add"] == [8]

    (cli.folder / "notebook.html").write_text(
        f"<!doctype html><meta charset=utf-8>{recorded[2][0]['text/html']}"
    )
    frame = request.getfixturevalue("visit")(cli.folder / "notebook.html").frame_locator("iframe")
    frame.get_by_role("tab", name="Functions").click()
    frame.get_by_role("searchbox").fill("add")
    assert frame.get_by_role("tabpanel").locator("tr.opens td").nth(3).inner_text() == "8"
