"""`vmtrace run`: record a program, save its trace and say where the time went."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Annotated

from vmtrace.cli.parameters import Option
from vmtrace.cli.program import Program, ProgramCommand
from vmtrace.errors import VmtraceError

COMMAND_CLASS = ProgramCommand
DEFAULT_OUTPUT = "vmtrace.json.gz"

Names = list[str] | None


def command(
    program: Program = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help=f"Where the trace goes. By default {DEFAULT_OUTPUT}."),
    ] = None,
    enable: Annotated[
        Names,
        Option(metavar="A,B", help="Categories to add: native, timers, ic_stats, gc_phases or your own."),
    ] = None,
    disable: Annotated[
        Names,
        Option(metavar="A,B", help="Categories to drop: functions, gc, compile, runtime_stats or your own."),
    ] = None,
    keep_slower_than: Annotated[
        str | None, Option(metavar="TIME", help="Keep only top-level events slower than this, such as 100ms.")
    ] = None,
    max_size: Annotated[
        str | None, Option(metavar="SIZE", help="The most that one process records, such as 500MB.")
    ] = None,
    repeat: Annotated[
        int | None, Option(metavar="N", min=1, help="Run N times into the folder -o, for `vmtrace diff`.")
    ] = None,
    runtime_call_stats: Annotated[
        bool, Option("--runtime-call-stats", help="Print the counter table as V8 does.")
    ] = False,
    open_page: Annotated[bool, Option("--open", help="Show the trace in a browser afterwards.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print no summary.")] = False,
    trace_gc: Annotated[bool, Option("--trace-gc", help="Print a line for each garbage collection.")] = False,
    trace_gc_nvp: Annotated[
        bool, Option("--trace-gc-nvp", help="Print those lines as name=value pairs.")
    ] = False,
    trace_gc_ignore_scavenger: Annotated[
        bool, Option("--trace-gc-ignore-scavenger", help="Print major collections only.")
    ] = False,
    min_duration: Annotated[
        str | None, Option(metavar="TIME", help="With timers, write no shorter slice.")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="N", help="With timers, write no deeper slice.")] = None,
    include: Annotated[
        Names, Option(metavar="PATTERN", help="With timers, write only slices that match.")
    ] = None,
    exclude: Annotated[
        Names, Option(metavar="PATTERN", help="With timers, write no slice that matches.")
    ] = None,
) -> None:
    """Record a program and show where its time went.

    Threads and child processes go into the same trace.
    vmtrace writes only to stderr, and exits as the program did.

    \b
    vmtrace run app.py --port 8000
    vmtrace run -o tests.json.gz -m pytest -x
    vmtrace run --disable functions --keep-slower-than 100ms -- gunicorn app:app
    vmtrace run --repeat 5 -o before app.py
    """
    from vmtrace.launch.command_line import program_command
    from vmtrace.launch.destination import repeated_outputs, single_output
    from vmtrace.launch.process import exit_like
    from vmtrace.launch.recording import record_command

    words = program_command(program or [])
    for name, meant in _misspelt_categories(enable or []):
        raise VmtraceError(f"There is no category {name}. Did you mean {meant}?")
    for name, meant in _misspelt_categories(disable or []):
        _say(f"Taking {name} for a category of your own. Did you mean {meant}?")
    environment = os.environ | _variables(
        enable=enable,
        disable=disable,
        keep_slower_than=keep_slower_than,
        max_size=max_size,
        trace_gc=trace_gc,
        trace_gc_nvp=trace_gc_nvp,
        trace_gc_ignore_scavenger=trace_gc_ignore_scavenger,
        min_duration=min_duration,
        max_depth=max_depth,
        include=include,
        exclude=exclude,
    )
    if repeat is None:
        outputs = [single_output(DEFAULT_OUTPUT if output is None else output, words)]
    elif output:
        outputs = repeated_outputs(output, repeat)
    else:
        raise VmtraceError("--repeat needs a folder for the traces: add -o FOLDER.")

    for number, path in enumerate(outputs, 1):
        recording = record_command(words, path, environment, keep_earlier_on_failure=True)
        failed = recording.exit.status != 0 or recording.exit.signalled or not recording.saved
        with _after_the_program():
            for message in recording.messages:
                _say(message)
            if failed and number < len(outputs):
                _say(f"Stopped after run {number} of {len(outputs)}.")
        if failed:
            break
    if recording.saved and os.path.isfile(path):
        with _after_the_program():
            _show(path, summary=not quiet, table=runtime_call_stats, page=open_page)
    exit_like(recording.exit.status)


def _variables(**options: list[str] | str | int | None) -> dict[str, str]:
    """The recorder takes its settings from the environment, so that child processes inherit them."""
    variables = {}
    for name, value in options.items():
        if value is not None and value is not False:
            text = ",".join(value) if isinstance(value, list) else "1" if value is True else str(value)
            variables[f"VMTRACE_{name.upper()}"] = text
    return variables


def _misspelt_categories(lists: list[str]) -> Iterator[tuple[str, str]]:
    """Any name could be the program's own category, but one that is nearly ours is probably a slip."""
    from vmtrace.recorder.settings import CATEGORIES

    for name in ",".join(lists).replace(",", " ").split():
        if name not in CATEGORIES:
            from difflib import get_close_matches

            for meant in get_close_matches(name.lower(), CATEGORIES, n=1, cutoff=0.8):
                yield name, meant


def _say(message: str) -> None:
    from vmtrace.report.terminal import plain

    print(f"vmtrace: {plain(message)}", file=sys.stderr)


@contextlib.contextmanager
def _after_the_program() -> Iterator[None]:
    """Nothing that goes wrong in reporting may touch the program's output or its exit status."""
    with (
        contextlib.suppress(OSError, KeyboardInterrupt),
        open(2, "w", errors="backslashreplace", closefd=False) as stderr,
        contextlib.redirect_stderr(stderr),
        contextlib.redirect_stdout(stderr),
    ):
        try:
            yield
        except VmtraceError as error:
            _say(str(error))


def _show(path: str, *, summary: bool, table: bool, page: bool) -> None:
    if summary or table:
        from vmtrace.readers import open_trace
        from vmtrace.report.summary import print_summary

        print_summary(open_trace(path), path, call_stats=table, summary=summary)
    if page:
        from vmtrace.cli.view import write_page

        write_page([path])
