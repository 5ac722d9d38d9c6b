"""The page, clicked through in Chromium."""

import pytest
from trace_builder import SAMPLES, needs_samples, vmtrace, vmtrace_json
from view_traces import service

from vmtrace.cli.view import write_page
from vmtrace.model.units import duration
from vmtrace.report.page import events, html


@pytest.fixture
def show(visit, tmp_path):
    def open_traces(*builders):
        paths = [builder.save(tmp_path / f"{number}.json") for number, builder in enumerate(builders)]
        write_page(paths, str(tmp_path / "page.html"), open_browser=False)
        return visit(tmp_path / "page.html")

    return open_traces


def view(page, title):
    page.get_by_role("tab", name=title).click()
    return page.get_by_role("tabpanel")


def rows(place, table=0):
    cells = "table => [...table.tBodies[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
    return place.locator("table").nth(table).evaluate(cells)


def test_the_overview_and_tables_agree_with_the_text_report(show, tmp_path):
    page = show(service(lost={"slices": 4}))
    report = vmtrace_json("report", tmp_path / "0.json")
    assert "slices (4)" in page.get_by_role("note").inner_text()
    gc_us = sum(row["self_us"] for row in report["counters"] if row["group"] == "GC")
    assert rows(page)[0][:2] == ["GC", duration(gc_us)]

    panel = view(page, "Counters")
    assert rows(panel)[0][0] == "GC_Major"
    panel.get_by_role("button", name="Counter", exact=True).click()
    assert [row[0] for row in rows(panel)] == sorted(row["name"] for row in report["counters"])
    panel.get_by_role("searchbox").fill("IMPORT")
    assert [(row[0], row[-1]) for row in rows(panel)] == [("Import:shop", "30 ms")]

    panel = view(page, "Functions")
    assert rows(panel, 1) == [["handle app.py:10", "870 ms", "300"]]
    page.locator("#function-detail").get_by_role("button", name="handle").click()
    assert rows(panel, 2) == [["render app.py:20", "870 ms", "300"]]

    panel = view(page, "GC")
    assert panel.locator("dd").all_inner_texts()[:2] == ["27", "3"]
    assert panel.locator("canvas").count() == 3


def test_requests_open_from_the_chart_and_filter(show):
    page = show(service())
    panel = view(page, "Requests")
    detail = page.locator("#event-detail")
    assert rows(detail)[0][:2] == ["gc", "900 ms"]
    assert "generation 2" in detail.inner_text()

    panel.get_by_role("searchbox").fill("needle")
    assert [row[0] for row in rows(panel)] == ["POST /checkout"]
    assert "request needle" in detail.inner_text()
    panel.get_by_role("button", name="Show all").click()

    panel.locator(".legend").get_by_role("button", name="python").click()
    assert "python" not in {row[3] for row in rows(panel)}
    panel.get_by_role("button", name="Show all").click()

    panel.locator("table").last.get_by_role("button", name="GET /cart").click()
    assert {row[0] for row in rows(panel)} == {"GET /cart"}
    panel.get_by_role("button", name="Show all").click()

    panel.locator("tr.opens").nth(5).click()
    assert rows(detail)[0][:2] != ["gc", "900 ms"]
    place = """chart => {
        chart.scrollIntoView();
        const { plot } = chart, { x, y } = plot.over.getBoundingClientRect();
        return [x + plot.valToPos(65000, "x"), y + plot.valToPos(905000, "y")];
    }"""
    x, y = panel.locator(".chart").evaluate(place)
    page.mouse.move(x, y)
    assert "GET /search" in panel.locator(".tooltip").inner_text()
    page.mouse.click(x, y)
    assert rows(detail)[0][:2] == ["gc", "900 ms"]

    page.mouse.move(x + 600, y)
    page.mouse.down()
    page.mouse.move(x + 700, y, steps=3)
    page.mouse.up()
    panel.get_by_role("button", name="Show all").wait_for()
    starts = [float(row[1].removesuffix(" s")) for row in rows(panel)]
    assert min(starts) > 1
    assert max(starts) - min(starts) < 0.4


def test_the_keyboard_is_enough_and_the_theme_switches(show):
    page = show(service())
    for key in ("Tab", "ArrowRight", "/"):
        page.keyboard.press(key)
    page.keyboard.type("cart")
    panel = page.get_by_role("tabpanel")
    while not page.evaluate("document.activeElement.matches('td button')"):
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.locator("#event-detail h2").inner_text() == f"GET /cart took {rows(panel)[1][2]}"

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.locator("#theme").press("Enter")
    assert page.evaluate(background) == light


def test_two_traces_open_on_their_changes(show):
    panel = show(service(), service(slower=1.5)).get_by_role("tabpanel")
    assert rows(panel)[0][0] == "Python"
    assert rows(panel, 2)[0][:4] == ["render app.py:20", "870 ms", "1.31 s", "+435 ms"]
    assert "+50.0%" in rows(panel)[0]
    panel.get_by_role("combobox").select_option("Start-up")
    assert "Import" in [row[0] for row in rows(panel)]


def test_names_stay_text_in_every_view(show):
    markup = "</script><img src=x id=planted>{{7*7}}'); DROP TABLE t;--=1"

    def name(text):
        return f"{text}{markup}\x1b[2J\u202e"

    after = service(30, name=name, slower=2, notes=[name("note")], categories=["ic_stats"])
    site = {"type": "LoadIC", "functionName": name("f"), "scriptName": name("f.py"), "state": "(0->N)"}
    after.event("i", "ic_stats", "V8.ICStats", {"ic-stats": {"data": [site]}})
    page = show(service(30, name=name), after)
    view(page, "Inline caches").get_by_role("checkbox").check()
    page.get_by_role("tabpanel").locator("tr.opens").click()
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert markup + r"\u001b[2J\u202e" in page.get_by_role("tabpanel").inner_text(), tab.inner_text()
    assert page.get_by_role("tab").count() == 7
    assert page.locator("#planted, img").count() == 0


def test_the_files_name_stays_text(visit, tmp_path):
    trace = service(3).save(tmp_path / "<i id=planted>&amp;\udcff.json")
    vmtrace("view", trace, cwd=tmp_path)
    assert (
        visit(tmp_path / "vmtrace.html").locator("h1").inner_text()
        == r"vmtrace <i id=planted>&amp;\udcff.json"
    )
    assert (tmp_path / "vmtrace.html").stat().st_mode & 0o777 == 0o600


def test_what_is_left_out_of_a_large_page_is_said(show, monkeypatch):
    monkeypatch.setattr(events, "EXPLAINED", 10)
    monkeypatch.setattr(events, "MOST_OTHERS", 58)
    monkeypatch.setattr(html, "_CONTENT_BUDGET_BYTES", 0)
    panel = view(show(service()), "Requests")
    assert "20.0% sample" in panel.inner_text()
    assert "only those have their request id" in panel.inner_text()
    assert len({tuple(row) for row in rows(panel)}) == 68
    assert [row[1] for row in rows(panel, 2)] == ["100"] * 3


@needs_samples
@pytest.mark.parametrize(
    ("sample", "tabs"),
    [
        ("node14-trace.json", ["Overview", "Events", "Counters", "GC"]),
        ("node20-gc-nvp.log", ["GC"]),
        ("node20-trace.json", ["Slices", "GC"]),
        ("node20-v8.log", ["Inline caches"]),
    ],
)
def test_v8s_files_get_the_views_that_they_can_fill(visit, tmp_path, sample, tabs):
    write_page([str(SAMPLES / sample)], str(tmp_path / "page.html"), open_browser=False)
    page = visit(tmp_path / "page.html")
    for title in tabs:
        assert view(page, title).locator("tbody tr").count() > 0


def test_the_page_never_replaces_its_input(tmp_path):
    trace = service(3).save(tmp_path / "t.json")
    (tmp_path / "link.html").symlink_to(trace)
    assert "is an input" in vmtrace("view", trace, "-o", tmp_path / "link.html", status=2).stderr
