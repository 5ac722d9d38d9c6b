"""A trace that any release saved opens, whole. Never change or remove a fixture: add one for a new format."""

import json
from collections import Counter
from pathlib import Path

import pytest
from running import read_document

from vmtrace.model import records
from vmtrace.readers import open_trace
from vmtrace.recorder.saving import FORMAT

FIXTURES = [Path(__file__).with_name(f"format-{number}.json.gz") for number in range(1, FORMAT + 1)]
each_fixture = pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)


@each_fixture
def test_every_record_is_read(path):
    document = read_document(path)
    events = document["traceEvents"]
    trace = open_trace(str(path))

    def read(kind):
        return len(list(trace.scan(kind)))

    def written(*phases, category=None):
        return sum(event["ph"] in phases and category in (None, event["cat"]) for event in events)

    kinds = Counter(
        event["args"]["kind"] for event in events if "runtime-call-stats" in event.get("args", {})
    )
    assert len(kinds) == 8
    assert Counter(dump.kind for dump in trace.scan(records.Dump)) == kinds
    assert read(records.Function) == written("M", category="functions") > 0
    assert read(records.Collection) == written("X", category="gc") > 0
    assert read(records.Compile) == written("X", category="compile") > 0
    top_level = sum(kinds[kind] for kind in records.TOP_LEVEL_KINDS)
    others = top_level + read(records.Collection) + read(records.Compile)
    assert read(records.Slice) == written("X", "b") - others
    batches = [event["args"]["ic-stats"]["data"] for event in events if event["name"] == "V8.ICStats"]
    assert read(records.IcRecord) == sum(map(len, batches)) > 0
    assert read(records.Optimization) > 0
    assert {mark.phase for mark in trace.scan(records.Mark)} == {
        "instant",
        "counter",
        "flow_start",
        "flow_end",
    }
    assert trace.info.lost == document["metadata"]["vmtrace"]["lost"]


@each_fixture
def test_the_report_has_the_files_totals(cli, path):
    expected = Counter()
    for event in read_document(path)["traceEvents"]:
        for name, (_, time) in event.get("args", {}).get("runtime-call-stats", {}).items():
            expected[name] += time
    rows = json.loads(cli("report", "--json", path).stdout)["counters"]
    assert {row["name"]: row["self_us"] for row in rows if row["name"] != "Idle"} == pytest.approx(expected)


@each_fixture
@pytest.mark.parametrize("command", ["slow", "gc", "ic", "view -o page.html", "export -o out.pftrace"])
def test_commands_open_it(cli, path, command):
    done = cli(*command.split(), path)
    assert done.returncode == 0, done.stderr
