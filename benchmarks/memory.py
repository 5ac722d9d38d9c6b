"""Whether memory and the spool stay flat over a long life. Needs Linux.

Each case is a process of its own, measured after a tenth of its work and again at the end.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from measuring import print_machine, print_table, print_targets

import vmtrace


def leaf():
    return 1


def top_level_event(_folder):
    with vmtrace.span("job"), vmtrace.timer("db"):
        leaf()


def start_and_stop(folder):
    with vmtrace.record(f"{folder}/cycle.json"), vmtrace.span("job"):
        leaf()


def short_thread(_folder):
    thread = threading.Thread(target=leaf)
    thread.start()
    thread.join()


CAP_MB = 16
SPOOLED = {"VMTRACE_DIR": "."}
CASES = {
    "events": ("top-level events, --keep-slower-than 100ms", top_level_event, 1_000_000),
    "cycles": ("start/stop cycles", start_and_stop, 10_000),
    "threads": (f"short threads, --max-size {CAP_MB}MB", short_thread, 100_000),
}
SETTINGS = {
    "events": SPOOLED | {"VMTRACE_KEEP_SLOWER_THAN": "100ms"},
    "cycles": {},
    "threads": SPOOLED | {"VMTRACE_MAX_SIZE": f"{CAP_MB}MB"},
}


def footprint():
    """Megabytes of private memory and of spool. The spool's mapped pages would otherwise count twice."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    spool_bytes = sum(path.stat().st_size for path in Path().rglob("*.spool"))
    return int(status["RssAnon"].split()[0]) / 2**10, spool_bytes / 2**20


def run_case(name, count):
    step = CASES[name][1]
    for part in (count // 10, count - count // 10):
        for _ in range(part):
            step(".")
        print(*footprint())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="do this fraction of the work")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return run_case(options.child[0], int(options.child[1]))
    print_machine()
    rows, targets = [], []
    for name, (title, _, full_count) in CASES.items():
        count = round(full_count * options.scale)
        with tempfile.TemporaryDirectory() as folder:
            output = subprocess.check_output(
                [sys.executable, Path(__file__).absolute(), "--child", name, str(count)],
                env=os.environ | SETTINGS[name] | {"TMPDIR": folder},
                cwd=folder,
            )
        memory_early, spool_early, memory, spool = map(float, output.split())
        if SETTINGS[name] and not spool:
            sys.exit("Nothing was recorded. Is vmtrace installed in this environment?")
        rows.append(
            [f"{count:,} {title}", *(f"{mb:.1f}" for mb in (memory_early, memory, spool_early, spool))]
        )
        targets.append((f"{name}: memory grew by", memory - memory_early, 2, "{:.1f} MB"))
        if name == "threads":
            targets.append((f"{name}: spool", spool, CAP_MB, "{:.1f} MB"))
        else:
            targets.append((f"{name}: spool grew by", spool - spool_early, 2, "{:.1f} MB"))
    print_table(["MB", "memory at a tenth", "at the end", "spool at a tenth", "at the end"], rows)
    return print_targets(targets)


if __name__ == "__main__":
    main()
