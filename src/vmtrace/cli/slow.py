"""`vmtrace slow`: the slowest top-level events, each explained."""

import gc
from typing import Annotated

from vmtrace.cli.common import Event, Input, Json, print_json, row_limit
from vmtrace.cli.parameters import Option


def command(
    path: Input,
    limit: Annotated[
        int | None,
        Option(
            "--limit",
            "-n",
            min=0,
            metavar="N",
            help="How many events; 0 for all. JSON has all unless you ask.",
        ),
    ] = None,
    event: Event = None,
    request_id: Annotated[str | None, Option(metavar="ID", help="Only the request with this id.")] = None,
    cause: Annotated[
        str | None,
        Option("--cause", metavar="CAUSE", help="Only events with this main cause, such as gc or timer:db."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Explain the slowest requests, tests or jobs, and give percentiles by name.

    \b
    vmtrace slow vmtrace.json.gz
    vmtrace slow vmtrace.json.gz -n 20 --event "GET /cart"
    vmtrace slow /var/tmp/spools --request-id 4f1c9a
    """
    from vmtrace.analysis.slow import Selection, slowest
    from vmtrace.readers import open_trace
    from vmtrace.report.slow import print_slowest
    from vmtrace.report.terminal import Terminal

    gc.disable()  # Millions of events may be held, and none is in a cycle.
    trace = open_trace(path)
    selection = Selection(event, request_id, cause)
    end = row_limit(limit, as_json=as_json, default=10)
    result = slowest(trace, end, selection)
    if not result.event_count:
        if selection != Selection():
            result.notes.append("No event fits these options.")
        elif trace.info.keep_slower_than_us:
            result.notes.append("No event was slow enough to be kept.")
        else:
            result.notes.append("This input has no top-level events.")
    if as_json:
        print_json(result, long_list="events")
        return
    out = Terminal()
    print_slowest(out, result, end and max(end, 10))
    out.caveats(result.lost, result.notes)
