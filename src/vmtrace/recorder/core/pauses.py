"""The recent collections, by which any thread can tell which of them held it up."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import CAUSE_GC, NAME_GENERATION_0, Culprit, ThreadRef
from cython.cimports.vmtrace.recorder.core.process import REMEMBERED_PAUSES, PauseRef
from cython.cimports.vmtrace.recorder.core.system import i64, order_writes, u32

from vmtrace.recorder.core.culprits import keep_if_largest, new_culprit, placed_at
from vmtrace.recorder.core.names import user_site
from vmtrace.recorder.core.state import MILLISECOND, spool, state, to_ticks

NOT_YET = cython.declare(i64, 1 << 62)


@cython.cfunc
def announce_pause(thread: ThreadRef, start: i64, generation: u32) -> cython.void:
    """Other threads can run before it ends: in a finalizer, or once the world has started again."""
    end_pause(spool.pausing_since)  # One whose end was never seen holds nothing up any more.
    pause: PauseRef = state.pauses + spool.pause_count % REMEMBERED_PAUSES
    pause.start = start
    pause.end = NOT_YET
    pause.event = thread.tally.summary.id
    pause.site = user_site()
    pause.tid = thread.tid
    pause.generation = generation
    order_writes()
    spool.pause_count += 1
    spool.pausing_since = start


@cython.cfunc
def end_pause(end: i64) -> PauseRef:
    """Collections never overlap, so it is the latest that ends. NULL if none is under way."""
    if not spool.pausing_since:
        return cython.NULL
    pause: PauseRef = state.pauses + (spool.pause_count - 1) % REMEMBERED_PAUSES
    pause.end = end
    spool.pausing_since = 0
    return pause


@cython.cfunc
@cython.inline
def pause_since(number: i64, start: i64) -> PauseRef:
    """The collection of this number, counted from 1, if it is remembered and had not ended by `start`."""
    if number <= max(0, spool.pause_count - REMEMBERED_PAUSES + 1):  # The oldest place is filled next.
        return cython.NULL
    pause: PauseRef = state.pauses + (number - 1) % REMEMBERED_PAUSES
    return pause if pause.end > start else cython.NULL


@cython.cfunc
def paused_between(start: i64, end: i64, except_tid: u32) -> i64:
    total: i64 = 0
    number: i64 = spool.pause_count
    pause: PauseRef = pause_since(number, start)
    while pause:
        if pause.tid != except_tid:
            total += max(0, min(end, pause.end) - max(start, pause.start))
        number -= 1
        pause = pause_since(number, start)
    return total


@cython.cfunc
def start_of_last_pauses(end: i64, most: i64) -> i64:
    """When the collections began that ran back to back until `end`. It is `end` if there were none."""
    start: i64 = end
    number: i64 = spool.pause_count
    while most > 0:
        pause: PauseRef = pause_since(number, start - to_ticks(MILLISECOND))
        if not pause:
            break
        most -= pause.start < start
        start = min(start, pause.start)
        number -= 1
    return start


@cython.cfunc
def blame_pause(thread: ThreadRef, pause: PauseRef, overlap: i64, bound: cython.bint) -> cython.void:
    if overlap > thread.tally.culprits[CAUSE_GC].ticks:
        culprit: Culprit = new_culprit(CAUSE_GC, overlap, NAME_GENERATION_0 + min(pause.generation, 2))
        culprit.bound = bound
        culprit.event = pause.event
        culprit.tid = pause.tid
        keep_if_largest(thread.tally, placed_at(culprit, pause.site))


@cython.cfunc
def blame_pauses(thread: ThreadRef, start: i64, end: i64, bound: cython.bint) -> cython.void:
    number: i64 = spool.pause_count
    pause: PauseRef = pause_since(number, start)
    while pause:
        blame_pause(thread, pause, min(end, pause.end) - max(start, pause.start), bound)
        number -= 1
        pause = pause_since(number, start)
