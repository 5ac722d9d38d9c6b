"""Ten million slices recorded, saved, reported and exported: peak memory, and time against one million.

Usage: python benchmarks/timeline_scale.py [--slices N] [--formats pftrace,folded,parquet,csv,speedscope.json]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_machine, print_table, print_targets

PROGRAM = """
import sys

def leaf():
    pass

def branch():
    leaf(); leaf(); leaf()

for _ in range(int(sys.argv[1]) // 4):
    branch()
"""
VMTRACE = [sys.executable, "-m", "vmtrace"]
COUNT = "SELECT count(*) AS slices FROM slices WHERE name LIKE 'leaf%' OR name LIKE 'branch%'"


def measure(*arguments):
    """Seconds, and the peak resident megabytes of the command or of the program that it ran."""
    started = time.perf_counter()
    with subprocess.Popen([*VMTRACE, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(errors.decode())
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def pipeline(slices, formats):
    with tempfile.TemporaryDirectory() as folder:
        program, trace = Path(folder, "calls.py"), Path(folder, "trace.json.gz")
        program.write_text(PROGRAM)
        steps = {
            "record and save": measure("run", "-q", "--enable", "timers", "-o", trace, program, str(slices)),
            "report": measure("report", trace),
        }
        for ending in formats:
            steps[f"export .{ending}"] = measure("export", trace, "-o", Path(folder, f"slices.{ending}"))
        (row,) = json.loads(subprocess.check_output([*VMTRACE, "query", trace, COUNT, "--json"]))["rows"]
        if row["slices"] != slices // 4 * 4:
            sys.exit(f"The trace holds {row['slices']:,} of {slices:,} slices.")
        return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=10_000_000)
    parser.add_argument("--formats", default="pftrace")
    options = parser.parse_args()
    sizes = (options.slices // 10, options.slices)
    small, large = (pipeline(size, options.formats.split(",")) for size in sizes)
    print_machine()
    print_table(
        ["step", *(f"{size:,} slices" for size in sizes), "time ratio"],
        [
            [
                step,
                *("{:.1f} s, {:.0f} MB".format(*steps[step]) for steps in (small, large)),
                f"{large[step][0] / small[step][0]:.1f}",
            ]
            for step in large
        ],
    )
    small_s, large_s = (sum(seconds for seconds, _ in steps.values()) for steps in (small, large))
    print_targets(
        [
            ("peak memory of any step", max(peak for _, peak in large.values()), 1000, "{:.0f} MB"),
            ("time for ten times the slices", large_s / small_s, 12, "{:.1f} x"),
        ]
    )


if __name__ == "__main__":
    main()
