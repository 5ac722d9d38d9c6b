"""Small inputs in each of V8's formats, written by hand."""

import json

import msgspec
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from vmtrace.model.records import Record
from vmtrace.readers import open_trace

KINDS = Record.__args__
LOG = """\
v8-version,11,3,244,8,-node.38,0
code-creation,JS,10,100,0x1000,64,total /app/a\\x2Cb.js:3:15,0x9000,~
timer-event-start,V8.Execute,110
timer-event-start,V8.CompileCode,120
timer-event-end,V8.CompileCode,150
LoadIC,0x1010,160,4,9,0,1,0xa1,price,,
code-move,0x1000,0x2000
KeyedStoreIC,0x2010,170,5,7,1,P,0xa2,symbol("k" hash 1),.GROW,
timer-event-start,V8.RecompileConcurrent,175
code-creation,JS,13,200,0x3000,256,total /app/a\\x2Cb.js:3:15,0x9000,*
code-deopt,300,256,0x3000,-1,40,deopt-eager,</app/a\\x2Cb.js:4:9>,wrong map
tick,0x3010,310,0,0x0,0
tick,0x77,320,0,0x0,1,0x2010,0x2010
timer-event-end,V8.Execute,410
timer-event-end,V8.RecompileConcurrent,475
"""
EVENTS = [
    {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "PlatformWorkerThread"}},
    {"ph": "B", "pid": 1, "tid": 1, "ts": 1000, "cat": "v8", "name": "V8.Execute", "dur": 0},
    {"ph": "X", "pid": 1, "tid": 1, "ts": 1010, "cat": "v8", "name": "V8.GCScavenger", "dur": 30},
    {"ph": "X", "pid": 1, "tid": 1, "ts": 1050, "cat": "v8", "name": "V8.DeoptimizeCode", "dur": 5},
    {"ph": "E", "pid": 1, "tid": 1, "ts": 1100, "cat": "v8", "name": "V8.Execute"}
    | {"args": {"runtime-call-stats": {"JS_Execution": [1, 70], "GC_SCAVENGER_SCAVENGE": [1.0, 30]}}},
    {"ph": "I", "pid": 1, "tid": 2, "ts": 1090, "cat": "v8", "name": "V8.RuntimeStats"}
    | {"args": {"runtime-call-stats": {"GC_MC_BACKGROUND_MARKING": [2, 40]}}},
    {"ph": "I", "pid": 1, "tid": 1, "ts": 1200, "cat": "v8", "name": "V8.ICStats"}
    | {"args": {"ic-stats": {"data": [{"type": "LoadIC", "state": "(0->.)"}, {"type": "StoreIC"}]}}},
    {
        "ph": "b",
        "pid": 1,
        "tid": 1,
        "ts": 990,
        "cat": "node,node.http",
        "name": "http.server.request",
        "id": "0x1",
    },
    {
        "ph": "e",
        "pid": 1,
        "tid": 1,
        "ts": 1300,
        "cat": "node,node.http",
        "name": "http.server.request",
        "id": "0x1",
    },
]
TRACE = json.dumps({"traceEvents": EVENTS})


def table(rows):
    """`rows` are name, hundredths of a millisecond and count."""
    total = ("Total", sum(row[1] for row in rows), sum(row[2] for row in rows))
    lines = [
        f"{name:>50}{time / 100:10.2f}ms {1:6.2f}%{count:10} {1:6.2f}%"
        for name, time, count in [*rows, total]
    ]
    header = f"{'Runtime Function/C++ Builtin':>50}{'Time':>12}{'Count':>18}"
    return "\n".join([header, "=" * 88, *lines[:-1], "-" * 88, lines[-1], ""])


TABLE = table([("JS_Execution", 1250, 3), ("GC_MC_BACKGROUND_MARKING", 400, 2), ("L" * 50, 1, 7)])


def protobuf(slices):
    """`slices` are name, start and duration, one after another. Names are interned and times are deltas."""
    trace = Trace()
    first = trace.packet.add(trusted_packet_sequence_id=1, sequence_flags=1)
    first.clock_snapshot.clocks.add(clock_id=6, timestamp=5000)
    first.clock_snapshot.clocks.add(clock_id=64, timestamp=5, is_incremental=True, unit_multiplier_ns=1000)
    first.trace_packet_defaults.timestamp_clock_id = 64
    first.trace_packet_defaults.track_event_defaults.track_uuid = 9
    track = trace.packet.add(trusted_packet_sequence_id=1).track_descriptor
    track.uuid, track.thread.pid, track.thread.tid, track.thread.thread_name = 9, 1, 1, "CrRendererMain"
    now, interned = 0, {}
    for name, start, wall in slices:
        begin = trace.packet.add(trusted_packet_sequence_id=1, sequence_flags=2, timestamp=start - now)
        if name not in interned:
            interned[name] = len(interned) + 1
            begin.interned_data.event_names.add(iid=interned[name], name=name)
        begin.track_event.type, begin.track_event.name_iid = TrackEvent.TYPE_SLICE_BEGIN, interned[name]
        begin.track_event.debug_annotations.add(name="data").dict_entries.add(name="n", int_value=wall)
        end = trace.packet.add(trusted_packet_sequence_id=1, sequence_flags=2, timestamp=wall)
        end.track_event.type = TrackEvent.TYPE_SLICE_END
        now = start + wall
    return trace.SerializeToString()


PROTOBUF = protobuf([("V8.GCScavenger", 0, 30), ("V8.GCCompactor", 100, 200), ("V8.GCScavenger", 400, 20)])


def read(folder, content):
    path = folder / "input"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_trace(path)


def everything(trace):
    return sorted(
        (type(record).__name__, msgspec.json.encode(record, order="deterministic"))
        for record in trace.scan(*KINDS)
    )
