"""Dumps that the recorder did not write itself: those still open, a whole script's, and what was dropped."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_CAUSES,
    BLOCK_COUNTERS,
    BLOCK_EDGES,
    BLOCK_FUNCTIONS,
    BLOCK_LABEL,
    BLOCK_TALLY,
    BLOCK_THREAD,
    CAUSE_AWAIT,
    CAUSE_BLOCKING,
    CAUSE_NESTED,
    CAUSE_PYTHON,
    CAUSES,
    KIND_BACKGROUND,
    KIND_OUTSIDE,
    KIND_SCRIPT,
    KIND_SPAN,
    KIND_STARTUP,
    NAME_AWAIT,
    NAME_NESTED,
    PHASE_DUMP,
    Culprit,
    CulpritRef,
    Edge,
    EdgeRef,
    Record,
    RecordRef,
    Row,
    RowRef,
    Summary,
    SummaryRef,
    Tally,
    TallyRef,
    Thread,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import Chars, i64, memset, u32, u64

from vmtrace.recorder.core.dumps import (
    LONG_NS,
    culprit_slot,
    dump_culprits,
    dump_rows,
    dump_size,
    dump_summary,
    fold_functions,
)
from vmtrace.recorder.writer.spools import SpoolFile, address_of

if TYPE_CHECKING:
    Sums = dict[int, list[int]]


@cython.cfunc
def sum_rows(sums: "Sums", rows: RowRef, length: u64) -> None:
    position: u64
    for position in range(length):
        add_to(sums, rows[position].name, rows[position].count, rows[position].ticks)


@cython.cfunc
def add_to(sums: "Sums", name: u32, count: i64, ticks: i64) -> None:
    row = sums.setdefault(name, [0, 0])
    row[0] += count
    row[1] += ticks


@cython.cfunc
def table_of(spool_file: SpoolFile, kind: u32, owner: u64) -> "Sums":
    """A table that was growing when the process died has two blocks, and the longer is the later."""
    longest: bytes = b""
    for block_owner, content in spool_file.blocks.get(kind, ()):
        if block_owner == owner and len(content) > len(longest):
            longest = content
    sums: Sums = {}
    sum_rows(sums, cython.cast(RowRef, address_of(longest)), len(longest) // cython.sizeof(Row))
    return sums


@cython.cfunc
def packed_rows(sums: "Sums") -> bytes:
    row = cython.declare(Row)
    memset(cython.address(row), 0, cython.sizeof(Row))
    parts = []
    for name, (count, ticks) in sums.items():
        row.name = name
        row.count = max(0, min(count, 2**56))
        row.ticks = max(0, min(ticks, 2**56))
        parts.append(cython.cast(Chars, cython.address(row))[: cython.sizeof(Row)])
    return b"".join(parts)


@cython.final
@cython.cclass
class OpenDump:
    """A dump that can still be added to. `packed` gives it the layout of a recorded one."""

    record: Record
    summary: Summary
    culprits: Culprit[10]  # type: ignore[type-arg,valid-type]
    counters: "Sums"
    functions: "Sums"
    causes: "Sums"
    text: bytes

    def __init__(self, kind: u32, tid: u32, start: i64, end: i64) -> None:
        self.record.phase = PHASE_DUMP
        self.record.tid = tid
        self.record.start = start
        self.record.end = max(start, end)
        self.summary.kind = kind
        self.counters = {}
        self.functions = {}
        self.causes = {}
        self.text = b""

    @cython.cfunc
    def add_culprits(self, culprits: CulpritRef, length: u32) -> cython.void:
        position: u32
        for position in range(length):
            slot: CulpritRef = culprit_slot(self.culprits, culprits[position].cause)
            if culprits[position].ticks > slot.ticks:
                slot[0] = culprits[position]

    @cython.cfunc
    def add_record(self, record: RecordRef) -> None:
        summary: SummaryRef = dump_summary(record)
        sum_rows(self.counters, dump_rows(record), summary.counters)
        sum_rows(self.causes, dump_rows(record) + summary.counters + summary.functions, summary.causes)
        self.summary.idle += summary.idle
        self.summary.awaited += summary.awaited
        self.summary.no_cpu += summary.no_cpu
        self.add_culprits(dump_culprits(record), summary.culprits)

    @cython.cfunc
    def packed(self, noticeable: i64) -> bytes:
        functions: bytes = packed_rows(self.functions)
        length: u32 = len(self.functions)
        self.summary.functions = fold_functions(cython.cast(RowRef, address_of(functions)), length)
        self.summary.counters = len(self.counters)
        self.summary.causes = len(self.causes)
        culprits = []
        slot: u32
        for slot in range(CAUSES):
            culprit: Culprit = self.culprits[slot]
            total = self.causes.get(culprit.cause, [0, 0])[1]
            if culprit.ticks > 0 and total >= noticeable:
                culprit.ticks = min(culprit.ticks, total)
                culprits.append(cython.cast(Chars, cython.address(culprit))[: cython.sizeof(Culprit)])
        self.summary.culprits = len(culprits)
        self.record.text_length = len(self.text)
        self.record.label_length = min(self.record.label_length, len(self.text))
        unpadded: u32 = dump_size(cython.address(self.summary)) + len(self.text)
        self.record.size = (unpadded + 7) & ~7
        return b"".join(
            [
                cython.cast(Chars, cython.address(self.record))[: cython.sizeof(Record)],
                cython.cast(Chars, cython.address(self.summary))[: cython.sizeof(Summary)],
                packed_rows(self.counters),
                functions[: self.summary.functions * cython.sizeof(Row)],
                packed_rows(self.causes),
                *culprits,
                self.text,
                bytes(self.record.size - unpadded),
            ]
        )


@cython.cfunc
def thread_blocks(spool_file: SpoolFile) -> list:  # type: ignore[type-arg]
    return [
        content
        for _, content in spool_file.blocks.get(BLOCK_THREAD, ())
        if len(content) == cython.sizeof(Thread)
    ]


@cython.cfunc
def last_sign_of_life(spool_file: SpoolFile) -> i64:
    latest: i64 = spool_file.header.last_ticks
    content: bytes
    for content in thread_blocks(spool_file):
        thread: ThreadRef = cython.cast(ThreadRef, address_of(content))
        latest = max(latest, thread.since, thread.last + thread.skipped)
    return latest


@cython.cfunc
def add_running_tail(spool_file: SpoolFile, dump: OpenDump, thread: ThreadRef) -> None:
    """The thread's last stretch was never booked, so nobody asked the scheduler about it."""
    tail: i64 = max(0, dump.record.end - thread.since)
    cause: u32 = thread.place.cause
    if cause == CAUSE_PYTHON and spool_file.span_ns(tail) > LONG_NS:
        cause = CAUSE_BLOCKING if thread.known_call else CAUSES
    add_to(dump.causes, cause, 0, tail)
    if dump.summary.kind in (KIND_STARTUP, KIND_OUTSIDE) and cause in (CAUSE_AWAIT, CAUSE_BLOCKING, CAUSES):
        dump.summary.idle += tail
        dump.summary.awaited += tail if cause == CAUSE_AWAIT else 0
    else:
        add_to(dump.counters, thread.counter_name, 0, tail)
    content: bytes
    for owner, content in spool_file.blocks.get(BLOCK_EDGES, ()):
        if owner == thread.serial and dump.summary.kind not in (KIND_STARTUP, KIND_OUTSIDE):
            edges: EdgeRef = cython.cast(EdgeRef, address_of(content))
            position: u64
            for position in range(len(content) // cython.sizeof(Edge)):
                edge: EdgeRef = edges + position
                if edge.epoch == thread.epoch:
                    count: i64 = edge.count - edge.epoch_count
                    add_to(dump.functions, edge.callee_name, count, edge.self_ticks - edge.epoch_ticks)


@cython.cfunc
def close_open_tally(spool_file: SpoolFile, tally: TallyRef, thread: ThreadRef, end: i64) -> OpenDump:
    """`thread` is the one that is running in it, if any."""
    if not thread and tally.summary.kind == KIND_BACKGROUND:
        end = tally.suspended_at
    dump: OpenDump = OpenDump(tally.summary.kind, tally.tid, tally.start, end)
    dump.summary = tally.summary
    dump.record.label_length = tally.label_length
    dump.counters = table_of(spool_file, BLOCK_COUNTERS, tally.serial)
    dump.functions = table_of(spool_file, BLOCK_FUNCTIONS, tally.serial)
    dump.causes = table_of(spool_file, BLOCK_CAUSES, tally.serial)
    dump.add_culprits(tally.culprits, CAUSES)
    for owner, content in spool_file.blocks.get(BLOCK_LABEL, ()):
        if owner == tally.serial:
            dump.text = content
    if thread:
        add_running_tail(spool_file, dump, thread)
    if tally.summary.kind < KIND_SCRIPT:
        dump.summary.unfinished = dump.summary.overlaps = True
        if not thread:
            tail: i64 = max(0, end - tally.suspended_at)
            add_to(
                dump.counters, NAME_NESTED if tally.children else tally.waiting_timer or NAME_AWAIT, 0, tail
            )
            add_to(
                dump.causes, CAUSE_NESTED if tally.children else tally.waiting_timer or CAUSE_AWAIT, 0, tail
            )
            dump.summary.nested += tail if tally.children else 0
    return dump


@cython.cfunc
def open_dumps(spool_file: SpoolFile, end: i64) -> list:  # type: ignore[type-arg]
    """A packed record for each tally that is still open."""
    content: bytes
    running = {}
    for content in thread_blocks(spool_file):
        if cython.cast(ThreadRef, address_of(content)).alive:
            running[cython.cast(ThreadRef, address_of(content)).tally_serial] = content
    records = []
    for _, content in spool_file.blocks.get(BLOCK_TALLY, ()):
        tally: TallyRef = cython.cast(TallyRef, address_of(content))
        if len(content) == cython.sizeof(Tally) and KIND_SPAN <= tally.summary.kind <= KIND_BACKGROUND:
            thread: ThreadRef = cython.NULL
            if tally.serial in running:
                thread = cython.cast(ThreadRef, address_of(running[tally.serial]))
            records.append(
                close_open_tally(spool_file, tally, thread, end).packed(spool_file.ticks_in(LONG_NS))
            )
    return records
