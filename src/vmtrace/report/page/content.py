"""What the page shows: the results of the other commands' analyses, with file names made short."""

import os
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from vmtrace.analysis.diff import Comparison, compare
from vmtrace.analysis.gc import GcReport, analyse_gc
from vmtrace.analysis.inline_caches import IcReport, analyze_caches
from vmtrace.analysis.totals import FunctionRow, Totals, ranked, total_up
from vmtrace.model.paths import Paths
from vmtrace.model.records import Function
from vmtrace.model.trace import Trace, merged_caveats
from vmtrace.report.page.events import Events, events_of, short_site
from vmtrace.report.page.gc_charts import GcCharts, gc_charts_of
from vmtrace.report.terminal import caveats, plain
from vmtrace.report.totals import main_count, main_running_us, main_us, why_empty

MOST_FUNCTIONS = 20_000
_MOST_SITES = 5_000
_LONGEST_PAUSES = 12
_EVENT_TITLES = {"request": "Requests", "test": "Tests"}


class Content(Struct):
    title: str
    caveats: list[str]
    totals: Totals
    """As in the text report, self times and counts leave out start-up and background work."""
    calls: list[tuple[int, int, int, float]]
    """Caller and callee as places in `totals.functions`, then count and total time."""
    events_title: str
    events: Events | None
    gc: GcReport | None
    gc_charts: GcCharts | None
    ic: IcReport | None
    diff: Comparison | None
    diff_caveats: list[str]


def content_of(traces: Sequence[Trace], before: Sequence[Trace] = (), title: str | None = None) -> Content:
    """Repeated runs all go into the comparison with `before`. The other views show the last of `traces`."""
    for each in (*before, *traces):
        each.info.source = plain(each.info.source)  # A file's name need not be UTF-8, but the page is.
    trace = traces[-1]
    name = os.path.basename(trace.info.source.rstrip(os.sep))
    paths = Paths([trace.info])
    diff = compare(before, traces) if before else None
    totals = total_up([trace])
    shown = _as_reported(totals)
    gc = _gc_of(trace, paths)
    ic = _ic_of(trace, paths)
    events = events_of(trace, paths) if totals.counters or totals.events else None

    lost, notes = merged_caveats([trace.info])
    notes += totals.notes + (gc.notes if gc else [])
    if ic and len(ic.sites) == _MOST_SITES:
        notes.append(
            f"These are the first {_MOST_SITES:,} inline-cache sites. `vmtrace ic --all` has the rest."
        )
    if len(traces) > 1:
        notes.append(
            f"Of {len(traces)} runs, {'all but Changes' if before else 'the views'} show only {name}."
        )
    if len(shown.functions) < len(totals.functions):
        notes.append(f"These are the largest {MOST_FUNCTIONS:,} of {len(totals.functions):,} functions.")
    if not totals.counters and (totals.runtime == "v8" or not (totals.timeline or gc or ic)):
        notes += why_empty([trace.info])
    kinds = totals.events.keys() - {"script"}
    return Content(
        title=plain(title or name),
        caveats=caveats(lost, dict.fromkeys(notes)),
        totals=replace(shown, functions=[replace(f, file=paths.short(f.file)) for f in shown.functions]),
        calls=_calls(trace, shown.functions) if shown.functions else [],
        events_title=_EVENT_TITLES.get(kinds.pop(), "Events") if len(kinds) == 1 else "Events",
        events=events,
        gc=gc,
        gc_charts=gc_charts_of(trace) if gc else None,
        ic=ic,
        diff=diff,
        diff_caveats=caveats(diff.lost, diff.notes) if diff else [],
    )


def _as_reported(totals: Totals) -> Totals:
    groups, counters = (
        ranked(replace(row, self_us=main_us(row), count=main_count(row)) for row in rows)
        for rows in (totals.groups, totals.counters)
    )
    functions = ranked(replace(row, self_us=main_us(row)) for row in totals.functions[:MOST_FUNCTIONS])
    running_us = main_running_us(totals)
    return replace(totals, running_us=running_us, groups=groups, counters=counters, functions=functions)


def _calls(trace: Trace, rows: Sequence[FunctionRow]) -> list[tuple[int, int, int, float]]:
    places = {(row.name, row.file, row.line): place for place, row in enumerate(rows)}
    functions = [f for f in trace.scan(Function) if (f.name, f.file, f.line) in places]
    place_of = {(f.pid, f.id): places[f.name, f.file, f.line] for f in functions}
    sums: dict[tuple[int, int], tuple[int, float]] = defaultdict(lambda: (0, 0.0))
    for function in functions:
        for call in function.callers:
            if (function.pid, call.caller) in place_of:
                edge = place_of[function.pid, call.caller], place_of[function.pid, function.id]
                count, total_us = sums[edge]
                sums[edge] = count + call.count, round(total_us + call.total_us, 3)
    return [(*edge, *figures) for edge, figures in sums.items()]


def _gc_of(trace: Trace, paths: Paths) -> GcReport | None:
    report = analyse_gc([trace], longest=_LONGEST_PAUSES)
    if not report.generations:
        return None
    return replace(
        report,
        causes=[replace(row, site=short_site(row.site, paths)) for row in report.causes],
        longest=[replace(row, site=short_site(row.site, paths)) for row in report.longest],
    )


def _ic_of(trace: Trace, paths: Paths) -> IcReport | None:
    if trace.info.runtime == "cpython" and "ic_stats" not in (trace.info.categories or ()):
        return None
    report = analyze_caches(trace, everything=True)
    if not (report.sites or report.optimizations or trace.info.runtime == "cpython"):
        return None
    deoptimizations = sorted(
        report.deoptimizations, key=lambda row: not row.site or paths.is_library(row.site.file)
    )
    return replace(
        report,
        sites=[replace(row, script_name=paths.short(row.script_name)) for row in report.sites[:_MOST_SITES]],
        deoptimizations=[replace(row, site=short_site(row.site, paths)) for row in deoptimizations],
    )
