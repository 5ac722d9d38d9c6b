"""What the recorder and the writer both need to know about a dump."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_PYTHON,
    CAUSES,
    FUNCTION_ROWS,
    KIND_SCRIPT,
    KIND_STARTUP,
    NAME_OTHER,
    ORIGIN_MACHINERY,
    PHASE_DUMP,
    Block,
    BlockRef,
    Culprit,
    CulpritRef,
    NameRef,
    Record,
    RecordRef,
    Row,
    RowRef,
    Summary,
    SummaryRef,
)
from cython.cimports.vmtrace.recorder.core.system import Chars, i64, memset, u32, u64

# A stretch shorter than this counts as running. A longer one is worth a system call to find out.
LONG_NS = cython.declare(i64, 250_000)


@cython.cfunc
@cython.inline
def culprit_slot(culprits: CulpritRef, cause: u32) -> CulpritRef:
    """All of the user's timers compete for the first slot."""
    return culprits + (cause if cause < CAUSES else 0)


@cython.cfunc
@cython.inline
def block_data(block: BlockRef) -> Chars:
    return cython.cast(Chars, block) + cython.sizeof(Block)


@cython.cfunc
@cython.inline
def dump_summary(record: RecordRef) -> SummaryRef:
    return cython.cast(SummaryRef, record + 1)


@cython.cfunc
@cython.inline
def dump_rows(record: RecordRef) -> RowRef:
    """Counters, then functions, then causes."""
    return cython.cast(RowRef, dump_summary(record) + 1)


@cython.cfunc
@cython.inline
def dump_culprits(record: RecordRef) -> CulpritRef:
    summary: SummaryRef = dump_summary(record)
    return cython.cast(CulpritRef, dump_rows(record) + summary.counters + summary.functions + summary.causes)


@cython.cfunc
@cython.inline
def dump_size(summary: SummaryRef) -> u64:
    """The bytes of a dump's record before its text."""
    rows: u64 = cython.cast(u64, summary.counters) + summary.functions + summary.causes
    fixed: u64 = cython.sizeof(Record) + cython.sizeof(Summary)
    return fixed + rows * cython.sizeof(Row) + summary.culprits * cython.sizeof(Culprit)


@cython.cfunc
@cython.inline
def record_text(record: RecordRef) -> Chars:
    offset: u64 = dump_size(dump_summary(record)) if record.phase == PHASE_DUMP else cython.sizeof(Record)
    return cython.cast(Chars, record) + offset


@cython.cfunc
@cython.inline
def is_top_level(record: RecordRef) -> cython.bint:
    return record.phase == PHASE_DUMP and dump_summary(record).kind <= KIND_SCRIPT


@cython.cfunc
def keeps_neighbours(record: RecordRef, threshold: i64) -> cython.bint:
    """Whether this is a slow event. One that wraps others, as a server's does, would keep everything."""
    return is_top_level(record) and record.end - record.start >= threshold and not dump_summary(record).nested


@cython.cfunc
def keeps_itself(record: RecordRef, threshold: i64) -> cython.bint:
    if record.lasting or (record.phase == PHASE_DUMP and dump_summary(record).kind == KIND_STARTUP):
        return True
    return is_top_level(record) and (
        record.end - record.start >= threshold or dump_summary(record).unfinished
    )


@cython.cfunc
@cython.inline
def can_be_python_culprit(function: NameRef) -> cython.bint:
    """The importer's own frames hold the time of compiles, whose cause is `import`."""
    return function.origin != ORIGIN_MACHINERY


@cython.cfunc
def blame_function(culprit: CulpritRef, function: u32, ticks: i64) -> cython.void:
    """`function` is the hottest. If a long call to it has been noted, its caller stays named too."""
    if culprit.what != function:
        memset(culprit, 0, cython.sizeof(Culprit))
        culprit.cause = CAUSE_PYTHON
        culprit.function = function
    culprit.ticks = ticks


@cython.cfunc
def fold_functions(rows: RowRef, length: u32) -> u32:
    """Move the largest rows to the front, in order, fold the rest into one, and return how many remain."""
    index: u32
    for index in range(1, length):
        row: Row = rows[index]
        slot: u32 = min(index, FUNCTION_ROWS)
        if slot == FUNCTION_ROWS and row.ticks <= rows[slot - 1].ticks:
            continue
        if slot == FUNCTION_ROWS:
            slot -= 1
            rows[index] = rows[slot]
        while slot and rows[slot - 1].ticks < row.ticks:
            rows[slot] = rows[slot - 1]
            slot -= 1
        rows[slot] = row
    if length <= FUNCTION_ROWS:
        return length
    rest: RowRef = rows + FUNCTION_ROWS
    rest.name = NAME_OTHER
    for index in range(FUNCTION_ROWS + 1, length):
        rest.count += rows[index].count
        rest.ticks += rows[index].ticks
    return FUNCTION_ROWS + 1
