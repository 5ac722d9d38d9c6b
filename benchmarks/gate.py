"""How often `vmtrace diff --fail-over 10%` is wrong, on real runs of one program, five a side.

Each side is recorded in one go, as `vmtrace run --repeat` does it, and no run is used twice.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import print_machine, print_table, print_targets

from vmtrace.analysis.diff import compare
from vmtrace.readers import open_traces

MODULES = 60
# The argument names the part that does 20% more work.
PROGRAM = """
import gc, importlib, sys

def amount(part, usual):
    return usual * 6 // 5 if sys.argv[1] == part else usual

def price(count):
    total = 0
    for n in range(count):
        total += n * n % 7
    return total

def label(count):
    size = 0
    for n in range(count):
        size += len(f"{n:08d}")
    return size

def index(count):
    table = {}
    for n in range(count):
        table[n % 1000] = n
    return table

gc.disable()
heap = [[n] for n in range(20_000)]
modules = iter(range(amount("import", 50)))
for _ in range(10):
    for _ in range(amount("import", 5)):
        importlib.import_module(f"plugin_{next(modules)}")
    for _ in range(amount("gc", 5)):
        gc.collect()
    price(amount("function", 80_000))
    label(20_000)
    index(50_000)
"""
PLUGIN = "TABLE = {str(n): n for n in range(3000)}\n"
PLANTED = {"gc": ("group", "GC"), "import": ("group", "Import"), "function": ("function", "price")}


def record(folder, plant):
    runs = tempfile.mkdtemp(dir=folder)
    command = ["run", "-q", "--repeat", "5", "-o", runs, folder / "program.py", plant]
    subprocess.run([sys.executable, "-m", "vmtrace", *command], check=True)
    return open_traces([runs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=20)
    comparisons = parser.parse_args().comparisons
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.py").write_text(PROGRAM)
        for number in range(MODULES):
            (folder / f"plugin_{number}.py").write_text(PLUGIN)
        compileall.compile_dir(folder, quiet=1)

        def against(plant):
            return compare(record(folder, "nothing"), record(folder, plant), fail_over_percent=10)

        false_alarms = sum(against("nothing").failed for _ in range(comparisons))
        rows, misses = [], 0
        for plant, (kind, expected) in PLANTED.items():
            ranking = [row for row in against(plant).changes if row.kind == kind]
            rank, row = next(item for item in enumerate(ranking, 1) if item[1].name == expected)
            misses += not (rank == 1 and row.fails)
            margin = 100 * (row.interval_us[1] - row.change_us) / row.before_us
            change = f"{row.change_percent:+.1f}% +/- {margin:.1f}"
            rows.append([f"{kind} {expected}", change, str(rank), "fails" if row.fails else "passes"])
    print_table(["planted 20% in", "measured", "rank in its kind", "gate"], rows)
    print_targets(
        [
            (
                f"failed gates in {comparisons} comparisons with itself",
                false_alarms,
                max(1, comparisons // 20),
                "{}",
            ),
            ("planted regressions not first or not failing", misses, 0, "{}"),
        ]
    )


if __name__ == "__main__":
    main()
