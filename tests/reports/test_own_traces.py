"""Our own format reads the same however it was saved, and damage is counted."""

import gzip
import json
import os
import random
import threading

import msgspec
import pytest
from trace_builder import TraceBuilder, vmtrace, vmtrace_json

from vmtrace.analysis.diff import compare
from vmtrace.analysis.slow import slowest
from vmtrace.analysis.totals import total_up
from vmtrace.errors import TraceFormatError, VmtraceError
from vmtrace.model.records import Compile, Dump, Function, Mark, Site, Slice, Thread
from vmtrace.readers import open_trace, open_traces, sources

KINDS = (Dump, Function, Compile, Slice, Mark, Thread)


def sample(requests=3):
    trace = TraceBuilder().dump("start", {"Import:json": 40}, kind="startup", idle_us=7)
    for number in range(requests):
        trace.dump("GET /é", {"Python_Execution": 10 + number}, request_id=f"r{number}")
    table = {"kind": "span", "wall_us": 9, "runtime-call-stats": {"Await": [1, 9]}}
    return (
        trace.event("b", "jobs", "async job", table, id=1)
        .event("e", "jobs", "async job", id=1, ts=trace.now + 9)
        .event("b", "span", "nested", {"rows": 3}, id=2, ts=1)
        .event("e", "span", "nested", id=2, ts=6)
        .event("X", "span", 'tricky ,"name": ]}', dur=2)
        .event("C", "user", "queue", {"value": 12})
        .event("M", "__metadata", "thread_name", {"name": "MainThread"})
        .function("main", 30, callers=[[0, 1, 0, 30, 30]])
        .compile("Import:json", 40, site=["main", "/app/app.py", 3])
    )


def contents(path):
    trace = open_trace(path)
    return (
        sorted(map(msgspec.json.Encoder(order="sorted").encode, trace.scan(*KINDS))),
        trace.info.lost,
        trace.info.processes,
    )


def test_events_become_records(tmp_path):
    trace = open_trace(sample().save(tmp_path / "t.json.gz"))
    dumps = {dump.name: dump for dump in trace.scan(Dump)}
    assert dumps["start"].counters == {"Import:json": (1, 40), "Idle": (1, 7)}
    assert (dumps["async job"].kind, dumps["async job"].wall_us) == ("span", 9)
    assert {(s.name, s.wall_us, s.overlaps) for s in trace.scan(Slice)} == {
        ("nested", 5, True),
        ('tricky ,"name": ]}', 2, False),
    }
    assert [record.site for record in trace.scan(Compile)] == [Site("main", "/app/app.py", 3)]
    assert [(mark.phase, mark.args) for mark in trace.scan(Mark)] == [("counter", {"value": 12})]
    assert trace.info.lost == {}


def metadata_last(text):
    document = json.loads(text)
    return json.dumps({"traceEvents": document["traceEvents"], "metadata": document["metadata"]}).encode()


SAVED_AGAIN = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "gzip in two members": lambda text: (
        gzip.compress(text[:500].encode()) + gzip.compress(text[500:].encode())
    ),
    "json.dump": lambda text: json.dumps(json.loads(text)).encode(),
    "jq": lambda text: json.dumps(json.loads(text), indent=2, ensure_ascii=False).encode(),
    "jq -c": lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode() + b"\n",
    "jq -S": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).encode(),
    "metadata last": metadata_last,
}


@pytest.mark.parametrize("how", SAVED_AGAIN)
@pytest.mark.parametrize("requests", [3, 3000])
def test_a_trace_that_was_saved_again_reads_the_same(tmp_path, how, requests):
    trace = sample(requests)
    (tmp_path / "again").write_bytes(SAVED_AGAIN[how](trace.text()))
    assert contents(tmp_path / "again") == contents(trace.save(tmp_path / "t.json"))


def test_lines_that_another_program_wrote_or_edited_still_count(tmp_path):
    trace = sample()
    header = trace.text().partition("\n")[0]
    lines = [json.dumps(event, sort_keys=True) for event in trace.events]
    (tmp_path / "edited").write_text(header + "\n" + ",\n".join(lines) + "]}")
    assert contents(tmp_path / "edited") == contents(trace.save(tmp_path / "t.json"))


def test_standard_input_and_pipes(tmp_path):
    trace = sample()
    assert vmtrace_json("report", "-", input=trace.text())["events"] == {"request": 3, "span": 1}
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=trace.save, args=[tmp_path / "pipe"], daemon=True).start()
    assert contents(tmp_path / "pipe") == contents(trace.save(tmp_path / "t.json"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_file_gives_what_precedes_the_cut_and_says_so(tmp_path, pack):
    data = pack(sample(2000).text().encode())
    (tmp_path / "cut").write_bytes(data[: len(data) // 2])
    trace = open_trace(tmp_path / "cut")
    ids = [dump.request_id for dump in trace.scan(Dump) if dump.request_id]
    assert len(ids) > 500
    assert ids == [f"r{number}" for number in range(len(ids))]
    assert trace.info.lost[sources.CUT_SHORT] == 1


def test_garbled_lines_are_counted_once_and_spare_their_neighbours(tmp_path):
    text = sample().text().replace('"request_id":"r1"', '"request_id":[').replace("\n]}", ",\nKilled\n]}")
    (tmp_path / "t").write_text(text)
    trace = open_trace(tmp_path / "t")
    for _ in range(2):
        assert {dump.request_id for dump in trace.scan(Dump)} == {None, "r0", "r2"}
    assert trace.info.lost == {sources.GARBLED: 2}
    assert "garbled lines (2)" in vmtrace("report", tmp_path / "t").stdout


def test_random_damage_gives_a_report_or_a_clear_error(tmp_path):
    chance = random.Random(1)
    whole = sample().text().encode()
    junk = [b"", b"-", b"0", b"9e99", b"e307", b"9" * 400, b'"', b"\xff", b"\n", b"null"]
    reported = 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "300"))):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 3)] = chance.choice(junk)
        (tmp_path / "t").write_bytes(data)
        try:
            trace = open_trace(tmp_path / "t")
            msgspec.json.encode([total_up([trace]), slowest(trace), compare([trace, trace], [trace])])
            reported += 1
        except (VmtraceError, OverflowError):  # The command line explains both.
            pass
    assert reported > 150


@pytest.mark.parametrize(
    ("command", "damage"),
    [
        ("slow", lambda trace: trace.dump("a", {"db": 1}, id=10**400)),
        ("view -o out.html", lambda trace: trace.dump("a", {"db": 1}, id=10**400)),
        ("export -o out.pftrace", lambda trace: trace.event("X", "span", "a", dur=1e308)),
        ("gc", lambda trace: trace.event("X", "gc", "GC_Minor", {"collected": 10**400}, dur=1)),
    ],
)
def test_an_absurd_figure_is_refused_and_leaves_no_output(tmp_path, command, damage):
    path = damage(sample()).save(tmp_path / "t")
    assert "too large" in vmtrace(*command.split(), path, status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["t"]


def test_a_newer_format_is_named(tmp_path):
    with pytest.raises(TraceFormatError, match=r"uses format 2.*Upgrade"):
        open_trace(TraceBuilder(format=2, processes="changed").save(tmp_path / "t"))


def test_a_gzip_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SMALL_BYTES", 1 << 20)
    (tmp_path / "t").write_bytes(gzip.compress(TraceBuilder().text().encode() + b" " * (40 << 20)))
    with pytest.raises(TraceFormatError, match="times its size"):
        list(open_trace(tmp_path / "t").scan(Dump))


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 1 << 20)
    (tmp_path / "t").write_bytes(TraceBuilder().text().encode() + b"x" * (2 << 20))
    with pytest.raises(TraceFormatError, match="line of over 1 MB"):
        list(open_trace(tmp_path / "t").scan(Dump))


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), (b"", "is empty"), (b"print(1)\n", "not something that")]
)
def test_other_inputs_get_one_line(tmp_path, content, message):
    if content is not None:
        (tmp_path / "t").write_bytes(content)
    assert message in vmtrace("report", tmp_path / "t", status=2).stderr


def test_a_folder_stands_for_its_files(tmp_path):
    paths = [sample().save(tmp_path / name) for name in ("1.json.gz", "2.json")]
    (tmp_path / ".DS_Store").write_text("x")
    assert [trace.info.source for trace in open_traces([tmp_path])] == paths
