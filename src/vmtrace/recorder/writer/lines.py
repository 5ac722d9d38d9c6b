"""Each kind of record as a line of JSON."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_IMPORT,
    CAUSES,
    ORIGIN_NATIVE,
    PHASE_ASYNC,
    PHASE_COMPILE,
    PHASE_COMPLETE,
    PHASE_INSTANT,
    Compiled,
    CulpritRef,
    NameRef,
    RecordRef,
    RowRef,
    Site,
    SliceRef,
    SummaryRef,
    Text,
    TextRef,
)
from cython.cimports.vmtrace.recorder.core.system import Literal, i64, memcpy, u32

from vmtrace.recorder.core.dumps import (
    LONG_NS,
    dump_culprits,
    dump_rows,
    dump_summary,
    is_top_level,
    record_text,
)
from vmtrace.recorder.core.text import (
    free_text,
    name_file,
    name_text,
    put,
    put_byte,
    put_bytes,
    put_field,
    put_microseconds,
    put_name,
    put_site,
)
from vmtrace.recorder.writer.spools import SpoolFile

if TYPE_CHECKING:
    from collections.abc import Callable

FLUSH_BYTES = cython.declare(cython.size_t, 1 << 20)
KIND_TEXTS = cython.declare(
    tuple, (b"", b"span", b"request", b"test", b"script", b"startup", b"outside", b"background", b"dropped")
)


@cython.final
@cython.cclass
class Output:
    """Lines with commas between them, handed to `write` in large pieces."""

    text: Text
    write: "Callable[[bytes], object]"
    origin_ns: i64
    lines: i64

    def __init__(self, write: "Callable[[bytes], object]", origin_ns: i64) -> None:
        self.write = write
        self.origin_ns = origin_ns

    def __dealloc__(self) -> None:
        free_text(cython.address(self.text))

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=True)
    def next_line(self) -> TextRef:
        if self.text.length > FLUSH_BYTES:
            self.flush()
        if self.lines:
            put(cython.address(self.text), b",\n")
        self.lines += 1
        return cython.address(self.text)

    def add(self, line: bytes) -> None:
        put_bytes(self.next_line(), line, len(line))

    def flush(self) -> None:
        if self.text.failed:
            raise MemoryError
        if self.text.length:
            self.write(self.text.data[: self.text.length])
        self.text.length = 0

    @cython.cfunc
    def put_position(self, spool_file: SpoolFile, tid: u32, ticks: i64) -> cython.void:
        text: TextRef = cython.address(self.text)
        put_field(text, b',"pid":', spool_file.header.pid)
        put_field(text, b',"tid":', tid)
        put(text, b',"ts":')
        put_microseconds(text, spool_file.time_ns(ticks) - self.origin_ns)


@cython.cfunc
@cython.inline
def put_duration(text: TextRef, key: Literal, spool_file: SpoolFile, start: i64, end: i64) -> cython.void:
    """Both ends are rounded as timestamps are, so that slices which nest stay nested."""
    put(text, key)
    put_microseconds(text, spool_file.time_ns(end) - spool_file.time_ns(start))


@cython.cfunc
@cython.inline
def put_label_of(text: TextRef, name: NameRef) -> cython.void:
    put(text, b'"')
    put_bytes(text, name_text(name), name.length)
    if name.origin < ORIGIN_NATIVE:
        put(text, b" (")
        put_bytes(text, name_file(name), name.file_length)
        put_field(text, b":", name.line)
        put(text, b")")
    put(text, b'"')


@cython.cfunc
def put_table(text: TextRef, key: Literal, spool_file: SpoolFile, rows: RowRef, length: u32) -> cython.void:
    put(text, key)
    separator: Literal = b""
    position: u32
    for position in range(length):
        if rows[position].count or rows[position].ticks:
            put(text, separator)
            put_label_of(text, spool_file.name(rows[position].name))
            put_field(text, b":[", rows[position].count)
            put(text, b",")
            put_microseconds(text, spool_file.span_ns(rows[position].ticks))
            put(text, b"]")
            separator = b","
    put(text, b"}")


@cython.cfunc
def put_cause(text: TextRef, separator: Literal, spool_file: SpoolFile, cause: u32) -> cython.void:
    name: NameRef = spool_file.name(cause)
    put(text, separator)
    put(text, b'"timer:' if cause > CAUSES else b'"')
    put_bytes(text, name_text(name), name.length)
    put(text, b'":')


@cython.cfunc
def site_in(spool_file: SpoolFile, function: u32, line: u32) -> Site:
    site = cython.declare(Site)
    site.function = spool_file.name(function) if function else cython.NULL
    site.line = line
    return site


@cython.cfunc
def put_culprit(text: TextRef, spool_file: SpoolFile, culprit: CulpritRef) -> cython.void:
    put(text, b'{"us":')
    put_microseconds(text, spool_file.span_ns(culprit.ticks))
    what: NameRef = spool_file.name(culprit.what) if culprit.what else cython.NULL
    site: Site = site_in(spool_file, culprit.function, culprit.line)
    site.line = culprit.line or (site.function.line if site.function else 0)
    if what:
        prefix: u32 = 7 if culprit.cause == CAUSE_IMPORT and what.length > 7 else 0  # "Import:"
        put(text, b',"what":"')
        put_bytes(text, name_text(what) + prefix, what.length - prefix)
        put(text, b'"')
    put_site(text, b',"site":', site)
    if culprit.event:
        put_field(text, b',"event":', culprit.event)
    if culprit.tid:
        put_field(text, b',"thread":', culprit.tid)
    put(text, b',"bound":true}' if culprit.bound else b"}")


@cython.cfunc
def put_breakdown(text: TextRef, spool_file: SpoolFile, record: RecordRef) -> cython.void:
    summary: SummaryRef = dump_summary(record)
    causes: RowRef = dump_rows(record) + summary.counters + summary.functions
    put(text, b',"breakdown":{')
    separator: Literal = b""
    position: u32
    for position in range(summary.causes):
        if causes[position].ticks > 0:
            put_cause(text, separator, spool_file, causes[position].name)
            put_microseconds(text, spool_file.span_ns(causes[position].ticks))
            separator = b","
    put(text, b"}")
    if spool_file.span_ns(summary.no_cpu) > LONG_NS:
        put(text, b',"no_cpu_us":')
        put_microseconds(text, spool_file.span_ns(summary.no_cpu))
    for position in range(summary.culprits):
        culprit: CulpritRef = dump_culprits(record) + position
        put_cause(text, b"," if position else b',"culprits":{', spool_file, culprit.cause)
        put_culprit(text, spool_file, culprit)
    if summary.culprits:
        put(text, b"}")


@cython.cfunc
def put_record_text(text: TextRef, record: RecordRef, length: u32) -> cython.void:
    if length and record_text(record)[0] == 58:  # A plain nested span starts at the colon before its name.
        put(text, b'"cat":"span","name"')
    put_bytes(text, record_text(record), length)


@cython.cfunc
def end_async(output: Output, spool_file: SpoolFile, record: RecordRef) -> None:
    identity: i64 = output.lines
    put_field(cython.address(output.text), b',"id":', identity)
    put(cython.address(output.text), b"}")
    text: TextRef = output.next_line()
    put(text, b'{"ph":"e",')
    put_record_text(text, record, record.label_length)
    output.put_position(spool_file, record.tid, record.end)
    put_field(text, b',"id":', identity)


@cython.cfunc
def time_covered(record: RecordRef) -> i64:
    """Of a dump outside events, which may have gaps."""
    ticks: i64 = dump_summary(record).idle
    position: u32
    for position in range(dump_summary(record).counters):
        ticks += dump_rows(record)[position].ticks
    return ticks


@cython.cfunc
def write_dump_line(output: Output, spool_file: SpoolFile, record: RecordRef, functions: cython.bint) -> None:
    summary: SummaryRef = dump_summary(record)
    kind: bytes = KIND_TEXTS[summary.kind]
    is_event: cython.bint = is_top_level(record)
    is_async: cython.bint = is_event and summary.overlaps and record.label_length > 0
    text: TextRef = output.next_line()
    put(text, b'{"ph":"b",' if is_async else b'{"ph":"X",' if is_event else b'{"ph":"i",')
    if record.label_length:
        put_bytes(text, record_text(record), record.label_length)
    else:
        put(text, b'"cat":"runtime_stats","name":"')
        put(text, kind)
        put(text, b'"')
    output.put_position(spool_file, record.tid, record.start)
    if not is_event:
        put(text, b',"s":"t"')
    elif not is_async:
        put_duration(text, b',"dur":', spool_file, record.start, record.end)
    put(text, b',"args":{"kind":"')
    put(text, kind)
    put(text, b'"')
    if summary.id:
        put_field(text, b',"id":', summary.id)
    if is_async or not is_event:
        end: i64 = record.end if is_event else record.start + time_covered(record)
        put_duration(text, b',"wall_us":', spool_file, record.start, end)
    if summary.idle:
        put_duration(text, b',"idle_us":', spool_file, record.start, record.start + summary.idle)
    counters: u32 = summary.counters if spool_file.header.has_counters else 0
    put_table(text, b',"runtime-call-stats":{', spool_file, dump_rows(record), counters)
    if functions and summary.functions:
        rows: RowRef = dump_rows(record) + summary.counters
        put_table(text, b',"function-stats":{', spool_file, rows, summary.functions)
    if is_event:
        put_breakdown(text, spool_file, record)
    if summary.unfinished:
        put(text, b',"unfinished":true')
    put_bytes(text, record_text(record) + record.label_length, record.text_length - record.label_length)
    put(text, b"}")
    if is_async:
        end_async(output, spool_file, record)
    put(text, b"}")


@cython.cfunc
def put_compiled(text: TextRef, spool_file: SpoolFile, record: RecordRef) -> cython.void:
    compiled = cython.declare(Compiled)
    category_length: u32 = record.text_length - cython.sizeof(Compiled)
    memcpy(cython.address(compiled), record_text(record) + category_length, cython.sizeof(Compiled))
    put_bytes(text, record_text(record), category_length)
    put(text, b'"name":')
    put_name(text, spool_file.name(compiled.name))
    put(text, b',"args":')
    first_comma: cython.size_t = text.length
    put_site(text, b',"site":', site_in(spool_file, compiled.function, compiled.line))
    if compiled.event:
        put_field(text, b',"event":', compiled.event)
    if compiled.within:
        put(text, b',"within":')
        put_name(text, spool_file.name(compiled.within))
    if compiled.failed:
        put(text, b',"failed":true')
    if compiled.indirect:
        put(text, b',"indirect":true')
    if compiled.repeat:
        put(text, b',"repeat":true')
    if text.length > first_comma:
        text.data[first_comma] = 123  # The opening brace.
        put(text, b"}")
    else:
        put(text, b"{}")


@cython.cfunc
def write_mark_line(output: Output, spool_file: SpoolFile, record: RecordRef) -> None:
    text: TextRef = output.next_line()
    put(text, b'{"ph":"')
    put_byte(text, PHASE_COMPLETE if record.phase == PHASE_COMPILE else record.phase)
    put(text, b'",')
    if record.phase == PHASE_COMPILE:
        put_compiled(text, spool_file, record)
    else:
        put_record_text(text, record, record.text_length)
    output.put_position(spool_file, record.tid, record.start)
    if record.phase in (PHASE_COMPLETE, PHASE_COMPILE):
        put_duration(text, b',"dur":', spool_file, record.start, record.end)
    elif record.phase == PHASE_INSTANT:
        put(text, b',"s":"t"')
    elif record.phase == PHASE_ASYNC:
        end_async(output, spool_file, record)
    put(text, b"}")


@cython.cfunc
@cython.inline
def write_slice_line(output: Output, spool_file: SpoolFile, entry: SliceRef) -> None:
    text: TextRef = output.next_line()
    put(text, b'{"ph":"X","cat":"timers","name":')
    put_label_of(text, spool_file.name(entry.name))
    output.put_position(spool_file, entry.tid, entry.start)
    put_duration(text, b',"dur":', spool_file, entry.start, entry.end)
    put(text, b"}")
