import csv
import io
import json
import random

import numpy as np
import pytest
from trace_builder import SAMPLES, TraceBuilder, needs_samples, vmtrace, vmtrace_json

from vmtrace.analysis.gc import analyse_gc
from vmtrace.analysis.gc.statistics import minimum_utilization
from vmtrace.errors import VmtraceError
from vmtrace.readers import open_trace

MB = 1 << 20
SITE = ["load", "/app/app.py", 7]


class Run(TraceBuilder):
    def pause(self, us, generation=0, *, after=1000, name=None, pid=1, **args):
        self.now += after
        name = name or ("GC_Major" if generation == 2 else "GC_Minor")
        figures = {"reason": "threshold", "collected": 0, "examined": 2000, "allocated": 2000, **args}
        self.event("X", "gc", name, {"generation": generation, **figures}, dur=us, pid=pid)
        self.now += us
        return self

    def request(self, name, start, wall, gc_us=0, **args):
        table = {"Python_Execution": [1, wall]}
        args = {"kind": "request", "runtime-call-stats": table, "breakdown": {"gc": gc_us}, **args}
        return self.event("X", "runtime_stats", name, args, ts=start, dur=wall)

    def repeat(self, times, *arguments, **args):
        for _ in range(times):
            self.pause(*arguments, **args)
        return self


@pytest.fixture
def analyse(tmp_path):
    return lambda run, **options: analyse_gc([open_trace(run.save(tmp_path / "t.json"))], **options)


def service():
    run = Run().pause(5000, 2).pause(100, collected=500).pause(300).pause(200, 1, examined=20_000, promoted=9)
    run.pause(4000, 2, site=SITE, phases={"mark": 3000, "clear": 1000}).pause(9000, 2, reason="shutdown")
    run.request("GET /held", 6500, 9000, 4600, request_id="r1").request("GET /waiting", 6600, 9000)
    return run


def test_totals_cover_everything_and_the_rest_only_the_running_program(analyse):
    report = analyse(service())
    assert (report.collections, report.minor, report.major, report.collected) == (6, 3, 3, 500)
    assert (report.pause_us, report.max_pause_us, report.promoted) == (18_600, 9000, 9)
    assert report.phases_us == {"mark": 3000, "clear": 1000}
    assert [(row.period, row.name, row.pause_us.total) for row in report.generations] == [
        ("running", "generation 2", 4000),
        ("running", "generation 0", 400),
        ("running", "generation 1", 200),
        ("shutdown", "generation 2", 9000),
        ("startup", "generation 2", 5000),
    ]
    assert report.generations[1].survival == 3500 / 4000
    assert (report.running_us, report.running_pause_us) == (15_600 - 6500, 4600)
    assert (report.fruitless, report.fruitless_us) == (3, 4500)
    assert [(it.high, it.count) for it in report.histogram] == [
        (200, 1),
        (500, 2),
        (1e3, 0),
        (2e3, 0),
        (5e3, 1),
    ]
    worst = report.longest[0]
    assert (worst.pause_us, worst.site.line, [it.request_id for it in worst.hit]) == (4000, 7, ["r1"])


def test_marking_steps_pause_but_are_not_collections(analyse):
    scopes = {"incremental.mark_us": 700, "incremental.mark_steps": 1, "incremental.mark_longest_us": 700}
    run = (
        Run().pause(700, 1, name="GC_Marking").pause(20, 1, **scopes).pause(30, 1, name="GC_Major", **scopes)
    )
    report = analyse(run)
    assert (report.collections, report.minor, report.marking_steps, report.pause_us) == (2, 1, 1, 750)
    assert [(it.scope, it.total_us, it.steps) for it in report.incremental] == [("mark", 700, 1)]


def test_processes_do_not_share_a_utilization(analyse):
    run = Run().pause(400).pause(400, after=0, pid=2).pause(1, after=5000).pause(1, pid=2)
    assert [(it.window_us, it.utilization) for it in analyse(run).utilization] == [(1000, 0.6)]


@pytest.mark.parametrize("seed", range(10))
def test_utilization_equals_a_search_of_every_window(seed):
    rng, paused, starts, lengths = random.Random(seed), [], [], []
    while len(paused) < 30_000:
        paused += [0] * rng.randrange(900)
        starts.append(len(paused))
        lengths.append(rng.randrange(1, 400))
        paused += [1] * lengths[-1]
    found = minimum_utilization(np.array(starts, float), np.array(lengths, float), (0, len(paused)))
    sums = np.cumsum([0, *paused])
    assert found == pytest.approx({w: 1 - (sums[w:] - sums[:-w]).max() / w for w in (1000, 10_000)})


def test_statistics_on_a_key(analyse):
    run = Run()
    for number in range(1, 2001):  # More than one batch.
        run.pause(1, promoted=number)
    values = analyse(run, keys=["promoted"]).keys[0].values
    assert (values.count, values.min, values.p50, values.p99, values.max) == (2000, 1, 1001, 1981, 2000)
    with pytest.raises(VmtraceError, match="Did you mean promoted"):
        analyse(run, keys=["promotd"])


def growing():
    run = Run()
    for step in range(1, 7):
        run.pause(9000, 2, after=1e6, examined=step * 10**5, heap_after_bytes=step * 30 * MB)
    return run


def preloaded(startup_mb):
    run = Run().pause(50, heap_after_bytes=startup_mb * MB).request("GET /", 2000, 10)
    return run.pause(80_000, 2, after=1e7, examined=10**6, heap_after_bytes=100 * MB)


ADVICE = {
    "gc_threshold": Run().repeat(300, 200),
    "gc_cycles": Run().repeat(300, 200, collected=1900),
    "gc_freeze": preloaded(90),
    "gc_startup": Run().repeat(600, 200).request("GET /", 730_000, 10),
    "gc_explicit": Run().repeat(5, 8000, 2, reason="explicit", site=SITE),
    "gc_finalizers": Run().pause(30_000, phases={"finalizers": 29_000, "mark": 1000}),
    "gc_weakref_callbacks": Run().pause(30_000, phases={"weakref_callbacks": 29_000}),
    "gc_slow_objects": Run().pause(60_000, collected=4),
    "gc_heap_growth": growing(),
}
HEALTHY = [
    Run(),
    Run().repeat(20, 200),
    Run().repeat(300, 200, after=50_000),
    Run().repeat(9, 3000, 2, after=1e6, heap_after_bytes=90 * MB),
    Run().pause(900_000, 2, reason="shutdown"),
    preloaded(20),
]


@pytest.mark.parametrize("kind", ADVICE)
def test_each_problem_gets_its_own_advice_and_no_other(analyse, kind):
    (advice,) = analyse(ADVICE[kind]).advice
    assert (advice.kind, advice.cost_us > 0) == (kind, True)
    if not advice.fix.startswith("vmtrace"):
        compile(advice.fix, "advice", "exec")


def test_time_on_a_large_live_heap_is_not_put_down_to_cycles(analyse):
    run = Run().repeat(1000, 200, collected=1000).repeat(2, 200_000, 2, examined=10**6)
    assert [(it.kind, it.cost_us) for it in analyse(run).advice] == [("gc_threshold", 500_000)]
    run = Run().repeat(1000, 200, after=100, collected=1000).repeat(2, 200_000, 2, examined=10**6)
    assert [(it.kind, it.cost_us) for it in analyse(run).advice][1:] == [("gc_cycles", 100_000)]


@pytest.mark.parametrize("run", HEALTHY)
def test_a_healthy_program_gets_no_advice(analyse, run):
    assert analyse(run).advice == []


def test_unfit_events_are_counted_and_unknown_keys_ignored(analyse):
    report = analyse(
        Run().pause(1, reason=7).pause(2, future="text", collected=None).pause(4, examined=1e300)
    )
    assert (report.pause_us, report.lost) == (6, {"garbled lines": 1})


def test_text_and_csv_keep_a_traces_text_inert(tmp_path):
    path = service().pause(8000, site=["=cmd\x1b[2J", "/app/[bold]x.py", 1]).save(tmp_path / "t.json")
    text = vmtrace("gc", path, "--key", "examined").stdout
    assert "GET /held [r1]" in text
    assert "=cmd\\x1b[2J ([bold]x.py:1)" in text
    rows = list(csv.DictReader(io.StringIO(vmtrace("gc", path, "--csv").stdout)))
    assert [row["mark_us"] for row in rows] == ["", "", "", "", "3000", "", ""]
    assert rows[-1]["site"].startswith("'=cmd")


def test_an_empty_report_says_why(tmp_path):
    text = vmtrace("gc", Run(categories=["functions"]).save(tmp_path / "t.json")).stdout
    assert "The category gc was off" in text


@needs_samples
def test_every_gc_total_of_the_v8_logs():
    expected = json.loads((SAMPLES / "expected.json").read_text())
    logs = {name: totals for name, totals in expected.items() if "gc_events" in totals}
    for name, totals in logs.items():
        report = analyse_gc([open_trace(SAMPLES / name)])
        assert (report.minor, report.major) == (totals["minor_gcs"], totals["major_gcs"])
        assert report.max_pause_us == pytest.approx(totals["max_pause_ms"] * 1000)
        assert (len(report.heaps), report.promoted) == (totals["isolates"], totals.get("promoted_bytes"))
    together = vmtrace_json("gc", *(SAMPLES / name for name in logs))
    assert together["pause_us"] == pytest.approx(sum(totals["pause_ms"] for totals in logs.values()) * 1000)
