"""How often `vmtrace diff --fail-over 10%` is wrong, on real runs of one program, five a side.

The sides are recorded one after the other, as `vmtrace run --repeat` does it, and then taking turns.
No run is used twice.
"""

import argparse
import compileall
import itertools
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


def record(folder, plant, *options):
    command = ["run", "-q", *options, folder / "program.py", plant]
    subprocess.run([sys.executable, "-m", "vmtrace", *command], check=True)


def against(folder, plant, order):
    sides = {tempfile.mkdtemp(dir=folder): part for part in ("nothing", plant)}
    if order == "in turns":
        for number, (side, part) in itertools.product(range(5), sides.items()):
            record(folder, part, "-o", f"{side}/{number}.json.gz")
    else:
        for side, part in sides.items():
            record(folder, part, "--repeat", "5", "-o", side)
    return compare(*(open_traces([side]) for side in sides), fail_over_percent=10)


def is_caught(comparison, kind, name):
    first = next(row for row in comparison.changes if row.kind == kind)
    return first.name == name and first.fails


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=20, help="of the program with itself")
    parser.add_argument("--plants", type=int, default=10, help="of each kind")
    options = parser.parse_args()
    print_machine()
    rows, targets = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.py").write_text(PROGRAM)
        for number in range(MODULES):
            (folder / f"plugin_{number}.py").write_text(PLUGIN)
        compileall.compile_dir(folder, quiet=1)
        for order in ("one after the other", "in turns"):
            alarms = sum(against(folder, "nothing", order).failed for _ in range(options.comparisons))
            caught = [
                sum(is_caught(against(folder, plant, order), *row) for _ in range(options.plants))
                for plant, row in PLANTED.items()
            ]
            rows.append([order, *(f"{count} of {options.plants}" for count in caught)])
            allowed, missed = max(1, options.comparisons // 20), len(caught) * options.plants - sum(caught)
            targets += [
                (
                    f"{order}: failed gates in {options.comparisons} comparisons with itself",
                    alarms,
                    allowed,
                    "{}",
                ),
                (f"{order}: planted regressions not first or not failing", missed, 0, "{}"),
            ]
    print_table(["caught, of 20% planted in", *PLANTED], rows)
    print_targets(targets)


if __name__ == "__main__":
    main()
