"""What the GC tracer adds to one collection, and to allocation-heavy work on small and large heaps.

python benchmarks/gc_overhead.py [ROUNDS]
"""

import gc
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

from measuring import print_machine, print_table, print_targets, stay_on_one_core

import vmtrace

EMPTY_COLLECTIONS = 5000


class Node:
    def __init__(self, parent: "Node | None") -> None:
        self.parent = parent
        self.children: list[Node] = []


def empty_collections() -> None:
    for _ in range(EMPTY_COLLECTIONS):
        gc.collect(0)


def short_lived_cycles() -> None:
    for _ in range(8000):
        root = Node(None)
        root.children += [Node(root) for _ in range(9)]


def survivors() -> list[Node]:
    return [Node(None) for _ in range(80_000)]


def timed(work: Callable[[], object]) -> float:
    gc.collect(1)
    started = time.process_time()
    work()
    return time.process_time() - started


def pairs(work: Callable[[], object], rounds: int, enable: list[str]) -> list[tuple[float, float]]:
    """Untraced and traced seconds, taking turns at going first."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds):
            seconds = {}
            for traced in (True, False) if number % 2 else (False, True):
                if traced:
                    vmtrace.start(os.path.join(folder, "trace.json"), enable=enable, disable=["functions"])
                work()
                seconds[traced] = timed(work)
                if traced:
                    vmtrace.stop()
            results.append((seconds[False], seconds[True]))
    return results


def main(rounds: int) -> None:
    print_machine()
    stay_on_one_core()
    gc.set_threshold(*gc.get_threshold()[:2], 10**6)  # A full collection would fall on one side by chance.
    rows, targets = [], []
    if getattr(sys, "_is_gil_enabled", lambda: True)():  # Otherwise no collection is empty.
        for enable in ([], ["gc_phases"]):
            added = [ours - plain for plain, ours in pairs(empty_collections, rounds, enable)]
            us = statistics.median(added) / EMPTY_COLLECTIONS * 1e6
            rows.append([f"one collection{', with gc_phases' * bool(enable)}", f"{us:.2f} us"])
            if not enable:
                targets.append(("added to one collection", us, 2.0, "{:.2f} us"))
    for size in (0, 3_000_000):
        heap = [[] for _ in range(size)]
        gc.collect()
        for work in (short_lived_cycles, survivors):
            share = statistics.median(ours / plain - 1 for plain, ours in pairs(work, rounds, []))
            name = f"{work.__name__.replace('_', ' ')}, beside {len(heap):,} live objects"
            rows.append([name, f"{share:.1%}"])
            targets.append((name, share, 0.025, "{:.1%}"))
    print_table(["", "added CPU time"], rows)
    print_targets(targets)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60)
