"""Call stacks, rebuilt from slices: speedscope's format, and folded stacks for flame graphs."""

from collections.abc import Iterator
from typing import BinaryIO

import msgspec

import vmtrace
from vmtrace.errors import VmtraceError
from vmtrace.model.trace import Trace
from vmtrace.report.exports.timeline import Entry, Timeline, Track
from vmtrace.report.terminal import plain

_NOT_RUNNING = frozenset({"Task", "Idle"})
"""Slices that stand for time that is on a task's own track, or on none."""

_Step = tuple[int, int, bool]
"""Time in nanoseconds, label, and whether the frame opens or closes."""


class _Stacks:
    def __init__(self, trace: Trace) -> None:
        self.timeline = timeline = Timeline(trace, with_details=False)
        ours = trace.info.runtime == "cpython"
        if not timeline.size or (ours and "timers" not in (trace.info.categories or ())):
            advice = "Record with `--enable timers`." if ours else "Export a trace, not a log or a table."
            raise VmtraceError(f"{trace.info.source} has no slice for each call, which stacks need. {advice}")
        self.not_running = {
            number
            for number, label in enumerate(timeline.labels)
            if ours and label.category == "timers" and label.name in _NOT_RUNNING
        }
        # With calls to show, timers and spans are left out, so that self times are the function table's.
        self._is_frame = [
            label.category == "gc"
            or number in self.not_running
            or (label.name in timeline.functions if timeline.functions else True)
            for number, label in enumerate(timeline.labels)
        ]

    def by_thread(self) -> Iterator[tuple[Track, Iterator[_Step]]]:
        for track, entries in self.timeline.by_track():
            if track.lane == "thread":
                yield track, self._steps(entries)

    def _steps(self, entries: Iterator[Entry]) -> Iterator[_Step]:
        is_frame = self._is_frame
        closes: list[_Step] = []
        for _, start_ns, end_ns, label, _ in entries:
            if is_frame[label]:
                while closes and closes[-1][0] <= start_ns:
                    yield closes.pop()
                yield start_ns, label, True
                # V8 rounds to microseconds, so a child can seem to outlast its parent.
                closes.append((min(end_ns, closes[-1][0]) if closes else end_ns, label, False))
        yield from reversed(closes)


class _Node(msgspec.Struct, gc=False):
    self_ns: int = 0
    children: dict[int, "_Node"] = {}


def write_folded(trace: Trace, file: BinaryIO) -> None:
    """One line for each distinct stack, with its self time in nanoseconds."""
    stacks = _Stacks(trace)
    root = _Node()
    for _, steps in stacks.by_thread():
        path, previous_ns = [root], 0
        for time_ns, label, opens in steps:
            node = path[-1]
            node.self_ns += time_ns - previous_ns
            previous_ns = time_ns
            if opens:
                path.append(node.children.get(label) or node.children.setdefault(label, _Node()))
            else:
                path.pop()

    frames = [plain(label.name).replace(";", ",").encode() for label in stacks.timeline.labels]
    names: list[bytes] = []
    pending = [(0, label, node) for label, node in root.children.items()]
    while pending:
        depth, label, node = pending.pop()
        names[depth:] = [frames[label]]
        if node.self_ns and label not in stacks.not_running:
            file.write(b"%b %d\n" % (b";".join(names), node.self_ns))
        # Popped in turn, so that nothing is left to be freed by a recursion as deep as the program's.
        pending += ((depth + 1, *node.children.popitem()) for _ in range(len(node.children)))


def write_speedscope(trace: Trace, file: BinaryIO) -> None:
    """One profile for each thread or task, in time order."""
    stacks = _Stacks(trace)
    timeline = stacks.timeline
    frames: list[dict[str, object]] = []
    for label in timeline.labels:
        site = timeline.functions.get(label.name)
        has_file = site and site.file
        frames.append(
            {"name": site.function, "file": site.file, "line": site.line}
            if site and has_file
            else {"name": label.name}
        )
    head = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"vmtrace {vmtrace.__version__}",
        "shared": {"frames": frames},
    }
    file.write(_open_object(head) + b',"profiles":[')
    separator = b""
    for track, steps in stacks.by_thread():
        first = next(steps, None)
        if first is None:
            continue
        time_ns, frame, _ = first
        name = f"{timeline.thread_name(track)} ({track.pid}:{track.tid})"
        profile = {"type": "evented", "name": name, "unit": "nanoseconds", "startValue": time_ns}
        file.write(separator + _open_object(profile))
        file.write(b',"events":[{"type":"O","at":%d,"frame":%d}' % (time_ns, frame))
        for time_ns, frame, opens in steps:
            file.write(b',{"type":"%b","at":%d,"frame":%d}' % (b"O" if opens else b"C", time_ns, frame))
        file.write(b'],"endValue":%d}' % time_ns)
        separator = b",\n"
    file.write(b"]}\n")


def _open_object(members: object) -> bytes:
    return msgspec.json.encode(members).removesuffix(b"}")
