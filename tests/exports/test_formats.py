"""Each format is read back by a tool that we did not write."""

import csv
import gzip
import io
import pstats
from pathlib import Path

import pytest
from exports_readback import folded_self_times, speedscope_self_times
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_builder import TraceBuilder, vmtrace
from trace_processor import PROBLEMS, query

from vmtrace.model.records import Slice
from vmtrace.model.trace import Info, ListTrace
from vmtrace.report.exports.stacks import write_folded


def test_perfetto_keeps_times_nesting_arguments_flows_and_counters(trace, tmp_path):
    vmtrace("export", trace, "-o", tmp_path / "out.pftrace")
    problems, totals, parents, args, flows, counters, threads = query(
        tmp_path / "out.pftrace",
        PROBLEMS,
        "select name, sum(dur) as total from slice where dur != 0 group by name",
        "select s.name, s.ts, p.name as parent from slice s join slice p on s.parent_id = p.id",
        "select key, display_value from slice join args using (arg_set_id)",
        "select a.ts as t, b.ts from flow, slice a, slice b where a.id = slice_out and b.id = slice_in",
        "select name, ts, value from counter join counter_track t on t.id = track_id",
        "select t.name, p.name as process from thread t join process p using (upid) where tid = 1",
    )
    assert problems == []
    assert dict(totals) == {
        "GET /a": 100_000,
        "GET /b": 100_000,
        "GC_Major": 70_000,
        "main (/app/app.py:1)": 200_000,
        "work (/app/app.py:5)": 135_500,
        "job (/app/app.py:9)": 15_000,
        "time.sleep": 30_000,
        "db": 35_000,
        "Task": 15_000,
        "Idle": 5_000,
        "fetch": 95_000,
    }
    assert {
        ("time.sleep", 100_000, "db"),
        ("db", 100_000, "work (/app/app.py:5)"),
        ("work (/app/app.py:5)", 100_000, "main (/app/app.py:1)"),
    } <= set(parents)
    assert {
        ("debug.runtime-call-stats.GC_Major[1]", "70.0"),
        ("debug.status", "500"),
        ("debug.key", "é"),
    } <= set(args)
    assert flows == [(120_000, 150_000)]
    assert counters == [("queue", 50_000, 12)]
    assert threads == [("MainThread", "app.py")]


def test_perfetto_keeps_slices_that_do_not_nest_or_start_before_zero(tmp_path):
    builder = TraceBuilder()
    for name, ts, dur in [("a", -5, 10), ("b", 0, 10), ("c", 5, 0), ("d", 5, 1)]:
        builder.event("X", "span", name, ts=ts, dur=dur)
    vmtrace("export", builder.save(tmp_path / "t.json"), "-o", tmp_path / "out.pftrace.gz")
    assert query(tmp_path / "out.pftrace.gz", PROBLEMS, "select name, ts, dur from slice order by name") == [
        [],
        [("a", 0, 10_000), ("b", 5_000, 10_000), ("c", 10_000, 0), ("d", 10_000, 1_000)],
    ]


def test_pstats_adds_processes_up_and_has_callers(timeline, tmp_path):
    timeline.function("main", 0.5, pid=2, id=2)
    vmtrace("export", timeline.save(tmp_path / "t.json"), "-o", tmp_path / "out.prof")
    stats = pstats.Stats(str(tmp_path / "out.prof"), stream=io.StringIO())
    main, work = ("/app/app.py", 1, "main"), ("/app/app.py", 5, "work")
    assert (stats.total_calls, stats.prim_calls, stats.total_tt) == (7, 6, pytest.approx(125.5e-6))
    assert stats.stats[main][:3] == (2, 2, pytest.approx(50e-6))
    assert stats.stats[work] == (
        2,
        3,
        30.5e-6,
        60.5e-6,
        {main: (2, 2, 25.5e-6, 60.5e-6), work: (1, 0, 5e-6, 5e-6)},
    )
    stats.print_callers("sleep")
    assert "{time.sleep}  <-" in stats.stream.getvalue()


def test_speedscope_has_the_function_tables_self_times(trace, tmp_path):
    vmtrace("export", trace, "-o", tmp_path / "out.speedscope.json")
    assert speedscope_self_times(tmp_path / "out.speedscope.json") == {
        "main (/app/app.py:1)": 49_500,
        "work (/app/app.py:5)": 30_500,
        "job (/app/app.py:9)": 15_000,
        "time.sleep": 30_000,
        "GC_Major": 70_000,
        "Task": 15_000,
        "Idle": 5_000,
    }


def test_folded_stacks_count_each_moment_once(trace):
    main, work = "main (/app/app.py:1)", "work (/app/app.py:5)"
    assert set(vmtrace("export", trace, "-o", "-", "--format", "folded").stdout.splitlines()) == {
        f"{main} 49500",
        f"{main};{work} 25500",
        f"{main};{work};{work} 5000",
        f"{main};{work};GC_Major 70000",
        f"{main};{work};time.sleep 30000",
        "job (/app/app.py:9) 15000",
    }


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "b;\n", None]), st.integers(1, 9)), min_size=1), st.randoms())
def test_folded_self_times_equal_those_of_a_simulated_program(steps, shuffler):
    slices, stack, expected, now = [], [("a", 0)], {}, 0
    for name, elapsed in [*steps, *[(None, 1)] * (len(steps) + 1)]:
        now += elapsed
        if stack:
            shown = stack[-1][0].replace(";\n", r",\n")
            expected[shown] = expected.get(shown, 0) + elapsed * 1000
        if name:
            stack.append((name, now))
        elif stack:
            ended, start = stack.pop()
            slices.append(Slice(ended, "v8", 1, 1, start, now - start))
    shuffler.shuffle(slices)
    write_folded(ListTrace(Info("made up", "v8"), slices), file := io.BytesIO())
    assert folded_self_times(file.getvalue().decode()) == expected


def test_parquet_folder_has_every_table(trace, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    vmtrace("export", trace, "-o", tmp_path / "tables", "--format", "parquet")
    tables = {path.stem: parquet.read_table(path).to_pylist() for path in (tmp_path / "tables").iterdir()}
    assert sum(row["self_us"] for row in tables["counters"]) == 205
    assert sum(row["self_us"] for row in tables["functions"]) == 125
    assert [row["pause_us"] for row in tables["collections"]] == [70]
    assert (len(tables["slices"]), tables["ic_records"]) == (11, [])
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "tables").iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("name", "options", "total"),
    [("out.csv", [], 205), ("functions.csv", [], 125), ("out.csv.gz", ["--table", "callers"], 60.5)],
)
def test_csv_table_comes_from_the_option_or_the_name(trace, tmp_path, name, options, total):
    vmtrace("export", trace, "-o", tmp_path / name, *options)
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "rt") as file:
        assert sum(float(row["self_us"]) for row in csv.DictReader(file)) == total


def test_csv_keeps_names_as_text(tmp_path):
    names = {
        '=HYPERLINK("x")': '\'=HYPERLINK("x")',
        " +1": "' +1",
        "-2": "'-2",
        "@a": "'@a",
        "\t=1": r"\t=1",
        "a\r\n=1": r"a\r\n=1",
        "\x1b[2J": r"\x1b[2J",
        "'); DROP TABLE functions; --": "'); DROP TABLE functions; --",
        '<b>é, "ü"</b>': '<b>é, "ü"</b>',
    }
    builder = TraceBuilder()
    for name in names:
        builder.function(name, -1.5, file=name)
    vmtrace("export", builder.save(tmp_path / "t.json"), "-o", tmp_path / "functions.csv")
    with open(tmp_path / "functions.csv", newline="", encoding="utf-8") as file:
        rows = [(row["name"], row["file"], row["self_us"]) for row in csv.DictReader(file)]
    assert rows == [(text, text, "-1.5") for text in names.values()]


def test_json_is_the_trace_itself(timeline, trace, tmp_path):
    vmtrace("export", trace, "-o", tmp_path / "plain.json")
    assert (tmp_path / "plain.json").read_text() == timeline.text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out.folded"], "--enable timers"),
        (["-o", "out.speedscope.json"], "--enable timers"),
        (["-o", "out.pstats"], "--enable functions"),
        (["-o", "ic_records.csv"], "--enable ic_stats"),
        (["-o", "out.txt"], "Add --format"),
        (["-o", "out.csv", "--table", "nope"], "The tables are events"),
        (["-o", "t.json"], "is an input"),
        (["-o", "missing/out.pftrace"], "Cannot write"),
    ],
)
def test_a_refusal_says_what_to_do_and_changes_nothing(tmp_path, arguments, message):
    TraceBuilder(categories=["runtime_stats"]).dump("a", {"x": 1}).save(tmp_path / "t.json")
    (tmp_path / "out.folded").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in vmtrace("export", "t.json", *arguments, status=2, cwd=tmp_path).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_trace_cut_short_exports_what_it_has_and_says_so(timeline, tmp_path):
    cut = tmp_path / "cut.json"
    cut.write_text(timeline.text()[:-40])
    assert "cut short" in vmtrace("export", cut, "-o", tmp_path / "out.pftrace").stderr
    assert b"time.sleep" in Path(tmp_path / "out.pftrace").read_bytes()
    assert "damaged" in vmtrace("export", cut, "-o", tmp_path / "out.json", status=2).stderr
