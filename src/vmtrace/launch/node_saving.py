"""Gather what Node's processes wrote into one trace, without the URLs and command lines in it."""

import contextlib
import gzip
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from vmtrace.launch.node import NodeLaunch
from vmtrace.model.records import IcRecord, Optimization, Slice
from vmtrace.outputs import whole_file
from vmtrace.readers.chrome.json_stream import JsonStream
from vmtrace.readers.chrome.summary import DEOPTIMIZATION
from vmtrace.readers.ic_stats import ic_entry
from vmtrace.readers.sources import CUT_SHORT, Source
from vmtrace.readers.v8_log import LogParser

_BATCH_RECORDS = 4096
_KILLED = "Node processes that ended before writing their last events"
Event = dict[str, Any]


def node_files(folder: str, launch: NodeLaunch) -> list[Path]:
    """The traces, each process's in order, and then the logs."""
    if launch.writes_here:
        for path in Path().glob("node_trace.*.log"):
            shutil.move(path, Path(folder, f"{path.name}.trace"))
    traces = sorted(
        Path(folder).glob("*.trace"), key=lambda path: list(map(int, re.findall(r"\d+", path.name)))
    )
    return traces + sorted(Path(folder).glob("*v8.log"))


def save_node_trace(files: list[Path], output: str, launch: NodeLaunch, pid: int) -> None:
    """`pid` is that of the process that was started, for a log that does not name its own."""
    gatherer = _Gatherer(pid)
    with whole_file(output) as scratch, contextlib.ExitStack() as stack:
        file = stack.enter_context(open(scratch, "wb"))
        write = (
            stack.enter_context(gzip.GzipFile("", "wb", 3, file)) if output.endswith(".gz") else file
        ).write
        write(b'{"traceEvents":[')
        separator = b"\n"
        for path in files:
            events = gatherer.from_trace(path) if path.suffix == ".trace" else gatherer.from_log(path)
            while batch := list(islice(events, 256)):
                write(separator + b",\n".join(map(msgspec.json.encode, batch)))
                separator = b",\n"
        recording = {"categories": launch.categories, "lost": gatherer.lost}
        write(b'\n],"metadata":%b}\n' % msgspec.json.encode({"vmtrace-node": recording}))


class _Gatherer:
    def __init__(self, pid: int) -> None:
        self.lost: Counter[str] = Counter()
        self._pid = pid
        self._started_us: dict[int, float] = {}
        self._metadata: set[bytes] = set()

    def from_trace(self, path: Path) -> Iterator[Event]:
        lost: dict[str, int] = {}
        for event in JsonStream(Source(str(path)), lost).elements():
            if not isinstance(event, dict):
                continue
            if event.get("ph") != "M":
                pid, time_us = event.get("pid", 0), float(event.get("ts", 0))
                self._started_us[pid] = min(self._started_us.get(pid, time_us), time_us)
            elif (
                key := msgspec.json.encode([event.get(k) for k in ("pid", "tid", "name", "args")])
            ) in self._metadata:
                continue  # Node repeats its metadata each time that it writes.
            else:
                self._metadata.add(key)
            if event.get("name") == "Environment":
                event["args"] = {}
            elif "node.http" in event.get("cat", ""):
                data = event.get("args", {}).get("data", {})
                event["args"] = {"data": {"statusCode": data["statusCode"]}} if "statusCode" in data else {}
            yield event
        self.lost.update(
            {_KILLED if reason == CUT_SHORT else reason: count for reason, count in lost.items()}
        )

    def from_log(self, path: Path) -> Iterator[Event]:
        """A log counts time from the start of its isolate, which is taken to be the process's first event."""
        named = re.fullmatch(r"isolate-\w+-(\d+)-v8\.log", path.name)
        pid = int(named[1]) if named else self._pid
        started_us = self._started_us.get(pid, 0)
        common = {"ph": "I", "cat": "v8", "pid": pid, "tid": pid, "ts": started_us}
        parser = LogParser()
        caches = []
        for record in parser.records(Source(str(path)), with_caches=True):
            if isinstance(record, IcRecord):
                caches.append(ic_entry(record))
            elif isinstance(record, Optimization) and record.kind == "deoptimize":
                args = {"kind": record.name, "site": record.site, "reason": record.reason}
                yield common | {"name": DEOPTIMIZATION, "ts": started_us + record.time_us, "args": args}
            elif isinstance(record, Slice) and not self._started_us:  # Node 6 has only the log.
                span = {"name": record.name, "ts": record.start_us, "dur": record.wall_us}
                yield common | span | {"ph": "X", "tid": pid + record.tid}
            if len(caches) == _BATCH_RECORDS:
                yield common | {"name": "V8.ICStats", "args": {"ic-stats": {"data": caches}}}
                caches = []
        if caches:
            yield common | {"name": "V8.ICStats", "args": {"ic-stats": {"data": caches}}}
        self.lost.update(parser.lost)
