"""`vmtrace gc` beside json.load on one trace of many collections.

python benchmarks/gc_report.py [COLLECTIONS]
"""

import os
import random
import sys
import tempfile
import time

from measuring import print_machine, print_table, print_targets

EVENT = (
    '{"ph":"X","cat":"gc","name":"GC_%s","pid":7,"tid":7,"ts":%.3f,"dur":%.3f,"args":{"generation":%d,'
    '"reason":"threshold","site":["load","/app/app.py",%d],"mutator_us":%.3f,"allocated":2001,"examined":%d,'
    '"survived":%d,"collected":%d,"uncollectable":0,"promoted":0,"heap_before_bytes":%d,"heap_after_bytes":%d}}'
)


def write_trace(path: str, collections: int) -> None:
    rng, now = random.Random(1), 0.0
    with open(path, "w") as file:
        file.write('{"metadata":{"vmtrace":{"format":1}},"traceEvents":[\n')
        for number in range(1, collections + 1):
            generation = 2 if number % 1000 == 0 else 1 if number % 10 == 0 else 0
            pause, gap, freed = rng.uniform(20, 60) * 9**generation, rng.uniform(100, 900), rng.randrange(900)
            name, heap = "Major" if generation == 2 else "Minor", 50_000_000 + number // 20 * 4096
            figures = (generation, rng.randrange(50), gap, 2001, 2001 - freed, freed, heap, heap)
            file.write(EVENT % (name, now + gap, pause, *figures))
            file.write(",\n" if number < collections else "\n]}\n")
            now += gap + pause


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    started = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ, file_actions=quiet)
    _, status, usage = os.wait4(pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1024)


def main(collections: int) -> None:
    print_machine()
    with tempfile.NamedTemporaryFile(suffix=".json") as trace:
        write_trace(trace.name, collections)
        commands = {
            "json.load": ("-c", "import json, sys; json.load(open(sys.argv[1]))", trace.name),
            "vmtrace gc": ("-m", "vmtrace", "gc", trace.name),
        }
        rounds = [[measure(*command) for command in commands.values()] for _ in range(3)]
    peer, ours = best = [min(results) for results in zip(*rounds, strict=True)]
    rows = [[name, f"{s:.2f} s", f"{mb:.0f} MB"] for name, (s, mb) in zip(commands, best, strict=True)]
    print_table([f"{collections:,} collections", "time", "peak memory"], rows)
    print_targets(
        [
            ("time over json.load's", ours[0] / peer[0], 1.0, "{:.2f}"),
            ("memory over json.load's", ours[1] / peer[1], 0.5, "{:.2f}"),
        ]
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
