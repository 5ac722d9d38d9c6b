"""Where the time went: totals by group, counter and function, with start-up and background work apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from vmtrace.analysis.findings import Evidence, Finding
from vmtrace.analysis.tally import UNSUMMED, Bucket, Tally, split_label
from vmtrace.analysis.timeline import SliceRow, Timeline, timeline_of
from vmtrace.errors import VmtraceError
from vmtrace.model.groups import WAIT, group_of
from vmtrace.model.paths import Paths
from vmtrace.model.records import Compile, Dump, Function, Mark, Thread
from vmtrace.model.trace import Trace, merged_caveats

Order = Literal["self", "total", "count", "name"]


class CounterRow(Struct, frozen=True):
    """A counter or a whole group. The `startup_` and `background_` figures are part of the first two."""

    name: str
    group: str
    count: int
    self_us: float
    startup_count: int
    startup_self_us: float
    background_count: int
    background_self_us: float


class FunctionRow(Struct, frozen=True):
    """One function, over all processes. An event's own table has no `calls` and no `total_us`."""

    name: str
    file: str
    line: int
    count: int
    calls: int | None
    self_us: float
    total_us: float | None
    startup_count: int
    startup_self_us: float


class ProcessRow(Struct, frozen=True):
    """The running time of a process or, for V8, of one isolate or of a process's helper threads."""

    source: str
    pid: int
    tid: int | None
    name: str
    events: int
    self_us: float
    background_self_us: float


class Totals(Struct, frozen=True):
    sources: list[str]
    runtime: str
    events: dict[str, int]
    """How many top-level events there are of each kind."""
    running_us: float
    """All counters but those of the group Wait. `startup_us` and `background_us` are parts of it."""
    startup_us: float
    background_us: float
    groups: list[CounterRow]
    counters: list[CounterRow]
    functions: list[FunctionRow]
    processes: list[ProcessRow]
    findings: list[Finding]
    lost: dict[str, int]
    notes: list[str]
    timeline: Timeline | None = None
    """Of a trace that vmtrace's own recorder did not write."""


def total_up(traces: Sequence[Trace], *, event: str | None = None, pid: int | None = None) -> Totals:
    """Add up the traces; or only the top-level events whose name contains `event`; or only one process."""
    if len({trace.info.runtime == "cpython" for trace in traces}) > 1:
        raise VmtraceError("Python's counters and V8's cannot be added up. Report on each kind separately.")
    counters: dict[str, list[Any]] = defaultdict(lambda: [0, 0.0] * 3)
    functions = _FunctionSums()
    evidence = Evidence(Paths(trace.info for trace in traces))
    events: Counter[str] = Counter()
    processes: list[ProcessRow] = []
    for trace in traces:
        tally, threads = _scan(trace, functions, evidence, event, pid)
        evidence.end_trace(tally)
        processes += _process_rows(trace, tally, threads)
        for bucket in tally.buckets:
            _add_counters(counters, bucket)
            if event is not None:
                functions.add_folded(bucket)
            if bucket.top_level:
                events[bucket.kind] += bucket.dumps
    runtime = traces[0].info.runtime
    groups: dict[str, list[Any]] = defaultdict(lambda: [0, 0.0] * 3)
    for name, sums in counters.items():
        _add_to(groups[group_of(name, runtime)], sums)
    group_rows = [_counter_row(name, name, sums) for name, sums in groups.items()]
    running = [row for row in group_rows if row.name != WAIT]
    lost, notes = merged_caveats(trace.info for trace in traces)
    if event is not None and functions.sums:
        notes.append(
            "An event keeps only its largest functions, so these are lower bounds; (other) is the rest."
        )
    timeline = None
    if runtime != "cpython" and event is None:
        timeline = timeline_of(traces, ((name, s[0], s[1], s[5]) for name, s in counters.items()), pid)
    return Totals(
        sources=[trace.info.source for trace in traces],
        runtime=runtime,
        events=dict(events),
        running_us=round(sum(row.self_us for row in running), 3),
        startup_us=round(sum(row.startup_self_us for row in running), 3),
        background_us=round(sum(row.background_self_us for row in running), 3),
        groups=ranked(group_rows),
        counters=ranked(_counter_row(name, group_of(name, runtime), sums) for name, sums in counters.items()),
        functions=ranked(functions.rows(folded=event is not None)),
        processes=sorted(processes, key=lambda row: -row.self_us),
        findings=evidence.findings() if event is None else [],
        lost=lost,
        notes=notes,
        timeline=timeline,
    )


Row = TypeVar("Row", CounterRow, FunctionRow, SliceRow)


def ranked(rows: Iterable[Row], order: Order = "self") -> list[Row]:
    """A counter has no total time, so that order ranks it by self time."""
    if order == "name":
        return sorted(rows, key=lambda row: row.name)
    figure = {"self": "self_us", "total": "total_us", "count": "count"}[order]
    return sorted(rows, key=lambda row: (-(getattr(row, figure, None) or row.self_us or 0), row.name))


def selected(totals: Totals, *, groups: Sequence[str] = (), match: str = "", order: Order = "self") -> Totals:
    """Keep the rows of some groups, or those whose name or file contains `match`. Case does not matter."""
    wanted = {group.lower() for group in groups}
    unknown = wanted - {row.name.lower() for row in totals.groups}
    if unknown and totals.groups and unknown == wanted:
        names = ", ".join(row.name for row in totals.groups)
        raise VmtraceError(f"No time went to a group named {' or '.join(groups)}. The groups are {names}.")
    match = match.lower()

    def fits(group: str, *texts: str) -> bool:
        return (not wanted or group.lower() in wanted) and any(match in text.lower() for text in texts)

    timeline = totals.timeline and replace(
        totals.timeline,
        groups=[row for row in totals.timeline.groups if fits(row.name, match)],
        slices=ranked((row for row in totals.timeline.slices if fits(row.group, row.name)), order),
        async_slices=[row for row in totals.timeline.async_slices if fits(row.group, row.name)],
    )
    return replace(
        totals,
        timeline=timeline,
        groups=ranked((row for row in totals.groups if fits(row.name, match)), order),
        counters=ranked((row for row in totals.counters if fits(row.group, row.name)), order),
        functions=ranked((row for row in totals.functions if fits("Python", row.name, row.file)), order),
    )


class _FunctionSums:
    def __init__(self) -> None:
        self.sums: dict[tuple[str, str, int], list[Any]] = defaultdict(lambda: [0, 0.0, 0, 0.0, 0, 0.0])

    def add(self, f: Function) -> None:
        figures = (f.count, f.self_us, f.calls, f.total_us, f.startup_count, f.startup_self_us)
        _add_to(self.sums[f.name, f.file, f.line], figures)

    def add_folded(self, bucket: Bucket) -> None:
        for label, figures in bucket.functions.items():
            _add_to(self.sums[split_label(label)], figures)

    def rows(self, *, folded: bool) -> Iterable[FunctionRow]:
        for place, (count, self_us, calls, total_us, startup_count, startup_us) in self.sums.items():
            yield FunctionRow(
                *place,
                count,
                None if folded else calls,
                round(self_us, 3),
                None if folded else round(total_us, 3),
                startup_count,
                round(startup_us, 3),
            )


def _scan(
    trace: Trace, functions: _FunctionSums, evidence: Evidence, event: str | None, pid: int | None
) -> tuple[Tally, dict[tuple[int, int], str]]:
    tally = Tally(trace.info.runtime)
    threads: dict[tuple[int, int], str] = {}
    records = trace.skim(
        Dump, Function, Compile, Mark, Thread, without=UNSUMMED if event else UNSUMMED | {"functions"}
    )
    if pid is not None:
        records = (record for record in records if record.pid == pid)
    if event is not None:
        text = event.lower()
        records = (r for r in records if isinstance(r, Dump) and r.top_level and text in r.name.lower())
    for record in records:
        if isinstance(record, Dump):
            tally.add(record)
        elif isinstance(record, Compile):
            evidence.add_compile(record)
        elif isinstance(record, Function):
            functions.add(record)
        elif isinstance(record, Mark):
            evidence.add_mark(record)
        elif isinstance(record, Thread) and trace.info.runtime != "cpython":
            threads[record.pid, record.tid] = record.name
    if trace.info.serving and pid is None and event is None:
        tally.set_helpers_aside()
    return tally, threads


def _add_to(sums: list[Any], figures: Iterable[float], start: int = 0) -> None:
    for index, figure in enumerate(figures, start):
        sums[index] += figure


def _add_counters(counters: dict[str, list[Any]], bucket: Bucket) -> None:
    part = {"startup": 2, "background": 4}.get(bucket.kind)
    for name, figures in bucket.counters.items():
        _add_to(counters[name], figures)
        if part:
            _add_to(counters[name], figures, part)


def _counter_row(name: str, group: str, sums: list[Any]) -> CounterRow:
    return CounterRow(name, group, *(round(figure, 3) for figure in sums))


def _process_rows(trace: Trace, tally: Tally, threads: dict[tuple[int, int], str]) -> list[ProcessRow]:
    sums: dict[tuple[int, int | None], list[Any]] = defaultdict(lambda: [0, 0.0, 0.0])
    for bucket in tally.buckets:
        background = bucket.kind == "background"
        us = sum(row[1] for name, row in bucket.counters.items() if group_of(name, tally.runtime) != WAIT)
        tid = None if background or tally.runtime == "cpython" else bucket.tid
        if bucket.counters:
            _add_to(sums[bucket.pid, tid], (bucket.dumps * bucket.top_level, us, us * background))
    names = {process.pid: process.name for process in trace.info.processes}
    rows = []
    for (pid, tid), (events, us, background_us) in sums.items():
        name = names.get(pid, "")
        if tally.runtime != "cpython":
            thread = "background threads" if tid is None else threads.get((pid, tid)) or f"isolate {tid}"
            name = f"{name}: {thread}" if name else thread
        rows.append(
            ProcessRow(trace.info.source, pid, tid, name, events, round(us, 3), round(background_us, 3))
        )
    return rows
