"""The commands, on every sample. They are called in this process, because there are hundreds of calls."""

import json
import sys

import pytest
from trace_builder import SAMPLES, needs_samples, vmtrace
from v8_inputs import LOG, TRACE
from v8_totals import EXPECTED

from vmtrace.cli.main import main


@pytest.fixture
def run(monkeypatch, capfd):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["vmtrace", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capfd.readouterr()
        assert not ending.value.code, printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return call


@needs_samples
@pytest.mark.parametrize("name", EXPECTED)
def test_every_total_that_a_report_shows(run, name):
    expected, path = EXPECTED[name], SAMPLES / name
    report, gc = run("report", path, "--json"), run("gc", path, "--json")
    counters = report["counters"]
    assert len(counters) == expected.get("rcs_counters", 0)
    assert sum(row["count"] for row in counters) == expected.get("rcs_count", 0)
    time_us = expected.get("rcs_time_us", expected.get("rows_time_ms", 0) * 1000)
    assert sum(row["self_us"] for row in counters) == pytest.approx(time_us)
    assert report["background_us"] == expected.get("rcs_worker_time_us", report["background_us"])
    for row, top in zip(counters, expected.get("rcs_top3", ()), strict=False):
        top_us = top.get("time_us") or top["time_ms"] * 1000
        assert (row["name"], row["count"], row["self_us"]) == (
            top["name"],
            top["count"],
            pytest.approx(top_us),
        )
    assert ("compiled out" in run("report", path)) == (not counters)
    deoptimizations = sum(row["count"] for row in report["timeline"]["deoptimizations"])
    assert deoptimizations == expected.get("deopts", expected.get("deoptimize_events", 0))
    if "minor_gcs" in expected:
        assert (gc["minor"], gc["major"]) == (expected["minor_gcs"], expected["major_gcs"])
        pause_us = expected.get("pause_ms", 0) * 1000 or expected["minor_gc_us"] + expected["major_gc_us"]
        assert gc["pause_us"] == pytest.approx(pause_us)
    assert run("ic", path, "--json")["records"] == expected.get("ic_records", 0)
    if "max_pause_ms" in expected:
        assert gc["max_pause_us"] == pytest.approx(expected["max_pause_ms"] * 1000)


@needs_samples
@pytest.mark.parametrize(
    ("before", "after", "row"),
    [
        ("node14-rcs-run1.txt", "node14-rcs-run2.txt", ("JS_Execution", 51450)),
        ("node14-trace.json", "node20-trace.json", ("V8.DeoptimizeCode", None)),
        ("node20-gc.log", "node26-trace.json.gz", ("GC", 77180)),
    ],
)
def test_diff_takes_the_best_that_both_sides_have(run, before, after, row):
    changes = run("diff", SAMPLES / before, SAMPLES / after, "--json")["changes"]
    (change,) = (change for change in changes if change["name"] == row[0])
    assert change["after_us"] > 0
    assert change["before_us"] == pytest.approx(row[1]) if row[1] else change["before_count"] == 10


@needs_samples
@pytest.mark.parametrize("name", [name for name in EXPECTED if "-ic-" in name])
def test_sites_in_generated_code_are_ranked(run, name):
    result = run("ic", SAMPLES / name, "--json")
    assert result["sites"][0]["state"] == "megamorphic"
    assert sum(site["function_name"].startswith("get") for site in result["sites"]) > 400
    assert any("full batches" in note for note in result["notes"])


def test_the_report_of_a_log_lists_deoptimizations_and_shows_phases_apart():
    text = vmtrace("report", "-", input=LOG).stdout
    assert "deopt-eager  total (/app/a,b.js:4)  wrong map" in text
    assert all(group in text for group in ("LazyCompile", "Optimize", "JavaScript"))


def test_call_stats_and_slices_are_not_added(run, tmp_path):
    (tmp_path / "trace").write_text(TRACE)
    report = run("report", tmp_path / "trace", "--json")
    assert (report["running_us"], report["background_us"]) == (140, 40)
    assert "Slices" not in run("report", tmp_path / "trace")
