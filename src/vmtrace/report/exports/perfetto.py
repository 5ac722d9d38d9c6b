"""Perfetto's protobuf format, with names and categories interned.

A file is a run of packets. Slices of one name on one track differ only in their time, so each packet
is built once, then stamped and serialized again for every use.
"""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import BinaryIO

import msgspec
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

from vmtrace.model.trace import Trace
from vmtrace.report.exports.timeline import Entry, Timeline, Track

_BEGIN = protos.TrackEvent.TYPE_SLICE_BEGIN
_END = protos.TrackEvent.TYPE_SLICE_END
_INSTANT = protos.TrackEvent.TYPE_INSTANT
_COUNTER = protos.TrackEvent.TYPE_COUNTER
_INT32_IDS = range(1, 1 << 31)

_Packet = tuple[protos.TracePacket, Callable[[], bytes]]
"""A packet, and what serializes it as an item of a file."""


def write_perfetto(trace: Trace, file: BinaryIO) -> None:
    timeline = Timeline(trace, with_details=True)
    writer = _Writer(timeline, file)
    for track, entries in timeline.by_track():
        writer.write_track(track, entries)


def _packet() -> _Packet:
    item = protos.Trace()
    return item.packet.add(trusted_packet_sequence_id=1), item.SerializeToString


def _annotate(annotation: protos.DebugAnnotation, value: object) -> None:
    match value:
        case bool():
            annotation.bool_value = value
        case int() if -(1 << 63) <= value < 1 << 63:
            annotation.int_value = value
        case float():
            annotation.double_value = value
        case dict() | list():
            annotation.legacy_json_value = msgspec.json.encode(value).decode()
        case _:
            annotation.string_value = str(value)


class _Writer:
    def __init__(self, timeline: Timeline, file: BinaryIO) -> None:
        self._timeline = timeline
        self._write = file.write
        self._shift_ns = max(0, -timeline.earliest_ns)  # Timestamps are unsigned.
        self._uuids: dict[Hashable, int] = {}
        self._categories: dict[str, int] = {}
        self._intern_labels()

    def write_track(self, track: Track, entries: Iterator[Entry]) -> None:
        if track.lane == "marks":
            for entry in entries:
                self._write_mark(track, entry)
        else:
            self._write_overlapping(
                track, self._write_nested(track, entries) if track.lane == "thread" else entries
            )

    def _intern_labels(self) -> None:
        packet, serialize = _packet()
        packet.sequence_flags = protos.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
        for iid, label in enumerate(self._timeline.labels, 1):
            packet.interned_data.event_names.add(iid=iid, name=label.name)
            self._categories.setdefault(label.category, len(self._categories) + 1)
        for category, iid in self._categories.items():
            packet.interned_data.event_categories.add(iid=iid, name=category)
        self._write(serialize())

    def _write_nested(self, track: Track, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Write the slices that nest, and yield the rest, which Perfetto would garble on this track."""
        uuid, write, shift_ns = self._thread(track), self._write, self._shift_ns
        end, serialize_end = self._event(_END, uuid)
        begins: dict[int, _Packet] = {}
        open_until: list[int] = []
        for entry in entries:
            _, start_ns, end_ns, label, args = entry
            while open_until and open_until[-1] <= start_ns:
                end.timestamp = open_until.pop() + shift_ns
                write(serialize_end())
            if open_until and open_until[-1] < end_ns:
                yield entry
                continue
            if args:
                begin, serialize = self._event(_BEGIN, uuid, label, args)
            else:
                begin, serialize = begins.get(label) or begins.setdefault(
                    label, self._event(_BEGIN, uuid, label)
                )
            begin.timestamp = start_ns + shift_ns
            write(serialize())
            open_until.append(end_ns)
        for end_ns in reversed(open_until):
            self._write_at(end_ns, (end, serialize_end))

    def _write_overlapping(self, track: Track, entries: Iterator[Entry]) -> None:
        """Give each slice a row that is free. Perfetto draws sibling rows of one name as one track."""
        name = "Events" if track.lane == "events" else "Overlapping"
        rows = itertools.count()
        busy_until: list[tuple[int, int]] = []
        for _, start_ns, end_ns, label, args in entries:
            if busy_until and busy_until[0][0] <= start_ns:
                _, uuid = heapq.heappop(busy_until)
            else:
                uuid = self._track((track, next(rows)), name=name, parent_uuid=self._thread(track))
            if self._timeline.labels[label].phase == "instant":
                self._write_at(start_ns, self._event(_INSTANT, uuid, label, args))
                heapq.heappush(busy_until, (start_ns, uuid))
            else:
                self._write_at(start_ns, self._event(_BEGIN, uuid, label, args))
                self._write_at(end_ns, self._event(_END, uuid))
                heapq.heappush(busy_until, (end_ns, uuid))

    def _write_mark(self, track: Track, entry: Entry) -> None:
        _, time_ns, _, label, args = entry
        name, _, phase = self._timeline.labels[label]
        if phase == "instant":
            self._write_at(time_ns, self._event(_INSTANT, self._thread(track), label, args))
            return
        values = msgspec.json.decode(args or "{}")
        if phase == "counter":
            for key, value in values.items():
                if isinstance(value, int | float):
                    series = name if key == "value" else f"{name} {key}"
                    parent = self._process(track.pid)
                    uuid = self._track((track.pid, series), name=series, parent_uuid=parent, counter={})
                    sample = self._event(_COUNTER, uuid)
                    sample[0].track_event.double_counter_value = value
                    self._write_at(time_ns, sample)
        elif values["id"] is not None:
            arrow_end = self._event(_INSTANT, self._thread(track), label)
            event = arrow_end[0].track_event
            (event.flow_ids if phase == "flow_start" else event.terminating_flow_ids).append(
                values["id"] % 2**64
            )
            self._write_at(time_ns, arrow_end)

    def _event(
        self, type_: "protos.TrackEvent.Type", uuid: int, label: int | None = None, args: str | None = None
    ) -> _Packet:
        packet, serialize = _packet()
        event = packet.track_event
        event.type, event.track_uuid = type_, uuid
        if label is not None:
            packet.sequence_flags = protos.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
            event.name_iid = label + 1
            event.category_iids.append(self._categories[self._timeline.labels[label].category])
        if args:
            for name, value in msgspec.json.decode(args).items():
                _annotate(event.debug_annotations.add(name=name), value)
        return packet, serialize

    def _write_at(self, time_ns: int, event: _Packet) -> None:
        packet, serialize = event
        packet.timestamp = time_ns + self._shift_ns
        self._write(serialize())

    def _process(self, pid: int) -> int:
        name = self._timeline.process_names.get(pid, "")
        if pid in _INT32_IDS:
            return self._track(pid, process={"pid": pid, "process_name": name})
        return self._track(pid, name=name or f"Process {pid}")

    def _thread(self, track: Track) -> int:
        pid, tid, _ = track
        name, parent = self._timeline.thread_name(track), self._process(pid)
        if pid in _INT32_IDS and tid in _INT32_IDS:
            return self._track((pid, tid), thread={"pid": pid, "tid": tid, "thread_name": name})
        return self._track((pid, tid), name=name, parent_uuid=parent)

    def _track(self, key: Hashable, **fields: object) -> int:
        """Describe a track on first sight, and return its id."""
        if key not in self._uuids:
            self._uuids[key] = len(self._uuids) + 1
            packet, serialize = _packet()
            packet.track_descriptor.CopyFrom(protos.TrackDescriptor(uuid=self._uuids[key], **fields))  # type: ignore[arg-type]
            self._write(serialize())
        return self._uuids[key]
