"""Every pause of some traces as columns of numbers, so that a million take little memory and no loop."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice, repeat
from math import inf, nan
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from vmtrace.errors import VmtraceError
from vmtrace.model.records import MARKING_STEP, TOP_LEVEL_KINDS, Collection, Dump, Site
from vmtrace.model.trace import Info, Trace

Column = NDArray[np.float64]
Rows = NDArray[np.intp]
STARTUP, RUNNING, SHUTDOWN = range(3)
_BATCH = 256  # More would not fit in the processor's cache.
_MOST_PHASES = 64
_UNREAD = frozenset({"functions", "culprits", "status", "handler", "args"})

# The keys under which a runtime gives each figure. The first that a collection has is used.
_FIGURES = {
    "cpython": {
        "generation": ["generation"],
        "collected": ["collected"],
        "examined": ["examined"],
        "promoted": ["promoted"],
        "allocated": ["allocated"],
        "heap_after": ["heap_after_bytes", "end_object_size"],
    },
    "v8": {
        "promoted": ["promoted"],
        "allocated": ["allocated"],
        "heap_before": ["start_object_size", "total_size_before", "usedHeapSizeBefore"],
        "heap_after": ["end_object_size", "total_size_after", "usedHeapSizeAfter"],
        "promotion_ratio": ["promotion_ratio"],
        "kept_young": ["new_space_survive_rate", "new_space_survive_rate_", "semi_space_copy_rate"],
    },
}
KEY, PHASE = "key:", "phase:"


class Label(NamedTuple):
    """What many pauses have in common."""

    pid: int
    tid: int
    name: str
    major: bool
    reason: str | None
    site: Site | None


class HeldEvent(Struct, gc=False):
    """A top-level event that a pause may have held up."""

    pid: int
    tid: int
    start_us: float
    wall_us: float
    gc_us: float | None
    name: str
    request_id: str | None


class Stream(Struct):
    """One heap: a CPython process, whose threads all stop for a collection, or a V8 isolate."""

    info: Info
    pid: int
    isolate: int | None
    held: list[HeldEvent]
    """Of the whole input."""
    start_us: float | None
    end_us: float | None
    first_event_us: float | None
    rows: Rows = np.zeros(0, np.intp)
    """Its pauses, in order of time."""


class Pauses:
    """`pauses[name]` is a column, with NaN where a pause lacks that figure."""

    def __init__(self, traces: Sequence[Trace], keys: Iterable[str] = ()) -> None:
        self.labels: list[Label] = []
        self.streams: list[Stream] = []
        self.known_keys: set[str] = set()
        self.cycle_ends: list[dict[str, float]] = []
        """The figures of each major collection that ended an incremental cycle."""
        self._keys = list(keys)
        self._stream_of_label: list[int] = []
        self._pieces: dict[str, list[tuple[int, Column]]] = defaultdict(list)
        self._columns: dict[str, Column] = {}
        self._length = 0
        for trace in traces:
            self._read(trace)
        self.label = self["label"].astype(np.intp)
        self.stream = np.array(self._stream_of_label, np.intp)[self.label]
        self.major = self.where(label.major for label in self.labels)
        self.marking = self.where(label.name == MARKING_STEP for label in self.labels)
        self.incremental = bool(self.marking.any())
        self.period = self._split_streams()
        self.running = self.period == RUNNING

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            column = self._columns[name] = np.full(self._length, nan)
            for offset, piece in self._pieces.pop(name, ()):
                column[offset : offset + len(piece)] = piece
        return self._columns[name]

    def phases(self) -> list[str]:
        return [
            name.removeprefix(PHASE) for name in (*self._pieces, *self._columns) if name.startswith(PHASE)
        ]

    def where(self, answers: Iterable[bool]) -> NDArray[np.bool_]:
        """Spread one answer per label over the pauses."""
        spread: NDArray[np.bool_] = np.array(list(answers), bool)[self.label]
        return spread

    def with_reason(self, *reasons: str) -> NDArray[np.bool_]:
        return self.where(label.reason in reasons for label in self.labels)

    def _read(self, trace: Trace) -> None:
        info = trace.info
        numbers: dict[tuple[Any, ...], int] = defaultdict(count(len(self.labels)).__next__)
        events = _Events()
        records: Iterator[Any] = trace.skim(Collection, Dump, without=_UNREAD)
        while batch := list(islice(records, _BATCH)):
            collections = [record for record in batch if type(record) is Collection]
            if len(collections) < len(batch):
                events.add(record for record in batch if type(record) is Dump)
            if collections:
                self._store("label", map(numbers.__getitem__, map(attrgetter(*Label._fields), collections)))
                self._add(collections, _FIGURES.get(info.runtime, _FIGURES["v8"]))
        processes = {process.pid: process for process in info.processes}
        streams: dict[tuple[int, int | None], int] = {}
        for label in map(Label._make, numbers):
            pid, isolate = label.pid, None if info.runtime == "cpython" else label.tid
            if streams.setdefault((pid, isolate), len(self.streams)) == len(self.streams):
                process = processes.get(pid)
                start_us, end_us = (process.start_us, process.end_us) if process else (None, None)
                first_us = events.first_us(pid) if isolate is None else None
                self.streams.append(Stream(info, pid, isolate, events.held, start_us, end_us, first_us))
            self.labels.append(label)
            self._stream_of_label.append(streams[pid, isolate])

    def _add(self, collections: list[Collection], figures: dict[str, list[str]]) -> None:
        values = [collection.values for collection in collections]
        self._store("start", [collection.start_us for collection in collections])
        self._store("pause", [collection.pause_us for collection in collections])
        for name, keys in figures.items():
            for key in keys:
                if not self._store(name, map(dict.get, values, repeat(key), repeat(nan))):
                    break
        if self._keys:
            self.known_keys.update(*values)
        for key in self._keys:
            self._store(KEY + key, [nan if (x := figure(c, key)) is None else x for c in collections])
        phases = [collection.phases_us for collection in collections]
        if any(phases):
            known = self.phases()
            for phase in [*known, *sorted(set().union(*phases).difference(known))][:_MOST_PHASES]:
                self._store(PHASE + phase, map(dict.get, phases, repeat(phase), repeat(nan)))
        self.cycle_ends += [
            {
                key: value
                for key, value in c.values.items()
                if key.startswith(("incremental", "steps", "longest"))
            }
            for c in collections
            if c.major
        ]
        self._length += len(collections)

    def _store(self, name: str, numbers: Iterable[float]) -> bool:
        """Add to a column the batch that is being read, and return whether it still has gaps."""
        piece = np.fromiter(numbers, np.float64)
        pieces = self._pieces[name]
        if pieces and pieces[-1][0] == self._length:
            earlier = pieces.pop()[1]
            piece = np.where(np.isnan(earlier), piece, earlier)
        gaps = np.isnan(piece)
        if not gaps.all():
            pieces.append((self._length, piece.clip(-1e19, 1e19)))  # Sums must stay finite.
        return bool(gaps.any())

    def _split_streams(self) -> NDArray[np.int8]:
        start = self["start"]
        self["pause"].clip(0, None, out=self["pause"])
        order = np.lexsort((start, self.stream))
        bounds = np.searchsorted(self.stream[order], np.arange(len(self.streams) + 1))
        period = np.full(len(self), RUNNING, np.int8)
        for number, stream in enumerate(self.streams):
            rows = stream.rows = order[bounds[number] : bounds[number + 1]]
            if stream.first_event_us is not None:
                period[rows[start[rows] < stream.first_event_us]] = STARTUP
        period[self.with_reason("shutdown")] = SHUTDOWN
        return period

    def running_span(self, stream: Stream) -> tuple[float, float]:
        """When the stream's start-up ended, and when its shutdown began."""
        first, last = stream.rows[0], stream.rows[-1]
        start_us = min(self["start"][first], inf if stream.start_us is None else stream.start_us)
        if stream.first_event_us is not None:
            start_us = stream.first_event_us
        end_us = max(self["start"][last] + self["pause"][last], stream.end_us or -inf)
        if self.period[last] == SHUTDOWN:
            end_us = self["start"][last]
        return float(start_us), float(max(start_us, end_us))


class _Events:
    def __init__(self) -> None:
        self.held: list[HeldEvent] = []
        self._first_us: dict[int, float] = {}
        self._startup_end_us: dict[int, float] = {}

    def add(self, dumps: Iterable[Dump]) -> None:
        for dump in dumps:
            pid, start_us = dump.pid, dump.start_us
            if dump.kind == "startup":
                self._startup_end_us[pid] = max(start_us + dump.wall_us, self._startup_end_us.get(pid, -inf))
            elif dump.kind in TOP_LEVEL_KINDS and dump.kind != "script":
                if start_us < self._first_us.get(pid, inf):
                    self._first_us[pid] = start_us
                gc_us = None if dump.breakdown is None else dump.breakdown.get("gc", 0.0)
                if gc_us != 0:
                    self.held.append(
                        HeldEvent(pid, dump.tid, start_us, dump.wall_us, gc_us, dump.name, dump.request_id)
                    )

    def first_us(self, pid: int) -> float | None:
        """The first events may have been too fast to keep, but the start-up dump ends where they began."""
        times = [times[pid] for times in (self._first_us, self._startup_end_us) if pid in times]
        return min(times, default=None)


def figure(collection: Collection, key: str) -> float | None:
    """A figure under its source's key. The pause and its phases can also be had in microseconds."""
    if key in collection.values:
        return collection.values[key]
    if key == "pause_us":
        return collection.pause_us
    return collection.phases_us.get(key.removesuffix("_us")) if key.endswith("_us") else None


def unknown_key(key: str, known: Iterable[str]) -> VmtraceError:
    known = sorted({"pause_us", *known})
    close = difflib.get_close_matches(key, known, n=5)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"There are: {', '.join(known)}."
    return VmtraceError(f"No collection has the key {key}. {hint}")


def known_sum(column: Column) -> float | None:
    known = column[~np.isnan(column)]
    return float(known.sum()) if len(known) else None
