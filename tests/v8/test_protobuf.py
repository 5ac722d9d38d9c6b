"""Perfetto's protobuf."""

import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from v8_inputs import PROTOBUF, everything, protobuf, read

from vmtrace.errors import TraceFormatError
from vmtrace.model.records import Collection, Slice


def compressed(content):
    trace = Trace()
    trace.packet.add(compressed_packets=zlib.compress(content))
    return trace.SerializeToString()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text(max_size=4), st.integers(0, 10**7), st.integers(0, 10**7)), min_size=1))
def test_names_times_and_arguments_come_back(tmp_path_factory, steps):
    slices, now = [], -steps[0][1]
    for name, gap, wall in steps:
        slices.append((name, now + gap, wall))
        now += gap + wall
    found = list(read(tmp_path_factory.getbasetemp(), protobuf(slices)).scan(Slice))
    assert [(piece.name, piece.start_us, piece.wall_us) for piece in found] == slices
    assert all(piece.args == {"data": {"n": piece.wall_us}} for piece in found)


def test_compressed_packets(tmp_path):
    expected = everything(read(tmp_path, PROTOBUF))
    assert everything(read(tmp_path, compressed(PROTOBUF))) == expected
    with pytest.raises(TraceFormatError, match="unpacks to more"):
        read(tmp_path, PROTOBUF + compressed(bytes(20 << 20)))


def test_a_cut_file_keeps_its_finished_pauses(tmp_path):
    trace = read(tmp_path, PROTOBUF[:-3])
    assert [pause.pause_us for pause in trace.scan(Collection)] == [30, 200]
    assert trace.info.lost == {"file cut short": 1}


def test_events_after_a_gap_are_not_guessed_at(tmp_path):
    message = Trace.FromString(PROTOBUF)
    message.packet[4].previous_packet_dropped = 1
    trace = read(tmp_path, message.SerializeToString())
    assert [pause.pause_us for pause in trace.scan(Collection)] == [30]
    assert trace.info.lost == {"events that rely on dropped packets": 4}
