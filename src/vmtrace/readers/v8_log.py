"""v8.log: inline caches, optimizations, deoptimizations and timers, with addresses resolved to functions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import cast

from vmtrace.model.records import IcRecord, Optimization, Record, Samples, Site, Slice, Thread
from vmtrace.model.trace import Info, Process, R, Trace
from vmtrace.readers.chrome.summary import Summary
from vmtrace.readers.code_map import Code, CodeMap, position_of, site_of
from vmtrace.readers.sources import GARBLED, Source, printed_text

UNPAIRED_TIMERS = "timer events without their other half"
_RECORD = re.compile(
    r"(?<![\w-])(v8-version|code-(?:creation|move|deopt)|timer-event-(?:start|end)|[A-Z][A-Za-z]{1,40}IC"
    r"|tick|script-source|code-source-info),"
)
_SIGNATURE = re.compile(
    rb"v8-version,\d+,\d+,|code-creation,[\w-]+,-?\d+,|IC,0x[0-9a-f]+,|code-deopt,\d+,|timer-event-start,\"?V8\."
)
_ADDRESS = r"(?:0x)?[0-9a-fA-F]{1,16}"
_NUMBER = r"-?\d{1,15}"
# Older versions have no `time`, in any of these three.
_IC = re.compile(
    rf"({_ADDRESS}),(?:{_NUMBER},)?({_NUMBER}),({_NUMBER}),(.),(.),({_ADDRESS}),(.*),([^,]*),([^,]*)"
)
_CREATION = re.compile(rf"([\w-]+),{_NUMBER},(?:({_NUMBER}),)?(0x[0-9a-fA-F]{{1,16}}),(\d{{1,10}}),(.*)")
_FUNCTION = re.compile(r"(.*),0x[0-9a-fA-F]{1,16},([^,]{0,3})")
_DEOPT = re.compile(
    rf'({_NUMBER}),\d+(?:,({_ADDRESS}),{_NUMBER},{_NUMBER},"?([\w-]+)"?,"?(<.*>|[^,"]*)"?,([^<>]*))?'
)
_MOVE = re.compile(rf"({_ADDRESS}),({_ADDRESS})")
_TIMER = re.compile(rf'"?([^,"]+)"?,({_NUMBER})')
_TICK = re.compile(rf"({_ADDRESS}),{_NUMBER},[01],{_ADDRESS},(\d+)(?:,overflow)?((?:,{_ADDRESS})*+)")
_GC_STATE = "1"
_VERSION = re.compile(r"(\d+),(\d+),(\d+),(\d+)")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|(n)|\\)")
# Histograms that time the very stretch that another timer does.
_SHADOW = re.compile(r"V8\.ExecuteMicroSeconds|V8\.GC.*(Foreground|Background)")
_CONCURRENT = re.compile(r"Background|RecompileConcurrent")
_SCRIPT_TAGS = frozenset({"JS", "LazyCompile", "Function", "Script", "Eval", "InterpretedFunction"})


def read(source: Source) -> Trace | None:
    return V8Log(source) if _SIGNATURE.search(source.head) else None


class V8Log(Trace):
    """A log does not name its process. If several are joined, each `v8-version` line starts the next."""

    def __init__(self, source: Source) -> None:
        self._source = source
        parser, summary = LogParser(), Summary()
        self._records: list[Record] = []
        for record in parser.records(source, with_caches=False):
            if isinstance(record, Slice):
                summary.add(record)
            else:
                self._records.append(record)
        names = {(pid, tid): "V8Worker" if tid else "main" for pid, tid in summary.threads}
        self._records += [record for record in summary.records(names) if not isinstance(record, Optimization)]
        self._records += [Thread(pid, tid, name) for (pid, tid), name in names.items()]
        self._records += parser.samples.values()
        source.lost.update(parser.lost)
        processes = [Process(pid, version=version) for pid, version in parser.versions.items()]
        self.info = Info(source.name, "v8", processes=processes or [Process(0)], lost=source.lost)
        if summary.threads:
            self.info.notes.append(
                "A v8.log times only some collections, and none in some versions of V8. "
                "For all of them, use a trace or --trace-gc."
            )

    def scan(self, *kinds: type[R]) -> Iterator[R]:
        yield from (record for record in self._records if isinstance(record, kinds))
        streamed = {IcRecord, Slice}.intersection(kinds)
        if streamed:
            records = LogParser().records(self._source, with_caches=IcRecord in kinds)
            yield from (cast("R", record) for record in records if type(record) in streamed)


def _text(field: str) -> str:
    """Undo the quotes of V8 6.2 and before, or the escapes of later versions."""
    if len(field) > 1 and field[0] == field[-1] == '"':
        field = field[1:-1].replace('""', '"')
    if "\\" not in field:
        return field
    field = _ESCAPE.sub(
        lambda m: chr(int(m[1] or m[2], 16)) if m[1] or m[2] else "\n" if m[3] else "\\", field
    )
    return field.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class LogParser:
    """One pass over a log."""

    def __init__(self) -> None:
        self.lost: dict[str, int] = defaultdict(int)
        self.versions: dict[int, str] = {}
        self.samples: dict[tuple[int, Site], Samples] = {}
        self._pid = 0
        self._code = CodeMap()
        self._functions: dict[tuple[str, str, str], str] = {}
        self._timers: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._lanes = 0
        self._free_lanes: list[int] = []

    def records(self, source: Source, *, with_caches: bool) -> Iterator[IcRecord | Optimization | Slice]:
        for number, line in enumerate(map(printed_text, source.lines())):
            start = _RECORD.search(line)
            if start is None:
                continue
            kind, at = start[1], start.end()
            pattern = _PATTERNS.get(kind, _IC if kind.endswith("IC") else None)
            if pattern is None:
                continue
            fields = pattern.match(line, at) if pattern is _VERSION else pattern.fullmatch(line.rstrip(), at)
            # A first line that starts with StoreIC may be what is left of KeyedStoreIC.
            if fields is None or (number == start.start() == 0 and kind.startswith(("Load", "Store"))):
                self.lost[GARBLED] += 1
            elif pattern is not _IC:
                yield from self._apply(kind, fields)
            elif with_caches:
                yield self._transition(kind, fields)
        self._forget_open_timers()

    def _apply(self, kind: str, fields: re.Match[str]) -> Iterator[Optimization | Slice]:
        if kind == "code-creation":
            yield from self._create(*fields.groups())
        elif kind == "code-move":
            self._code.move(int(fields[1], 16), int(fields[2], 16))
        elif kind == "code-deopt":
            yield self._deoptimization(*fields.groups())
        elif kind == "tick":
            self._sample(*fields.groups())
        elif kind == "v8-version":
            self._forget_open_timers()
            self._pid, self._code = len(self.versions), CodeMap()
            self.versions[self._pid] = ".".join(fields.groups())
        elif not _SHADOW.fullmatch(fields[1]):
            yield from self._time(fields[1], int(fields[2]), starts=kind == "timer-event-start")

    def _create(
        self, tag: str, time: str | None, address: str, size: str, rest: str
    ) -> Iterator[Optimization]:
        function = _FUNCTION.fullmatch(rest) if tag in _SCRIPT_TAGS else None
        site = site_of(_text(function[1])) if function else Site(_text(rest), "", 0)
        code = Code(int(address, 16), int(size), site, function[2] if function else "")
        self._code.add(code)
        if code.optimized:
            tier = "top tier" if "*" in code.tier else "Maglev"
            yield Optimization("optimize", tier, self._pid, float(time or 0), site=_named(site))

    def _deoptimization(
        self, time: str, address: str | None, kind: str | None, location: str | None, reason: str | None
    ) -> Optimization:
        record = Optimization("deoptimize", kind or "deoptimize", self._pid, float(time))
        record.reason = _text(reason or "") or None
        code = self._code.find(int(address, 16)) if address else None
        record.site = _named(code.site) if code else None
        place, inlined, _ = (location or "").partition("> inlined at <")
        script, line = position_of(_text(place.strip("<>")))
        if line:
            function = record.site.function if record.site else ""
            record.site = Site(f"inlined in {function}" if inlined and function else function, script, line)
        return record

    def _transition(self, kind: str, fields: re.Match[str]) -> IcRecord:
        address, line, column, old_state, new_state, map_, key, modifier, reason = fields.groups()
        code = self._code.find(int(address, 16))
        site = code.site if code else Site("", "", 0)
        function = site.function
        # In optimized code the position may be that of a function that was inlined there.
        if code and code.optimized:
            function = self._functions.get((site.file, line, column), function)
        else:
            self._functions[site.file, line, column] = function
        return IcRecord(
            self._pid,
            kind,
            old_state,
            new_state,
            function,
            site.file,
            line_num=int(line) if int(line) > 0 else None,
            column_num=int(column) if int(column) > 0 else None,
            key=_text(key) or None,
            map=map_ if int(map_, 16) else None,
            optimized=bool(code and code.optimized),
            modifier=modifier.lstrip(".") or None,
            reason=_text(reason) or None,
        )

    def _sample(self, address: str, state: str, callers: str) -> None:
        """Time in builtins and native code goes to the function that called them. A collection is apart."""
        codes = (self._code.find(int(each, 16)) for each in (address + callers).split(","))
        stack = [_named(code.site) for code in codes if code and code.site.line]
        if state == _GC_STATE or not stack:
            stack.insert(
                0, Site("(garbage collector)" if state == _GC_STATE else "(outside JavaScript)", "", 0)
            )
        for site in set(stack):
            row = self.samples.get((self._pid, site)) or Samples(self._pid, site, 0, 0)
            self.samples[self._pid, site] = row
            row.own += site == stack[0]
            row.total += 1

    def _time(self, name: str, time_us: int, *, starts: bool) -> Iterator[Slice]:
        """Timers name no thread. Concurrent work gets a lane of its own."""
        begun = self._timers[name]
        concurrent = _CONCURRENT.search(name)
        if starts:
            lane = 0
            if concurrent:
                self._lanes += not self._free_lanes
                lane = self._free_lanes.pop() if self._free_lanes else self._lanes
            begun.append((time_us, lane))
        elif begun and begun[0 if concurrent else -1][0] <= time_us:
            start_us, lane = begun.pop(0 if concurrent else -1)
            if concurrent:
                self._free_lanes.append(lane)
            yield Slice(name, "v8", self._pid, lane, float(start_us), float(time_us - start_us))
        else:
            self.lost[UNPAIRED_TIMERS] += 1

    def _forget_open_timers(self) -> None:
        if still_open := sum(map(len, self._timers.values())):
            self.lost[UNPAIRED_TIMERS] += still_open
        self._timers.clear()


def _named(site: Site) -> Site:
    return Site(site.function or "(anonymous)", site.file, site.line)


_PATTERNS = {
    "v8-version": _VERSION,
    "code-creation": _CREATION,
    "code-move": _MOVE,
    "code-deopt": _DEOPT,
    "tick": _TICK,
    "timer-event-start": _TIMER,
    "timer-event-end": _TIMER,
}
