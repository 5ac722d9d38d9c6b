"""The text of `vmtrace report`."""

from collections.abc import Iterable, Sequence

from vmtrace.analysis.findings import Finding
from vmtrace.analysis.totals import CounterRow, FunctionRow, Order, Totals
from vmtrace.model.groups import WAIT, mostly_waits
from vmtrace.model.paths import Paths
from vmtrace.model.trace import Info
from vmtrace.model.units import counted, duration, percent
from vmtrace.report.terminal import Terminal
from vmtrace.report.timeline import print_timeline, slices_headline

SIDE_ROWS = 5
NO_V8_CALL_STATS = (
    "This input holds no runtime call stats. Current builds of Node (16 and later) and Debian's Chromium "
    "have them compiled out, so their flag and category give nothing. Node 8 to 14 have them."
)


def main_us(row: CounterRow | FunctionRow) -> float:
    """Self time, less start-up and background work."""
    apart_us = row.startup_self_us + (row.background_self_us if isinstance(row, CounterRow) else 0)
    return max(round(row.self_us - apart_us, 3), 0.0)


def main_count(row: CounterRow) -> int:
    return row.count - row.startup_count - row.background_count


def main_running_us(totals: Totals) -> float:
    return max(round(totals.running_us - totals.startup_us - totals.background_us, 3), 0.0)


def place(row: FunctionRow, paths: Paths) -> str:
    return f"{row.name} ({paths.short(row.file)}:{row.line})" if row.file else row.name


def is_waiting(row: FunctionRow) -> bool:
    return mostly_waits(row.name, row.file)


def headline(totals: Totals) -> str:
    nouns = {"request": "request", "test": "test", "span": "top-level event"}
    parts = [counted(totals.events[kind], noun) for kind, noun in nouns.items() if kind in totals.events]
    processes = len({(row.source, row.pid) for row in totals.processes})
    if processes > 1:
        parts.append(counted(processes, "process", "processes"))
    if totals.groups:
        parts.append(f"{duration(main_running_us(totals))} of running time")
    elif totals.timeline and totals.timeline.groups and not totals.running_us:
        parts.append(slices_headline(totals.timeline))
    apart = [
        f"{duration(us)} {label}"
        for us, label in ((totals.startup_us, "of start-up"), (totals.background_us, "in the background"))
        if us
    ]
    return ", ".join(parts) + (f", plus {' and '.join(apart)}" if apart else "")


def print_totals(
    out: Terminal, totals: Totals, infos: Sequence[Info], order: Order, limit: int | None
) -> None:
    paths = Paths(infos)
    sources = totals.sources[0] if len(totals.sources) == 1 else f"The sum of {len(totals.sources)} inputs"
    out.line(": ".join(filter(None, (sources, headline(totals)))), style="bold")
    counters = [row for row in totals.counters if row.group != WAIT and (main_us(row) or main_count(row))]
    functions = [row for row in totals.functions if main_us(row) or row.count > row.startup_count]
    waiting = [row for row in functions if is_waiting(row)] if order == "self" else []
    if order == "self":
        functions = [row for row in functions if not is_waiting(row)]
        counters.sort(key=main_us, reverse=True)
        functions.sort(key=main_us, reverse=True)
    elif order == "count":
        counters.sort(key=main_count, reverse=True)
    whole_us = main_running_us(totals)
    _print_groups(out, totals, order)
    out.ranking(
        "Counters",
        [">Time", ">Share", ">Count", "Group", "Counter"],
        counters,
        lambda r: [duration(main_us(r)), percent(main_us(r), whole_us), main_count(r), r.group, r.name],
        limit,
    )
    out.ranking(
        "Functions" + (" (total time and calls include start-up)" if totals.startup_us else ""),
        [">Self", ">Total", ">Calls", "Function"],
        functions,
        lambda r: [
            duration(main_us(r)),
            duration(r.total_us),
            r.count if r.calls is None else r.calls,
            place(r, paths),
        ],
        limit,
    )
    if waiting:
        waits = (f"{row.name} {duration(main_us(row))}" for row in sorted(waiting, key=main_us)[:-4:-1])
        out.line(f"Library functions that mostly wait: {', '.join(waits)}", style="dim", indent=2)
    side_limit = limit and min(limit, max(SIDE_ROWS, limit // 3))
    _print_apart(out, totals, paths, side_limit)
    if len(totals.processes) > 1 + bool(totals.background_us and totals.runtime != "cpython"):
        several = len(totals.sources) > 1
        out.ranking(
            "Processes" if totals.runtime == "cpython" else "Isolates and threads",
            [">Time", ">Share", ">Events", ">Pid", "Name"],
            totals.processes,
            lambda r: [
                duration(r.self_us),
                percent(r.self_us, totals.running_us),
                r.events,
                str(r.pid),
                f"{r.name} in {r.source}" if several else r.name,
            ],
            limit,
        )
    if totals.timeline:
        print_timeline(out, totals.timeline, limit, has_counters=bool(totals.running_us))
    print_findings(out, totals.findings)


def print_findings(out: Terminal, findings: Sequence[Finding]) -> None:
    if findings:
        out.heading("Findings")
    for number, finding in enumerate(findings, 1):
        out.line(f"{number}. {finding.message} Cost: {duration(finding.cost_us)}.", style="yellow", indent=2)
        for example in finding.evidence if len(finding.evidence) > 1 else ():
            out.line(example, indent=7)
        out.line(f"Fix: {finding.fix}", indent=5)


def why_empty(infos: Iterable[Info]) -> list[str]:
    """What to tell someone whose input has no counters."""
    reasons = []
    for info in infos:
        if info.runtime == "cpython" and "runtime_stats" not in (info.categories or ["runtime_stats"]):
            reasons.append("There are no counters: this was recorded with --disable runtime_stats.")
        elif info.runtime == "cpython":
            reasons.append("There are no counters: nothing was recorded in this input.")
        elif info.runtime == "v8":
            reasons.append(NO_V8_CALL_STATS)
    return list(dict.fromkeys(reasons))


def _print_groups(out: Terminal, totals: Totals, order: Order) -> None:
    groups = [row for row in totals.groups if row.name != WAIT]
    if order == "self":
        groups.sort(key=main_us, reverse=True)
    whole_us = main_running_us(totals)
    shown = [True] * 4 + [bool(totals.startup_us), bool(totals.background_us)]

    def cells(row: CounterRow) -> list[object]:
        own = [row.name, duration(main_us(row)), percent(main_us(row), whole_us), main_count(row)]
        every = [*own, duration(row.startup_self_us), duration(row.background_self_us)]
        return [cell for cell, wanted in zip(every, shown, strict=True) if wanted]

    titles = ["Group", ">Time", ">Share", ">Count", ">Start-up", ">Background"]
    out.ranking("Groups", [t for t, wanted in zip(titles, shown, strict=True) if wanted], groups, cells, None)
    waits = [f"{row.name} {duration(row.self_us)}" for row in totals.counters if row.group == WAIT]
    if waits:
        out.line(f"Waiting, which is in no share: {', '.join(waits)}", style="dim", indent=2)


def _print_apart(out: Terminal, totals: Totals, paths: Paths, limit: int | None) -> None:
    counters = [row for row in totals.counters if row.group != WAIT]
    tables = {
        "Start-up counters": [(r.startup_self_us, r.startup_count, r.name) for r in counters],
        "Start-up functions": [
            (r.startup_self_us, r.startup_count, place(r, paths))
            for r in totals.functions
            if not is_waiting(r)
        ],
        "Background counters": [(r.background_self_us, r.background_count, r.name) for r in counters],
    }
    for title, rows in tables.items():
        out.ranking(
            title,
            [">Self", ">Count", "Name"],
            sorted((row for row in rows if row[0]), reverse=True),
            lambda row: [duration(row[0]), *row[1:]],
            limit,
        )
