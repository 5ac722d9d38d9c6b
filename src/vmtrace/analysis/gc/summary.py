"""The GC report: totals, generations, causes, the longest pauses, heaps and utilization."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from vmtrace.analysis.gc.advice import advise
from vmtrace.analysis.gc.pauses import KEY, PHASE, Pauses, Rows, Stream, known_sum, unknown_key
from vmtrace.analysis.gc.results import (
    Cause,
    GcReport,
    Generation,
    Heap,
    Incremental,
    KeyStatistics,
    LongPause,
    Period,
    Victim,
    Window,
)
from vmtrace.analysis.gc.statistics import distribution, histogram, minimum_utilization
from vmtrace.model.records import MARKING_STEP
from vmtrace.model.trace import Info, Trace

_VICTIMS_NAMED = 10
# For each scope: the keys of its total, its steps and its longest step, and the microseconds in their unit.
_INCREMENTAL_KEYS = [
    ("marking", "incremental", "incremental_steps_count", "incremental_longest_step", 1000),
    ("marking", "steps_took", "steps_count", "longest_step", 1000),
    *(
        (
            scope,
            f"incremental.{scope}{unit}",
            f"incremental.{scope}_steps",
            f"incremental.{scope}_longest{unit}",
            us,
        )
        for scope in ("mark", "increment", "finalize")
        for unit, us in (("_us", 1), ("", 1000))
    ),
]


def analyse_gc(traces: Sequence[Trace], *, keys: Sequence[str] = (), longest: int | None = 10) -> GcReport:
    """`keys` are figures to give statistics on, and `longest` is how many pauses to list."""
    pauses = Pauses(traces, keys)
    infos = [trace.info for trace in traces]
    runtimes = {stream.info.runtime for stream in pauses.streams}
    unit: Literal["objects", "bytes"] | None = None
    if len(runtimes) == 1:
        unit = "objects" if runtimes == {"cpython"} else "bytes"
    pause, running = pauses["pause"], pauses.running
    phases_us = {phase: round(known_sum(pauses[PHASE + phase]) or 0.0, 3) for phase in pauses.phases()}
    freed = np.where(
        np.isnan(pauses["collected"]), pauses["heap_before"] - pauses["heap_after"], pauses["collected"]
    )
    fruitless = running & ~pauses.marking & (freed <= 0)
    knows_freed = not np.isnan(freed).all()
    heaps = [_heap(pauses, stream) for stream in pauses.streams]
    major, marking = int(pauses.major.sum()), int(pauses.marking.sum())
    return GcReport(
        collections=len(pauses) - marking,
        minor=len(pauses) - marking - major,
        major=major,
        marking_steps=marking,
        pause_us=round(float(pause.sum()), 3),
        max_pause_us=float(pause.max(initial=0)),
        collected=_whole(known_sum(pauses["collected"])),
        promoted=known_sum(pauses["promoted"]) if unit else None,
        unit=unit,
        phases_us=dict(sorted(phases_us.items(), key=lambda item: -item[1])),
        phases_approximate=bool(phases_us) and "cpython" in runtimes,
        generations=list(_generations(pauses)),
        running_us=round(sum(heap.wall_us for heap in heaps), 3),
        running_pause_us=round(float(pause[running].sum()), 3),
        fruitless=int(fruitless.sum()) if knows_freed else None,
        fruitless_us=round(float(pause[fruitless].sum()), 3) if knows_freed else None,
        histogram=histogram(pause[running]),
        causes=_causes(pauses),
        longest=_longest(pauses, longest),
        utilization=_utilization(pauses),
        heaps=sorted(heaps, key=lambda heap: -heap.pause_us),
        incremental=_incremental(pauses.cycle_ends),
        keys=[_key_statistics(pauses, key) for key in keys],
        advice=advise(pauses),
        lost=dict(sum((Counter(info.lost) for info in infos), Counter[str]())),
        notes=list(dict.fromkeys(note for info in infos for note in (*info.notes, *_notes(info, pauses)))),
    )


def _whole(number: float | None) -> int | None:
    return None if number is None else int(number)


def _name(pauses: Pauses, row: int) -> str:
    label, generation = pauses.labels[int(pauses.label[row])], pauses["generation"][row]
    if label.name == MARKING_STEP:
        return "marking step"
    if np.isnan(generation):
        return label.name
    if label.major and generation < 2:
        return "end of cycle" if pauses.incremental else "whole heap"
    return f"generation {generation:.0f}"


def _generations(pauses: Pauses) -> Iterator[Generation]:
    names: dict[tuple[bool, str], int] = {}
    name = np.array([names.setdefault((it.major, it.name), len(names)) for it in pauses.labels], np.intp)
    generation = np.nan_to_num(pauses["generation"], nan=3).clip(0, 3).astype(np.intp)
    group = (name[pauses.label] * 4 + generation) * 3 + pauses.period
    order = np.argsort(group, kind="stable")
    found = []
    for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1) if len(order) else ():
        first = int(rows[0])
        period: Period = get_args(Period)[pauses.period[first]]
        times, collected = distribution(pauses["pause"][rows]), _whole(known_sum(pauses["collected"][rows]))
        major = bool(pauses.major[first])
        found.append(
            Generation(period, _name(pauses, first), major, times, collected, _survival(pauses, rows))
        )
    yield from sorted(found, key=lambda row: (row.period != "running", row.period, -row.pause_us.total))


def _survival(pauses: Pauses, rows: Rows) -> float | None:
    examined = pauses["examined"][rows]
    if total := known_sum(examined):
        return (known_sum(examined - pauses["collected"][rows]) or 0.0) / total
    percents = pauses["promotion_ratio"][rows] + pauses["kept_young"][rows]
    return None if np.isnan(percents).all() else float(np.nanmean(percents)) / 100


def _causes(pauses: Pauses) -> list[Cause]:
    labels = pauses.label[pauses.running]
    counts = np.bincount(labels, minlength=len(pauses.labels)).tolist()
    times = np.bincount(labels, pauses["pause"][pauses.running], len(pauses.labels)).tolist()
    causes: dict[object, Cause] = {}
    for label, number, us in zip(pauses.labels, counts, times, strict=True):
        if number and (label.reason or label.site):
            key = label.reason, label.site
            so_far = causes.get(key) or Cause(*key, 0, 0.0)
            causes[key] = Cause(*key, so_far.count + number, round(so_far.pause_us + us, 3))
    return sorted(causes.values(), key=lambda cause: -cause.pause_us)


def _longest(pauses: Pauses, limit: int | None) -> list[LongPause]:
    rows = np.flatnonzero(pauses.running)
    spans: dict[int, np.typing.NDArray[np.float64]] = {}
    longest = []
    for row in rows[np.argsort(-pauses["pause"][rows], kind="stable")[:limit]].tolist():
        label, stream = pauses.labels[pauses.label[row]], pauses.streams[pauses.stream[row]]
        start_us, pause_us = float(pauses["start"][row]), float(pauses["pause"][row])
        if id(stream.held) not in spans:
            spans[id(stream.held)] = np.array(
                [[event.start_us for event in stream.held], [event.wall_us for event in stream.held]]
            )
        starts, walls = spans[id(stream.held)]
        overlaps = np.minimum(starts + walls, start_us + pause_us) - np.maximum(starts, start_us)
        hit = [
            Victim(event.name, event.request_id, event.wall_us)
            for index in np.flatnonzero(overlaps > 0)
            if (event := stream.held[index]).pid == label.pid
            and (stream.isolate is None or event.tid == label.tid)  # An isolate stops only its own thread.
            # An event that was waiting anyway has little or no GC time in its breakdown.
            and (event.tid == label.tid if event.gc_us is None else event.gc_us >= overlaps[index] / 2)
        ]
        longest.append(
            LongPause(
                stream.info.source,
                label.pid,
                label.tid,
                start_us,
                pause_us,
                _name(pauses, row),
                label.reason,
                label.site,
                _whole(known_sum(pauses["collected"][row : row + 1])),
                hit[:_VICTIMS_NAMED],
                len(hit),
            )
        )
    return longest


def _utilization(pauses: Pauses) -> list[Window]:
    least: dict[float, float] = {}
    for stream in pauses.streams:
        rows = stream.rows[pauses.running[stream.rows]]
        if len(rows):
            span = pauses.running_span(stream)
            for window_us, share in minimum_utilization(
                pauses["start"][rows], pauses["pause"][rows], span
            ).items():
                least[window_us] = min(share, least.get(window_us, 1.0))
    return [Window(*item) for item in sorted(least.items())]


def _heap(pauses: Pauses, stream: Stream) -> Heap:
    rows = stream.rows[pauses.running[stream.rows]]
    start_us, end_us = pauses.running_span(stream)
    pause_us = float(pauses["pause"][rows].sum())
    sizes = pauses["heap_after"][rows]
    sizes = sizes[~np.isnan(sizes)]
    first = peak = last = None
    if len(sizes):
        first, last = float(sizes[0]), float(sizes[-1])
        peak = float(np.fmax.reduce(pauses["heap_before"][rows], initial=sizes.max()))
    allocated, mutator_us = known_sum(pauses["allocated"][rows]), end_us - start_us - pause_us
    return Heap(
        stream.info.source,
        stream.pid,
        stream.isolate,
        int((~pauses.marking[rows]).sum()),
        round(pause_us, 3),
        round(end_us - start_us, 3),
        first,
        peak,
        last,
        None if allocated is None or mutator_us <= 0 else allocated / mutator_us * 1e6,
    )


def _incremental(cycle_ends: list[dict[str, float]]) -> list[Incremental]:
    scopes: dict[str, Incremental] = {}
    for figures in filter(None, cycle_ends):
        for scope, total, steps, longest, us in _INCREMENTAL_KEYS:
            if figures.get(steps) and total in figures:
                so_far = scopes.get(scope) or Incremental(scope, 0.0, 0, None)
                scopes[scope] = Incremental(
                    scope,
                    round(so_far.total_us + figures[total] * us, 3),
                    so_far.steps + int(figures[steps]),
                    max(so_far.longest_us or 0.0, round(figures.get(longest, 0.0) * us, 3)) or None,
                )
    return sorted(scopes.values(), key=lambda scope: -scope.total_us)


def _key_statistics(pauses: Pauses, key: str) -> KeyStatistics:
    values = pauses[KEY + key]
    values = values[~np.isnan(values)]
    if not len(values):
        raise unknown_key(key, [*pauses.known_keys, *(f"{phase}_us" for phase in pauses.phases())])
    return KeyStatistics(key, distribution(values), histogram(values))


def _notes(info: Info, pauses: Pauses) -> Iterator[str]:
    if info.runtime == "cpython" and info.categories is not None and "gc" not in info.categories:
        yield "The category gc was off, so no collection was recorded. Record again without `--disable gc`."
    elif info.runtime != "cpython" and not any(stream.info is info for stream in pauses.streams):
        yield f"{info.source} holds no collection. V8 writes them with --trace-gc, or the trace category v8."
    if info.keep_slower_than_us:
        yield (
            "With --keep-slower-than, minor collections far from any slow event are not kept, "
            "so these totals may be too low. `vmtrace report` has the exact ones."
        )
