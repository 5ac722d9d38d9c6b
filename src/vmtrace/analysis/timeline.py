"""What the slices of another tool's trace add up to, and for V8 its compiler's phases and deoptimizations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from vmtrace.model.groups import COMPILER_PHASES, phase_of
from vmtrace.model.records import Collection, IcRecord, Optimization, Samples, Site, SliceTotal, Thread
from vmtrace.model.trace import Trace


class SliceRow(Struct, frozen=True):
    """Like slices, or a whole group. `background_self_us` is part of `self_us`."""

    name: str
    group: str
    count: int
    self_us: float | None
    """None for async slices, which overlap."""
    total_us: float | None
    """None for a group, whose slices nest in each other."""
    background_self_us: float


class ThreadRow(Struct, frozen=True):
    """The time in one thread's slices, or in those of all the background threads of a process."""

    source: str
    pid: int
    tid: int | None
    name: str
    self_us: float


class DeoptimizationRow(Struct, frozen=True):
    kind: str
    reason: str | None
    function: str | None
    file: str | None
    line: int | None
    count: int


class SampleRow(Struct, frozen=True):
    """Samples of V8's profiler: those with the function on top, and those with it anywhere on the stack."""

    site: Site
    own: int
    total: int


class Timeline(Struct, frozen=True):
    """Where there are call stats, slices repeat their time. The two are never added."""

    phases: list[SliceRow]
    """Parsing, compiling, optimizing and deoptimizing: from the call stats, or else from the slices."""
    groups: list[SliceRow]
    slices: list[SliceRow]
    async_slices: list[SliceRow]
    threads: list[ThreadRow]
    deoptimizations: list[DeoptimizationRow]
    samples: list[SampleRow]
    collections: int
    pause_us: float
    has_ic_records: bool


class _Sum:
    def __init__(self) -> None:
        self.count = 0
        self.self_us = self.total_us = self.background_us = 0.0

    def add(self, count: int, self_us: float, total_us: float, background_us: float) -> None:
        self.count += count
        self.self_us += self_us
        self.total_us += total_us
        self.background_us += background_us


def timeline_of(
    traces: Sequence[Trace], counters: Iterable[tuple[str, int, float, float]], pid: int | None = None
) -> Timeline:
    """`counters` are the traces' call stats, as name, count, self time and its part in the background."""
    slices: dict[tuple[str, str], _Sum] = defaultdict(_Sum)
    overlapping: dict[tuple[str, str], _Sum] = defaultdict(_Sum)
    groups: dict[tuple[str, str], _Sum] = defaultdict(_Sum)
    deoptimizations: Counter[tuple[str, str | None, Site | None]] = Counter()
    threads: list[ThreadRow] = []
    pauses = _Sum()
    for trace in traces:
        names: dict[tuple[int, int | None], str] = {}
        busy_us: dict[tuple[int, int | None], float] = defaultdict(float)
        for record in trace.scan(SliceTotal, Optimization, Collection, Thread):
            if pid is not None and record.pid != pid:
                continue
            if isinstance(record, Thread):
                names[record.pid, record.tid] = record.name
            elif isinstance(record, Collection):
                pauses.add(1, record.pause_us, 0, 0)
            elif isinstance(record, Optimization) and record.kind == "deoptimize":
                deoptimizations[record.name, record.reason, record.site] += record.count
            elif isinstance(record, SliceTotal) and record.self_us is None:
                overlapping[record.name, record.group].add(record.count, 0, record.total_us, 0)
            elif isinstance(record, SliceTotal) and record.self_us is not None:
                figures = (record.count, record.self_us, record.total_us, record.self_us * record.background)
                slices[record.name, record.group].add(*figures)
                groups[record.group, record.group].add(*figures)
                busy_us[record.pid, None if record.background else record.tid] += record.self_us
        threads += _thread_rows(trace, busy_us, names)
    phases: dict[tuple[str, str], _Sum] = defaultdict(_Sum)
    for name, count, self_us, background_us in counters:
        phases[(phase_of(name),) * 2].add(count, self_us, 0, background_us)
    by_phase = {row.name: row for row in _rows(phases or groups, totals=False)}
    return Timeline(
        phases=[
            by_phase[phase]
            for phase in COMPILER_PHASES
            if phase in by_phase and traces[0].info.runtime == "v8"
        ],
        groups=_rows(groups, totals=False),
        slices=_rows(slices),
        async_slices=_rows(overlapping, nested=False),
        threads=sorted(threads, key=lambda row: -row.self_us),
        deoptimizations=[
            DeoptimizationRow(kind, reason, site.function, site.file, site.line, count)
            if site
            else DeoptimizationRow(kind, reason, None, None, None, count)
            for (kind, reason, site), count in deoptimizations.most_common()
        ],
        samples=_sample_rows(traces, pid),
        collections=pauses.count,
        pause_us=round(pauses.self_us, 3),
        has_ic_records=any(next(trace.scan(IcRecord), None) for trace in traces),
    )


def _rows(sums: dict[tuple[str, str], _Sum], *, nested: bool = True, totals: bool = True) -> list[SliceRow]:
    return [
        SliceRow(
            name,
            group,
            each.count,
            round(each.self_us, 3) if nested else None,
            round(each.total_us, 3) if totals else None,
            round(each.background_us, 3),
        )
        for (name, group), each in sorted(
            sums.items(), key=lambda item: (-item[1].self_us, -item[1].total_us)
        )
    ]


def _sample_rows(traces: Sequence[Trace], pid: int | None) -> list[SampleRow]:
    own: Counter[Site] = Counter()
    total: Counter[Site] = Counter()
    for trace in traces:
        for samples in trace.scan(Samples):
            if pid in (None, samples.pid):
                own[samples.site] += samples.own
                total[samples.site] += samples.total
    return [SampleRow(site, count, total[site]) for site, count in own.most_common()]


def _thread_rows(
    trace: Trace, busy_us: dict[tuple[int, int | None], float], names: dict[tuple[int, int | None], str]
) -> Iterable[ThreadRow]:
    processes = {process.pid: process.name for process in trace.info.processes}
    for (pid, tid), us in busy_us.items():
        thread = "background threads" if tid is None else names.get((pid, tid)) or f"thread {tid}"
        name = ": ".join(filter(None, (processes.get(pid), thread)))
        yield ThreadRow(trace.info.source, pid, tid, name, round(us, 3))
