"""Real files from Node 6 to 26 and Chromium, against totals that were computed without vmtrace."""

from collections import Counter

import pytest
from trace_builder import SAMPLES, needs_samples
from trace_processor import query
from v8_totals import EXPECTED, totals

from vmtrace.model.records import Collection, Dump, IcRecord, Mark, Optimization, Site, Slice, SliceTotal
from vmtrace.readers import open_trace

pytestmark = needs_samples


@pytest.mark.parametrize("name", EXPECTED)
def test_totals(name):
    expected, found = EXPECTED[name], totals(SAMPLES / name)
    shared = expected.keys() & found.keys()
    assert len(shared) >= 3
    for key in shared:
        assert found[key] == pytest.approx(expected[key], abs=1e-6), key
    assert found["lost"] == ({} if expected.get("terminated", True) else {"file cut short": 1})


@pytest.mark.parametrize("name", ["chromium156-trace.pftrace", "chromium156-ic-trace.pftrace.gz"])
def test_protobuf_has_the_slices_that_perfetto_finds(name):
    records = open_trace(SAMPLES / name).scan(Slice, Mark)
    slices = sum(isinstance(record, Slice) or record.phase == "instant" for record in records)
    assert slices == EXPECTED[name]["perfetto_slices"] - 3  # Perfetto counts three events of metadata.


@pytest.mark.parametrize("name", ["node12-workers-trace.json", "node20-trace.json", "node6-v8.log.gz"])
def test_breakdowns_add_up(name):
    events = [dump for dump in open_trace(SAMPLES / name).scan(Dump) if dump.kind == "span"]
    assert events
    for event in events:
        assert sum(event.breakdown.values()) == pytest.approx(event.wall_us, abs=0.01)


def test_a_collection_gathers_what_each_level_knows():
    last = max(open_trace(SAMPLES / "node14-trace.json").scan(Collection), key=lambda pause: pause.start_us)
    assert (last.major, last.reason) == (True, "testing")
    assert last.values["end_object_size"] == 18599416
    assert {"mark", "evacuate", "heap.external.prologue"} <= last.phases_us.keys()
    assert 0.9 * last.pause_us < sum(last.phases_us.values()) <= last.pause_us


def test_lazy_compiles_are_told_from_whole_scripts():
    rows = {
        (row.name, row.group): row.count
        for row in open_trace(SAMPLES / "node26-trace.json.gz").scan(SliceTotal)
    }
    assert rows["V8.CompileCode", "LazyCompile"] == rows["V8.ParseFunction", "Parse"]
    assert rows["V8.CompileCode", "Compile"] == rows["V8.ParseProgram", "Parse"]


@pytest.mark.parametrize("name", ["node8-v8.log", "node12-v8.log", "node20-v8.log", "node26-v8.log.gz"])
def test_addresses_resolve_to_functions(name):
    trace = open_trace(SAMPLES / name)
    deopts = {(record.site, record.reason) for record in trace.scan(Optimization)}
    assert (Site("norm", "/srv/app/orders.js", 17), "wrong map") in deopts
    loads = [record for record in trace.scan(IcRecord) if record.type == "LoadIC" and record.key == "price"]
    assert {(load.function_name, load.script_name, load.line_num) for load in loads} == {
        ("lineTotal", "/srv/app/orders.js", 15)
    }


def test_durations_in_protobuf_equal_those_of_perfetto():
    path = SAMPLES / "chromium156-trace.pftrace"
    (rows,) = query(path, "select name, sum(dur) / 1000.0 from slice where dur > 0 group by name")
    found = Counter()
    for piece in open_trace(path).scan(Slice):
        if "unfinished" not in (piece.args or {}):
            found[piece.name] += piece.wall_us
    assert +found == pytest.approx(dict(rows), abs=1)


@pytest.mark.parametrize("name", ["chromium156-trace.pftrace", "chromium156-trace.json.gz"])
def test_renderers_are_named_after_their_pages(name):
    names = [process.name for process in open_trace(SAMPLES / name).info.processes]
    assert "Renderer file:///srv/app/orders.html" in names
