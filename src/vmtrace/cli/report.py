"""`vmtrace report`: where the time went, and findings."""

from enum import StrEnum
from typing import Annotated

from vmtrace.cli.common import Event, Inputs, Json, Limit, print_json, row_limit
from vmtrace.cli.parameters import Option
from vmtrace.errors import VmtraceError


class Sort(StrEnum):
    SELF = "self"
    TOTAL = "total"
    COUNT = "count"
    NAME = "name"


def command(
    inputs: Inputs,
    limit: Limit = None,
    sort: Annotated[Sort, Option(help="What to rank the rows by.")] = Sort.SELF,
    group: Annotated[
        list[str] | None, Option(metavar="A,B", help="Only these groups, such as GC,Import.")
    ] = None,
    match: Annotated[str, Option(metavar="TEXT", help="Only rows whose name or file contains this.")] = "",
    event: Event = None,
    pid: Annotated[int | None, Option(metavar="N", help="Only this process.")] = None,
    as_json: Json = False,
) -> None:
    """Show where the time went, by group, counter and function, and what to fix.

    Several inputs are added up.

    \b
    vmtrace report vmtrace.json.gz
    vmtrace report vmtrace.json.gz --group Import -n 30
    vmtrace report vmtrace.json.gz --event "GET /cart" --match shop/
    vmtrace report node_trace.1.log --json
    """
    from msgspec.structs import replace

    from vmtrace.analysis.totals import selected, total_up
    from vmtrace.readers import open_traces
    from vmtrace.report.terminal import Terminal
    from vmtrace.report.totals import print_totals, why_empty

    traces = open_traces(inputs)
    infos = [trace.info for trace in traces]
    totals = total_up(traces, event=event or None, pid=pid)
    if event and not totals.events:
        raise VmtraceError(f'No top-level event has "{event}" in its name. `vmtrace slow` lists the names.')
    if not totals.counters and pid is not None and all(p.pid != pid for i in infos for p in i.processes):
        raise VmtraceError(f"There is no process {pid}. Without --pid, the report lists the processes.")
    if not totals.counters:
        totals = replace(totals, notes=[*totals.notes, *why_empty(infos)])
    groups = [name.strip() for names in group or () for name in names.split(",")]
    rows = selected(totals, groups=groups, match=match, order=sort.value)
    end = row_limit(limit, as_json=as_json, default=12)
    if as_json:
        print_json(replace(rows, counters=rows.counters[:end], functions=rows.functions[:end]))
        return
    out = Terminal()
    print_totals(out, rows, infos, sort.value, end)
    if match and not (rows.counters or rows.functions or (rows.timeline and rows.timeline.slices)):
        out.heading(f'No counter or function has "{match}" in its name.')
    out.caveats(totals.lost, totals.notes)
