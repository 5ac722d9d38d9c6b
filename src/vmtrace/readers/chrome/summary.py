"""From slices and marks to the records that need a whole thread's events: dumps, collections and totals."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from vmtrace.model.groups import phase_of
from vmtrace.model.records import Dump, Mark, Optimization, Record, Site, Slice, SliceTotal, Stats
from vmtrace.readers.chrome import slice_groups
from vmtrace.readers.chrome.events import MAX_TIME_US, UNFINISHED
from vmtrace.readers.chrome.gc_events import GARBLED_RECORDS, ThreadCollections
from vmtrace.readers.chrome.threads import OTHER, ThreadSlices, adding_up

DEOPTIMIZATION = "vmtrace.Deoptimization"
"""An instant that `vmtrace run` adds to Node's trace. V8's own event has no place and no reason."""

_LAST_BATCH = "V8 writes inline-cache records only in full batches of 4,096, so the last ones are missing."
_EXPORTED = "This was exported from a trace of Python. Only its slices are read: the original has the rest."
_REQUEST = "http.server.request"
_OPTIMIZATIONS: dict[str, Literal["optimize", "deoptimize"]] = {
    "V8.OptimizeCode": "optimize",
    "V8.MaglevConcurrentPrepare": "optimize",
    "V8.DeoptimizeCode": "deoptimize",
}
_Amount = Annotated[float, msgspec.Meta(ge=0, le=MAX_TIME_US)]
_Table = dict[str, tuple[_Amount, _Amount]]
ThreadKey = tuple[int, int]


class _Deoptimization(msgspec.Struct):
    kind: str
    site: Site | None = None
    reason: str | None = None


class Summary:
    """Add every slice and mark, in any order. Then call `records`, once."""

    def __init__(self) -> None:
        self.lost: Counter[str] = Counter()
        self.threads: dict[ThreadKey, ThreadSlices] = {}
        self.collectors: dict[ThreadKey, ThreadCollections] = defaultdict(ThreadCollections)
        self.notes: set[str] = set()
        self.is_v8 = False
        self.has_call_stats = False
        self.has_ic_stats = False
        self.pages: dict[int, str] = {}
        """The page that each of Chromium's renderers loaded last."""
        self._seen: set[tuple[str, str]] = set()
        self._dumps: list[Dump] = []
        self._requests: list[Slice] = []
        self._unfinished: set[tuple[int, int, float]] = set()
        self._async: dict[tuple[str, int, int], SliceTotal] = {}
        self._optimizations: list[Optimization] = []
        self._explained: list[Optimization] = []

    def add(self, record: Slice | Mark) -> None:
        if not self.is_v8 and (record.name, record.category) not in self._seen:
            self._seen.add((record.name, record.category))
            self.is_v8 = slice_groups.is_v8(record.name, record.category) or record.category.startswith(
                "node,"
            )
        if isinstance(record, Mark):
            self._add_mark(record)
        elif record.overlaps:
            self._add_async(record)
        else:
            self._add_slice(record)

    def _add_slice(self, piece: Slice) -> None:
        key = (piece.pid, piece.tid)
        thread = self.threads.get(key) or self.threads.setdefault(key, ThreadSlices(*key))
        thread.add(piece)
        if "GC" in piece.name:
            self.collectors[key].add(piece)
        elif kind := _OPTIMIZATIONS.get(piece.name):
            self._optimizations.append(
                Optimization(kind, piece.name, piece.pid, piece.start_us, wall_us=piece.wall_us)
            )
        if piece.args:
            match piece.name, piece.args:
                case "CommitLoad", {"data": {"isMainFrame": True, "url": str(url)}}:
                    self.pages[piece.pid] = url.partition("?")[0][:100]
            if UNFINISHED in piece.args:
                self._unfinished.add((*key, piece.start_us))
            self._add_dump(piece, piece.args)

    def _add_dump(self, piece: Slice, args: dict[str, object]) -> None:
        if (counters := self._counters(args)) is not None:
            self._dumps.append(
                Dump("span", piece.name, piece.pid, piece.tid, piece.start_us, piece.wall_us, counters)
            )

    def _add_async(self, piece: Slice) -> None:
        key = (piece.name, piece.pid, piece.tid)
        if key not in self._async:
            group = piece.category.rpartition(",")[2].removeprefix("disabled-by-default-") or "Other"
            self._async[key] = SliceTotal(piece.name, group, piece.pid, piece.tid, 0, None, 0.0)
        self._async[key].count += 1
        self._async[key].total_us += piece.wall_us
        if piece.name == _REQUEST:
            self._requests.append(piece)
        elif piece.args:
            self._add_dump(piece, piece.args)

    def _add_mark(self, mark: Mark) -> None:
        if not mark.args:
            return
        if "ic-stats" in mark.args:
            self.has_ic_stats = True
            if "ic_stats" in mark.category:
                self.notes.add(_LAST_BATCH)
        elif mark.name == "V8.GCTraceGCNVP":
            self.collectors[mark.pid, mark.tid].add_record(mark)
        elif mark.name == DEOPTIMIZATION:
            try:
                found = msgspec.convert(mark.args, _Deoptimization)
            except msgspec.ValidationError:
                self.lost["garbled deoptimizations"] += 1
                return
            self._explained.append(
                Optimization(
                    "deoptimize", found.kind, mark.pid, mark.time_us, site=found.site, reason=found.reason
                )
            )
        elif counters := self._counters(mark.args):
            wall_us = sum(us for _, us in counters.values())
            dump = Dump("outside", mark.name, mark.pid, mark.tid, mark.time_us - wall_us, wall_us, counters)
            if mark.name == "V8.RuntimeStats":
                dump.kind = "background"
            self._dumps.append(dump)

    def _counters(self, args: dict[str, object]) -> Stats | None:
        """The table of call stats. V8's first versions named it in the singular, and wrote it as text."""
        table = args.get("runtime-call-stats", args.get("runtime-call-stat"))
        if table is None:
            return None
        try:
            rows = (
                msgspec.json.decode(table, type=_Table, strict=False)
                if isinstance(table, str)
                else msgspec.convert(table, _Table, strict=False)
            )
        except (msgspec.DecodeError, RecursionError):
            self.lost["garbled tables of call stats"] += 1
            return None
        if "Python_Execution" in rows or _EXPORTED in self.notes:
            self.notes.add(_EXPORTED)
            self.is_v8 = self.has_call_stats = False
            return None
        if rows:
            self.is_v8 = self.has_call_stats = True
        return {name: (int(count), us) for name, (count, us) in rows.items()}

    def records(self, thread_names: dict[ThreadKey, str]) -> Iterator[Record]:
        """Times stay as they were added."""
        dumps = [_with_breakdown(dump) for dump in self._dumps] if self.has_call_stats else []
        serving = {(request.pid, request.tid) for request in self._requests}
        for key, thread in self.threads.items():
            thread.nest()
            background = self.is_v8 and _is_background(thread, thread_names.get(key))
            yield from thread.totals(background)
            if not (background or self.has_call_stats or key in serving):
                dumps += self._outermost(thread)
        dumps += map(self._request, self._requests)
        dumps.sort(key=lambda dump: dump.start_us)
        for number, dump in enumerate(dumps, 1):
            if dump.kind in ("span", "request"):
                dump.id = number
        yield from dumps
        yield from self._async.values()
        for collector in self.collectors.values():
            yield from collector.collections()
            if collector.garbled:
                self.lost[GARBLED_RECORDS] += collector.garbled
        yield from self._explained
        yield from (each for each in self._optimizations if each.kind == "optimize" or not self._explained)

    def _outermost(self, thread: ThreadSlices) -> Iterator[Dump]:
        for index in thread.roots:
            name, start_us, wall_us = thread.describe(index)
            if wall_us > 0:
                dump = Dump("span", name, thread.pid, thread.tid, start_us, wall_us, {})
                dump.breakdown = thread.breakdown(start_us, wall_us)
                dump.unfinished = (thread.pid, thread.tid, start_us) in self._unfinished
                yield dump

    def _request(self, piece: Slice) -> Dump:
        """A request waits for whatever its thread does meanwhile, for it or for another."""
        dump = Dump("request", piece.name, piece.pid, piece.tid, piece.start_us, piece.wall_us, {})
        thread = self.threads.get((piece.pid, piece.tid)) or ThreadSlices(piece.pid, piece.tid)
        dump.breakdown = thread.breakdown(piece.start_us, piece.wall_us)
        if OTHER in dump.breakdown:
            dump.breakdown["untraced"] = dump.breakdown.pop(OTHER)
        args = piece.args or {}
        dump.unfinished = UNFINISHED in args
        if isinstance(data := args.get("data"), dict) and isinstance(status := data.get("statusCode"), int):
            dump.status = status if 0 <= status < 1000 else None
        return dump


def _with_breakdown(dump: Dump) -> Dump:
    if dump.kind == "span":
        dump.breakdown = counter_breakdown(dump.counters, dump.wall_us)
    return dump


def counter_breakdown(counters: Stats, wall_us: float) -> dict[str, float]:
    causes: dict[str, float] = defaultdict(float)
    counted_us = sum(us for _, us in counters.values())
    scale = wall_us / counted_us if counted_us > wall_us else 1  # Each counter is rounded by itself.
    for name, (_, us) in counters.items():
        causes[slice_groups.cause_of(phase_of(name)) or "callback"] += us * scale
    return adding_up(causes, wall_us)


def _is_background(thread: ThreadSlices, name: str | None) -> bool:
    if name:
        return bool(slice_groups.BACKGROUND_THREAD.search(name))
    outermost = {thread.describe(index)[0] for index in thread.roots}
    return thread.tid != thread.pid and any(map(slice_groups.BACKGROUND_WORK.search, outermost))
