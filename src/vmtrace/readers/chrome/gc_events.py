"""Collections, put together from the trace events of one thread.

V8 shows a collection at up to four levels, each in its own category. It is counted once, at the most exact
level that the trace has, and the other levels add what they know.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from vmtrace.model.records import Collection, Mark, Slice
from vmtrace.readers.chrome.events import UNFINISHED
from vmtrace.readers.gc_pairs import collection_from_pairs, parse_pairs

GARBLED_RECORDS = "garbled GC records"
_MINOR_MARK_SWEEP, _MAJOR = "Minor Mark-Sweep", "Mark-Compact"
_PAUSES = {
    "V8.GCScavenger": "Scavenge",
    "V8.GCMinorMS": _MINOR_MARK_SWEEP,
    "V8.GCMinorMC": "Minor Mark-Compact",
    "V8.GCCompactor": _MAJOR,
    "V8.GCFinalizeMC": _MAJOR,
    "V8.GCFinalizeMCReduceMemory": _MAJOR,
    "V8.GCFinalizeMCMeasureMemory": _MAJOR,
}
_DEVTOOLS = {"MinorGC": "Scavenge", "MajorGC": _MAJOR}
_WHOLE_SCOPES = {
    "V8.GC_SCAVENGER": "Scavenge",
    "V8.GC_MINOR_MARK_SWEEPER": _MINOR_MARK_SWEEP,
    "V8.GC_MARK_COMPACTOR": _MAJOR,
}
_NOT_PHASES = frozenset({"V8.GC_MINOR_MS", "V8.GC_MINOR_MC"})
_SCOPE = re.compile(r"V8\.GC_(?:MC_|SCAVENGER_|MINOR_M[SC]_)?(\w+)")
_HEAP_SIZES = {"usedHeapSizeBefore": "start_object_size", "usedHeapSizeAfter": "end_object_size"}


class ThreadCollections:
    def __init__(self) -> None:
        self.garbled = 0
        self._pauses: list[Slice] = []
        self._devtools: list[Slice] = []
        self._whole_scopes: list[Slice] = []
        self._scopes: list[tuple[float, float, str]] = []
        self._steps: list[tuple[float, float]] = []
        self._records: list[Collection] = []

    def add(self, piece: Slice) -> None:
        if piece.args and UNFINISHED in piece.args:
            return
        name = piece.name
        if name in _PAUSES or name.startswith("V8.GC.Event.MainThread."):
            self._pauses.append(piece)
        elif name in _DEVTOOLS:
            self._devtools.append(piece)
        elif name in _WHOLE_SCOPES:
            self._whole_scopes.append(piece)
        elif name == "V8.GCIncrementalMarking":
            self._steps.append((piece.start_us, piece.wall_us))
        elif name.startswith("V8.GC_") and name not in _NOT_PHASES:
            self._scopes.append((piece.start_us, -piece.wall_us, name))

    def add_record(self, mark: Mark) -> None:
        """Take a `V8.GCTraceGCNVP` event."""
        text = (mark.args or {}).get("value")
        pairs = parse_pairs(text) if isinstance(text, str) else text
        record = (
            collection_from_pairs(pairs, mark.pid, mark.tid, mark.time_us)
            if isinstance(pairs, dict)
            else None
        )
        if record is None:
            self.garbled += 1
        else:
            self._records.append(record)

    @property
    def only_devtools(self) -> bool:
        return bool(self._devtools) and not (self._pauses or self._records)

    def collections(self) -> list[Collection]:
        self._scopes.sort()
        self._devtools.sort(key=lambda piece: piece.start_us)
        if self._records and not self._pauses:
            found = sorted(self._records, key=lambda record: record.start_us)
        else:
            pauses = self._pauses or self._devtools or self._whole_scopes
            found = [self._collection(piece) for piece in sorted(pauses, key=lambda piece: piece.start_us)]
            self._credit_steps(found)
            self._merge_records(found)
        starts = [piece.start_us for piece in self._devtools]
        for collection in found:
            middle = collection.start_us + collection.pause_us / 2
            at = bisect_right(starts, middle) - 1
            if at >= 0 and middle <= starts[at] + self._devtools[at].wall_us:
                _add_devtools_arguments(collection, self._devtools[at].args or {})
        return found

    def _collection(self, piece: Slice) -> Collection:
        name = _PAUSES.get(piece.name) or _DEVTOOLS.get(piece.name) or _WHOLE_SCOPES.get(piece.name)
        name = name or (_MAJOR if ".Full" in piece.name else "Scavenge")
        collection = Collection(piece.pid, piece.tid, piece.start_us, piece.wall_us, name == _MAJOR, name)
        collection.values["pause"] = piece.wall_us / 1000
        for phase, us in self._outermost_scopes(piece):
            collection.phases_us[phase] = collection.phases_us.get(phase, 0.0) + us
        return collection

    def _outermost_scopes(self, pause: Slice) -> Iterator[tuple[str, float]]:
        """The phases of a pause, under the names that `--trace-gc-nvp` gives them."""
        covered_us, end_us = pause.start_us, pause.start_us + pause.wall_us
        for at in range(bisect_left(self._scopes, (pause.start_us,)), len(self._scopes)):
            start_us, negated_us, name = self._scopes[at]
            if start_us >= end_us:
                return
            if start_us >= covered_us and start_us - negated_us <= end_us and (scope := _SCOPE.match(name)):
                covered_us = start_us - negated_us
                yield re.sub(r"^heap_(external_)?", _dotted, scope[1].lower()), -negated_us

    def _credit_steps(self, found: list[Collection]) -> None:
        """Marking steps run between pauses, and count toward the major collection that ends their cycle."""
        majors = [collection for collection in found if collection.major]
        starts = [collection.start_us for collection in majors]
        for start_us, wall_us in self._steps:
            if (at := bisect_right(starts, start_us)) < len(majors):
                values, ms = majors[at].values, wall_us / 1000
                values["incremental"] = values.get("incremental", 0.0) + ms
                values["incremental_steps_count"] = values.get("incremental_steps_count", 0.0) + 1
                values["incremental_longest_step"] = max(values.get("incremental_longest_step", 0.0), ms)

    def _merge_records(self, found: list[Collection]) -> None:
        starts = [collection.start_us for collection in found]
        for record in self._records:
            at = bisect_right(starts, record.start_us + record.pause_us) - 1
            if at >= 0 and found[at].major == record.major:
                found[at].values |= record.values
                found[at].phases_us = found[at].phases_us or record.phases_us
                found[at].name, found[at].reason = record.name, record.reason


def _dotted(prefix: re.Match[str]) -> str:
    return prefix[0].replace("_", ".")


def _add_devtools_arguments(collection: Collection, args: dict[str, object]) -> None:
    if isinstance(reason := args.get("type"), str):
        collection.reason = collection.reason or reason
    for argument, key in _HEAP_SIZES.items():
        if isinstance(size := args.get(argument), int | float) and 0 <= size < 1 << 60:
            collection.values.setdefault(key, float(size))
