"""What recording costs on real libraries, beside cProfile, yappi and VizTracer.

Each configuration is a fork of one warmed-up process. They take turns on one core, 20 ms at a time and in
random order, and a figure is the median ratio of CPU time to the untraced turn of the same round.
`control` is a second untraced fork: its distance from 1 is what this machine can resolve.

`timeline` and `viztracer` write every call, so they are timed from start to saved trace.
"""

import argparse
import contextlib
import gc
import gzip
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from measuring import in_child, print_machine, print_table, print_targets, stay_on_one_core, worker
from workloads import WORKLOADS

import vmtrace

FORKS = 6
"""Fresh sets of workers for each workload, since physical pages favour one fork over another."""
TURN_SECONDS = 0.02
"""The recorder takes some readings only every 10 or 50 ms. A short turn would pay for them each time."""
TIMELINE_SECONDS = 0.06


@contextlib.contextmanager
def untraced(step, _path):
    yield step


def recording(**options):
    @contextlib.contextmanager
    def configuration(step, path):
        with vmtrace.record(f"{path}.json.gz", **options):
            yield vmtrace.span("step")(step)

    return configuration


@contextlib.contextmanager
def stopped(step, path):
    with recording()(step, path) as traced_step:
        traced_step()
    yield traced_step


def cprofile(*, builtins):
    @contextlib.contextmanager
    def configuration(step, _path):
        import cProfile

        if sys.version_info < (3, 12):  # Where a profiler sees only the thread that enabled it.
            threading.setprofile(lambda *_: cProfile.Profile(builtins=builtins).enable())
        with cProfile.Profile(builtins=builtins):
            yield step

    return configuration


@contextlib.contextmanager
def with_yappi(step, _path):
    import yappi

    yappi.set_clock_type("wall")  # Its default, the CPU clock, costs a system call for each event.
    with yappi.run():
        yield step


@contextlib.contextmanager
def with_viztracer(step, path):
    from viztracer import VizTracer

    with VizTracer(output_file=f"{path}.json", tracer_entries=2_000_000, verbose=0, file_info=False):
        yield step


# name: (configuration, it takes a turn every so many rounds)
STEADY = {
    "control": (untraced, 1),
    "stopped": (stopped, 1),
    "no-functions": (recording(disable=["functions"]), 1),
    "ic-stats": (recording(enable=["ic_stats"], disable=["functions"]), 1),
    "defaults": (recording(), 1),
    "native": (recording(enable=["native"]), 4),
    "cprofile-py": (cprofile(builtins=False), 8),
    "cprofile": (cprofile(builtins=True), 8),
    "yappi": (with_yappi, 16),
}
POLLED = {"ic-stats"}
"""A thread works now and then, which a median would hide. These compare sums, with its time between turns."""
TIMELINES = {"timeline": recording(enable=["timers", "native"]), "viztracer": with_viztracer}
LEGEND = """
control: untraced again     stopped: after stop()     no-functions: --disable functions
native: --enable native     timeline: --enable timers,native     cprofile-py: cProfile without builtins
ic-stats: --enable ic_stats --disable functions"""


def cpu_seconds(step, count=1):
    start = time.process_time()
    for _ in range(count):
        step()
    return time.process_time() - start


def take_turns(configuration, step, count, path):
    with configuration(step, path) as configured_step:
        for _ in range(3):  # Copy the shared pages, and let the interpreter specialize again.
            configured_step()
        yield
        between_turns = 0.0
        while path.name in POLLED:
            seconds = cpu_seconds(configured_step, count) + between_turns
            other_threads = time.process_time() - time.thread_time()
            yield seconds
            between_turns = time.process_time() - time.thread_time() - other_threads
        while True:
            yield cpu_seconds(configured_step, count)


def steady_ratios(step, count, names, seconds, folder):
    pairs = {name: [] for name in names}
    configurations = {"untraced": (untraced, 1)} | {name: STEADY[name] for name in names}
    for _ in range(FORKS if names else 0):
        deadline = time.monotonic() + seconds / FORKS
        with contextlib.ExitStack() as stack:
            turns = {}
            for name in random.sample(list(configurations), len(configurations)):
                turns[name] = stack.enter_context(
                    worker(take_turns, configurations[name][0], step, count, folder / name)
                )
                turns[name]()
            round_number = 0
            while round_number < 3 or time.monotonic() < deadline:
                due = [name for name, (_, every) in configurations.items() if round_number % every == 0]
                times = {name: turns[name]() for name in random.sample(due, len(due))}
                for name in times.keys() - {"untraced"}:
                    pairs[name].append((times[name], times["untraced"]))
                round_number += 1
    return {
        name: sum(ours for ours, _ in values) / sum(plain for _, plain in values)
        if name in POLLED
        else statistics.median(ours / plain for ours, plain in values)
        for name, values in pairs.items()
    }


def timeline(name, step, steps, folder):
    """Return the ratio to untraced time, and the bytes that a slice takes in the tool's default file."""

    def run(configuration, count=steps):
        with configuration(step, folder / f"saved-{name}") as configured_step:
            for _ in range(count):
                configured_step()

    for _ in range(3):
        step()
    before = cpu_seconds(lambda: run(untraced))
    run(TIMELINES[name], count=0)  # Import the tool's writer.
    traced = cpu_seconds(lambda: run(TIMELINES[name]))
    after = cpu_seconds(lambda: run(untraced))
    (path,) = folder.glob(f"saved-{name}.*")
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    slices = text.count(b'"ph":"X"') + text.count(b'"ph": "X"')
    return traced / min(before, after), path.stat().st_size / slices


def measure(workload, names, seconds):
    step = WORKLOADS[workload]()
    step_seconds = min(cpu_seconds(step) for _ in range(10))
    gc.collect()
    gc.freeze()  # Or a full collection in one fork would copy the whole shared heap.
    with tempfile.TemporaryDirectory() as folder:
        count = max(1, round(TURN_SECONDS / step_seconds))
        ratios = steady_ratios(step, count, [name for name in names if name in STEADY], seconds, Path(folder))
        sizes = {}
        for name in [name for name in names if name in TIMELINES]:
            steps = max(1, round(TIMELINE_SECONDS / step_seconds))
            ratios[name], sizes[name] = in_child(timeline, name, step, steps, Path(folder))
    return step_seconds, ratios, sizes


def targets(mean, worst, size):
    def share(ours, theirs):
        return (mean[ours] - 1) / (mean[theirs] - 1)

    if "no-functions" in mean:
        yield "--disable functions", mean["no-functions"] - 1, 0.025, "{:+.1%}"
        yield "--disable functions, worst workload", worst["no-functions"] - 1, 0.05, "{:+.1%}"
    if "ic-stats" in mean:
        yield "--enable ic_stats --disable functions, worst workload", worst["ic-stats"] - 1, 0.1, "{:+.1%}"
    if "stopped" in mean:
        yield "after stop()", mean["stopped"] - 1, 0.01, "{:+.1%}"
    if "defaults" in mean:
        yield "defaults", mean["defaults"], 1.25, "{:.3f}x"
    if {"defaults", "cprofile-py"} <= mean.keys():
        yield (
            "defaults / cProfile without builtins, time added",
            share("defaults", "cprofile-py"),
            1 / 4,
            "{:.3f}",
        )
    if {"native", "cprofile"} <= mean.keys():
        limit = 1 / 2 if sys.version_info < (3, 12) else 1 / 3
        yield "native / cProfile, time added", share("native", "cprofile"), limit, "{:.3f}"
    if TIMELINES.keys() <= mean.keys():
        yield "timeline / VizTracer, time added", share("timeline", "viztracer"), 1 / 5, "{:.3f}"
        yield "timeline / VizTracer, bytes per slice", size["timeline"] / size["viztracer"], 1 / 5, "{:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    every = [*STEADY, *TIMELINES]
    parser.add_argument("-c", "--configurations", nargs="+", choices=every, default=every)
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("-s", "--seconds", type=float, default=18, help="for each workload (default: 18)")
    options = parser.parse_args()
    names = options.configurations
    os.environ.pop("VMTRACE_DIR", None)
    stay_on_one_core()
    print_machine()

    results = {}
    for workload in options.workloads:
        print(workload, end=" ", file=sys.stderr, flush=True)
        results[workload] = in_child(measure, workload, names, options.seconds)
    print(file=sys.stderr)
    _, ratios, sizes = zip(*results.values(), strict=True)
    mean = {name: statistics.geometric_mean(row[name] for row in ratios) for name in names}
    worst = {name: max(row[name] for row in ratios) for name in names}
    size = {name: statistics.geometric_mean(row[name] for row in sizes) for name in sizes[0]}
    rows = [
        [f"{workload} ({WORKLOADS[workload].__doc__})", f"{seconds * 1e3:.1f}"]
        + [f"{row[name]:.3f}" for name in names]
        for workload, (seconds, row, _) in results.items()
    ]
    rows.append(["geometric mean", "", *(f"{mean[name]:.3f}" for name in names)])
    if size:
        rows.append(["bytes per slice", "", *(f"{size[name]:.1f}" if name in size else "" for name in names)])
    print_table(["CPU time / untraced", "step ms", *names], rows)
    print(LEGEND)
    print_targets(targets(mean, worst, size))


if __name__ == "__main__":
    main()
