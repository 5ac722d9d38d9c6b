"""Tune a program that builds a large live heap, then paste the advice into it and run it without vmtrace.

python benchmarks/gc_tune.py [RECORDS]
"""

import json
import statistics
import subprocess
import sys

from measuring import print_machine, print_table, print_targets

WORKLOAD = (
    "index = {{number: {{'id': number, 'tags': [number], 'links': []}} for number in range({records})}}"
)
STOPWATCH = """
import gc, time
marks = []
gc.callbacks.append(lambda phase, info: marks.append(time.perf_counter()))
{setting}
{workload}
print(sum(marks[1::2]) - sum(marks[::2]))
"""


def output_of(*arguments: str) -> str:
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def main(records: int) -> None:
    print_machine()
    workload = WORKLOAD.format(records=records)
    recommended = json.loads(output_of("-m", "vmtrace", "tune", "--json", "-c", workload))["recommended"]
    if recommended is None:
        sys.exit("MISSED: no setting was recommended.")
    programs = [STOPWATCH.format(setting=lines, workload=workload) for lines in ("", recommended["fix"])]
    rounds = [[float(output_of("-c", program)) for program in programs] for _ in range(3)]
    before, after = map(statistics.median, zip(*rounds, strict=True))
    rows = [["as it is", f"{before * 1000:.0f} ms"], [recommended["setting"], f"{after * 1000:.0f} ms"]]
    print_table(["separate rerun", "GC time"], rows)
    print_targets([("GC time left", after / before, 0.5, "{:.0%}")])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 600_000)
