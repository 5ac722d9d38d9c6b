"""Finished records, in chunks that each thread fills, and which of them go when room runs out.

Full chunks queue up as `recent`. With a threshold only a few megabytes stay there: slow events and
what overlapped them then move on to `kept`. The counters of a dump that goes join the `dropped` table.
"""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_RECORDS,
    CHUNK_BYTES,
    LOST_FAST_EVENTS,
    LOST_FAST_RECORDS,
    LOST_OLDEST_EVENTS,
    LOST_OLDEST_RECORDS,
    NAME_IDLE,
    PHASE_DUMP,
    Block,
    BlockRef,
    Record,
    RecordRef,
    RowRef,
    SummaryRef,
    TallyRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.process import REMEMBERED_SLOW_EVENTS, QueueRef
from cython.cimports.vmtrace.recorder.core.system import i64, memcpy, order_writes, u32, u64

from vmtrace.recorder.core.blocks import block_room, free_block, new_block, release_pages
from vmtrace.recorder.core.dumps import (
    block_data,
    dump_rows,
    dump_summary,
    is_top_level,
    keeps_itself,
    keeps_neighbours,
)
from vmtrace.recorder.core.state import lock, spool, state, to_ticks, unlock
from vmtrace.recorder.core.tables import add_lost, add_rows, add_time

RECENT_BYTES = cython.declare(i64, 4 << 20)


@cython.cfunc
def enqueue(queue: QueueRef, chunk: BlockRef) -> cython.void:
    if queue.oldest:
        queue.newest.next = chunk
    else:
        queue.oldest = chunk
    queue.newest = chunk
    queue.bytes += chunk.size


@cython.cfunc
def dequeue(queue: QueueRef) -> BlockRef:
    chunk: BlockRef = queue.oldest
    queue.oldest = chunk.next
    queue.bytes -= chunk.size
    return chunk


@cython.cfunc
def new_chunk(size: u64) -> BlockRef:
    return new_block(BLOCK_RECORDS, max(size, CHUNK_BYTES - cython.sizeof(Block)), 0)


@cython.cfunc
def drop_dump(summary: SummaryRef, counters: RowRef) -> cython.void:
    lock()
    add_rows(cython.address(spool.dropped), counters, summary.counters)
    add_time(cython.address(spool.dropped), NAME_IDLE, summary.idle)
    unlock()


@cython.cfunc
def overlaps_slow_event(record: RecordRef, open_since: i64) -> cython.bint:
    if open_since and record.end >= open_since:
        return True
    position: u64 = spool.slow_count
    while position and spool.slow_count - position < REMEMBERED_SLOW_EVENTS:
        position -= 1
        if spool.slow[position % REMEMBERED_SLOW_EVENTS].end < record.start:
            return False
        if spool.slow[position % REMEMBERED_SLOW_EVENTS].start <= record.end:
            return True
    return position != 0  # Too many to remember. The writer will decide.


@cython.cfunc
def keep_record(record: RecordRef) -> cython.bint:
    if block_room(spool.kept_chunk) < record.size:
        if spool.kept_chunk:
            enqueue(cython.address(spool.kept), spool.kept_chunk)
            release_pages(spool.kept_chunk)
        spool.kept_chunk = new_chunk(record.size)
        if not spool.kept_chunk:
            return False
    memcpy(block_data(spool.kept_chunk) + spool.kept_chunk.used, record, record.size)
    order_writes()
    spool.kept_chunk.used += record.size
    return True


@cython.cfunc
def sift_chunk(chunk: BlockRef, selective: cython.bint) -> cython.void:
    """Free a chunk. If `selective`, its slow events and their neighbours are kept."""
    spool.evicting = True
    threshold: i64 = to_ticks(state.keep_slower_than_ns)
    open_since: i64 = 0
    tally: TallyRef = spool.newest_event
    while selective and tally:
        if not (tally.summary.nested or tally.children):
            open_since = tally.start
        tally = tally.older
    used: u32 = chunk.used
    offset: u32 = 0
    chunk.sequence = 0  # Tells a live reader that its copy is stale.
    while offset < used:
        record: RecordRef = cython.cast(RecordRef, block_data(chunk) + offset)
        offset += record.size
        wanted: cython.bint = (
            not selective or keeps_itself(record, threshold) or overlaps_slow_event(record, open_since)
        )
        if selective and wanted and keep_record(record):
            continue
        if record.phase == PHASE_DUMP:
            drop_dump(dump_summary(record), dump_rows(record))
        if is_top_level(record):
            add_lost(LOST_OLDEST_EVENTS if wanted else LOST_FAST_EVENTS, 1)
        else:
            add_lost(LOST_OLDEST_RECORDS if wanted else LOST_FAST_RECORDS, 1)
    free_block(chunk)
    spool.evicting = False


@cython.cfunc
def evict_chunk() -> cython.bint:
    """Give up the oldest chunk, if there is one."""
    queue: QueueRef = cython.address(spool.kept) if spool.kept.oldest else cython.address(spool.recent)
    if not queue.oldest:
        return False
    selective: cython.bint = state.keep_slower_than_ns != 0 and not spool.kept.oldest
    sift_chunk(dequeue(queue), selective)
    return True


@cython.cfunc
def replace_chunk(thread: ThreadRef, size: u64) -> cython.void:
    lock()
    if thread.records:
        enqueue(cython.address(spool.recent), thread.records)
        if not state.keep_slower_than_ns:
            release_pages(thread.records)
    while state.keep_slower_than_ns and spool.recent.bytes > min(RECENT_BYTES, state.max_bytes // 4):
        sift_chunk(dequeue(cython.address(spool.recent)), True)
    thread.records = new_chunk(size)
    unlock()


@cython.cfunc
@cython.inline
def begin_record(thread: ThreadRef, size: u64) -> RecordRef:
    """Room for a record, or NULL. Nobody sees the record until `commit_record`."""
    size = (size + 7) & ~7
    if block_room(thread.records) < size:
        replace_chunk(thread, size)
        if not thread.records:
            return cython.NULL
    record: RecordRef = cython.cast(RecordRef, block_data(thread.records) + thread.records.used)
    record.size = size
    record.lasting = False
    return record


@cython.cfunc
@cython.inline
def commit_record(thread: ThreadRef, record: RecordRef) -> cython.void:
    order_writes()
    thread.records.used += record.size
    if state.keep_slower_than_ns and keeps_neighbours(record, to_ticks(state.keep_slower_than_ns)):
        lock()
        spool.slow[spool.slow_count % REMEMBERED_SLOW_EVENTS].start = record.start
        spool.slow[spool.slow_count % REMEMBERED_SLOW_EVENTS].end = record.end
        spool.slow_count += 1
        unlock()


@cython.cfunc
def write_mark(thread: ThreadRef, phase: cython.char, tid: u32, start: i64, end: i64) -> RecordRef:
    """Record the event whose JSON, from `cat` on, is in the thread's text. Returns NULL if it is lost."""
    text: TextRef = cython.address(thread.text)
    record: RecordRef = cython.NULL
    if not text.failed:
        record = begin_record(thread, cython.sizeof(Record) + text.length)
    if not record:
        add_lost(LOST_OLDEST_RECORDS, 1)
        return record
    record.phase = phase
    record.tid = tid
    record.start = start
    record.end = end
    record.text_length = text.length
    record.label_length = thread.label_length
    memcpy(record + 1, text.data, text.length)
    commit_record(thread, record)
    return record


@cython.cfunc
def write_lasting_mark(thread: ThreadRef, phase: cython.char, tid: u32, now: i64) -> cython.void:
    """Record an instant that is wanted even when no slow event is near."""
    record: RecordRef = write_mark(thread, phase, tid, now, now)
    if record:
        record.lasting = True
