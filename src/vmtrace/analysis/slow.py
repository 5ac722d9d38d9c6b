"""The slowest top-level events, each explained, and how every route's tail differs from its middle."""

import functools
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from vmtrace.analysis.explanations import ending, is_bound, lacking_cpu, opening, queueing
from vmtrace.analysis.statistics import percentile
from vmtrace.analysis.tally import MAX_NAMES, OTHER
from vmtrace.model.groups import WAIT, group_of
from vmtrace.model.paths import Paths
from vmtrace.model.records import TOP_LEVEL_KINDS, Culprit, Dump, Site, Stats, Thread
from vmtrace.model.trace import Trace
from vmtrace.model.units import counted, duration

SECOND_CAUSE_SHARE = 0.2
MIN_EVENTS_FOR_TAIL = 5
_KEPT_FOR_NAMING = 1000  # A culprit is often slow itself, and can then be named by its request id too.

_NO_COUNTERS: Stats = {}
_wall = attrgetter("wall_us")
_time = itemgetter(1)


class SlowEvent(Struct, frozen=True, gc=False):
    name: str
    request_id: str | None
    wall_us: float
    breakdown_us: dict[str, float]
    """Largest first. It adds up to `wall_us`."""
    cause: str
    explanation: str
    bounds: tuple[str, ...]
    """The causes whose time is only an upper bound."""
    culprits: dict[str, Culprit] | None
    kind: str
    pid: int
    tid: int
    id: int | None
    start_us: float
    status: int | str | None
    handler: Site | None
    unfinished: bool
    args: dict[str, Any] | None
    queued_us: float | None = None
    """The wait for the server before it began, which is not in `wall_us`."""
    no_cpu_us: float | None = None
    """The part of the cause `python` in which it was ready, with no CPU to run on."""
    where: str | None = None
    """The process and thread, if V8 or another tool has events on several."""


class Route(Struct, frozen=True):
    """The events that share a name."""

    name: str
    count: int
    total_us: float
    p50_us: float
    p90_us: float
    p95_us: float
    p99_us: float
    max_us: float
    median_breakdown_us: dict[str, float]
    """The mean of the events from the 40th to the 60th percentile."""
    tail_breakdown_us: dict[str, float]
    """The mean of the slowest 5%."""
    tail_count: int
    tail_cause: str | None
    """What grows most from the median to the tail. None for a few events, or a tail that is hardly slower."""


class Slowest(Struct, frozen=True):
    source: str
    event_count: int
    events: list[SlowEvent]
    routes: list[Route]
    lost: dict[str, int]
    notes: list[str]


class Selection(Struct, frozen=True):
    """Which events to look at. `name` is any part of the name, in any case."""

    name: str | None = None
    request_id: str | None = None
    cause: str | None = None

    def admits(self, dump: Dump, breakdown: dict[str, float]) -> bool:
        return (
            (self.name is None or self.name.lower() in dump.name.lower())
            and (self.request_id is None or self.request_id == dump.request_id)
            and (
                self.cause is None
                or self.cause.lower() in _kinds_of(max(breakdown, key=breakdown.__getitem__))
            )
        )


def _kinds_of(cause: str) -> tuple[str, str]:
    return cause.lower(), cause.partition(":")[0]


class _Queued:
    """Requests that were late to begin. They can be quick after that, and so rank low."""

    def __init__(self) -> None:
        self.count = 0
        self._longest = (0.0, "")

    def add(self, dump: Dump, us: float) -> None:
        self.count += 1
        self._longest = max(self._longest, (us, _label(dump)))

    def note(self) -> str:
        us, label = self._longest
        return (
            f"{counted(self.count, 'request')} waited for the server before beginning, which these times "
            f"leave out. The longest wait was {duration(us)}, for {label}."
        )


def _label(dump: Dump) -> str:
    return dump.name + (f" [{dump.request_id}]" if dump.request_id else "")


# Like events share one array, a row each: id, wall time, then the time of each cause.
_Shape = tuple[str, int, bool, tuple[str, ...]]
"""Name, process, whether selected, and causes."""
_Rows = dict[_Shape, "array[float]"]


def slowest(trace: Trace, limit: int | None = None, selection: Selection | None = None) -> Slowest:
    """Explain the `limit` slowest events, or all of them. Routes always cover every selected event."""
    room = float("inf") if limit is None else max(limit, _KEPT_FOR_NAMING)
    selection = None if selection == Selection() else selection
    rows: _Rows = {}
    names: set[str] = set()
    threads: dict[tuple[int, int], str] = {}
    kept: list[Dump] = []
    floor_us = float("-inf")
    queued = _Queued()
    for record in _events(trace, threads, with_helpers=bool(selection and selection.name)):
        breakdown = record.breakdown or breakdown_of(record, trace.info.runtime)
        chosen = selection is None or selection.admits(record, breakdown)
        name = record.name
        if name not in names:
            name = name if len(names) < MAX_NAMES else OTHER
            names.add(name)
        shape = (name, record.pid, chosen, tuple(breakdown))
        if shape not in rows:
            rows[shape] = array("d")
        rows[shape].fromlist([-1 if record.id is None else record.id, record.wall_us, *breakdown.values()])
        if chosen and record.queued:
            queued.add(record, record.queued.us)
        if chosen and record.wall_us > floor_us:
            kept.append(replace(record, counters=_NO_COUNTERS, breakdown=breakdown))
            if len(kept) >= 2 * room:
                kept.sort(key=_wall, reverse=True)
                del kept[int(room) :]
                floor_us = kept[-1].wall_us
    kept.sort(key=_wall, reverse=True)
    handlers = {(dump.pid, dump.id): dump.handler for dump in kept if dump.handler}
    explainer = _Explainer(Paths([trace.info]), threads, _event_names(kept, kept[:limit], rows), handlers)
    routes = _routes(rows)
    notes = list(trace.info.notes)
    if trace.info.keep_slower_than_us:
        threshold = duration(trace.info.keep_slower_than_us)
        notes.append(
            f"Most events faster than {threshold} were left out, so percentiles cover only the rest."
        )
    if queued.count and len(kept) > 1:
        notes.append(queued.note())
    several_threads = len({(dump.pid, dump.tid) for dump in kept}) > 1
    kept = kept[:limit][::-1]
    events = [explainer.explain(kept.pop()) for _ in range(len(kept))]  # Each dump is freed as it goes.
    if trace.info.runtime != "cpython" and several_threads:
        processes = {process.pid: f"{process.name} {process.pid}".strip() for process in trace.info.processes}
        for index, event in enumerate(events):
            thread = threads.get((event.pid, event.tid)) or f"thread {event.tid}"
            where = f"{processes.get(event.pid)}: {thread}" if len(processes) > 1 else thread
            events[index] = replace(event, where=None if where == event.name else where)
    return Slowest(trace.info.source, sum(r.count for r in routes), events, routes, trace.info.lost, notes)


def _events(trace: Trace, threads: dict[tuple[int, int], str], *, with_helpers: bool) -> Iterator[Dump]:
    """Fills in `threads`. A server's master lives longer than any request, and is left out unless named."""
    kinds = TOP_LEVEL_KINDS - {"script"} if trace.info.serving and not with_helpers else TOP_LEVEL_KINDS
    for record in trace.skim(Dump, Thread, without=frozenset({"functions"})):
        if not isinstance(record, Dump):
            assert isinstance(record, Thread)
            threads[record.pid, record.tid] = record.name
        elif record.kind in kinds:
            yield record


def breakdown_of(dump: Dump, runtime: str) -> dict[str, float]:
    """For an event that came without a breakdown, the best that its counters can tell."""
    breakdown: dict[str, float] = defaultdict(float)
    for name, (_, self_us) in dump.counters.items():
        group = group_of(name, runtime)
        breakdown[f"timer:{name}" if group == "User" else (name if group == WAIT else group).lower()] += (
            self_us
        )
    counted_us = sum(breakdown.values())
    if counted_us > dump.wall_us:
        return {cause: us * dump.wall_us / counted_us for cause, us in breakdown.items()}
    if not breakdown or dump.wall_us - counted_us > 0.001:
        breakdown["other"] = round(dump.wall_us - counted_us, 3)
    return dict(breakdown)


def _event_names(kept: list[Dump], shown: list[Dump], rows: _Rows) -> dict[tuple[int, int | None], str]:
    wanted: set[tuple[int, int | None]] = {
        (dump.pid, culprit.event)
        for dump in shown
        for culprit in (*(dump.culprits or {}).values(), dump.queued)
        if culprit and culprit.event is not None and culprit.event != dump.id
    }
    ids = {event for _, event in wanted}
    names: dict[tuple[int, int | None], str] = {}
    for (name, pid, _, causes), values in rows.items():
        if name != OTHER:
            for event in ids.intersection(values[:: len(causes) + 2]) if ids else ():
                names[pid, event] = name
    for dump in kept:
        if (dump.pid, dump.id) in wanted:
            names[dump.pid, dump.id] = _label(dump)
    return names


class _Explainer:
    def __init__(
        self,
        paths: Paths,
        threads: dict[tuple[int, int], str],
        events: dict[tuple[int, int | None], str],
        handlers: dict[tuple[int, int | None], Site],
    ) -> None:
        self._describe = functools.cache(paths.describe)
        self._threads = threads
        self._is_library = functools.cache(paths.is_library)
        self._events = events
        self._handlers = handlers

    def explain(self, dump: Dump) -> SlowEvent:
        assert dump.breakdown
        ranking = sorted(dump.breakdown.items(), key=_time, reverse=True)
        culprits = dump.culprits
        notable_us = SECOND_CAUSE_SHARE * dump.wall_us
        sentences: list[str] = []
        for cause, us in ranking:
            if sentences and us <= notable_us:
                break
            culprit = culprits.get(cause) if culprits else None
            if cause == "python" and dump.no_cpu_us and dump.no_cpu_us > notable_us:
                no_cpu_us = min(dump.no_cpu_us, us)
                sentences += self._sentence(dump, cause, us - no_cpu_us, culprit), lacking_cpu(no_cpu_us)
            else:
                sentences.append(self._sentence(dump, cause, us, culprit))
        main = culprits.get(ranking[0][0]) if culprits else None
        if dump.handler and ranking[0][0] in ("python", "blocking", "await") and not self._is_own(main):
            sentences.append(f"Its handler is {self._describe(dump.handler)}.")
        if dump.queued:
            sentences.append(queueing(dump.queued.us, *self._place(dump, dump.queued)))
        if dump.unfinished and dump.kind == "script":  # A forked worker ends with os._exit.
            sentences.append("Its process was still running, or ended without Python's shutdown.")
        elif dump.unfinished:
            sentences.append("It had not finished when the recording ended.")
        bounds: tuple[str, ...] = ()
        if culprits or "stalled" in dump.breakdown:
            bounds = tuple([cause for cause, _ in ranking if is_bound(cause, (culprits or {}).get(cause))])
        return SlowEvent(
            dump.name,
            dump.request_id,
            dump.wall_us,
            dict(ranking),
            ranking[0][0],
            " ".join(sentences),
            bounds,
            dump.culprits,
            dump.kind,
            dump.pid,
            dump.tid,
            dump.id,
            dump.start_us,
            dump.status,
            dump.handler,
            dump.unfinished,
            dump.args,
            dump.queued.us if dump.queued else None,
            dump.no_cpu_us,
        )

    def _sentence(self, dump: Dump, cause: str, us: float, culprit: Culprit | None) -> str:
        text = opening(cause, us, is_bound(cause, culprit))
        return text + (ending(cause, us, culprit, *self._place(dump, culprit)) if culprit else ".")

    def _is_own(self, culprit: Culprit | None) -> bool:
        """Whether it names a line of the user's. If not, the handler is the nearest that is known."""
        return bool(culprit and culprit.site and not self._is_library(culprit.site.file))

    def _place(self, dump: Dump, culprit: Culprit) -> tuple[str, str]:
        owners = []
        if culprit.event is not None and culprit.event != dump.id:
            owners.append(self._events.get((dump.pid, culprit.event), "another event"))
            if not culprit.site and (handler := self._handlers.get((dump.pid, culprit.event))):
                owners[0] += f", handled by {self._describe(handler)}"
        if culprit.thread is not None and culprit.thread != dump.tid and (owners or culprit.event is None):
            owners.append(f"thread {self._threads.get((dump.pid, culprit.thread)) or culprit.thread}")
        return self._describe(culprit.site) if culprit.site else "", " on ".join(owners)


_Table = tuple[tuple[str, ...], "array[float]"]


def _routes(rows: _Rows) -> list[Route]:
    tables: dict[str, list[_Table]] = defaultdict(list)
    for (name, _, chosen, causes), values in rows.items():
        if chosen:
            tables[name].append((causes, values))
    return sorted((_route(*item) for item in tables.items()), key=lambda route: -route.p99_us)


def _route(name: str, tables: list[_Table]) -> Route:
    walls: list[float] = []
    for causes, values in tables:
        walls += values[1 :: len(causes) + 2]
    walls.sort()
    _, median = _mean_breakdown(tables, percentile(walls, 40), percentile(walls, 60))
    tail_count, tail = _mean_breakdown(tables, percentile(walls, 95), walls[-1])
    stands_out = len(walls) >= MIN_EVENTS_FOR_TAIL and sum(tail.values()) > 1.25 * sum(median.values())
    return Route(
        name,
        len(walls),
        round(sum(walls), 3),
        percentile(walls, 50),
        percentile(walls, 90),
        percentile(walls, 95),
        percentile(walls, 99),
        walls[-1],
        median,
        tail,
        tail_count,
        max(tail, key=lambda cause: tail[cause] - median.get(cause, 0)) if stands_out else None,
    )


def _mean_breakdown(tables: Iterable[_Table], low_us: float, high_us: float) -> tuple[int, dict[str, float]]:
    count = 0
    sums: dict[str, float] = defaultdict(float)
    for causes, values in tables:
        stride = len(causes) + 2
        inside = [low_us <= wall_us <= high_us for wall_us in values[1::stride]]
        if any(inside):
            count += sum(inside)
            for column, cause in enumerate(causes, 2):
                sums[cause] += sum(compress(values[column::stride], inside))
    return count, {cause: round(sums[cause] / count, 3) for cause in sorted(sums, key=lambda c: -sums[c])}
