"""Trace JSON from any tool."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from vmtrace.errors import TraceFormatError
from vmtrace.model.trace import Trace
from vmtrace.readers import trace_json
from vmtrace.readers.chrome.events import GARBLED_EVENTS, Event
from vmtrace.readers.chrome.json_stream import JsonStream
from vmtrace.readers.chrome.trace import ChromeTrace
from vmtrace.readers.sources import Source

_JSON = re.compile(rb'\s*(\{\s*"|\[\s*[{\[\]]|\[\s*$)')
_EVENTS = re.compile(rb'(?<!\\)"(traceEvents|ph)"\s*:')
_BATCH_EVENTS = 2048


def read(source: Source) -> Trace | None:
    if not _JSON.match(source.head):
        return None
    stream = JsonStream(source, {})
    first = next(stream.elements(), None)
    if not stream.has_events and not _EVENTS.search(source.head):
        return None  # Perhaps a log that starts with a line of JSON.
    if (own := _own_metadata(stream)) is not None:
        return _resaved(source, own)
    if b'"Python_Execution"' in source.head and b'"vmtrace"' not in source.head:
        return _resaved(source, _last_metadata(source))

    def events(lost: dict[str, int]) -> Iterator[Event]:
        nonlocal stream
        stream = JsonStream(source, lost)
        return events_of(stream, lost)

    trace = ChromeTrace(source, [events])
    if (own := _own_metadata(stream)) is not None:  # It came after the events.
        source.lost.clear()
        return _resaved(source, own)
    if not trace.events and (first is not None or source.lost):
        raise TraceFormatError(f"{source.name} holds no readable trace event ({', '.join(source.lost)}).")
    trace.add_metadata(stream.others.get("metadata"))
    return trace


def events_of(stream: JsonStream, lost: dict[str, int]) -> Iterator[Event]:
    for element in stream.elements():
        try:
            yield msgspec.convert(element, Event, strict=False)
        except msgspec.ValidationError:
            if element != {}:  # Some tools close their array with an empty object.
                lost[GARBLED_EVENTS] = lost.get(GARBLED_EVENTS, 0) + 1


def _own_metadata(stream: JsonStream) -> object:
    metadata = stream.others.get("metadata")
    return metadata.get("vmtrace") if isinstance(metadata, dict) else None


def _last_metadata(source: Source) -> object:
    """Of one of our traces whose metadata was moved behind the events, or dropped."""
    stream = JsonStream(source, {})
    deque(stream.elements(), maxlen=0)
    return _own_metadata(stream) or {
        "format": 1,
        "notes": ["Its metadata is gone, so any losses are unknown."],
    }


def _resaved(source: Source, metadata: object) -> Trace:
    def batches() -> Iterator[list[Any]]:
        lost: dict[str, int] = {}
        elements = JsonStream(source, lost).elements()
        while batch := list(islice(elements, _BATCH_EVENTS)):
            yield [msgspec.json.encode(element) for element in batch]
        source.lost.update(lost)

    return trace_json.resaved(source, metadata, batches)
