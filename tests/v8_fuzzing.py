"""Mutate V8's formats and put each result through the readers and analyses.

For a longer run than the tests make: python tests/v8_fuzzing.py SECONDS_PER_FORMAT [SEED]
"""

import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from v8_inputs import EVENTS, KINDS, LOG, PROTOBUF, TABLE, read

from vmtrace.analysis.slow import slowest
from vmtrace.analysis.totals import total_up
from vmtrace.errors import VmtraceError

_MORE_EVENTS = [
    {
        "ph": "I",
        "pid": 1,
        "tid": 1,
        "ts": 1041,
        "name": "V8.GCTraceGCNVP",
        "args": {"value": '{"pause":1,"gc":"s"}'},
    },
    {
        "ph": "X",
        "pid": 1,
        "tid": 1,
        "ts": 1009,
        "dur": 33,
        "name": "MinorGC",
        "args": {"usedHeapSizeAfter": 5},
    },
    {"ph": "X", "pid": 1, "tid": 1, "ts": 1011, "dur": 9, "name": "V8.GC_SCAVENGER_SCAVENGE"},
    {
        "ph": "I",
        "pid": 1,
        "ts": 5,
        "name": "vmtrace.Deoptimization",
        "args": {"kind": "k", "site": ["f", "a", 1]},
    },
    {"ph": "C", "pid": 1, "ts": 5, "name": "heap", "id": 3, "args": {"value": 4}},
]
SEEDS = {
    "json": json.dumps(
        {"traceEvents": EVENTS + _MORE_EVENTS, "metadata": {"vmtrace-node": {"lost": {}}}}
    ).encode(),
    "protobuf": PROTOBUF,
    "log": LOG.encode(),
    "table": (TABLE * 2).encode(),
}
_TOKEN = re.compile(rb'"[^"]*"|[\w.]+')
_VALUES = [
    *(
        b"0",
        b"-1",
        b"1e999",
        b"1e18",
        b"9" * 18,
        b"9" * 30,
        b"9" * 5000,
        b"NaN",
        b"null",
        b"true",
        b"[]",
        b"{}",
    ),
    *(
        b'""',
        b'"nan"',
        b'"\\ud800"',
        b'"\\u0000"',
        b"\\ud800",
        "²٣".encode(),
        '"²٣"'.encode(),
        b"\xff" * 10,
        b"",
    ),
]


def mutated(content, generator):
    for _ in range(generator.randint(1, 3)):
        tokens = list(_TOKEN.finditer(content))
        start = generator.randrange(len(content) + 1)
        end, choice = start + generator.choice((0, 1, 1, 8, 80)), generator.random()
        if choice < 0.6 and tokens:
            start, end = generator.choice(tokens).span()
            piece = generator.choice(_VALUES) if choice < 0.4 else generator.choice(tokens)[0]
        elif choice < 0.8:
            piece = generator.randbytes(min(end - start, 1))
        else:
            piece = content[generator.randrange(len(content) + 1) :][: generator.randrange(200)]
        content = content[:start] + piece + content[end:]
    return content


def exercise(folder, content):
    """Say whether the input was read. Any error but a refusal comes through."""
    try:
        trace = read(folder, content)
        records = list(trace.scan(*KINDS))
        msgspec.json.encode([records, trace.info, total_up([trace]), slowest(trace)])
    except VmtraceError:
        return False
    for record in records:
        for field in (
            "pid",
            "tid",
            "id",
            "count",
            "line_num",
            "offset",
            "own",
            "wall_us",
            "start_us",
            "pause_us",
        ):
            assert abs(getattr(record, field, None) or 0) < 1 << 63, "It would not fit in a table's column."
    return True


def main(seconds, seed=0):
    generator = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        for name, original in SEEDS.items():
            deadline, tried, failures = time.monotonic() + seconds, 0, {}
            while time.monotonic() < deadline:
                content, tried = mutated(original, generator), tried + 1
                try:
                    exercise(Path(folder), content)
                except Exception as error:
                    failures.setdefault(repr(error)[:60], content)
            print(f"{name}: {tried:,} inputs, {len(failures)} kinds of failure")
            for error, content in failures.items():
                print(f"  {error}\n    {content!r}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
