"""The tracer in a real interpreter, checked against what the `gc` module itself says."""

import gc
import json
import sys
import sysconfig
import textwrap

import pytest
from running import SANITIZED
from trace_processor import assert_loads_cleanly

from vmtrace.analysis.gc import analyse_gc
from vmtrace.model.records import MARKING_STEP, Collection
from vmtrace.readers import open_trace

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
INCREMENTAL = (3, 14, 0) <= sys.version_info < (3, 14, 5) and not FREE_THREADED
needs_lists = pytest.mark.skipif(FREE_THREADED, reason="this collector keeps no lists of objects")
needs_generations = pytest.mark.skipif(
    FREE_THREADED or INCREMENTAL, reason="this collector has no generations"
)

PRELUDE = """
import gc, json, time, weakref, vmtrace

def churn(count=150_000):
    kept = []
    for number in range(count):
        cycle = []
        cycle.append(cycle)
        kept.append([number])
        if len(kept) > 100_000:
            kept.clear()

def totals():
    return [sum(row[key] for row in gc.get_stats()) for key in ("collections", "collected")]
"""


def record(cli, source, *options):
    return cli.record(PRELUDE + textwrap.dedent(source), "--disable", "functions", *options)


def in_spans(run):
    return sorted((c for c in run.trace.scan(Collection) if c.event), key=lambda c: c.start_us)


@pytest.mark.parametrize("options", [(), ("--enable", "gc_phases")])
def test_counts_equal_those_of_get_stats_even_when_callbacks_are_cleared(cli, options):
    source = """
        gc.disable()
        before = totals()
        with vmtrace.span("work"):
            gc.enable()
            churn()
            gc.callbacks.clear()
            churn()
            for generation in (0, 1, 2):
                gc.collect(generation)
            gc.disable()
        print(json.dumps([[new - old for old, new in zip(before, totals())], vmtrace.gc_stats()]))
    """
    run = record(cli, source, *options)
    (count, collected), stats = json.loads(run.stdout)
    found = [c for c in in_spans(run) if c.name != MARKING_STEP]
    assert (len(found), sum(c.values["collected"] for c in found)) == (count, collected)
    assert collected >= 300_000 - 1
    assert [c.reason for c in found] == ["threshold"] * (count - 3) + ["explicit"] * 3
    assert found[0].site.function == "churn"
    counters = run.events(name="work")[0]["args"]["runtime-call-stats"]
    major = sum(c.major for c in found)
    assert (counters.get("GC_Minor", [0])[0], counters["GC_Major"][0]) == (count - major, major)
    report = analyse_gc([run.trace])
    at_exit = sum(row.pause_us.count for row in report.generations if row.period == "shutdown")
    assert report.collections - at_exit == stats["collections"]


@pytest.mark.parametrize("options", [(), ("--enable", "gc_phases")])
def test_the_program_sees_the_collector_as_it_would_untraced(cli, options):
    program = cli.write(
        PRELUDE
        + textwrap.dedent("""
        import sys
        print(gc.callbacks)
        gc.collect()
        gc.disable()
        churn(1000)
        print(gc.collect(), gc.collect(), [it for it in gc.get_objects() if "Marker" in type(it).__name__])
        def failing(phase, info):
            raise ValueError(phase)
        sys.unraisablehook = lambda it: print("ignored", it.exc_value)
        gc.callbacks += [failing, lambda phase, info: print(phase, info["collected"])]
        churn(10)
        gc.set_debug(gc.DEBUG_SAVEALL)
        print(gc.collect(), len(gc.garbage))
        """)
    )
    assert cli.run(*options, program).stdout == cli.execute(sys.executable, program).stdout


@needs_generations
@pytest.mark.parametrize("options", [(), ("--enable", "gc_phases")])
def test_objects_examined_survived_and_promoted(cli, options):
    source = """
        gc.disable()
        with vmtrace.span("work"):
            gc.collect()
            kept = [[] for _ in range(700)]
            churn(300)
            sizes = []
            for generation in (0, 1, 2):
                sizes.append(sum(len(gc.get_objects(younger)) for younger in range(generation + 1)))
                gc.collect(generation)
        print(sizes)
    """
    run = record(cli, source, *options)
    _, young, middle, full = (c.values for c in in_spans(run))
    for figures, size in zip((young, middle, full), json.loads(run.stdout), strict=True):
        assert figures["examined"] == pytest.approx(size, abs=4 if figures is not full else size / 20)
        assert figures["survived"] == figures["examined"] - figures["collected"]
    assert (young["collected"], young["promoted"]) == (300, 0)
    assert middle["promoted"] == pytest.approx(700, abs=6)
    if "objects_before" in young:
        assert young["objects_before"] - young["objects_after"] == pytest.approx(300, abs=2)


@pytest.mark.skipif(sys.platform != "linux", reason="the size comes from /proc")
def test_heap_size_and_counter_tracks(cli):
    source = """
        with vmtrace.span("work"):
            gc.disable()
            cycle = [b"x" * (64 << 20)]
            cycle.append(cycle)
            del cycle
            time.sleep(0.002)
            gc.collect()
    """
    run = record(cli, source, "--trace-gc")
    figures = in_spans(run)[-1].values
    if not (FREE_THREADED or SANITIZED):  # Their allocators keep freed memory for a while.
        assert figures["heap_before_bytes"] - figures["heap_after_bytes"] == pytest.approx(64 << 20, rel=0.1)
    assert figures["heap_before_bytes"] > 64 << 20
    assert {event["name"] for event in run.events(ph="C")} == {"GC heap bytes", "GC mutator utilization"}


def test_reasons_and_a_nested_collection(cli):
    source = """
        class Nested:
            def __del__(self):
                gc.collect()
        with vmtrace.span("work"):
            gc.disable()
            churn(9000)
            item = Nested()
            item.cycle = item
            del item
            gc.enable(); gc.collect()
    """
    run = record(cli, source)
    assert [c.reason for c in in_spans(run) if c.values["generation"] == 2] == ["explicit"]
    assert max(run.trace.scan(Collection), key=lambda c: c.start_us).reason == "shutdown"


@needs_lists
@pytest.mark.parametrize("aged", ["pass", "gc.collect(0)", "gc.collect()"])
def test_slow_callbacks_land_in_their_own_phases(cli, aged):
    source = f"""
        from vmtrace.recorder import _core
        now = [10**9]
        def spend(ms):
            now[0] += ms * 10**6
            _core.set_fake_clock(now[0])
        class Slow:
            def __del__(self):
                spend(20)
        spend(0)
        with vmtrace.record("out.json", enable=["gc_phases"]), vmtrace.span("work"):
            gc.disable()
            item = Slow()
            item.cycle = item
            watcher = weakref.ref(item, lambda _: spend(10))
            {aged}
            del item
            gc.collect()
    """
    done = cli.execute(sys.executable, cli.write(PRELUDE + textwrap.dedent(source)))
    assert done.returncode == 0, done.stderr
    path = cli.folder / "out.json"
    report = analyse_gc([open_trace(path)])
    assert report.phases_us == {"finalizers": 20_000, "weakref_callbacks": 10_000, "mark": 0, "clear": 0}
    assert {advice.kind for advice in report.advice} >= {"gc_finalizers", "gc_weakref_callbacks"}
    slices = [it for it in json.loads(path.read_text())["traceEvents"] if it["cat"] == "gc_phases"]
    assert [(it["name"], it["dur"]) for it in slices] == [
        ("weakref_callbacks", 10_000),
        ("finalizers", 20_000),
    ]


@pytest.mark.skipif(not FREE_THREADED, reason="other collectors have phases")
def test_missing_phases_are_reported(cli):
    report = analyse_gc([record(cli, "gc.collect()", "--enable", "gc_phases").trace])
    assert (report.phases_us, list(report.lost)) == ({}, ["gc_phases_on_this_interpreter"])


@pytest.mark.parametrize("flag", ["--trace-gc", "--trace-gc-nvp"])
def test_a_log_reads_back_to_the_totals_of_its_trace(cli, flag):
    run = record(cli, "churn(); gc.collect()", flag, *(() if FREE_THREADED else ("--enable", "gc_phases")))
    log = cli.folder / "gc.log"
    log.write_text(run.stderr)
    logged, traced = analyse_gc([open_trace(log)]), analyse_gc([run.trace])
    for total in ("minor", "major", "marking_steps", "collected", "unit", "lost"):
        assert getattr(logged, total) == getattr(traced, total)
    pauses = traced.collections + traced.marking_steps
    rounding_us = pauses * (0.002 if "nvp" in flag else 0.5)
    assert logged.pause_us == pytest.approx(traced.pause_us, abs=rounding_us + traced.pause_us / 2000)
    if "nvp" in flag:
        assert logged.promoted == traced.promoted
        assert logged.phases_us == pytest.approx(traced.phases_us, rel=0.001, abs=rounding_us)
        assert [it.steps for it in logged.incremental] == [it.steps for it in traced.incremental]


def test_ignore_scavenger_prints_only_major_collections(cli):
    run = record(cli, "churn(20_000); gc.collect()", "--trace-gc", "--trace-gc-ignore-scavenger")
    assert (
        run.stderr.count(" ms: Mark-sweep ") == len(run.stderr.splitlines()) == analyse_gc([run.trace]).major
    )


@pytest.mark.skipif(not INCREMENTAL, reason="only CPython 3.14.0 to 3.14.4 collect incrementally")
def test_a_real_incremental_cycle(cli):
    run = record(cli, "with vmtrace.span('work'):\n    gc.collect()\n    churn(900_000)")
    pauses = in_spans(run)[1:]
    cycle = pauses[: next(index for index, c in enumerate(pauses) if c.major) + 1]
    assert cycle[0].name == MARKING_STEP
    last = cycle[-1].values
    steps = [last[f"incremental.{scope}_steps"] for scope in ("mark", "increment", "finalize")]
    assert steps == [1, len(cycle) - 2, 1]
    assert last["incremental.increment_us"] == pytest.approx(sum(c.pause_us for c in cycle[1:-1]), rel=0.01)
    assert (cycle[1].values["incremental.mark_steps"], cycle[1].values["incremental.increment_steps"]) == (
        1,
        1,
    )


def test_an_unknown_layout_falls_back_and_admits_what_it_misses(cli):
    source = """
        gc.garbage = []  # The collector's state is found by this list.
        gc.disable()
        with vmtrace.record("out.json"):
            churn(10)
            gc.collect()
            gc.callbacks.clear()
            gc.collect()
            gc.collect()
    """
    done = cli.execute(sys.executable, cli.write(PRELUDE + textwrap.dedent(source)))
    assert done.returncode == 0, done.stderr
    report = analyse_gc([open_trace(cli.folder / "out.json")])
    assert (report.collections, report.causes[0].reason) == (1, "explicit")
    assert report.lost == {"gc_details_on_this_interpreter": 1, "collections_after_callbacks_were_cleared": 2}


def test_stopping_inside_a_finalizer(cli):
    source = """
        class Stopper:
            def __del__(self):
                vmtrace.stop()
        for _ in range(3):
            vmtrace.start("out.json", enable=["gc_phases"])
            item = Stopper()
            item.cycle = item
            del item
            gc.collect()
            churn(9000)
        print(gc.callbacks, vmtrace.gc_stats())
    """
    done = cli.execute(sys.executable, cli.write(PRELUDE + textwrap.dedent(source)))
    assert (done.stdout, done.stderr) == ("[] {}\n", "")


def test_the_programs_callbacks_outlive_a_recording(tmp_path):
    import vmtrace

    seen = []
    gc.callbacks.append(lambda phase, _: seen.append(phase))
    gc.disable()
    try:
        seen.clear()
        with vmtrace.record(tmp_path / "out.json"):
            gc.collect()
        gc.collect()
    finally:
        gc.callbacks.pop()
        gc.enable()
    assert seen == ["start", "stop"] * 2


def test_phases_beside_threads_finalizers_and_forks(cli):
    source = """
        import os, sys, threading, warnings
        warnings.simplefilter("ignore")
        class Yielding:
            def __del__(self):
                time.sleep(0)
                gc.get_objects(0)
        def work():
            for _ in range(20):
                item = Yielding()
                item.cycle = item
                churn(1500)
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        if not os.fork():
            gc.collect()
            print(vmtrace.gc_stats()["collections"], flush=True)
            os._exit(0)
        os.wait()
    """
    run = cli.record(PRELUDE + textwrap.dedent(source), "--enable", "gc_phases", env={"PYTHONDEVMODE": "1"})
    assert run.stdout == "1\n"
    pauses = list(run.trace.scan(Collection))
    assert len({c.pid for c in pauses}) == 2
    assert [c.reason for c in pauses].count("explicit") == 1
    assert all(sum(c.phases_us.values()) <= c.pause_us * 1.01 + 0.01 for c in pauses)
    assert_loads_cleanly(run.path)
