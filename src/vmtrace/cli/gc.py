"""`vmtrace gc`: what the collector cost, whom it held up, and what to do about it."""

import sys
from typing import Annotated

from vmtrace.cli.common import Inputs, Json, print_json
from vmtrace.cli.parameters import Option
from vmtrace.errors import VmtraceError


def command(
    inputs: Inputs,
    key: Annotated[
        list[str] | None,
        Option("--key", "-k", metavar="A,B", help="Add statistics on these figures, such as promoted."),
    ] = None,
    limit: Annotated[
        int, Option("--limit", "-n", min=0, metavar="N", help="How many of the longest pauses; 0 for all.")
    ] = 10,
    as_csv: Annotated[bool, Option("--csv", help="Print one row for each pause instead.")] = False,
    as_json: Json = False,
) -> None:
    """Show garbage-collection pauses, phases, survival and advice.

    Reads traces, and the logs of --trace-gc and --trace-gc-nvp, from vmtrace or from Node.

    \b
    vmtrace gc vmtrace.json.gz
    vmtrace gc vmtrace.json.gz --key examined,promoted
    node --trace-gc app.js | vmtrace gc -
    vmtrace gc gc.log --csv > collections.csv
    """
    from vmtrace.analysis.gc import analyse_gc
    from vmtrace.readers import open_traces

    if as_csv and as_json:
        raise VmtraceError("Choose one of --csv and --json.")
    keys = list(
        dict.fromkeys(name.strip() for names in key or () for name in names.split(",") if name.strip())
    )
    traces = open_traces(inputs)
    infos = [trace.info for trace in traces]
    if as_csv:
        from vmtrace.report.gc_csv import write_collections
        from vmtrace.report.terminal import Terminal

        write_collections(traces, keys, sys.stdout)
        Terminal(stderr=True).footer(*infos)
        return
    report = analyse_gc(traces, keys=keys, longest=limit or None)
    if as_json:
        print_json(report)
    else:
        from vmtrace.report.gc_text import print_gc

        print_gc(report, infos, limit or None)
