"""`report`, `slow` and `gc` on large recorded traces, beside `json.load` of the same file.

Each command is a whole process, start-up included; json.load is timed from inside, parsing alone.
They take turns, and the median of three rounds counts.
With a million spans, json.load needs several gigabytes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from measuring import print_machine, print_table, print_targets

VMTRACE = [sys.executable, "-m", "vmtrace"]
COMMANDS = ("report", "slow", "gc")

# Each program leaves about `sys.argv[1]` events, nearly all of one kind.
PROGRAMS = {
    "spans": """
import sys, vmtrace
def load(n): return [[i] for i in range(n % 7)]
def render(rows): return len(str(rows))
for n in range(int(sys.argv[1])):
    with vmtrace.span(f"job {n % 20}"):
        with vmtrace.timer("db"):
            rows = load(n)
        render(rows)
""",
    "collections": """
import gc, sys
for _ in range(int(sys.argv[1]) // 2):
    gc.collect(0)
    gc.collect(0)
""",
    "slices": """
import sys
def step(n): return n + 1
for n in range(int(sys.argv[1])):
    step(n)
""",
}
JSON_LOAD = """
import json, sys, time
with open(sys.argv[1], encoding="utf-8") as file:
    start = time.perf_counter()
    document = json.load(file)
    print(time.perf_counter() - start, len(document["traceEvents"]), flush=True)
"""


def measure(command):
    """Returns seconds, peak megabytes and output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def medians(path):
    """Seconds and peak megabytes for the peer and each command, and the number of events."""
    rounds = defaultdict(list)
    for _ in range(3):
        _, mb, output = measure([sys.executable, "-c", JSON_LOAD, path])
        seconds, events = map(float, output.split())
        rounds["json.load"].append((seconds, mb))
        for command in COMMANDS:
            rounds[command].append(measure([*VMTRACE, command, path])[:2])
    return {
        name: list(map(statistics.median, zip(*each, strict=True))) for name, each in rounds.items()
    }, events


def record(folder, kind, events):
    script, path = folder / f"{kind}_program.py", folder / "trace.json"
    script.write_text(PROGRAMS[kind])
    options = ["--enable", "timers"] if kind == "slices" else []
    subprocess.run(
        [*VMTRACE, "run", "-q", "--max-size", "4GB", *options, "-o", path, script, str(events)], check=True
    )
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("kinds", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    arguments = parser.parse_args()
    print_machine()
    rows, targets = [], []
    with tempfile.TemporaryDirectory() as name:
        for kind in arguments.kinds:
            small, _ = medians(record(Path(name), kind, arguments.events // 10))
            path = record(Path(name), kind, arguments.events)
            large, events = medians(path)
            peer_s, peer_mb = large["json.load"]
            title = f"{events:,.0f} {kind}, {path.stat().st_size / 1e6:.0f} MB"
            rows.append([title, "json.load", f"{peer_s:.2f}", f"{peer_mb:.0f}", ""])
            for command in COMMANDS:
                seconds, mb = large[command]
                growth = seconds / small[command][0]
                rows.append(["", command, f"{seconds:.2f}", f"{mb:.0f}", f"{growth:.1f}x"])
                targets += [
                    (f"{command} on {kind}: time over json.load's", seconds / peer_s, 1.0, "{:.2f}"),
                    (f"{command} on {kind}: memory over json.load's", mb / peer_mb, 0.5, "{:.2f}"),
                    (f"{command} on {kind}: time for 10 times the events", growth, 12.0, "{:.1f}x"),
                ]
    print_table(["trace", "command", "seconds", "peak MB", "over a tenth"], rows)
    print_targets(targets)


if __name__ == "__main__":
    main()
