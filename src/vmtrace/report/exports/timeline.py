"""Everything that has a time, in order, track by track.

A trace is unsorted and may not fit in memory, so DuckDB sorts it, on disk if need be. Tracks and
labels repeat, so only their numbers go through the sort.
"""

import itertools
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import msgspec

from vmtrace.model.records import (
    TOP_LEVEL_KINDS,
    Collection,
    Compile,
    Dump,
    Function,
    Mark,
    Site,
    Slice,
    Thread,
)
from vmtrace.model.trace import Trace
from vmtrace.report.progress import progress
from vmtrace.report.sql.database import STREAMING_MEMORY, Result, TableWriter, connect

Lane = Literal["thread", "events", "async", "marks"]
"""Of one thread: what nests, its dumps, what may overlap, and what has no duration."""

Entry = tuple[int, int, int, int, str | None]
"""Track, start, end (both in nanoseconds), label, and arguments as JSON."""


class Track(NamedTuple):
    pid: int
    tid: int
    lane: Lane


class Label(NamedTuple):
    name: str
    category: str
    phase: str
    """`slice`, or the phase of a Mark."""


class _Row(msgspec.Struct, gc=False, omit_defaults=True):
    track: int
    start_ns: int
    end_ns: int
    label: int
    args: str | None = None


class Timeline:
    def __init__(self, trace: Trace, *, with_details: bool) -> None:
        """Without details there are no dumps, marks or arguments: only what makes up stacks."""
        self.functions: dict[str, Site] = {}
        """By the name that their slices have."""
        self._thread_names: dict[tuple[int, int], str] = {}
        self._with_details = with_details
        self._tracks: dict[tuple[int, int, Lane], int] = {}
        self._labels: dict[tuple[str, str, str], int] = {}
        self._connection = connect(STREAMING_MEMORY)
        self._writer = TableWriter(self._connection, "entries", _Row)

        details = (Dump, Mark) if with_details else ()
        for record in trace.scan(Slice, Collection, Compile, Function, Thread, *details):
            if type(record) is Slice:
                self._add(record, "async" if record.overlaps else "thread")
            else:
                self._add_other(record)
        self._writer.flush()
        self.tracks = [Track(*key) for key in self._tracks]
        self.labels = [Label(*key) for key in self._labels]
        self.process_names = {process.pid: process.name for process in trace.info.processes}
        ((self.size, self.earliest_ns),) = self._connection.sql(
            "SELECT count(*), coalesce(min(start_ns), 0) FROM entries"
        ).fetchall()

    def thread_name(self, track: Track) -> str:
        return self._thread_names.get((track.pid, track.tid), f"Thread {track.tid}")

    def by_track(self) -> Iterator[tuple[Track, Iterator[Entry]]]:
        """Each track's entries by start, with a parent ahead of its children."""
        for number, entries in itertools.groupby(self._sorted_entries(), itemgetter(0)):
            yield self.tracks[number], entries

    def _sorted_entries(self) -> Iterator[Entry]:
        with progress("Writing the timeline") as advance_to:
            # Slices are written as they end, so of two with the same times the later is the parent.
            rows = Result(
                self._connection, "FROM entries ORDER BY track, start_ns, end_ns DESC, rowid DESC"
            ).rows
            for done in range(0, self.size, 10_000):
                advance_to(done, self.size)
                yield from itertools.islice(rows, 10_000)

    def _add(self, piece: Slice, lane: Lane, phase: str = "slice") -> None:
        tracks, labels = self._tracks, self._labels
        start_ns = round(piece.start_us * 1000)
        self._writer.add(
            _Row(
                tracks.setdefault((piece.pid, piece.tid, lane), len(tracks)),
                start_ns,
                start_ns + round(piece.wall_us * 1000) if piece.wall_us > 0 else start_ns,
                labels.setdefault((piece.name, piece.category, phase), len(labels)),
                msgspec.json.encode(piece.args).decode() if piece.args and self._with_details else None,
            )
        )

    def _add_other(self, record: object) -> None:
        match record:
            case Function():
                site = Site(record.name, record.file, record.line)
                self.functions[str(site)] = site
            case Thread():
                self._thread_names[record.pid, record.tid] = record.name
            case Collection():
                figures = {"reason": record.reason, **record.values, "phases_us": record.phases_us or None}
                self._add(_slice(record, "gc", record.pause_us, figures, "site", "event"), "thread")
            case Compile():
                fields: tuple[str, ...] = ("site", "event", "within", "failed", "repeat")
                self._add(_slice(record, "compile", record.wall_us, {}, *fields), "thread")
            case Dump():
                tables = {"runtime-call-stats": record.counters, "function-stats": record.functions}
                fields = ("kind", "id", "breakdown", "culprits", "queued", "no_cpu_us", "request_id")
                fields += ("status", "handler", "unfinished", "args")
                piece = _slice(record, "runtime_stats", record.wall_us, tables, *fields)
                self._add(piece, "events", "slice" if record.kind in TOP_LEVEL_KINDS else "instant")
            case Mark():
                args = {"id": record.id} if record.phase.startswith("flow") else record.args
                piece = Slice(
                    record.name, record.category, record.pid, record.tid, record.time_us, 0, args=args
                )
                self._add(piece, "marks", record.phase)


def _slice(
    record: Collection | Compile | Dump, category: str, wall_us: float, args: dict[str, Any], *fields: str
) -> Slice:
    args = args | {field: getattr(record, field) for field in fields}
    args = {key: value for key, value in args.items() if value is not None and value is not False}
    return Slice(record.name, category, record.pid, record.tid, record.start_us, wall_us, args=args)
