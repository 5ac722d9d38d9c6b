import gzip
import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_builder import SAMPLES, needs_samples

from vmtrace.errors import TraceFormatError
from vmtrace.model.records import Collection, Thread
from vmtrace.readers import open_trace
from vmtrace.readers.gc_log import GARBLED_RECORDS
from vmtrace.readers.gc_pairs import parse_pairs

EXPECTED = json.loads((SAMPLES / "expected.json").read_text()) if SAMPLES.is_dir() else {}
LOGS = sorted(name for name, totals in EXPECTED.items() if "gc_events" in totals)

SCAVENGE = "[7:0xab]  35 ms: Scavenge 4.0 (6.0) -> 3.0 (7.0) MB, 1.50 / 0.00 ms  allocation failure; "
FULL = (
    "[7:0xab] 179 ms: Mark-Compact (reduce) 27.8 (51.8) -> 22.1 (55.4) MB, 10.25 / 0.01 ms  (+ 14.1 ms in 67 "
    "steps since start of marking, biggest step 4.7 ms) (average mu = 0.900, current mu = 0.800) testing; x"
)
PAIRS = "[7:0xab] 200 ms: pause=2.5 mutator=18.5 gc=s scavenge=2.25 scavenge.roots=1 promoted=64 rate=1.5%"
JSON = '[7:0xab:0] 210 ms: GC: {"pause":4,"gc":"mc","reason":"testing","mark":3,"background.mark":9}'
LINES = [SCAVENGE, FULL, PAIRS, JSON]
PAUSES_US = [1500, 10250, 2500, 4000]
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        trace = open_trace(path)
        return list(trace.scan(Collection)), trace.info.lost

    return read


@needs_samples
@pytest.mark.parametrize("name", LOGS)
def test_totals_of_real_logs(name):
    expected, trace = EXPECTED[name], open_trace(SAMPLES / name)
    collections = list(trace.scan(Collection))
    assert len(collections) == expected["gc_events"]
    assert sum(c.major for c in collections) == expected["major_gcs"]
    assert sum(c.pause_us for c in collections) == pytest.approx(expected["pause_ms"] * 1000)
    assert max(c.pause_us for c in collections) == pytest.approx(expected["max_pause_ms"] * 1000)
    assert len(list(trace.scan(Thread))) == expected["isolates"]
    assert (trace.info.runtime, trace.info.lost) == ("v8", {})
    if "nvp_pairs" in expected:
        words = 3 if expected["kind"] == "gc-nvp-json" else 1  # gc, reason, collector_reason
        assert sum(len(c.values) + words for c in collections) == expected["nvp_pairs"]
        assert sum(c.values["promoted"] for c in collections) == expected["promoted_bytes"]


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True)).encode()


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "web page": lambda text: text.replace(" ", "\xa0").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no last newline": lambda text: text.rstrip().encode(),
    "compose": prefixed("\x1b[36mweb-1  |\x1b[0m "),
    "kubernetes": prefixed("2026-05-01T10:00:00.123456789Z stdout F "),
    "journal": prefixed("May 01 10:00:00 host node[7835]: "),
    "docker": lambda text: "\n".join(json.dumps({"log": row + "\n"}) for row in text.splitlines()).encode(),
    "after much output": lambda text: ("listening\n" * 40_000 + text).encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("name", ["", *(name for name in LOGS if name.startswith(("node8", "node26-gc")))])
def test_logs_as_people_save_them(read, name, way):
    text = (SAMPLES / name).read_text() if name else "\n".join(LINES) + "\n"
    assert read(SAVED_AS[way](text)) == read(text)


def test_fields(read):
    scavenge, full, pairs, newest = read("\n".join(LINES))[0]
    assert (scavenge.start_us, scavenge.major, scavenge.reason) == (33_500, False, "allocation failure")
    assert scavenge.values["end_object_size"] == 3 << 20
    assert (full.major, full.reason, full.values["incremental_steps_count"]) == (True, "testing", 67)
    assert (pairs.phases_us, pairs.values["rate"]) == ({"scavenge": 2250}, 1.5)
    assert (newest.phases_us, newest.reason) == ({"mark": 3000}, "testing")


@pytest.mark.parametrize(
    "line",
    [
        "[7] 35 ms: Scavenge 4.0 (6.0) -> 3.0 (7.0) MB, 1.5 ms [allocation failure].",
        "[7:000001F2A3B4C5D0] 35 ms: Scavenge 4.0 (6.0) -> 3.0 (7.0) MB, 1.5 / 0 ms allocation failure",
        "[7:0xab] [I:0xab] 35 ms: pause=1.5 mutator=-3 gc=s external= promoted=0 rate=nan%",
        "50% done" + SCAVENGE,
    ],
)
def test_variants_of_the_stamp(read, line):
    collections, lost = read(line)
    assert ([c.pause_us for c in collections], lost) == ([1500], {})


@pytest.mark.parametrize(
    "damaged",
    [
        SCAVENGE[20:],
        SCAVENGE[:66],
        SCAVENGE.replace("1.50", "1.5o"),
        FULL[:120],
        PAIRS[:45],
        PAIRS.replace("2.5 ", "2.#5 "),
        PAIRS.replace("gc=s", "gc=zz"),
        JSON[:-9],
        JSON.replace(":4,", ':"4",'),
        JSON.replace(":4,", ":" + "[" * 5000),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("place", [0, 2, 4])
def test_damaged_records_are_reported_and_left_out(read, damaged, place):
    collections, lost = read("\n".join([*LINES[:place], damaged, *LINES[place:]]))
    assert ([c.pause_us for c in collections], lost) == (PAUSES_US, {GARBLED_RECORDS: 1})


def test_a_log_of_only_damage_is_refused(read):
    with pytest.raises(TraceFormatError, match="every record in it is garbled"):
        read(SCAVENGE[:50])


@quick
@given(st.integers(len(SCAVENGE), len("\n".join(LINES))))
def test_a_cut_never_changes_a_pause(read, length):
    pauses = [c.pause_us for c in read("\n".join(LINES)[:length])[0]]
    assert pauses == PAUSES_US[: len(pauses)]
    assert len(pauses) >= "\n".join(LINES)[:length].count("\n")


@quick
@given(st.sampled_from(LINES), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=9))
def test_damage_stays_within_its_line(read, line, start, length, noise):
    damaged = line.encode()[:start] + noise + line.encode()[start + length :]
    collections, _ = read(b"\n".join([SCAVENGE.encode(), damaged, FULL.encode()]))
    assert (collections[0].pause_us, collections[-1].pause_us) == (1500, 10250)
    assert all(0 <= c.pause_us < 1e22 for c in collections)


@quick
@given(
    st.dictionaries(st.from_regex(r"[a-df-z][a-z_.]{0,8}", fullmatch=True), st.integers(-(10**9), 10**9)),
    st.sampled_from([" ", "", "% "]),
)
def test_pairs_read_back_even_when_glued(figures, separator):
    figures.pop("pause", None)
    text = separator.join(f"{key}={value / 4}" for key, value in figures.items())
    assert parse_pairs(text) == {key: value / 4 for key, value in figures.items()}


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@pytest.mark.parametrize("flags", [[], ["--trace-gc-nvp"]])
def test_live_output_of_node(read, flags):
    command = ["node", "--expose-gc", "--trace-gc", *flags, "-e", "gc(); gc(); gc()"]
    collections, lost = read(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (sum(c.major for c in collections), lost) == (3, {})
