"""`vmtrace report` and the summary, on hand-written traces."""

import json
import os

import pytest
from trace_builder import SAMPLES, TraceBuilder, needs_samples, vmtrace, vmtrace_json

from vmtrace.analysis.totals import total_up
from vmtrace.model.groups import group_of
from vmtrace.model.units import duration
from vmtrace.readers import open_trace
from vmtrace.report.summary import call_stats_table, print_summary


@pytest.fixture
def service(tmp_path):
    trace = TraceBuilder(lost={"events over the size cap": 4})
    trace.dump("start", {"Import:flask": 5000, "Python_Execution": 1000}, kind="startup")
    table = {"render (/app/app.py:9)": [2, 2500], "(other)": [5, 500]}
    trace.dump("GET /a", {"Python_Execution": 3000, "Await": 90_000}, **{"function-stats": table})
    trace.dump("GET /b", {"GC_Minor": (8, 400), "db": (2, 600)})
    trace.dump("GET /b", {"db": 700}, kind="background", tid=2)
    trace.dump("between", {}, kind="outside", idle_us=500_000)
    trace.function("render", 2500, line=9, count=2, total_us=2600)
    trace.function("setup", 4000, count=3, total_us=9000, startup_count=2, startup_self_us=3900)
    return trace.save(tmp_path / "a trace.json.gz")


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_json_holds_whole_run_totals_with_their_parts(service):
    report = vmtrace_json("report", service)
    counters = by_name(report["counters"])
    assert (counters["Python_Execution"]["self_us"], counters["Python_Execution"]["startup_self_us"]) == (
        4000,
        1000,
    )
    assert (counters["db"]["group"], counters["db"]["count"], counters["db"]["background_self_us"]) == (
        "User",
        3,
        700,
    )
    assert (report["running_us"], report["startup_us"], report["background_us"]) == (10_700, 6000, 700)
    assert [(f["name"], f["self_us"]) for f in report["functions"]] == [("setup", 4000), ("render", 2500)]
    assert report["lost"] == {"events over the size cap": 4}


def test_shares_leave_out_waiting_start_up_and_background(service):
    text = vmtrace("report", service).stdout
    rows = [line.split() for line in text.splitlines()]
    assert ["3.00", "ms", "75.0%", "1", "Python", "Python_Execution"] in rows
    assert ["600", "us", "15.0%", "2", "User", "db"] in rows
    assert text.index("render (app.py:9)") < text.index("setup (app.py:1)")
    assert text.index("Start-up counters") < text.index("Import:flask")
    assert "events over the size cap (4)" in text


def test_sorting_limits_and_filters(service):
    def names(table, *options):
        return [row["name"] for row in vmtrace_json("report", service, *options)[table]]

    assert names("counters", "--sort", "count", "-n", "2") == ["GC_Minor", "db"]
    assert names("counters", "--group", "gc,import") == ["Import:flask", "GC_Minor"]
    assert names("functions", "--match", "REND") == ["render"]
    assert names("counters", "--event", "/b") == ["db", "GC_Minor"]
    assert names("functions", "--event", "/a") == ["render", "(other)"]


@pytest.mark.parametrize("options", [["--group", "Nope"], ["--event", "/nope"], ["--pid", "99"]])
def test_a_filter_that_fits_nothing_is_an_error(service, options):
    assert options[1] in vmtrace("report", service, *options, status=2).stderr


def test_inputs_and_processes_are_added_up(service, tmp_path):
    other = TraceBuilder().dump("x", {"db": 50}, pid=2).function("render", 100, line=9, pid=2)
    totals = total_up([open_trace(service), open_trace(other.save(tmp_path / "other"))])
    assert [(f.name, f.self_us, f.calls) for f in totals.functions] == [
        ("setup", 4000, 3),
        ("render", 2600, 3),
    ]
    assert [(row.pid, row.self_us) for row in totals.processes] == [(1, 10_700), (2, 50)]


def test_totals_stay_exact_past_the_cap_on_names(tmp_path, monkeypatch):
    monkeypatch.setattr("vmtrace.analysis.tally.MAX_NAMES", 3)
    trace = TraceBuilder()
    for number in range(50):
        trace.dump(f"job {number}", {"db": 2})
    totals = total_up([open_trace(trace.save(tmp_path / "t"))])
    assert (totals.events, totals.running_us) == ({"request": 50}, 100)


def test_a_servers_master_and_idle_threads_do_not_bury_the_requests(tmp_path):
    def server(path, asleep_us):
        trace = TraceBuilder().dump("GET /", {"Python_Execution": 300}, pid=2).function("view", 300, pid=2)
        breakdown = {"python": 100, "blocking": asleep_us}
        trace.dump(
            "gunicorn", {"Python_Execution": 100, "Idle": asleep_us}, kind="script", breakdown=breakdown
        )
        return trace.function("Condition.wait", asleep_us, file="/lib/threading.py").save(path)

    short, long = server(tmp_path / "short", 9000), server(tmp_path / "long", 90_000)
    text = vmtrace("report", short).stdout
    assert "300 us of running time, plus 100 us in the background" in text
    assert "mostly wait: Condition.wait 9.00 ms" in text
    assert [event["name"] for event in vmtrace_json("slow", short)["events"]] == ["GET /"]
    assert "Passed" in vmtrace("diff", short, long, "--fail-over", "10%").stdout


def test_an_empty_report_says_why(tmp_path):
    path = TraceBuilder(categories=["gc"]).save(tmp_path / "t")
    assert "--disable runtime_stats" in vmtrace("report", path).stdout


def test_a_narrow_ascii_terminal_loses_no_text(tmp_path):
    name = "計算_" + "x" * 70
    path = TraceBuilder().dump("a", {"db": 5}).function(name, 5).save(tmp_path / "t")
    text = vmtrace("report", path, env=os.environ | {"COLUMNS": "60", "PYTHONIOENCODING": "ascii"}).stdout
    assert text.partition("Functions")[2].count("x") == 70
    assert "\\u8a08" in text


def test_the_summary_fits_a_screen_and_ends_with_a_command(service, capsys):
    print_summary(open_trace(service), service)
    out, err = capsys.readouterr()
    assert not out
    assert len(err.splitlines()) <= 24
    assert f"vmtrace slow   '{service}'" in err


@needs_samples
@pytest.mark.parametrize("name", ["node12-workers-trace.json", "node14-trace.json"])
def test_v8_totals_match_an_independent_count(name):
    expected = json.loads((SAMPLES / "expected.json").read_text())[name]
    totals = total_up([open_trace(SAMPLES / name)])
    assert totals.running_us == expected["rcs_time_us"]
    assert totals.background_us == expected["rcs_worker_time_us"]
    assert [row.name for row in totals.counters[:3]] == [row["name"] for row in expected["rcs_top3"]]


@needs_samples
def test_the_call_stats_table_is_laid_out_as_v8_does_it():
    path = SAMPLES / "node14-rcs-run1.txt"
    ours = call_stats_table(total_up([open_trace(path)])).splitlines()
    assert "\n".join(ours[:4]) in path.read_text()
    assert len(ours[-1]) == len(path.read_text().splitlines()[-1])


@pytest.mark.parametrize(
    ("counter", "runtime", "group"),
    [
        ("Import:a.b", "cpython", "Import"),
        ("GC_custom", "cpython", "User"),
        ("User:Await", "cpython", "User"),
        ("StoreIC_Miss", "v8", "IC"),
        ("JsonParse", "v8", "Parse"),
        ("GC", "v8", "GC"),
        ("GC_MC_BACKGROUND_MARKING", "v8", "GC-Background"),
        ("OptimizeConcurrentFinalizeMaglev", "v8", "OptimizeMaglevBackground"),
        ("NumberToString", "v8", "Runtime"),
    ],
)
def test_groups(counter, runtime, group):
    assert group_of(counter, runtime) == group


def test_durations_keep_three_digits():
    times = (0, 0.25, 99.96, 999.6, 12_345, 999_600, 7_200e6)
    assert [duration(us) for us in times] == [
        "0 us",
        "0.25 us",
        "100 us",
        "1.00 ms",
        "12.3 ms",
        "1.00 s",
        "7,200 s",
    ]
