"""`vmtrace view`: everything on one page, or the timeline in Perfetto."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from vmtrace.cli.common import Input
from vmtrace.cli.destination import output_file, refuse_to_replace_input
from vmtrace.cli.parameters import Argument, Option
from vmtrace.errors import VmtraceError
from vmtrace.report.progress import progress
from vmtrace.report.terminal import Terminal, plain

if TYPE_CHECKING:
    from vmtrace.model.trace import Trace
    from vmtrace.readers.sources import Source

DEFAULT_OUTPUT = "vmtrace.html"
_LARGEST_JSON_FOR_PERFETTO = 256 << 20


def command(
    path: Input,
    after: Annotated[
        str | None,
        Argument(metavar="[AFTER]", help="A later trace or folder of runs, to compare with."),
    ] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE.html", help=f"By default {DEFAULT_OUTPUT}."),
    ] = None,
    open_browser: Annotated[
        bool | None,
        Option(
            "--open/--no-open",
            help="Start a browser. By default, only on a terminal and without -o.",
        ),
    ] = None,
    perfetto: Annotated[
        bool, Option("--perfetto", help="Show the timeline in the Perfetto UI instead.")
    ] = False,
) -> None:
    """Make one HTML file that shows everything and works offline.

    \b
    vmtrace view vmtrace.json.gz
    vmtrace view vmtrace.json.gz -o report.html
    vmtrace view before.json.gz after.json.gz
    vmtrace view vmtrace.json.gz --perfetto
    """
    if open_browser is None:
        open_browser = output is None and sys.stderr.isatty()
    if not perfetto:
        write_page([path] if after is None else [path, after], output or DEFAULT_OUTPUT, open_browser)
    elif after or output:
        raise VmtraceError("--perfetto takes one trace and writes no file. For a file, use `vmtrace export`.")
    else:
        _hand_to_perfetto(path, open_browser)


def write_page(inputs: Sequence[str], output: str = DEFAULT_OUTPUT, open_browser: bool = True) -> None:
    """`inputs` are one trace, or two to compare."""
    from vmtrace.readers import open_traces
    from vmtrace.report.page.content import content_of
    from vmtrace.report.page.html import render

    refuse_to_replace_input(output, inputs)
    title = " → ".join(os.path.basename(os.path.abspath(path)) for path in inputs) if inputs[1:] else None
    with progress(f"Writing {output}"), output_file(output) as file:
        before = open_traces(inputs[:-1])
        file.write(render(content_of(open_traces(inputs[-1:]), before, title)).encode())
    if output != "-":
        Terminal(stderr=True).line(f"Wrote {output}.")
        if open_browser:
            _start_browser(Path(output).absolute().as_uri())


def _hand_to_perfetto(path: str, open_browser: bool) -> None:
    from vmtrace.readers import open_source, read_source
    from vmtrace.report.perfetto_server import TraceServer

    source = open_source(path)
    trace = read_source(source)
    name = os.path.basename(os.path.abspath(source.name))
    with tempfile.TemporaryDirectory(prefix="vmtrace-") as folder:
        file = source.path
        with progress("Preparing the trace"):
            if not _perfetto_opens(source, trace):
                from vmtrace.report.exports.perfetto import write_perfetto
                from vmtrace.report.sql.database import sql_errors

                file, name = os.path.join(folder, "trace"), f"{name}.pftrace"
                with output_file(file) as converted, sql_errors():
                    write_perfetto(trace, converted)
        server = TraceServer(file, name)
        terminal = Terminal(stderr=True)
        terminal.footer(trace.info)
        terminal.line("Waiting for the Perfetto UI to fetch the trace from this machine. Ctrl-C stops. Open:")
        print(plain(server.ui_url), flush=True)
        if open_browser:
            _start_browser(server.ui_url)
        server.serve_once()


def _perfetto_opens(source: "Source", trace: "Trace") -> bool:
    from vmtrace.readers.chrome.trace import ChromeTrace
    from vmtrace.report.exports.trace_json import is_whole_json

    if isinstance(trace, ChromeTrace) and source.head.startswith(b"\n"):  # Its own protobuf format.
        return True
    return sum(map(len, source.blocks())) < _LARGEST_JSON_FOR_PERFETTO and is_whole_json(trace, source.head)


def _start_browser(url: str) -> None:
    """With no display, `webbrowser` would start a text browser, which can show neither page."""
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if has_display:
        # A browser that is named in BROWSER does not return until it is closed.
        subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", url],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    else:
        Terminal(stderr=True).line("There is no display here to start a browser on.")
