"""Whether recording costs two busy threads more than it costs one. Meant for free-threaded Python.

A traced and an untraced fork take turns, and a figure is the median ratio of their wall times.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import threading
import time

from measuring import print_machine, print_table, print_targets, worker
from workloads import pycparser

import vmtrace


def gil_is_on():
    return getattr(sys, "_is_gil_enabled", lambda: True)()


def busy(steps, output):
    def work(step):
        for _ in range(5):
            with vmtrace.span("step"):
                step()

    with vmtrace.record(output) if output else contextlib.nullcontext():
        while True:
            threads = [threading.Thread(target=work, args=(step,)) for step in steps]
            start = time.perf_counter()
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            yield time.perf_counter() - start, gil_is_on()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    print_machine()
    steps = [pycparser() for _ in range(options.threads)]
    counts = (1, options.threads)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        turns = [
            [
                stack.enter_context(worker(busy, steps[:count], out))
                for out in (None, f"{folder}/{count}.json")
            ]
            for count in counts
        ]
        rounds = [[(plain(), traced()) for plain, traced in turns] for _ in range(options.rounds)]
    rows, overheads = [], []
    for count, pairs in zip(counts, zip(*rounds, strict=True), strict=True):
        overheads.append(statistics.median(traced[0] / plain[0] for plain, traced in pairs))
        plain_ms = statistics.median(plain[0] for plain, _ in pairs) * 1e3
        gil = "on" if any(traced[1] for _, traced in pairs) else "off"
        rows.append([str(count), f"{plain_ms:.1f}", f"{overheads[-1]:.3f}", gil])
    print_table(["threads", "untraced ms", "traced / untraced", "GIL while traced"], rows)
    print_targets(
        [(f"overhead of {counts[1]} threads / of one", overheads[1] / overheads[0], 1.03, "{:.3f}")]
    )


if __name__ == "__main__":
    main()
