"""v8.log and tables of call stats, clean and as people really save them."""

import gzip
import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_builder import SAMPLES, needs_samples
from v8_inputs import LOG, TABLE, everything, read, table

from vmtrace.model.records import Collection, Dump, IcRecord, Optimization, Samples, Site, SliceTotal
from vmtrace.readers import open_trace
from vmtrace.readers.call_stats_table import GARBLED_ROWS, MISSING_CALLS, UNENDED_TABLES

quick = settings(max_examples=60, deadline=None, derandomize=True)
GC_LINE = "[7:0x1]  20 ms: Scavenge 2.5 (3.0) -> 2.1 (4.0) MB, 1.5 / 0.0 ms  allocation failure\n"


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "colours": each_line("\x1b[36mweb-1  |\x1b[0m {}\x1b[0m".format),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no last newline": str.rstrip,
    "blank first line": lambda text: f"\n{text}",
    "compose": each_line("web-1  | {}".format),
    "kubernetes": each_line("2027-01-02T18:15:15.123456789Z stdout F {}".format),
    "journal": each_line(lambda line: f"Jan 02 18:15:15 host node[41]: {line.strip()}"),
    "docker": each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stdout"})),
    "own output": lambda text: '{"level":30,"msg":"50% done"}\n' + text.replace("\n", "\nstep 5% 12ms\n"),
    "cut before": lambda text: f"ne of the program\n{text}",
}


def counters(trace):
    return {name: row for dump in trace.scan(Dump) for name, row in dump.counters.items()}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    "log",
    [
        LOG,
        TABLE + GC_LINE,
        *(pytest.param(name, marks=needs_samples) for name in ("node6-rcs.txt", "node12-v8.log")),
    ],
    ids=["log", "table", "node6 table", "node12 log"],
)
def test_however_it_was_saved(tmp_path, log, saving):
    text = log if "\n" in log else (SAMPLES / log).read_text()
    expected = everything(read(tmp_path, text))
    trace = read(tmp_path, SAVINGS[saving](text))
    assert (everything(trace), trace.info.lost) == (expected, {})


def test_a_log(tmp_path):
    trace = read(tmp_path, LOG)
    caches = [(r.function_name, r.script_name, r.line_num, r.key, r.modifier) for r in trace.scan(IcRecord)]
    assert caches == [
        ("total", "/app/a,b.js", 4, "price", None),
        ("total", "/app/a,b.js", 5, 'symbol("k" hash 1)', "GROW"),
    ]
    assert [(r.kind, r.site, r.reason) for r in trace.scan(Optimization)] == [
        ("optimize", Site("total", "/app/a,b.js", 3), None),
        ("deoptimize", Site("total", "/app/a,b.js", 4), "wrong map"),
    ]
    samples = {row.site.function: (row.own, row.total) for row in trace.scan(Samples)}
    assert samples == {"total": (1, 2), "(garbage collector)": (1, 1)}
    times = {row.group: (row.self_us, row.background) for row in trace.scan(SliceTotal)}
    assert times == {"JavaScript": (270, False), "LazyCompile": (30, False), "Optimize": (300, True)}


def test_cut_and_garbled_lines_of_a_log_are_counted(tmp_path):
    trace = read(tmp_path, LOG[LOG.index("StoreIC") :].replace("300,256", "300;256")[:-2])
    assert not list(trace.scan(IcRecord))
    assert trace.info.lost == {"garbled lines": 2, "timer events without their other half": 3}


@quick
@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda key: not key.startswith('"')))
def test_any_key_comes_back_from_its_escapes(tmp_path_factory, key):
    units = memoryview(key.encode("utf-16-le")).cast("H")
    escaped = "".join(
        chr(unit)
        if 32 <= unit < 127 and chr(unit) not in ",\\"
        else f"\\x{unit:02x}"
        if unit < 256
        else f"\\u{unit:04x}"
        for unit in units
    )
    trace = read(tmp_path_factory.getbasetemp(), LOG.replace("price", escaped))
    assert next(trace.scan(IcRecord)).key == key


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_log_of_the_installed_node(tmp_path):
    (tmp_path / "app.js").write_text(
        "function price(o) { return o.price; }\nfor (let i = 0; i < 999; i++) price({});"
    )
    flags = ["--log-ic", "--log-code", "--no-logfile-per-isolate", "--logfile=v8.log"]
    subprocess.run(["node", *flags, "app.js"], cwd=tmp_path, check=True)
    trace = open_trace(tmp_path / "v8.log")
    records = list(trace.scan(IcRecord))
    lines = (tmp_path / "v8.log").read_text().splitlines()
    assert len(records) == sum(line.partition(",")[0].endswith("IC") for line in lines)
    assert {record.function_name for record in records if record.key == "price"} == {"price"}
    assert trace.info.lost == {}


def test_a_table_and_gc_lines_in_one_file(tmp_path):
    trace = read(tmp_path, GC_LINE + TABLE)
    assert [(dump.kind, dump.wall_us) for dump in trace.scan(Dump)] == [
        ("script", 12510),
        ("background", 4000),
    ]
    assert [pause.pause_us for pause in trace.scan(Collection)] == [1500]


@quick
@given(
    st.dictionaries(
        st.from_regex(r"[A-Z][\w:]{0,58}[a-z]", fullmatch=True).filter(lambda name: name != "Total"),
        st.tuples(st.integers(0, 10**11), st.integers(0, 10**12)),
        min_size=1,
        max_size=5,
    )
)
def test_any_rows_come_back(tmp_path_factory, rows):
    trace = read(tmp_path_factory.getbasetemp(), table([(name, *row) for name, row in rows.items()]))
    assert counters(trace) == {name: (count, time * 10) for name, (time, count) in rows.items()}
    assert trace.info.lost == {}


def test_a_table_cut_at_either_end(tmp_path):
    late = read(tmp_path, TABLE[TABLE.index("Execution") :])
    assert (len(counters(late)), late.info.lost) == (2, {GARBLED_ROWS: 1, MISSING_CALLS: 3})
    early = read(tmp_path, TABLE[: TABLE.index(" 7 ") + 2])
    assert (len(counters(early)), early.info.lost) == (2, {GARBLED_ROWS: 1, UNENDED_TABLES: 1})


def test_tables_that_interleave(tmp_path):
    first, second = (
        table([(f"{x}1", 100, 1), (f"{x}2", 200, 2), (f"{x}3", 300, 4)]).splitlines() for x in "AB"
    )
    lines = [line for pair in zip(first, second, strict=True) for line in pair]
    by_line = read(tmp_path, "\n".join(lines))
    assert (len(counters(by_line)), by_line.info.lost) == (6, {})
    lines[4:6] = [first[2][:50] + second[2][:50] + first[2][50:], second[2][50:]]
    within_a_row = read(tmp_path, "\n".join(lines))
    assert counters(within_a_row).keys() == {"A2", "A3", "B2", "B3"}
    assert within_a_row.info.lost == {GARBLED_ROWS: 2, MISSING_CALLS: 2}
