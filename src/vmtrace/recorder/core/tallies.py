"""A tally holds the tables of a dump while it is open. Closing it writes the dump."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_CAUSES,
    BLOCK_COUNTERS,
    BLOCK_FUNCTIONS,
    BLOCK_HELPED,
    BLOCK_LABEL,
    BLOCK_TALLY,
    CAUSE_PYTHON,
    CAUSES,
    KIND_SCRIPT,
    LOST_OLDEST_EVENTS,
    LOST_OLDEST_RECORDS,
    PHASE_DUMP,
    BlockRef,
    Culprit,
    CulpritRef,
    EventKey,
    RecordRef,
    Row,
    RowRef,
    SummaryRef,
    TableRef,
    Tally,
    TallyRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, memcpy, memset, order_writes, u32, u64

from vmtrace.recorder.core.blocks import free_block, new_block
from vmtrace.recorder.core.dumps import (
    blame_function,
    block_data,
    can_be_python_culprit,
    dump_culprits,
    dump_rows,
    dump_size,
    dump_summary,
    fold_functions,
    record_text,
)
from vmtrace.recorder.core.names import name_by_id
from vmtrace.recorder.core.retention import begin_record, commit_record, drop_dump
from vmtrace.recorder.core.state import give_up, lock, spool, state, to_ns, unlock
from vmtrace.recorder.core.tables import add_lost, free_table, time_in


@cython.cfunc
@cython.inline
def start_table(table: TableRef, kind: u32, owner: u64) -> cython.void:
    table.kind = kind
    table.owner = owner


@cython.cfunc
def new_tally(thread: ThreadRef, kind: u32, now: i64) -> TallyRef:
    lock()
    block: BlockRef = new_block(BLOCK_TALLY, cython.sizeof(Tally), 0)
    spool.serials += 1
    serial: u64 = spool.serials
    tally: TallyRef = cython.NULL
    if block:
        tally = cython.cast(TallyRef, block_data(block))
        memset(tally, 0, cython.sizeof(Tally))
        tally.serial = serial
        tally.summary.kind = kind
        tally.start = tally.suspended_at = now
        tally.home = thread
        tally.tid = thread.tid
        start_table(cython.address(tally.counters), BLOCK_COUNTERS, serial)
        start_table(cython.address(tally.functions), BLOCK_FUNCTIONS, serial)
        start_table(cython.address(tally.causes), BLOCK_CAUSES, serial)
        start_table(cython.address(tally.helped), BLOCK_HELPED, serial)
        if kind < KIND_SCRIPT:
            block.open_event = tally.summary.id = spool.salt + serial
            tally.older = spool.newest_event
            if tally.older:
                tally.older.newer = tally
            spool.newest_event = tally
        order_writes()
        block.used = cython.sizeof(Tally)
    else:
        give_up()
    unlock()
    return tally


@cython.cfunc
def set_label(tally: TallyRef, text: TextRef, label_length: u32) -> cython.void:
    """Keep the event's JSON in the spool, where it is found if the process dies."""
    block: BlockRef = cython.NULL if text.failed else new_block(BLOCK_LABEL, text.length, tally.serial)
    if block:
        memcpy(block_data(block), text.data, text.length)
        block.used = text.length
        tally.label_length = label_length
        free_block(tally.label)
        tally.label = block


@cython.cfunc
@cython.inline
def block_of(tally: TallyRef) -> BlockRef:
    return cython.cast(BlockRef, tally) - 1


@cython.cfunc
@cython.inline
def live_tally(key: EventKey) -> TallyRef:
    """The event's tally, unless it has ended. Away from the event's own thread, hold the lock."""
    tally: TallyRef = cython.cast(TallyRef, key.tally)
    if key.session != spool.session or not tally:
        return cython.NULL
    return tally if cython.cast(u64, block_of(tally).open_event) == key.id else cython.NULL


@cython.cfunc
@cython.inline
def key_of(tally: TallyRef) -> EventKey:
    key = cython.declare(EventKey)
    key.tally = tally
    key.id = tally.summary.id
    key.session = spool.session
    key.tid = tally.tid
    return key


@cython.cfunc
def blame_hottest_function(tally: TallyRef) -> cython.void:
    culprit: CulpritRef = tally.culprits + CAUSE_PYTHON
    most: i64 = culprit.ticks
    hottest: u32 = 0
    position: u32
    for position in range(tally.functions.length):
        row: RowRef = tally.functions.rows + position
        if row.ticks - row.aside > most and can_be_python_culprit(name_by_id(row.name)):
            most = row.ticks - row.aside
            hottest = row.name
    if hottest:
        blame_function(culprit, hottest, most)


@cython.cfunc
def gather_culprits(tally: TallyRef, end: i64) -> u32:
    """Move the culprits worth naming to the front, and return how many there are."""
    if end - tally.start < state.long_ticks:
        return 0
    blame_hottest_function(tally)
    count: u32 = 0
    slot: u32
    for slot in range(CAUSES):
        culprit: Culprit = tally.culprits[slot]
        total: i64 = time_in(cython.address(tally.causes), culprit.cause) if culprit.ticks else 0
        if total >= state.long_ticks:
            culprit.ticks = min(culprit.ticks, total)
            tally.culprits[count] = culprit
            count += 1
    return count


@cython.cfunc
@cython.inline
def copy_rows(target: RowRef, table: TableRef, length: u32) -> RowRef:
    if length:
        memcpy(target, table.rows, length * cython.sizeof(Row))
    return target + length


@cython.cfunc
def write_dump(thread: ThreadRef, tally: TallyRef, end: i64) -> cython.void:
    summary: SummaryRef = cython.address(tally.summary)
    summary.culprits = gather_culprits(tally, end)
    summary.counters = tally.counters.length
    summary.functions = fold_functions(tally.functions.rows, tally.functions.length)
    summary.causes = tally.causes.length
    text_length: u32 = tally.label.used if tally.label else 0
    record: RecordRef = begin_record(thread, dump_size(summary) + text_length)
    if not record:
        drop_dump(summary, tally.counters.rows)
        add_lost(LOST_OLDEST_EVENTS if summary.kind < KIND_SCRIPT else LOST_OLDEST_RECORDS, 1)
        return
    record.phase = PHASE_DUMP
    record.tid = tally.tid
    record.start = tally.start
    record.end = end
    if tally.queued:  # Its client waited for both.
        record.lasting = to_ns(tally.queued + end - tally.start) >= state.keep_slower_than_ns
    record.text_length = text_length
    record.label_length = tally.label_length
    dump_summary(record)[0] = summary[0]
    rows: RowRef = copy_rows(dump_rows(record), cython.address(tally.counters), summary.counters)
    rows = copy_rows(rows, cython.address(tally.functions), summary.functions)
    copy_rows(rows, cython.address(tally.causes), summary.causes)
    memcpy(dump_culprits(record), tally.culprits, summary.culprits * cython.sizeof(Culprit))
    if text_length:
        memcpy(record_text(record), block_data(tally.label), text_length)
    commit_record(thread, record)


@cython.cfunc
def close_tally(thread: ThreadRef, tally: TallyRef, end: i64) -> cython.void:
    write_dump(thread, tally, end)
    lock()
    if tally.summary.kind < KIND_SCRIPT:
        if tally.older:
            tally.older.newer = tally.newer
        if tally.newer:
            tally.newer.older = tally.older
        else:
            spool.newest_event = tally.older
    block_of(tally).open_event = tally.summary.id = 0
    free_block(block_of(tally))
    free_block(tally.label)
    free_table(cython.address(tally.counters))
    free_table(cython.address(tally.functions))
    free_table(cython.address(tally.causes))
    free_table(cython.address(tally.helped))
    unlock()
