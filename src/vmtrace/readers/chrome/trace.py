"""A trace of Chrome's events, from JSON or protobuf.

Opening it takes one pass, which keeps a few numbers a slice. Slices, marks and inline-cache records
are not kept: a scan for those reads the file again.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import cast

import msgspec

from vmtrace.model.records import (
    Collection,
    Dump,
    IcRecord,
    Mark,
    Optimization,
    Record,
    Slice,
    Thread,
)
from vmtrace.model.trace import Info, Process, R, Trace
from vmtrace.readers.chrome.events import Event, OutOfOrderError, Pairing, number_of
from vmtrace.readers.chrome.summary import Summary, ThreadKey
from vmtrace.readers.ic_stats import ic_records
from vmtrace.readers.sources import Source

EventSource = Callable[[dict[str, int]], Iterator[Event]]
"""Reads a file anew, and counts what it cannot read in the given dict."""

EVENTS_PER_NODE_FILE = 1 << 19
_STATS_KEYS = ("ic-stats", "runtime-call-stats", "runtime-call-stat")


class _Recording(msgspec.Struct):
    """`metadata["vmtrace-node"]`, which `vmtrace run` adds to the events of Node."""

    categories: list[str] | None = None
    lost: dict[str, int] = {}
    notes: list[str] = []


class ChromeTrace(Trace):
    """Times count from the first event."""

    def __init__(self, source: Source, files: Sequence[EventSource]) -> None:
        self.source, self.files = source, files
        self._in_order = True
        try:
            pairing, summary = self._first_pass()
        except OutOfOrderError:
            self._in_order = False
            pairing, summary = self._first_pass()
        self.events = pairing.events
        self.origin_us = min((first_us for first_us, _ in pairing.lifetimes_us.values()), default=0.0)
        self._has_ic_stats = summary.has_ic_stats
        processes, thread_names = _names(pairing, summary)
        for process in processes:
            process.start_us, process.end_us = (
                round(us - self.origin_us, 3) for us in pairing.lifetimes_us[process.pid]
            )
        self._records = [_shifted(record, self.origin_us) for record in summary.records(thread_names)]
        self._records += [
            Thread(*key, name) for key, name in thread_names.items() if key[0] in pairing.lifetimes_us
        ]
        self._overlapping = {
            (*key, round(start - self.origin_us, 3), wall)
            for key, thread in summary.threads.items()
            for start, wall in thread.overlapping
        }
        source.lost.update(pairing.lost + summary.lost)
        runtime = (
            "v8" if summary.is_v8 or any(event.name == "node" for event in pairing.metadata) else "other"
        )
        self.info = Info(source.name, runtime, processes=processes, lost=source.lost)  # type: ignore[arg-type]
        self.info.notes += sorted(summary.notes)
        if pairing.unfinished:
            self.info.notes.append(
                f"Spans that were open when the trace ended ({pairing.unfinished:,}) are closed there."
            )
        if any(collector.only_devtools for collector in summary.collectors.values()):
            self.info.notes.append(
                "Collections are counted from MinorGC and MajorGC, which some versions of V8 also write for "
                "a marking step. Record the category v8 for exact pauses."
            )

    def _first_pass(self) -> tuple[Pairing, Summary]:
        pairing, summary = Pairing(), Summary()
        lost: dict[str, int] = {}
        for record in pairing.records(self._events(lost), in_order=self._in_order):
            summary.add(record)
        pairing.lost.update(lost)
        return pairing, summary

    def _events(self, lost: dict[str, int]) -> Iterator[Event]:
        return chain.from_iterable(file(lost) for file in self.files)

    def add_metadata(self, metadata: object) -> None:
        if not isinstance(metadata, dict):
            return
        if isinstance(version := metadata.get("v8-version"), str):
            for process in self.info.processes:
                process.version = process.version or version
        try:
            recording = msgspec.convert(metadata.get("vmtrace-node", {}), _Recording)
        except msgspec.ValidationError:
            self.info.lost["damaged metadata"] = 1
            return
        self.info.categories = recording.categories
        self.info.lost.update(recording.lost)
        self.info.notes += recording.notes

    def scan(self, *kinds: type[R]) -> Iterator[R]:
        yield from (record for record in self._records if isinstance(record, kinds))
        if Slice in kinds or Mark in kinds or (IcRecord in kinds and self._has_ic_stats):
            yield from cast("Iterator[R]", self._read_again(kinds))

    def skim(self, *kinds: type[R], without: frozenset[str]) -> Iterator[R]:
        return self.scan(*(kind for kind in kinds if kind is not Mark))

    def _read_again(self, kinds: tuple[type, ...]) -> Iterator[Record]:
        unreadable: dict[str, int] = {}
        for record in Pairing(self.origin_us).records(self._events({}), in_order=self._in_order):
            if record.args:
                if IcRecord in kinds and "ic-stats" in record.args:
                    yield from ic_records(record.args["ic-stats"], record.pid, unreadable)
                record.args = {
                    key: value for key, value in record.args.items() if key not in _STATS_KEYS
                } or None
            if type(record) in kinds:
                if self._overlapping and isinstance(record, Slice):
                    record.overlaps |= (
                        record.pid,
                        record.tid,
                        record.start_us,
                        record.wall_us,
                    ) in self._overlapping
                yield record
        self.info.lost.update(unreadable)


def join_rotated(traces: list[Trace]) -> list[Trace]:
    """Node starts a new file when one is full, so spans can straddle files. Read such files as one trace."""
    chains: dict[int, list[ChromeTrace]] = {}
    candidates = [
        trace for trace in traces if isinstance(trace, ChromeTrace) and len(trace.info.processes) == 1
    ]
    joined: dict[Trace, list[ChromeTrace] | None] = {}
    for trace in sorted(
        candidates, key=lambda trace: (trace.events != EVENTS_PER_NODE_FILE, trace.origin_us)
    ):
        pid = trace.info.processes[0].pid
        if pid in chains and chains[pid][-1].events == EVENTS_PER_NODE_FILE:
            chains[pid].append(trace)
            joined[trace] = None
        else:
            chains[pid] = joined[trace] = [trace]
    parts = [joined.get(trace, [trace]) for trace in traces]
    return [_whole(each) for each in parts if each]


def _whole(parts: Sequence[Trace]) -> Trace:
    if len(parts) == 1:
        return parts[0]
    files = cast("list[ChromeTrace]", parts)
    files[0].source.lost.clear()
    whole = ChromeTrace(files[0].source, [file for part in files for file in part.files])
    whole.info.source = " + ".join(part.info.source for part in files)
    for part in files[1:]:  # Damage to the gzip is noted by the source, not by the events.
        whole.info.lost.update({reason: 1 for reason in part.info.lost if "gzip" in reason})
    return whole


def _names(pairing: Pairing, summary: Summary) -> tuple[list[Process], dict[ThreadKey, str]]:
    labels = pairing.labels
    processes = {pid: Process(pid, labels.get(pid, "")) for pid in sorted(pairing.lifetimes_us)}
    threads = {key: labels[key[1]] for key in summary.threads if key[1] in labels}
    for event in pairing.metadata:
        pid = number_of(event.pid)
        process = processes.get(pid) or Process(pid)
        match event.name, event.args:
            case "process_name", {"name": str(name)}:
                process.name = _process_name(name)
            case "thread_name", {"name": str(name)}:
                threads[pid, number_of(event.tid)] = name
            case "node", {"process": {"versions": {"v8": str(version)}}}:
                process.version = version
    for pid, page in summary.pages.items():
        processes[pid].name = f"{processes[pid].name} {page}".strip()
    return list(processes.values()), threads


def _process_name(name: str) -> str:
    """Chromium's protobuf names a child process by its whole command line."""
    kind = re.search(r" --type=([\w-]+)", name)
    return kind[1].capitalize() if kind else name


def _shifted(record: Record, origin_us: float) -> Record:
    if isinstance(record, Dump | Collection):
        record.start_us = round(record.start_us - origin_us, 3)
    elif isinstance(record, Optimization):
        record.time_us = round(record.time_us - origin_us, 3)
    return record
