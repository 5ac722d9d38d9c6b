"""`vmtrace diff`: what changed between two runs, or two sets of runs."""

import re
import sys
from typing import Annotated

from vmtrace.cli.common import Json, Limit, print_json, row_limit
from vmtrace.cli.parameters import Argument, Option
from vmtrace.errors import VmtraceError

_SIDE = "A trace, or a folder of repeated runs."


def command(
    before: Annotated[str, Argument(metavar="BEFORE", help=_SIDE)],
    after: Annotated[str, Argument(metavar="AFTER", help=_SIDE)],
    fail_over: Annotated[
        str | None,
        Option(
            metavar="PERCENT",
            help="Exit 1 if a row grows by more than this, by 1% of the total, and beyond the noise.",
        ),
    ] = None,
    limit: Limit = None,
    as_markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    as_json: Json = False,
) -> None:
    """Compare runs by group, counter, function and route.

    \b
    vmtrace run --repeat 5 -o before app.py
    vmtrace run --repeat 5 -o after app.py
    vmtrace diff before after --fail-over 10%
    vmtrace diff old.json.gz new.json.gz --markdown
    """
    from msgspec.structs import replace

    from vmtrace.analysis.diff import compare
    from vmtrace.readers import open_traces
    from vmtrace.report.diff import markdown, print_comparison
    from vmtrace.report.terminal import Terminal

    if as_json and as_markdown:
        raise VmtraceError("Choose one of --json and --markdown.")
    percent = None if fail_over is None else _percentage(fail_over)
    comparison = compare(open_traces([before]), open_traces([after]), percent)
    end = row_limit(limit, as_json=as_json, default=8)
    if as_json:
        print_json(replace(comparison, changes=comparison.changes[:end]))
    elif as_markdown:
        sys.stdout.buffer.write(markdown(comparison, end).encode())
    else:
        print_comparison(Terminal(), comparison, end)
    if comparison.failed:
        sys.exit(1)


def _percentage(text: str) -> float:
    """A bare 0.1 could mean a tenth or a thousandth, so below 1 the sign is required."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", text)
    if not match or (not match[2] and 0 < float(match[1]) < 1):
        raise VmtraceError(f'--fail-over takes a percentage such as 10%, not "{text}".')
    return float(match[1])
