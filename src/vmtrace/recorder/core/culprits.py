"""Remember, for each cause of an event's time, its largest single contributor."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_BLOCKING,
    CAUSE_GC,
    CAUSE_PYTHON,
    CAUSE_STALLED,
    NAME_GENERATION_0,
    ORIGIN_USER,
    CallRef,
    Culprit,
    CulpritRef,
    Site,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.process import REMEMBERED_PAUSES, PauseRef
from cython.cimports.vmtrace.recorder.core.system import i64, memset, u32, u64

from vmtrace.recorder.core.dumps import can_be_python_culprit, culprit_slot
from vmtrace.recorder.core.names import published, user_site
from vmtrace.recorder.core.state import spool, state


@cython.cfunc
def new_culprit(cause: u32, ticks: i64, what: u32) -> Culprit:
    culprit = cython.declare(Culprit)
    memset(cython.address(culprit), 0, cython.sizeof(Culprit))
    culprit.cause = cause
    culprit.ticks = ticks
    culprit.what = what
    return culprit


@cython.cfunc
def placed_at(culprit: Culprit, site: Site) -> Culprit:
    culprit.function = published(site.function)
    culprit.line = site.line
    return culprit


@cython.cfunc
def blame(thread: ThreadRef, culprit: Culprit) -> cython.void:
    slot: CulpritRef = culprit_slot(thread.tally.culprits, culprit.cause)
    if culprit.ticks > slot.ticks:
        slot[0] = culprit
    if culprit.cause > CAUSE_STALLED and culprit.ticks > thread.work.culprit.ticks:
        thread.work.culprit = culprit


@cython.cfunc
def blame_blocking(thread: ThreadRef, ticks: i64) -> cython.void:
    thread.work.blocking += ticks
    if ticks <= min(thread.tally.culprits[CAUSE_BLOCKING].ticks, thread.work.culprit.ticks):
        return
    culprit: Culprit = new_culprit(CAUSE_BLOCKING, ticks, published(thread.blocked_in))
    if thread.blocked_in:
        culprit = placed_at(culprit, user_site())
    elif thread.top.edge.callee and thread.top.edge.callee.file_length:
        culprit.function = thread.top.edge.callee_name
        culprit.line = thread.top.edge.callee.line
    elif thread.top.edge.callee:
        culprit = placed_at(culprit, user_site())
        culprit.what = thread.top.edge.callee_name
    blame(thread, culprit)


@cython.cfunc
def blame_library_call(thread: ThreadRef, ticks: i64) -> cython.void:
    """Note which of the user's functions made this long call, in case it turns out to be the hottest."""
    call: CallRef = thread.top
    while call.edge.callee and call.edge.callee.origin != ORIGIN_USER and call != thread.stack:
        call -= 1
    if call != thread.top and call.edge.callee and can_be_python_culprit(thread.top.edge.callee):
        culprit: Culprit = new_culprit(CAUSE_PYTHON, ticks, thread.top.edge.callee_name)
        culprit.function = call.edge.callee_name
        thread.tally.culprits[CAUSE_PYTHON] = culprit


@cython.cfunc
def remember_pause(thread: ThreadRef, start: i64, end: i64, generation: u32, site: Site) -> cython.void:
    """Collections never overlap, so they arrive in order."""
    pause: PauseRef = state.pauses + spool.pause_count % REMEMBERED_PAUSES
    pause.start = start
    pause.end = end
    pause.event = thread.tally.summary.id
    pause.site = site
    pause.tid = thread.tid
    pause.generation = generation
    spool.pause_count += 1
    if end - start > thread.tally.culprits[CAUSE_GC].ticks:
        blame_pauses(thread, start, end)


@cython.cfunc
@cython.inline
def pause_since(age: u64, start: i64) -> PauseRef:
    """The collection that is `age` before the latest one, if it ended after `start`."""
    if age >= min(spool.pause_count, REMEMBERED_PAUSES):
        return cython.NULL
    pause: PauseRef = state.pauses + (spool.pause_count - 1 - age) % REMEMBERED_PAUSES
    return pause if pause.end > start else cython.NULL


@cython.cfunc
def paused_between(start: i64, end: i64, except_tid: u32) -> i64:
    total: i64 = 0
    under_way: i64 = spool.pausing_since  # A finalizer can let other threads run.
    if under_way:
        total = max(0, end - max(start, under_way))
    age: u64 = 0
    pause: PauseRef = pause_since(age, start)
    while pause:
        if pause.tid != except_tid:
            total += max(0, min(end, pause.end) - max(start, pause.start))
        age += 1
        pause = pause_since(age, start)
    return total


@cython.cfunc
def blame_pauses(thread: ThreadRef, start: i64, end: i64) -> cython.void:
    age: u64 = 0
    pause: PauseRef = pause_since(age, start)
    while pause:
        overlap: i64 = min(end, pause.end) - max(start, pause.start)
        if overlap > thread.tally.culprits[CAUSE_GC].ticks:
            culprit: Culprit = new_culprit(CAUSE_GC, overlap, NAME_GENERATION_0 + min(pause.generation, 2))
            culprit.event = pause.event
            culprit.tid = pause.tid
            blame(thread, placed_at(culprit, pause.site))
        age += 1
        pause = pause_since(age, start)
