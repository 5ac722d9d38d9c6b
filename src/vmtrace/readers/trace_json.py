"""vmtrace's own trace files.

Lines start with `ph` and `cat`, so a scan sorts them by that prefix and parses only the kinds asked for.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct

from vmtrace.errors import TraceFormatError
from vmtrace.model.records import Dump, Record, Slice
from vmtrace.model.trace import Info, Process, R, Trace
from vmtrace.readers.own_events import ROUTES, Event, dump_decoder, plain_events
from vmtrace.readers.sources import CUT_SHORT, GARBLED, Source

NEWEST_FORMAT = 1
_FIRST_LINE = re.compile(rb'\{"metadata":(\{"vmtrace":.*),"traceEvents":\[\s*')
_USUAL_PREFIX = re.compile(rb'\{"ph":"(\w)","cat":"([\w .:-]*)"')
_BETWEEN_EVENTS = b", \t\r"
_DUMP_KEY = b'"runtime-call-stats"'
_DAMAGE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

T = TypeVar("T")
Sorted = dict[tuple[str, str], list[bytes]]
"""Events by `ph` and `cat`, each as JSON that is followed by a comma."""


class _Metadata(Struct):
    format: int
    categories: list[str] | None = None
    keep_slower_than_us: float | None = None
    lost: dict[str, int] = {}
    notes: list[str] = []
    serving: bool = False
    processes: list[Process] = []


class _Prefix(Struct, gc=False):
    ph: str
    cat: str = ""


_prefix = msgspec.json.Decoder(_Prefix).decode


def read(source: Source) -> Trace | None:
    """Open a trace that is laid out as vmtrace writes it. `resaved` opens any other layout."""
    if not source.head.startswith(b'{"metadata":{"vmtrace":'):
        return None
    if b'"traceEvents":[{' in source.head.partition(b"\n")[0]:
        return None
    header = _FIRST_LINE.fullmatch(next(source.line_batches())[0])
    if not header:
        return None
    try:
        metadata = msgspec.json.decode(header[1])["vmtrace"]
    except _DAMAGE as error:
        raise TraceFormatError(f"The first line of {source.name} is damaged: {error}.") from error
    return OwnTrace(source, metadata, lambda scan: _sorted_lines(source, scan))


def resaved(source: Source, metadata: object, events: Callable[[], Iterable[Sequence[Any]]]) -> Trace:
    """Open one of our traces that another tool has laid out anew.

    `metadata` is the decoded `metadata.vmtrace`. `events()` yields lists of events as msgspec.Raw or bytes.
    """

    return OwnTrace(
        source, metadata, lambda scan: (scan.sort(batch, defaultdict(list)) for batch in events())
    )


class OwnTrace(Trace):
    def __init__(self, source: Source, metadata: object, sort: Callable[["_Scan"], Iterator[Sorted]]) -> None:
        found = metadata.get("format") if isinstance(metadata, dict) else None
        if isinstance(found, int) and found > NEWEST_FORMAT:
            raise TraceFormatError(
                f"{source.name} uses format {found}; this vmtrace reads up to {NEWEST_FORMAT}. "
                "Upgrade vmtrace."
            )
        try:
            known = msgspec.convert(metadata, _Metadata)
        except msgspec.ValidationError as error:
            raise TraceFormatError(f"The metadata of {source.name} is damaged: {error}.") from error
        source.lost.update(known.lost)
        self.info = Info(
            source.name,
            "cpython",
            known.categories,
            known.keep_slower_than_us,
            known.processes,
            source.lost,
            known.notes,
            known.serving,
        )
        self._sort = sort

    def scan(self, *kinds: type[R]) -> Iterator[R]:
        return cast("Iterator[R]", chain.from_iterable(self._batches(_Scan(frozenset(kinds)))))

    def skim(self, *kinds: type[R], without: frozenset[str]) -> Iterator[R]:
        return cast("Iterator[R]", chain.from_iterable(self._batches(_Scan(frozenset(kinds), without))))

    def _batches(self, scan: "_Scan") -> Iterator[Sequence[Record]]:
        for by_prefix in self._sort(scan):
            for (phase, category), lines in by_prefix.items():
                yield from scan.decode(phase, category, lines)
        if scan.garbled > self.info.lost.get(GARBLED, 0):  # Scans see the same damage, so they do not add.
            self.info.lost[GARBLED] = scan.garbled


class _Scan:
    """The state of one pass."""

    def __init__(self, kinds: frozenset[type], without: frozenset[str] | None = None) -> None:
        self._dumps = dump_decoder(without or frozenset())
        self._skimming = without is not None
        self.kinds = kinds
        self.garbled = 0
        self._unpaired: dict[tuple[object, ...], Event[dict[str, Any]]] = {}

    def sort(self, events: Iterable[Any], by_prefix: Sorted) -> Sorted:
        """The slow way, for events whose keys come in any order and spacing."""
        for event in events:
            try:
                prefix = _prefix(event)
                by_prefix[prefix.ph, prefix.cat].append(bytes(event) + b",")
            except _DAMAGE:
                self.garbled += 1
        return by_prefix

    def decode(self, phase: str, category: str, lines: list[bytes]) -> Iterator[Sequence[Record]]:
        if phase == "X" and category == "runtime_stats":
            if Dump in self.kinds:
                yield self._salvage(self._dumps, lines)
            return
        route = ROUTES.get((phase, category))
        if (
            route is None
            and category != "timers"
            and phase in ("X", "b", "i")
            and _DUMP_KEY in b"".join(lines)
        ):
            dumps = [line for line in lines if _DUMP_KEY in line]
            lines = [line for line in lines if _DUMP_KEY not in line]
            if Dump in self.kinds:
                yield self._salvage(self._dumps, dumps)
        if phase in ("b", "e"):
            if Slice in self.kinds and category != "runtime_stats":
                yield self._pair(self._salvage(plain_events, lines))
            return
        if route is None and self._skimming and phase != "X" and category != "runtime_stats":
            return
        route = route or ROUTES.get((phase, None))
        if route and not self.kinds.isdisjoint(route.kinds):
            records = self._salvage(route.decode, lines)
            yield records if len(route.kinds) == 1 else [r for r in records if type(r) in self.kinds]

    def _salvage(self, decode: Callable[[bytes], Sequence[T]], lines: list[bytes]) -> Sequence[T]:
        try:
            return decode(b"[%b]" % b"".join(lines).rstrip(_BETWEEN_EVENTS))
        except _DAMAGE:
            if len(lines) > 1:
                return [record for line in lines for record in self._salvage(decode, [line])]
            self.garbled += 1
            return []

    def _pair(self, events: Sequence[Event[dict[str, Any]]]) -> list[Slice]:
        slices = []
        for event in events:
            key = (event.pid, event.cat, event.id, event.name)
            other = self._unpaired.pop(key, None)
            if other is None or other.ph == event.ph:
                self._unpaired[key] = event
                continue
            begin, end = (other, event) if other.ph == "b" else (event, other)
            wall_us = round(end.ts - begin.ts, 3)
            slices.append(
                Slice(begin.name, begin.cat, begin.pid, begin.tid, begin.ts, wall_us, True, begin.args)
            )
        return slices


def _sorted_lines(source: Source, scan: _Scan) -> Iterator[Sorted]:
    closed = False
    for number, batch in enumerate(source.line_batches()):
        lines = batch if number else batch[1:]
        if lines and lines[-1].rstrip().endswith(b"}]}"):
            lines[-1:] = lines[-1].rstrip().removesuffix(b"]}"), b"]}"
        by_text: dict[bytes, list[bytes]] = defaultdict(list)
        for line in lines:
            by_text[line[: line.find(b',"name":')]].append(line)
        by_prefix: Sorted = defaultdict(list)
        for text, alike in by_text.items():
            if prefix := _USUAL_PREFIX.fullmatch(text):
                by_prefix[prefix[1].decode(), prefix[2].decode()] += alike
            else:
                others = [line.strip(_BETWEEN_EVENTS) for line in alike]
                closed = closed or b"]}" in others
                scan.sort((line for line in others if line not in (b"", b"]}")), by_prefix)
        yield by_prefix
    if not closed:
        source.lost[CUT_SHORT] = 1
