"""What the benchmarks share: forked workers that take turns, and tables with targets."""

import contextlib
import multiprocessing
import os
import platform
import sys
import sysconfig


@contextlib.contextmanager
def worker(serve, *arguments):
    """Run the generator `serve` in a forked child, and yield a function that fetches its next value.

    Children of one parent share its memory layout and hash seed, which move a timing by more than 1%.
    """
    ours, theirs = multiprocessing.Pipe()

    def child():
        values = serve(*arguments)
        while theirs.recv():
            theirs.send(next(values))
        values.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    theirs.close()

    def fetch():
        ours.send(True)
        return ours.recv()

    try:
        yield fetch
    finally:
        with contextlib.suppress(OSError):
            ours.send(False)
        process.join()


def in_child(function, *arguments):
    """Call `function` in a forked child, so that it leaves nothing behind in this process."""

    def serve():
        yield function(*arguments)

    with worker(serve) as fetch:
        return fetch()


def stay_on_one_core():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def print_machine():
    flavour = " free-threaded" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    print(f"Python {sys.version.split()[0]}{flavour}, {platform.machine()}, {os.cpu_count()} cores")


def print_table(header, rows):
    lines = [header, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    print()
    for first, *others in lines:
        print(first.ljust(widths[0]), *map(str.rjust, others, widths[1:]), sep="  ")


def print_targets(targets):
    """Each target is (what, measured, the most allowed, a format for both)."""
    rows = [
        [what, form.format(measured), form.format(limit), "met" if measured <= limit else "MISSED"]
        for what, measured, limit, form in targets
    ]
    if rows:
        print_table(["target", "measured", "at most", ""], rows)
