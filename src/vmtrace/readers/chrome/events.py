"""Chrome's trace events, and how they pair up into slices and marks."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from vmtrace.model.records import Mark, Slice

MAX_TIME_US = 3e15
"""Until 2065 in Unix time. Any difference or sum of two such times fits in 64 bits as nanoseconds."""
GARBLED_EVENTS = "garbled events"
UNPAIRED_ENDS = "ends of spans whose start is missing"
UNFINISHED = "unfinished"
"""The argument that marks a slice which was still open when the trace ended."""

_MARKS: dict[str, Literal["instant", "counter", "flow_start", "flow_end"]] = {
    "I": "instant",
    "i": "instant",
    "n": "instant",
    "R": "instant",
    "C": "counter",
    "s": "flow_start",
    "f": "flow_end",
}


class Event(Struct, gc=False):
    ph: str
    name: str = ""
    cat: str | None = None
    pid: int | str = 0
    tid: int | str = 0
    ts: float | None = None
    dur: float | None = None
    id: Any = None
    id2: Any = None
    args: Any = None


class OutOfOrderError(Exception):
    """An end came before its start, or the like, so pairing needs the events sorted first."""


def number_of(identifier: object) -> int:
    """Some tools name their processes, threads and flows, where the model numbers them."""
    if isinstance(identifier, int) and -(1 << 63) <= identifier < 1 << 63:
        return identifier
    text = str(identifier)
    return int(text) if text.isdecimal() and len(text) < 19 else zlib.crc32(text.encode())


def by_time(events: Iterable[Event]) -> Iterator[Event]:
    """Hold back the events that come in pairs, and yield those last, in order of time."""
    held = []
    for event in events:
        if event.ph in ("B", "E", "b", "e", "S", "F"):
            held.append(event)
        else:
            yield event
    yield from sorted(held, key=lambda event: event.ts or 0)


class Pairing:
    """One pass over a trace's events."""

    def __init__(self, origin_us: float = 0.0) -> None:
        self.metadata: list[Event] = []
        self.lost: Counter[str] = Counter()
        self.events = 0
        self.unfinished = 0
        self.lifetimes_us: dict[int, tuple[float, float]] = {}
        """The first and last moment of each process."""
        self.labels: dict[int, str] = {}
        """The names that stand behind the numbers of `number_of`."""
        self._origin_us = origin_us
        self._open: dict[tuple[object, ...], list[Slice]] = defaultdict(list)
        self._latest_us: dict[tuple[object, ...], float] = {}
        self._ended_early: set[tuple[object, ...]] = set()

    def records(self, events: Iterable[Event], *, in_order: bool) -> Iterator[Slice | Mark]:
        """Raises OutOfOrderError if `in_order` is assumed and turns out wrong."""
        for event in events if in_order else by_time(events):
            self.events += 1
            phase = event.ph
            if phase == "M" or event.cat == "__metadata":
                self.metadata.append(event)
                continue
            if event.ts is None or not abs(event.ts) + abs(event.dur or 0) < MAX_TIME_US:
                self.lost[GARBLED_EVENTS] += 1
                continue
            pid, tid = self._number(event.pid), self._number(event.tid)
            time_us = round(event.ts - self._origin_us, 3) if self._origin_us else event.ts
            args = event.args if event.args and isinstance(event.args, dict) else None
            end_us = time_us
            if phase in _MARKS:
                flow = None if event.id is None else number_of(event.id)
                yield Mark(_MARKS[phase], event.name, event.cat or "", pid, tid, time_us, args, flow)
            elif phase in ("X", "B", "E", "b", "e", "S", "F"):
                piece = Slice(event.name, event.cat or "", pid, tid, time_us, 0.0, args=args)
                if phase != "X":
                    yield from self._pair(event, piece, in_order)
                elif event.dur is None or event.dur < 0:
                    self._open["X",].append(piece)
                else:
                    piece.wall_us = event.dur
                    end_us += event.dur
                    yield piece
            else:
                continue
            first_us, last_us = self.lifetimes_us.get(pid, (time_us, end_us))
            self.lifetimes_us[pid] = min(first_us, time_us), max(last_us, end_us)
        yield from self._close_the_rest()

    def _number(self, identifier: int | str) -> int:
        if type(identifier) is int and 0 <= identifier < 1 << 63:
            return identifier
        number = number_of(identifier)
        if str(number) != str(identifier):
            self.labels[number] = str(identifier)
        return number

    def _pair(self, event: Event, piece: Slice, in_order: bool) -> Iterator[Slice | Mark]:
        key: tuple[object, ...] = (piece.pid, piece.tid)
        if event.ph in "BE":
            disordered = piece.start_us < self._latest_us.get(key, piece.start_us)
            self._latest_us[key] = piece.start_us
        else:
            piece.overlaps = True
            key = (piece.pid, event.cat, str(event.id2 or event.id), event.name)
            disordered = key in self._ended_early
        if disordered and in_order:
            raise OutOfOrderError
        if event.ph in "BbS":
            self._open[key].append(piece)
        elif stack := self._open.get(key):
            begun = stack.pop()
            if not stack:
                del self._open[key]
            if piece.start_us < begun.start_us:
                raise OutOfOrderError
            begun.wall_us = round(piece.start_us - begun.start_us, 3)
            if piece.args:
                begun.args = {**(begun.args or {}), **piece.args}
            yield begun
        else:
            self._ended_early.add(key)
            if piece.name:  # Chromium's protobuf has surplus ends, which are nameless.
                self.lost[UNPAIRED_ENDS] += 1
            if piece.args:  # Its table of call stats still counts.
                yield Mark(
                    "instant", piece.name, piece.category, piece.pid, piece.tid, piece.start_us, piece.args
                )

    def _close_the_rest(self) -> Iterator[Slice]:
        for stack in self._open.values():
            for piece in reversed(stack):
                self.unfinished += 1
                piece.wall_us = round(self.lifetimes_us[piece.pid][1] - piece.start_us, 3)
                piece.args = {**(piece.args or {}), UNFINISHED: True}
                yield piece
