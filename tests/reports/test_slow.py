"""`vmtrace slow`, on hand-written traces."""

import random

import pytest
from trace_builder import SAMPLES, TraceBuilder, needs_samples, vmtrace, vmtrace_json

from vmtrace.analysis.slow import Selection, slowest
from vmtrace.readers import open_trace

SITE = ["work", "/app/jobs.py", 12]


def request(trace, name="GET /", culprits=None, request_id=None, **breakdown):
    counters = {"Python_Execution": sum(breakdown.values())}
    return trace.dump(name, counters, breakdown=breakdown, culprits=culprits, request_id=request_id)


@pytest.fixture
def analyse(tmp_path):
    return lambda trace, *arguments: slowest(open_trace(trace.save(tmp_path / "t")), *arguments)


@pytest.mark.parametrize(
    ("cause", "culprit", "words"),
    [
        ("gc", {"what": "generation 2", "event": 0}, ["generation 2", "in GET /other [abc]"]),
        ("stalled", {"what": "loop", "event": 0}, ["Stalled 90.0 ms", "event loop", "GET /other"]),
        ("stalled", {"what": "gil", "thread": 5, "bound": True}, ["up to 90.0 ms", "GIL", "thread indexer"]),
        ("import", {"what": "pandas"}, ["pandas was imported by"]),
        ("regex", {"what": "Regex_Compile"}, ["regular expressions"]),
        ("timer:db", {}, ['timer "db"']),
        ("blocking", {"what": "time.sleep"}, ["time.sleep"]),
        ("await", {}, ["Awaited"]),
        ("python", {"us": 30_000}, ["for 30.0 ms of that"]),
    ],
)
def test_the_sentence_names_the_culprit_and_its_line(analyse, cause, culprit, words):
    trace = request(TraceBuilder(), "GET /other", request_id="abc", python=10)
    trace.event("M", "__metadata", "thread_name", {"name": "indexer"}, tid=5)
    request(trace, culprits={cause: {"us": 90_000, "site": SITE, **culprit}}, compile=5, **{cause: 90_000})
    event = analyse(trace, 1).events[0]
    assert event.cause == cause
    assert event.bounds == ((cause,) if culprit.get("bound") else ())
    for word in [*words, "work (jobs.py:12)"]:
        assert word in event.explanation


def test_the_slowest_of_many_and_a_culprit_that_was_fast(analyse):
    walls = random.Random(2).sample(range(100, 9000), 5000)
    trace = request(TraceBuilder(), "GET /fast", python=1)
    for wall in walls:
        request(trace, culprits={"gc": {"us": wall, "event": 0}}, gc=wall)
    result = analyse(trace, 3)
    assert [event.wall_us for event in result.events] == sorted(walls)[:-4:-1]
    assert "GET /fast" in result.events[0].explanation
    assert result.event_count == len(analyse(trace).events) == 5001


def test_percentiles_and_what_the_tail_has_more_of(analyse):
    trace = TraceBuilder()
    for number in range(101):
        request(trace, python=1000 + number, **({"gc": 600} if number >= 95 else {}))
        request(trace, "GET /steady", python=500)
    route, steady = analyse(trace).routes
    assert (route.count, route.p50_us, route.p90_us, route.p99_us, route.max_us) == (
        101,
        1050,
        1090,
        1699,
        1700,
    )
    assert route.median_breakdown_us == {"python": 1050}
    assert route.tail_breakdown_us == {"python": 1097.5, "gc": 600}
    assert (route.tail_cause, steady.tail_cause) == ("gc", None)


def test_selection(analyse):
    trace = request(TraceBuilder(), "GET /a", request_id="1", gc=5)
    request(trace, "GET /b", request_id="2", **{"timer:db": 9})
    for selection, name in [
        (Selection(name="/A"), "GET /a"),
        (Selection(request_id="2"), "GET /b"),
        (Selection(cause="timer"), "GET /b"),
    ]:
        assert [event.name for event in analyse(trace, None, selection).events] == [name]


def test_an_event_without_a_breakdown_gets_one_from_its_counters(analyse):
    trace = TraceBuilder().dump("job", {"GC_Minor": 2, "GC_Major": 5, "db": 3, "Await": 1})
    assert analyse(trace).events[0].breakdown_us == {"gc": 7, "timer:db": 3, "await": 1}


def test_the_command(tmp_path):
    trace = TraceBuilder(keep_slower_than_us=100)
    for number in range(30):
        request(trace, stalled=1000 + number, python=500)
    path = trace.save(tmp_path / "t")
    text = vmtrace("slow", path, "-n", "2").stdout
    assert "the 2 slowest of 30 events" in " ".join(text.split())
    assert "stalled <=1.03 ms (67.3%) + python 500 us (32.7%)" in text
    assert "faster than 100 us were left out" in text
    assert len(vmtrace_json("slow", path)["events"]) == 30


@needs_samples
def test_v8_breakdowns_add_up():
    events = slowest(open_trace(SAMPLES / "node14-trace.json")).events
    assert len(events) > 20
    for event in events:
        assert sum(event.breakdown_us.values()) == pytest.approx(event.wall_us, abs=0.01)
