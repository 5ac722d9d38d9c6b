"""Trace JSON from V8 and from other tools."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_builder import TraceBuilder
from v8_inputs import EVENTS, TRACE, everything, read

from vmtrace.model.records import Collection, Dump, IcRecord, Slice, SliceTotal, Thread
from vmtrace.readers import open_trace, open_traces, sources
from vmtrace.readers.chrome import trace as chrome_trace

quick = settings(max_examples=60, deadline=None, derandomize=True)
LINES = [json.dumps(event) for event in EVENTS]


def span(name, start, wall, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": wall, **more}


def test_call_stats_collections_and_caches(tmp_path):
    trace = read(tmp_path, TRACE)
    dumps = {dump.kind: dump for dump in trace.scan(Dump)}
    assert (dumps["span"].start_us, dumps["span"].breakdown) == (10, {"javascript": 70, "gc": 30})
    assert dumps["background"].counters == {"GC_MC_BACKGROUND_MARKING": (2, 40)}
    assert dumps["request"].breakdown == {"javascript": 65, "gc": 30, "deoptimize": 5, "untraced": 210}
    assert [(pause.pause_us, pause.major) for pause in trace.scan(Collection)] == [(30, False)]
    assert [record.new_state for record in trace.scan(IcRecord)] == [".", ""]
    assert (trace.info.runtime, trace.info.lost) == ("v8", {})


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(EVENTS),
        json.dumps([*EVENTS, {}]),
        json.dumps(EVENTS[::-1]),
        json.dumps(
            {"otherData": {"a": "[" * 300_000}, "traceEvents": EVENTS, "unit": 5}, indent=2, sort_keys=True
        ),
        "\n".join(LINES),
        json.dumps({"traceEvents": EVENTS[:2]}) + json.dumps({"traceEvents": EVENTS[2:]}),
        TRACE.replace('"ts": 1010', '"ts": "1010"').replace('"pid": 1', '"pid": "1"'),
        ("\r\n" + json.dumps(EVENTS, indent=1)).encode("utf-16"),
    ],
    ids=["array", "closed by {}", "reversed", "indented", "lines", "joined", "strings", "utf-16"],
)
def test_layout_does_not_matter(tmp_path, text):
    expected = everything(read(tmp_path, TRACE))
    trace = read(tmp_path, text)
    assert (everything(trace), trace.info.lost) == (expected, {})


@pytest.mark.parametrize("argument", ["runtime-call-stat", "runtime-call-stats"])
def test_the_first_layouts_of_call_stats(tmp_path, argument):
    trace = read(tmp_path, json.dumps([span("V8.Execute", 0, 9, args={argument: '{"GC":[2,9]}'})]))
    assert [dump.counters for dump in trace.scan(Dump)] == [{"GC": (2, 9)}]


def test_a_garbled_event_costs_only_itself(tmp_path):
    trace = read(tmp_path, TRACE.replace('"dur": 5', '"dur": @5').replace('"ts": 1090', '"ts": []'))
    assert trace.info.lost == {"garbled events": 2}
    assert {dump.kind for dump in trace.scan(Dump)} == {"span", "request"}


def test_rotated_files_are_one_trace(tmp_path, monkeypatch):
    expected = everything(read(tmp_path, TRACE))
    monkeypatch.setattr(chrome_trace, "EVENTS_PER_NODE_FILE", 5)
    paths = [tmp_path / "second", tmp_path / "first"]
    paths[0].write_text(json.dumps({"traceEvents": EVENTS[4:7] + EVENTS[8:]}))
    paths[1].write_text(json.dumps({"traceEvents": EVENTS[:4] + EVENTS[7:8]}))
    alone = open_trace(paths[0])
    assert sum(len(dump.counters) for dump in alone.scan(Dump)) == 3
    assert alone.info.lost == {"ends of spans whose start is missing": 2}
    (whole,) = open_traces(paths)
    assert (everything(whole), whole.info.lost) == (expected, {})
    assert len(open_traces([paths[0], paths[0]])) == 2


def test_devtools_events_stand_in_for_missing_pauses(tmp_path):
    args = {"type": "task", "usedHeapSizeBefore": 9, "usedHeapSizeAfter": 4}
    trace = read(tmp_path, json.dumps([span("MajorGC", 0, 50, cat="devtools.timeline", args=args)]))
    (pause,) = trace.scan(Collection)
    assert (pause.major, pause.pause_us, pause.reason, pause.values["end_object_size"]) == (
        True,
        50,
        "task",
        4,
    )
    assert "Record the category v8" in trace.info.notes[0]


def test_another_tools_trace(tmp_path):
    events = [span("step", 0, 100), span("step", 10, 50), span("matmul", 20, 10), span("copy", 90, 30)]
    trace = read(tmp_path, json.dumps([event | {"pid": "GPU", "tid": "stream 7"} for event in events]))
    rows = {row.name: (row.count, row.self_us, row.total_us) for row in trace.scan(SliceTotal)}
    assert rows == {"step": (2, 80, 100), "matmul": (1, 10, 10), "copy": (1, 30, 30)}
    assert [piece.name for piece in trace.scan(Slice) if piece.overlaps] == ["copy"]
    assert (trace.info.runtime, trace.info.processes[0].name) == ("other", "GPU")
    assert [thread.name for thread in trace.scan(Thread)] == ["stream 7"]


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"sort_keys": True}, "metadata last"])
def test_our_own_trace_saved_by_another_tool(tmp_path, layout):
    builder = TraceBuilder(lost={"slices": 3})
    dump = {"kind": "span", "id": 1, "runtime-call-stats": {"Python_Execution": [1, 12.25]}}
    builder.events += [
        {"ph": "X", "cat": "runtime_stats", **span("é", 90.5, 12.25, args=dump)},
        {"ph": "X", "cat": "gc", **span("GC_Minor", 91, 2, args={"generation": 0})},
        {"ph": "b", "cat": "span", "name": "inner", "pid": 1, "tid": 1, "ts": 92, "id": 4},
        {"ph": "e", "cat": "span", "name": "inner", "pid": 1, "tid": 1, "ts": 95, "id": 4},
    ]
    path = builder.save(tmp_path / "own.json")
    document = json.loads(builder.text())
    text = (
        json.dumps(dict(reversed(document.items())))
        if isinstance(layout, str)
        else json.dumps(document, **layout)
    )
    own, resaved = open_trace(path), read(tmp_path, text)
    assert len(everything(own)) >= 3
    assert everything(resaved) == everything(own)
    assert everything(read(tmp_path, json.dumps(document["traceEvents"]))) == everything(own)
    assert (resaved.info.runtime, resaved.info.lost) == ("cpython", {"slices": 3})


spans = st.lists(
    st.tuples(st.text(max_size=5), st.integers(0, 60), st.integers(0, 40)), min_size=1, max_size=20
)


@quick
@given(spans, st.integers(48, 200))
def test_any_names_survive_any_block_size(tmp_path_factory, spans, block_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BLOCK_BYTES", block_bytes)
        text = json.dumps({"traceEvents": [span(*each) for each in spans]}, ensure_ascii=block_bytes % 2)
        trace = read(tmp_path_factory.getbasetemp(), text)
        origin = min(start for _, start, _ in spans)
        assert [(piece.name, piece.start_us + origin, piece.wall_us) for piece in trace.scan(Slice)] == spans
        assert trace.info.lost == {}


@quick
@given(spans)
def test_self_times_add_up_to_the_time_covered(tmp_path_factory, spans):
    trace = read(tmp_path_factory.getbasetemp(), json.dumps([span(*each) for each in spans]))
    covered = {moment for _, start, wall in spans for moment in range(start, start + wall)}
    assert sum(row.self_us for row in trace.scan(SliceTotal)) == len(covered)
    for dump in trace.scan(Dump):
        assert sum(dump.breakdown.values()) == dump.wall_us


def test_any_cut_keeps_the_whole_events_and_says_so(tmp_path):
    lines = [json.dumps(span(f"é{number}", number, 1, args={"a": [{}, {"b": True}]})) for number in range(9)]
    text = '{"traceEvents":[' + ",".join(lines) + "]}"
    for cut in random.Random(0).sample(range(len(lines[0]) + 16, len(text)), 150):
        trace = read(tmp_path, text[:cut])
        assert len(list(trace.scan(Slice))) == sum(line in text[:cut] for line in lines)
        assert trace.info.lost == {"file cut short": 1}
