"""Real recordings: they load in Perfetto, and their slices tell the same as their tables."""

import io
import os
import pstats
import sys
from collections import Counter, defaultdict

import pytest
from exports_readback import folded_self_times, speedscope_self_times
from running import Vmtrace, read_document
from trace_processor import PROBLEMS, assert_loads_cleanly, query

PROGRAM = """
import asyncio, gc, re, threading, time
import vmtrace

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def numbers():
    for n in range(5):
        yield fibonacci(n)

def fails():
    raise ValueError

def work():
    with vmtrace.timer("db"):
        time.sleep(0.001)
        sorted(numbers(), key=fibonacci)
    try:
        fails()
    except ValueError:
        gc.collect(0)

def job(number):
    with vmtrace.span("job", number=number), vmtrace.span("inner"):
        import colorsys
        re.compile(f"a{number}+")
        work()
        vmtrace.instant("done")
        vmtrace.counter("jobs", number)

async def child():
    with vmtrace.span("child"):
        await asyncio.sleep(0.001)
        work()

async def request():
    with vmtrace.span("request"):
        with vmtrace.timer("fan out"):
            await asyncio.gather(child(), child())
        await asyncio.to_thread(work)

async def serve():
    await asyncio.gather(*(request() for _ in range(3)))

threads = [threading.Thread(target=job, args=(number,)) for number in range(3)]
for thread in threads:
    thread.start()
job(3)
for thread in threads:
    thread.join()
asyncio.run(serve())
"""
GAPS = {"Task", "Idle"}


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    return Vmtrace(tmp_path_factory.mktemp("recorded"))


@pytest.fixture(scope="module")
def timed(recorder):
    return recorder.record(PROGRAM, "--enable", "timers,native")


def label(function):
    place = f" ({function['file']}:{function['line']})" if function.get("file") else ""
    return function["name"] + place


def table(run, key, scale=1):
    totals = Counter()
    for event in run.events(name="function_stats"):
        totals[label(event["args"])] += round(event["args"][key] * scale)
    return +totals


def export(recorder, run, name):
    done = recorder("export", run.path, "-o", name)
    assert done.returncode == 0, done.stderr
    return recorder.folder / name


def test_self_times_and_counts_from_the_slices_equal_the_tables(timed):
    """A function's self time is its slice, less the calls, tasks, idling and collections directly in it."""
    functions = table(timed, "count")
    names = GAPS | {label(event["args"]) for event in timed.events(name="function_stats")}
    tracks = defaultdict(list)
    for event in reversed(timed.events(ph="X")):  # Of two with the same times, the parent is written last.
        if event["cat"] == "gc" or (event["cat"] == "timers" and event["name"] in names):
            start = round(event["ts"] * 1000)
            tracks[event["pid"], event["tid"]].append(
                (start, -start - round(event["dur"] * 1000), event["name"])
            )
    self_ns, counts, children = Counter(), Counter(), Counter()
    for slices in tracks.values():
        parents = []
        for start, negative_end, name in sorted(slices, key=lambda piece: piece[:2]):
            while parents and parents[-1][0] <= start:
                parents.pop()
            length = -negative_end - start
            if parents:
                self_ns[parents[-1][1]] -= length
                children[parents[-1][1]] += 1
            self_ns[name] += length
            counts[name] += 1
            parents.append((-negative_end, name))
    assert functions["time.sleep"] == 13
    # Recording starts inside an import, whose frames have slices but were never seen entering.
    entered = {name: count for name, count in functions.items() if "(<frozen " not in name}
    assert {name: counts[name] for name in entered} == entered
    errors_ns = {name: self_ns[name] - ns for name, ns in table(timed, "self_us", 1000).items()}
    # Both ends of each slice are rounded to a nanosecond.
    assert {name: ns for name, ns in errors_ns.items() if abs(ns) > 2 * (counts[name] + children[name])} == {}


@pytest.mark.parametrize("options", [[], ["--disable", "functions", "--enable", "timers,gc_phases"]])
def test_threads_and_tasks_load_in_perfetto(recorder, options):
    run = recorder.record(PROGRAM, *options)
    (spans,) = assert_loads_cleanly(
        run.path,
        "select name, count(*) as n from slice where name in ('job', 'request') and dur > 0 group by 1",
    )
    assert dict(spans) == {"job": 4, "request": 3}


def test_another_threads_collection_leaves_no_slice_across_the_ends_of_a_span(recorder):
    source = """
        import ctypes, gc, threading, vmtrace
        heap, usleep = [[] for _ in range(1_000_000)], ctypes.CDLL(None).usleep
        for _ in range(5):
            collector = threading.Timer(0.01, gc.collect)
            collector.start()
            with vmtrace.span("job"), vmtrace.span("inner"):
                usleep(20_000)
            collector.join()
        """
    assert_loads_cleanly(recorder.record(source, "--enable", "timers").path)


def test_perfetto_sees_the_same_in_the_trace_and_in_its_export(recorder, timed):
    sums = "select name, count(*) as n, sum(dur) as total from slice where dur > 0 group by 1"
    flows = "select count(*) as n from flow"
    from_json = assert_loads_cleanly(timed.path, sums, flows)
    problems, *exported = query(export(recorder, timed, "out.pftrace"), PROBLEMS, sums, flows)
    assert problems == []
    assert exported[1] == from_json[1]
    assert exported[1][0][0] >= 9
    assert [row[:2] for row in exported[0]] == [row[:2] for row in from_json[0]]
    for (name, count, ours), (_, _, theirs) in zip(exported[0], from_json[0], strict=True):
        assert ours == pytest.approx(theirs, abs=count), name


def test_stacks_pstats_and_parquet_have_the_tables_total(recorder, timed):
    expected_ns = table(timed, "self_us", 1000)
    total = pytest.approx(expected_ns.total(), abs=5000)  # Each row is rounded to a nanosecond.
    folded = folded_self_times(export(recorder, timed, "out.folded").read_text())
    assert sum(folded[name] for name in expected_ns) == total
    speedscope = speedscope_self_times(export(recorder, timed, "out.speedscope.json"))
    assert sum(speedscope[name] for name in expected_ns) == total
    stats = pstats.Stats(str(export(recorder, timed, "out.pstats")), stream=io.StringIO())
    assert (stats.total_tt * 1e9, stats.total_calls) == (total, table(timed, "count").total())
    functions = pytest.importorskip("pyarrow.parquet").read_table(
        export(recorder, timed, "functions.parquet")
    )
    assert sum(functions["self_us"].to_pylist()) * 1000 == total


def test_a_spool_folder_is_saved_as_a_trace(cli):
    program = cli.write("import os, vmtrace\nwith vmtrace.span('killed'): os._exit(0)")
    os.mkdir(cli.folder / "spools")
    cli.execute(sys.executable, program, env={"VMTRACE_DIR": cli.folder / "spools"})
    assert cli("export", "spools", "-o", "saved.json.gz").returncode == 0
    events = read_document(cli.folder / "saved.json.gz")["traceEvents"]
    assert [event["name"] for event in events if event.get("args", {}).get("unfinished")] == ["killed"]
