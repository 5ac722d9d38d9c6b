"""Top-level events for the page, as columns, which compress far better than rows."""

import random
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from vmtrace.analysis.slow import Route, SlowEvent, breakdown_of, slowest
from vmtrace.model.paths import Paths
from vmtrace.model.records import TOP_LEVEL_KINDS, Dump, Site
from vmtrace.model.trace import Trace

EXPLAINED = 2_000
"""The slowest events come with their explanation, and are never sampled away."""
MOST_OTHERS = 100_000


class _Point(Struct, gc=False):
    start_us: float
    wall_us: float
    name: str
    causes: tuple[str, ...]
    times_us: tuple[float, ...]
    request_id: str | None
    status: int | str | None
    explained: SlowEvent | None = None


class Detail(Struct):
    explanation: str
    bounds: tuple[str, ...]
    handler: Site | None
    args: dict[str, Any] | None
    pid: int


class Columns(Struct):
    """In order of time. `name` and `causes` are places in the lists of those names in Events."""

    start_step_us: list[int] = []
    wall_us: list[float] = []
    name: list[int] = []
    causes: list[int] = []
    breakdown_us: list[list[float]] = []
    request_id: list[str | None] = []
    status: list[int | str | None] = []


class Events(Struct):
    count: int
    names: list[str]
    causes: list[tuple[str, ...]]
    """Each is the causes of some event, largest first."""
    columns: Columns
    details: dict[int, Detail]
    routes: list[Route]
    notes: list[str]


def events_of(trace: Trace, paths: Paths) -> Events | None:
    slow = slowest(trace, EXPLAINED)
    if not slow.events:
        return None
    points = [_point(event, event.breakdown_us, event) for event in slow.events]
    notes = []
    if slow.event_count > len(points):
        points += _sample_of_others(trace, slow.events)
        notes.append(f"The slowest {EXPLAINED:,} come with an explanation.")
    if slow.event_count > len(points):
        share = MOST_OTHERS / (slow.event_count - EXPLAINED)
        notes.append(f"The others are a random {share:.1%} sample, but the table by name counts all.")

    names: dict[str, int] = {}
    causes: dict[tuple[str, ...], int] = {}
    columns, details, previous_us = Columns(), {}, 0
    for index, point in enumerate(sorted(points, key=lambda point: point.start_us)):
        columns.start_step_us.append(round(point.start_us) - previous_us)
        previous_us = round(point.start_us)
        columns.wall_us.append(point.wall_us if point.explained else as_shown(point.wall_us))
        columns.name.append(names.setdefault(point.name, len(names)))
        columns.causes.append(causes.setdefault(point.causes, len(causes)))
        columns.breakdown_us.append([us if point.explained else as_shown(us) for us in point.times_us])
        columns.request_id.append(point.request_id)
        columns.status.append(point.status)
        if event := point.explained:
            handler = short_site(event.handler, paths)
            details[index] = Detail(event.explanation, event.bounds, handler, event.args, event.pid)
    return Events(slow.event_count, list(names), list(causes), columns, details, slow.routes, notes)


def without_fast_request_ids(events: Events) -> Events:
    """Request ids are random, so they do not compress, and can outweigh all the rest."""
    ids = [id_ if index in events.details else None for index, id_ in enumerate(events.columns.request_id)]
    if ids == events.columns.request_id:
        return events
    note = "To keep this file small, only those have their request id; `vmtrace slow` finds any other."
    notes = [events.notes[0], note, *events.notes[1:]]
    return replace(events, columns=replace(events.columns, request_id=ids), notes=notes)


def as_shown(us: float) -> float:
    """The page shows three significant digits, so it carries no more."""
    rounded = float(f"{us:.3g}")
    return int(rounded) if rounded.is_integer() else rounded


def short_site(site: Site | None, paths: Paths) -> Site | None:
    return site and replace(site, file=paths.short(site.file))


def _point(
    event: Dump | SlowEvent, breakdown: dict[str, float], explained: SlowEvent | None = None
) -> _Point:
    causes = tuple(sorted(breakdown, key=breakdown.__getitem__, reverse=True))
    times_us = tuple(map(breakdown.__getitem__, causes))
    return _Point(
        event.start_us, event.wall_us, event.name, causes, times_us, event.request_id, event.status, explained
    )


def _sample_of_others(trace: Trace, explained: Iterable[SlowEvent]) -> list[_Point]:
    taken = {(event.pid, event.tid, event.id, event.start_us, event.wall_us) for event in explained}
    dumps = trace.skim(Dump, without=frozenset({"functions", "culprits"}))
    others = (
        dump
        for dump in dumps
        if dump.kind in TOP_LEVEL_KINDS
        and (dump.pid, dump.tid, dump.id, dump.start_us, dump.wall_us) not in taken
    )
    sample: list[_Point] = []
    chance = random.Random(0)
    for seen, dump in enumerate(others):
        slot = seen if seen < MOST_OTHERS else chance.randint(0, seen)
        if slot < MOST_OTHERS:
            sample[slot : slot + 1] = [_point(dump, dump.breakdown or breakdown_of(dump, trace.info.runtime))]
    return sample
