"""Perfetto's protobuf, which Chromium writes by default, turned into Chrome's trace events."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from vmtrace.errors import TraceFormatError
from vmtrace.model.trace import Trace
from vmtrace.readers.chrome.events import Event
from vmtrace.readers.chrome.trace import ChromeTrace
from vmtrace.readers.sources import CUT_SHORT, Source

MAX_PACKET_BYTES = 64 << 20
GARBLED_PACKETS = "garbled packets"
_PACKET_TAG = 0x0A
_BOOT_CLOCK = 6
_SEQUENCE_CLOCKS = range(64, 128)
_STATE_CLEARED, _NEEDS_STATE = 1, 2
_BEGIN, _END, _INSTANT, _COUNTER = 1, 2, 3, 4
_SCALARS = ("bool_value", "uint_value", "int_value", "double_value", "string_value", "legacy_json_value")

Message = Any  # The classes of the `perfetto` package, which is imported only for such a file.


def read(source: Source) -> Trace | None:
    # The tag is also a newline, but text does not frame packets that parse and hold what packets hold.
    if not source.head.startswith(b"\n"):
        return None
    first = next(_packets(source.blocks(), source.name, {}, stop_at_damage=True), None)
    if first is None or not (first.trusted_packet_sequence_id or first.HasField("track_descriptor")):
        return None
    trace = ChromeTrace(
        source, [lambda lost: _Decoder(lost).events(_packets(source.blocks(), source.name, lost))]
    )
    if not trace.events and source.lost:
        raise TraceFormatError(f"{source.name} holds no readable trace event ({', '.join(source.lost)}).")
    return trace


def _add(lost: dict[str, int], reason: str) -> None:
    lost[reason] = lost.get(reason, 0) + 1


def _frames(blocks: Iterable[bytes], lost: dict[str, int]) -> Iterator[bytearray]:
    """Split the stream into its length-prefixed packets."""
    pending = bytearray()
    for block in blocks:
        pending += block
        at = 0
        while at < len(pending):
            size, start = _length(pending, at + 1)
            if pending[at] != _PACKET_TAG or size > MAX_PACKET_BYTES:
                lost["damaged protobuf, unread from there on"] = 1
                return
            if start + size > len(pending):
                break
            at = start + size
            yield pending[start:at]
        del pending[:at]
    if pending:
        lost[CUT_SHORT] = 1


def _length(data: bytearray, at: int) -> tuple[int, int]:
    """Read a varint, and say where it ends: past the data, if it is incomplete."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return (value if at + 10 > len(data) else MAX_PACKET_BYTES + 1), len(data) + 1


def _packets(
    blocks: Iterable[bytes],
    name: str,
    lost: dict[str, int],
    *,
    stop_at_damage: bool = False,
    unpack: bool = True,
) -> Iterator[Message]:
    from google.protobuf.message import DecodeError
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TracePacket

    for frame in _frames(blocks, lost):
        try:
            packet = TracePacket.FromString(bytes(frame))
            if unpack and packet.compressed_packets:
                yield from _packets([_inflate(packet.compressed_packets, name)], name, lost, unpack=False)
            elif getattr(packet, "zstd_compressed_packets", None):
                raise TraceFormatError(
                    f"{name} is compressed with Zstandard. Record it with deflate, or none."
                )
            else:
                yield packet
        except (DecodeError, UnicodeDecodeError, zlib.error):  # Pure-Python protobuf raises the second.
            if stop_at_damage:
                return
            _add(lost, GARBLED_PACKETS)


def _inflate(packed: bytes, name: str) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    unpacked = inflater.decompress(packed, max(1 << 20, min(len(packed) * 500, MAX_PACKET_BYTES)))
    if inflater.unconsumed_tail:
        raise TraceFormatError(f"{name} has a compressed packet that unpacks to more than any trace's does.")
    return unpacked


@dataclass
class _Clock:
    offset_ns: int = 0
    unit_ns: int = 1
    reading: int | None = None
    """Of an incremental clock, whose timestamps are differences."""


@dataclass
class _Sequence:
    """What one writer's packets share."""

    clock_id: int = _BOOT_CLOCK
    track: int = 0
    valid: bool = False
    thread: tuple[int, int] = (0, 0)
    legacy_time_us: int = 0
    clocks: dict[int, _Clock] = field(default_factory=dict)
    interned: dict[str, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))


@dataclass
class _Track:
    parent: int = 0
    name: str = ""
    pid: int | None = None
    tid: int | None = None


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")


class _Decoder:
    def __init__(self, lost: dict[str, int]) -> None:
        self._lost = lost
        self._sequences: dict[int, _Sequence] = defaultdict(_Sequence)
        self._clocks: dict[int, _Clock] = {}
        self._tracks: dict[int, _Track] = {}
        self._open: dict[int, list[tuple[str, str]]] = defaultdict(list)

    def events(self, packets: Iterable[Message]) -> Iterator[Event]:
        for packet in packets:
            sequence = self._sequence_of(packet)
            content = packet.WhichOneof("data")
            if content == "clock_snapshot":
                self._synchronize(packet.clock_snapshot, sequence)
            time_us = self._time_us(packet, sequence)
            if content == "track_event":
                if sequence.valid or not packet.sequence_flags & _NEEDS_STATE:
                    yield from self._track_event(packet.track_event, sequence, time_us)
                else:
                    _add(self._lost, "events that rely on dropped packets")
            elif content == "track_descriptor":
                yield from self._describe(packet.track_descriptor)
            elif content == "thread_descriptor":
                sequence.thread = (packet.thread_descriptor.pid, packet.thread_descriptor.tid)
                sequence.legacy_time_us = packet.thread_descriptor.reference_timestamp_us
            elif content == "trace_stats":
                buffers = packet.trace_stats.buffer_stats
                if dropped := sum(stats.chunks_discarded + stats.chunks_overwritten for stats in buffers):
                    self._lost["chunks that did not fit in the trace buffer"] = dropped

    def _sequence_of(self, packet: Message) -> _Sequence:
        number = packet.trusted_packet_sequence_id
        if packet.sequence_flags & _STATE_CLEARED or packet.incremental_state_cleared:
            self._sequences[number] = _Sequence(valid=True, clocks=self._sequences[number].clocks)
        elif packet.previous_packet_dropped:
            self._sequences[number].valid = False
        sequence = self._sequences[number]
        if packet.HasField("trace_packet_defaults"):
            sequence.clock_id = packet.trace_packet_defaults.timestamp_clock_id or _BOOT_CLOCK
            sequence.track = packet.trace_packet_defaults.track_event_defaults.track_uuid
        if packet.HasField("interned_data"):
            for table in ("event_categories", "event_names", "debug_annotation_names"):
                for entry in getattr(packet.interned_data, table):
                    sequence.interned[table][entry.iid] = _text(entry.name)
            for entry in packet.interned_data.debug_annotation_string_values:
                sequence.interned["strings"][entry.iid] = _text(entry.str)
        return sequence

    def _synchronize(self, snapshot: Message, sequence: _Sequence) -> None:
        """A snapshot reads several clocks at one moment. All are expressed in the first clock seen."""
        readings = {
            clock.clock_id: clock.timestamp * (clock.unit_multiplier_ns or 1) for clock in snapshot.clocks
        }
        known = (ns + self._clocks[id_].offset_ns for id_, ns in readings.items() if id_ in self._clocks)
        now_ns = next(known, readings.get(_BOOT_CLOCK, next(iter(readings.values()), 0)))
        for clock in snapshot.clocks:
            found = _Clock(
                now_ns - readings[clock.clock_id],
                clock.unit_multiplier_ns or 1,
                clock.timestamp if clock.is_incremental else None,
            )
            if clock.clock_id not in _SEQUENCE_CLOCKS:
                self._clocks.setdefault(clock.clock_id, found)
                continue
            # Snapshots repeat. Their rounding must not stretch the slices that are open meanwhile.
            earlier = sequence.clocks.get(clock.clock_id)
            if earlier and abs(earlier.offset_ns - found.offset_ns) < found.unit_ns:
                found.offset_ns = earlier.offset_ns
            sequence.clocks[clock.clock_id] = found

    def _time_us(self, packet: Message, sequence: _Sequence) -> float | None:
        if not packet.HasField("timestamp"):
            return None
        clock_id = packet.timestamp_clock_id or sequence.clock_id
        clock = sequence.clocks.get(clock_id) or self._clocks.get(clock_id)
        reading: int = packet.timestamp
        if clock is None:
            return None if clock_id in _SEQUENCE_CLOCKS else reading / 1000
        if clock.reading is not None:
            reading = clock.reading = clock.reading + reading
        return (reading * clock.unit_ns + clock.offset_ns) / 1000

    def _describe(self, descriptor: Message) -> Iterator[Event]:
        track = _Track(descriptor.parent_uuid, _text(descriptor.name or descriptor.static_name))
        self._tracks[descriptor.uuid] = track
        if descriptor.HasField("thread"):
            track.pid, track.tid = descriptor.thread.pid, descriptor.thread.tid
            if name := _text(descriptor.thread.thread_name) or track.name:
                yield Event("M", "thread_name", None, track.pid, track.tid, args={"name": name})
        elif descriptor.HasField("process"):
            track.pid = descriptor.process.pid
            if name := _text(descriptor.process.process_name) or track.name:
                yield Event("M", "process_name", None, track.pid, args={"name": name})

    def _owner(self, uuid: int, sequence: _Sequence) -> tuple[int, int]:
        """The process and thread of a track, or of its nearest ancestor that has them."""
        for _ in range(32):  # In a damaged file, parents can form a circle.
            track = self._tracks.get(uuid)
            if track is None:
                break
            if track.pid is not None:
                return track.pid, track.tid or 0
            uuid = track.parent
        return sequence.thread

    def _track_event(self, message: Message, sequence: _Sequence, time_us: float | None) -> Iterator[Event]:
        if message.HasField("timestamp_delta_us"):
            time_us = sequence.legacy_time_us = sequence.legacy_time_us + message.timestamp_delta_us
        elif message.HasField("timestamp_absolute_us"):
            time_us = message.timestamp_absolute_us
        uuid = message.track_uuid if message.HasField("track_uuid") else sequence.track
        track = self._tracks.get(uuid) or _Track()
        names, categories = sequence.interned["event_names"], sequence.interned["event_categories"]
        name = _text(message.name) or names.get(message.name_iid or message.legacy_event.name_iid, "")
        category = ",".join(
            [categories.get(iid, "") for iid in message.category_iids] or map(_text, message.categories)
        )
        args = _annotations(message.debug_annotations, sequence)
        event = Event("I", name, category, *self._owner(uuid, sequence), time_us, args=args)
        if message.type == _COUNTER:
            event.ph, event.name = "C", track.name or name
            event.args = {"value": message.double_counter_value or message.counter_value}
        elif message.type in (_BEGIN, _END) and (track.tid is not None or not uuid):
            event.ph = "B" if message.type == _BEGIN else "E"
        elif message.type == _BEGIN:
            event.ph, event.id = "b", uuid
            self._open[uuid].append((name, category))
        elif message.type == _END:
            event.ph, event.id = "e", uuid
            if self._open[uuid]:
                event.name, event.cat = self._open[uuid].pop()
        elif message.type != _INSTANT:
            _apply_legacy(message.legacy_event, event)
        yield event


def _apply_legacy(legacy: Message, event: Event) -> None:
    event.ph = chr(legacy.phase & 0x7F)
    event.id = legacy.unscoped_id or legacy.local_id or legacy.global_id
    event.dur = legacy.duration_us
    event.pid = legacy.pid_override or event.pid
    event.tid = legacy.tid_override or event.tid


def _annotations(annotations: Iterable[Message], sequence: _Sequence) -> dict[str, object]:
    names = sequence.interned["debug_annotation_names"]
    return {_text(each.name) or names.get(each.name_iid, ""): _value(each, sequence) for each in annotations}


def _value(annotation: Message, sequence: _Sequence) -> object:
    kind = annotation.WhichOneof("value")
    value = getattr(annotation, kind) if kind else None
    if kind in _SCALARS:
        return _text(value) if isinstance(value, bytes) else value
    if kind == "string_value_iid":
        return sequence.interned["strings"].get(annotation.string_value_iid)
    if kind == "pointer_value":
        return hex(annotation.pointer_value)
    if kind == "nested_value":
        return _nested(value)
    if annotation.array_values:
        return [_value(element, sequence) for element in annotation.array_values]
    return _annotations(annotation.dict_entries, sequence)


def _nested(value: Message) -> object:
    """The older layout of structured arguments."""
    if value.nested_type == value.DICT:
        return {
            _text(key): _nested(inner) for key, inner in zip(value.dict_keys, value.dict_values, strict=False)
        }
    if value.nested_type == value.ARRAY:
        return [_nested(inner) for inner in value.array_values]
    scalar = next((inner for _, inner in value.ListFields()[-1:]), None)
    return scalar if isinstance(scalar, int | float | str) else None
