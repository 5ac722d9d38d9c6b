"""Each finding has a trace that shows it, and a healthy look-alike that does not."""

import pytest
from trace_builder import TraceBuilder

from vmtrace.analysis.totals import total_up
from vmtrace.readers import open_trace

OWN = ["view", "/app/views.py", 7]
LIBRARY = ["load", "/lib/framework.py", 3]


@pytest.fixture
def found(tmp_path):
    return lambda trace: {f.kind: f for f in total_up([open_trace(trace.save(tmp_path / "t"))]).findings}


def serving(count=40, kind="request", **counters):
    trace = TraceBuilder()
    for _ in range(count):
        trace.dump("GET /", {"Python_Execution": 100, **counters}, kind=kind)
    return trace


def importing(us, site, indirect=False, **options):
    trace = serving(**options, **{"Import:pandas": 1, "Import:numpy": 1})
    trace.compile("Import:numpy", us / 2, site=site, event=0, within="Import:pandas")
    return trace.compile("Import:pandas", us, site=site, event=0, indirect=indirect)


def test_an_import_in_a_request(found):
    finding = found(importing(80_000, OWN))["import_during_request"]
    assert finding.cost_us == 80_000
    assert "pandas in view (views.py:7) during GET /" in finding.message


@pytest.mark.parametrize(
    "trace",
    [
        importing(80_000, LIBRARY),
        importing(80_000, OWN, indirect=True),
        importing(300, OWN),
        importing(80_000, OWN, kind="test"),
        importing(80_000, OWN, kind="span", count=1),
        serving().compile("Import:pandas", 80_000, site=OWN),
    ],
    ids=[
        "by a framework",
        "by one that we called",
        "tiny",
        "in a test",
        "in a span around everything",
        "at start-up",
    ],
)
def test_harmless_imports(found, trace):
    assert not found(trace)


@pytest.mark.parametrize(
    ("name", "details", "kind"),
    [
        ("Class_Create", {}, "class_per_request"),
        ("Compile_Eval", {}, "code_per_request"),
        ("Import:ujson", {"failed": True}, "failed_import_per_request"),
    ],
)
def test_work_that_every_request_repeats(found, name, details, kind):
    def in_events(events):
        trace = serving(**{"Import:ujson": 1})
        for event in events:
            trace.compile(name, 50, site=OWN, event=event, **details)
        return found(trace)

    finding = in_events(range(40))[kind]
    assert (finding.cost_us, "views.py:7" in finding.message) == (2000, True)
    assert not in_events([0] * 30 + [1, 2, 3])


def test_regex_thrash(found):
    def compiling(repeat):
        trace = serving()
        for _ in range(200):
            trace.compile("Regex_Compile", 30, site=OWN, repeat=repeat)
        return found(trace)

    assert compiling(True)["regex_cache_thrash"].cost_us == 6000
    assert not compiling(False)


def test_missing_pyc_files(found):
    def loading(*steps):
        trace = serving()
        for number in range(20):
            for step in steps:
                trace.compile(step, 1000, within=f"Import:m{number}")
        return found(trace)

    assert loading("Compile_Source")["missing_pyc"].cost_us == 20_000
    assert not loading("Compile_Unmarshal", "Compile_Source")


def test_a_blocked_loop(found):
    def blocked(ts=1000, **times):
        return found(serving().event("i", "runtime_stats", "LoopBlocked", {"site": OWN, **times}, ts=ts))

    finding = blocked(blocking_us=90_000, what="time.sleep", event=3)["blocked_event_loop"]
    assert (finding.cost_us, "time.sleep in view (views.py:7)" in finding.message) == (90_000, True)
    assert blocked(python_us=90_000)
    assert not blocked(python_us=90_000, ts=-1)
    assert not blocked(python_us=12_000, event=3)
    assert not blocked(wall_us=90_000, python_us=500, event=3)  # A collection or an import held it.
