"""Awkward programs behave as they do untraced, and leave a trace that holds their calls."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
from running import SHARED, VMTRACE, Run

OURS = Path(__file__).with_name("programs")
EVERYTHING = ["--enable", "timers,native,ic_stats,gc_phases"]

# Calls that follow from reading each program.
OUR_CALLS = {
    "daemonize": {"tick": 3},
    "deep_recursion": {"tick": 2},
    "exec_chain": {"tick": 202},
    "file_size_limit": {"tick": 60_001},
    "finalizers": {"tick": 200},
    "no_descriptors": {"tick": 60_000},
    "patched_modules": {"tick": 3002},
    "signal_storm": {"tick": 300},
    "uncaught_error": {"tick": 1},
}
SHARED_CALLS = {
    "chdir_closed_fds": {"work": 2, "tick": 20_000},
    "child_interpreters": {"show": 8},
    "exit_status": {"leave": 6},
    "fork_with_threads": {"child": 13, "churn": 3},
    "generators_and_tasks": {"handle": 3, "rows": 3, "inner": 2},
    "hard_exit": {"checksum": 1, "mix": 5000},
    "import_machinery": {"<lambda>": 1},
    "main_identity": {"weigh": 1, "Crate.__init__": 1},
    "needs_greenlet_switch": {"worker": 4, "nest": 38},
    "object_lifetime": {"freed_after": 5, "echo": 1, "fail": 1, "drop_local": 1},
    "odd_names": {"%s {0} %(name)s": 2, 'quote"back\\slash': 2},
    "own_profiler": {"branch": 28, "leaf": 56},
    "pool_start_methods": {"cube": 18, "idle": 3, "exercise": 3},
    "recursion_limit": {"descend": 5012},
    "shutdown_order": {"hook": 2, "straggler": 1, "forever": 3},
    "sigterm_default": {"answer": 5000, "note": 1},
}
PROGRAMS = [(OURS / f"{name}.py", calls) for name, calls in OUR_CALLS.items()]
PROGRAMS += [(SHARED / "hazards" / f"{name}.py", calls) for name, calls in SHARED_CALLS.items()]


def calls_in(run, program):
    totals = {}
    for event in run.events(name="function_stats"):
        row = event["args"]
        # One program renames its functions and their files together.
        if row.get("file") in (str(program), row["name"] + ".py"):
            totals[row["name"]] = totals.get(row["name"], 0) + row["calls"]
    return totals


@pytest.mark.parametrize(("program", "calls"), PROGRAMS, ids=[path.stem for path, _ in PROGRAMS])
def test_the_program_behaves_as_it_does_untraced(cli, program, calls):
    if not program.exists():
        pytest.skip("needs the shared hazard programs")
    if "greenlet" in program.name and not importlib.util.find_spec("greenlet"):
        pytest.skip("needs greenlet")
    program = program.resolve()
    plain = cli.execute(sys.executable, program)
    assert plain.stdout
    assert "Traceback" not in plain.stderr
    for options in ([], EVERYTHING):
        run = cli.run(*options, program, status=plain.returncode)
        assert run.stdout == plain.stdout, run.stderr
        assert "Traceback" not in run.stderr
        assert "unrecorded" not in run.stderr
        if options and "recording_stopped_early" in run.document["metadata"]["vmtrace"]["lost"]:
            assert program.stem in ("file_size_limit", "no_descriptors")  # Their spools cannot grow.
            continue
        counted = calls_in(run, program)
        assert {name: counted.get(name) for name in calls} == calls, options


def test_a_recursion_a_million_deep_is_counted_or_said_to_be_lost(cli):
    run = cli.run(OURS / "deep_recursion.py")
    assert run.calls("descend") == 1_050_002 or run.document["metadata"]["vmtrace"]["lost"]


def test_counts_are_exact_on_both_sides_of_a_fork(cli):
    source = """
        import os

        def tick(): pass
        def repeat(times):
            for _ in range(times): tick()

        def family():
            repeat(1000)
            for times, leave in ((20, os._exit), (300, exit)):
                if not (pid := os.fork()):
                    repeat(times)
                    leave(0)
                os.waitpid(pid, 0)
                print(pid, times, flush=True)
            repeat(4)

        os.register_at_fork(before=tick, after_in_parent=tick, after_in_child=tick)
        family()
        print(os.getpid(), 1004 + 3)
    """
    run = cli.record(source)
    expected = {int(pid): int(times) + 1 for pid, times in map(str.split, run.stdout.splitlines())}
    assert run.calls_by_process("tick") == expected
    assert run.calls("family") == 1


@pytest.mark.parametrize("on_pythonpath", [False, True])
def test_standard_modules_can_be_shadowed(cli, on_pythonpath):
    """By files beside the script, or on PYTHONPATH, where they come ahead of the standard library at once."""
    started_with = cli.execute(sys.executable, "-c", "import sys; print(*sys.modules)").stdout.split()
    names = sorted(sys.stdlib_module_names - {*started_with, *sys.builtin_module_names})
    for name in names:
        cli.write("print('shadow', __name__)", f"app/{name}.py")
    source = """
        import json, mmap, struct, threading, typing, re, contextlib, functools, collections, asyncio
        import vmtrace

        def tick(): pass
        with vmtrace.span("job", size=1), vmtrace.timer("step"):
            tick()
    """
    command = ["env", f"PYTHONPATH={cli.folder / 'app'}"] if on_pythonpath else ["env"]
    command += [sys.executable, cli.write(source, "app/main.py")]
    run = cli.run("--", *command)
    assert "shadow json" in run.stdout
    plain = cli.execute(*command)
    assert (run.stdout, run.stderr, run.calls("tick")) == (plain.stdout, plain.stderr, 1)


@pytest.mark.parametrize("kilobytes", [4, 3000])
def test_a_full_disk_stops_the_recording_and_not_the_program(cli, kilobytes):
    private = ["unshare", "--map-root-user", "--mount"]
    mount = f"mount -t tmpfs -o size={kilobytes}k tmpfs small"
    (cli.folder / "small").mkdir()
    if not shutil.which("unshare") or cli.execute(*private, "sh", "-c", mount).returncode:
        pytest.skip("needs to mount a small file system of its own")
    source = """
        import vmtrace
        for number in range(60_000):
            with vmtrace.span("job", text="x" * 100, number=number):
                pass
        print("done")
        exit(6)
    """
    command = [*VMTRACE, "run", "-q", cli.write(source)]
    done = cli.execute(*private, "sh", "-c", f'{mount} && TMPDIR=$PWD/small exec "$@"', "sh", *command)
    assert (done.returncode, done.stdout) == (6, "done\n"), done.stderr
    assert "Traceback" not in done.stderr
    run = Run(6, "", "", cli.folder / "vmtrace.json.gz")
    if kilobytes > 4:
        assert 0 < len(run.events(name="job")) < 60_000
        assert run.document["metadata"]["vmtrace"]["lost"]
    else:
        assert "space" in done.stderr.lower()
