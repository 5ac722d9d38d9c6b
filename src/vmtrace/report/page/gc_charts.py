"""The collector's pauses and heap sizes over time, thinned to what a screen can show."""

import numpy as np
from msgspec import Struct

from vmtrace.analysis.gc.pauses import Column, Pauses, Rows
from vmtrace.model.trace import Trace
from vmtrace.report.page.events import as_shown

_MOST_PAUSES = 10_000
_MOST_HEAPS = 8
_MOST_SIZES = 1_000


class PausePoints(Struct):
    start_us: list[int]
    pause_us: list[float]
    major: list[bool]
    left_out: int


class HeapLine(Struct):
    name: str
    xs: list[int]
    ys: list[float]


class GcCharts(Struct):
    pauses: PausePoints
    heaps: list[HeapLine]


def gc_charts_of(trace: Trace) -> GcCharts:
    pauses = Pauses([trace])
    start, pause, size = pauses["start"], pauses["pause"], pauses["heap_after"]
    rows = np.concatenate(
        [_peaks(np.flatnonzero(kind), start, pause, _MOST_PAUSES) for kind in (pauses.major, ~pauses.major)]
    )
    points = PausePoints(
        [round(us) for us in start[rows].tolist()],
        [as_shown(us) for us in pause[rows].tolist()],
        pauses.major[rows].tolist(),
        len(pauses) - len(rows),
    )
    heaps = []
    for stream in sorted(pauses.streams, key=lambda stream: -pause[stream.rows].sum())[:_MOST_HEAPS]:
        rows = _peaks(stream.rows[~np.isnan(size[stream.rows])], start, size, _MOST_SIZES)
        if len(rows):
            name = f"process {stream.pid}" + ("" if stream.isolate is None else f", isolate {stream.isolate}")
            heaps.append(HeapLine(name, [round(us) for us in start[rows].tolist()], size[rows].tolist()))
    return GcCharts(points, heaps)


def _peaks(rows: Rows, start: Column, height: Column, most: int) -> Rows:
    """In order of time: all the rows, or if they are too many, the highest in each of `most` stretches."""
    if len(rows) > most:
        rows = rows[np.argsort(-height[rows])]
        stretch = np.digitize(start[rows], np.linspace(start[rows].min(), start[rows].max(), most))
        rows = rows[np.unique(stretch, return_index=True)[1]]
    return rows[np.argsort(start[rows])]
