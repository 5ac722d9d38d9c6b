"""`--trace-gc` and `--trace-gc-nvp` logs, from any V8 or from vmtrace.

A record is found by its stamp, wherever in a line that starts, so other output and line prefixes do no harm.
"""

import re
from collections.abc import Iterator
from typing import cast

from vmtrace.errors import TraceFormatError
from vmtrace.model.records import MARKING_STEP, Collection, Thread
from vmtrace.model.trace import Info, Process, R, Trace
from vmtrace.readers.gc_pairs import collection_from_pairs, microseconds, parse_pairs
from vmtrace.readers.sources import Source, printed_text

GARBLED_RECORDS = "garbled or cut GC records"
_MB = 1 << 20

_STAMP = re.compile(
    r"\[(\d{1,10})(?::(?:0x)?([0-9a-fA-F]{1,16}))?(?::\d{1,10})?\](?: ?\[I:\w{1,18}\])?"
    r"\s{0,16}(\d{1,13}(?:\.\d{1,6})?) ms: ",
    re.ASCII,
)
_KIND = r"Scavenge|(?:Minor |Incremental )?Mark-(?:[Ss]weep|Compact)|Marking step"
_STARTS_RECORD = re.compile(rf"{_KIND}|pause=|GC: \{{")
# What only a GC record holds, for noticing one whose start is gone or damaged.
_PIECE_OF_RECORD = re.compile(
    r"\) -> [\d.]++ \(|\) MB, (?:pooled|\d)|current mu = |since start of marking"
    r"|GC in old space requested|runtime=cpython"
    r"|pause=[\d.]++ mutator=| gc=[a-z]{1,3} reduce_memory|\"gc\":\"[a-z]{1,3}\",\"reduce"
    r"|(?:promotion_rate|allocation_throughput|compaction_speed|quarantined_pages)\"?[=:]\d"
)
_N = r"\d{1,15}(?:\.\d{1,9})?"
_LINE = re.compile(
    rf"(?P<kind>{_KIND})(?: \([a-z ]{{1,40}}\))*+ "
    rf"(?:(?P<start_object_size>{_N})|\?) \((?:(?P<start_memory_size>{_N})|\?)\) -> "
    rf"(?:(?P<end_object_size>{_N})|\?) \((?:(?P<end_memory_size>{_N})|\?)\) MB, (?:pooled: {_N} MB, )?"
    rf"(?P<pause>{_N})(?: / (?P<external>{_N}))? ms *+"
    rf"(?:\(\+ (?P<incremental>{_N}) ms in (?P<incremental_steps_count>{_N}) steps since "
    rf"(?:last GC|start of marking, biggest step (?P<incremental_longest_step>{_N}) ms"
    rf"(?:, walltime since start of marking (?P<incremental_walltime_duration>{_N}) ms)?)\) *+)?"
    rf"(?:\(average mu = (?P<average_mu>{_N}), current mu = (?P<current_mu>{_N})\) *+)?"
    r"(?P<reasons>[^( ].*)",
    re.ASCII,
)
# Node 8 to 16 put nothing between the trigger and the reason for choosing this collector.
_END_OF_TRIGGER = re.compile(
    r"[;\]]|GC in old space|scavenge might not succeed|promotion limit reached|old generations exhausted"
)
_OWN_LINE = re.compile(
    r"; generation (?P<generation>\d)(?:, (?P<examined>\d{1,15}) objects examined)?"
    r", (?P<collected>\d{1,15}) collected"
)


def read(source: Source) -> Trace | None:
    """Open a log that holds a GC record, however far in. The first whole one tells the runtime."""
    garbled = False
    for batch in source.line_batches():
        for line in batch:
            for _, body in _records(line.decode(errors="replace"))[1:] if b"ms:" in line else ():
                if not _STARTS_RECORD.match(body):
                    continue
                if collection := _collection(body, 0, 0, 0.0):
                    own = "generation" in collection.values
                    return GcLog(source, Info(source.name, "cpython" if own else "v8", lost=source.lost))
                garbled = True
    if garbled:
        raise TraceFormatError(
            f"{source.name} looks like a GC log, but every record in it is garbled or cut."
        )
    return None


class GcLog(Trace):
    def __init__(self, source: Source, info: Info) -> None:
        self.info = info
        self._source = source

    def scan(self, *kinds: type[R]) -> Iterator[R]:
        if Collection in kinds or Thread in kinds:
            yield from (cast("R", record) for record in self._read() if type(record) in kinds)

    def _read(self) -> Iterator[Collection | Thread]:
        garbled = 0
        # Addresses are too large for the tools that take a thread id, so isolates are numbered.
        isolates: dict[tuple[int, str], int] = {}
        last_end_us: dict[int, float] = {}
        for line in self._source.lines():
            for stamp, body in _records(line):
                if stamp is None or not _STARTS_RECORD.match(body):
                    garbled += bool(_PIECE_OF_RECORD.search(body))
                    continue
                pid, address = int(stamp[1]), stamp[2] or "0"
                tid = isolates.get((pid, address), len(isolates) + 1)
                collection = _collection(body, pid, tid, microseconds(float(stamp[3])))
                if collection is None:
                    garbled += 1
                    continue
                if tid > len(isolates):
                    isolates[pid, address] = tid
                    yield Thread(pid, tid, f"isolate 0x{address}")
                _refine_start(collection, last_end_us.get(tid, 0.0))
                last_end_us[tid] = collection.start_us + collection.pause_us
                yield collection
        self.info.processes = [
            Process(pid, start_us=0.0) for pid in dict.fromkeys(pid for pid, _ in isolates)
        ]
        if garbled:
            self.info.lost[GARBLED_RECORDS] = garbled


def _records(line: str) -> list[tuple[re.Match[str] | None, str]]:
    """Split a line at its stamps. The text before the first has no stamp."""
    line = printed_text(line)
    line = line.replace("\xa0", " ")  # As copied from a web page.
    records: list[tuple[re.Match[str] | None, str]] = []
    previous, start = None, 0
    for stamp in _STAMP.finditer(line):
        records.append((previous, line[start : stamp.start()]))
        previous, start = stamp, stamp.end()
    records.append((previous, line[start:].rstrip()))
    return records


def _collection(body: str, pid: int, tid: int, end_us: float) -> Collection | None:
    if not body.startswith(("pause=", "GC: ")):
        return _from_line(body, pid, tid, end_us)
    pairs = parse_pairs(body.removeprefix("GC: "))
    if pairs is None:
        return None
    # `k=v` has no closing mark, but vmtrace ends with `runtime`, and every V8 goes on after `promoted`.
    whole = pairs.get("runtime") == "cpython" if "generation" in pairs else "promoted" in list(pairs)[:-1]
    return collection_from_pairs(pairs, pid, tid, end_us) if whole or body.startswith("GC: ") else None


def _from_line(body: str, pid: int, tid: int, end_us: float) -> Collection | None:
    match = _LINE.fullmatch(body)
    if match is None:
        return None
    fields = match.groupdict()
    kind, reasons = fields.pop("kind"), fields.pop("reasons")
    if own := _OWN_LINE.search(reasons):
        fields |= own.groupdict()
    values = {
        key: float(text) * (_MB if key.endswith("_size") else 1) for key, text in fields.items() if text
    }
    pause_us = microseconds(values["pause"])
    return Collection(
        pid,
        tid,
        end_us - pause_us,
        pause_us,
        major=not kind.startswith(("Scavenge", "Minor", "Marking")),
        name=MARKING_STEP if kind == "Marking step" else kind,
        reason=_END_OF_TRIGGER.split(reasons, maxsplit=1)[0].strip("[ ") or None,
        values=values,
    )


def _refine_start(collection: Collection, last_end_us: float) -> None:
    """Stamps are whole milliseconds. Within that, trust `mutator`, and let no pause overlap the last."""
    start_us = last_end_us + microseconds(collection.values.get("mutator", 0.0))
    if abs(start_us - collection.start_us) <= 1000:
        exact = "mutator" in collection.values
        collection.start_us = start_us if exact else max(start_us, collection.start_us)
