"""Remember, for each cause of an event's time, the line or the other work that had most to do with it."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_BLOCKING,
    CAUSE_PYTHON,
    ORIGIN_USER,
    SUMMED_CULPRITS,
    CallRef,
    Culprit,
    CulpritRef,
    NameRef,
    Site,
    TallyRef,
    ThreadRef,
    Work,
    WorkRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, memset, this_thread, u32

from vmtrace.recorder.core.dumps import can_be_python_culprit, culprit_slot
from vmtrace.recorder.core.names import MAX_FRAMES_SEARCHED, published, user_site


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
@cython.inline
def is_same_place(one: Culprit, other: Culprit) -> cython.bint:
    is_same_line: cython.bint = one.function == other.function and one.line == other.line
    return is_same_line and one.cause == other.cause and one.what == other.what


@cython.cfunc
def add_up(tally: TallyRef, culprit: Culprit) -> cython.void:
    """Many short waits in one place outweigh a longer one. A new place takes over the smallest sum."""
    entry: CulpritRef = tally.sums
    position: u32
    for position in range(SUMMED_CULPRITS):
        other: CulpritRef = tally.sums + position
        if is_same_place(culprit, other[0]):
            culprit.ticks += other.ticks
            entry = other
            break
        if other.ticks < entry.ticks:
            entry = other
    entry[0] = culprit
    keep_if_largest(tally, culprit)


@cython.cfunc
@cython.inline
def keep_if_largest(tally: TallyRef, culprit: Culprit) -> cython.void:
    slot: CulpritRef = culprit_slot(tally.culprits, culprit.cause)
    if culprit.ticks > slot.ticks:
        slot[0] = culprit


@cython.cfunc
def blame(thread: ThreadRef, culprit: Culprit) -> cython.void:
    """The thread's own doing, which may also be what other work is waiting for."""
    add_up(thread.tally, culprit)
    current: Culprit = thread.work.culprit
    if is_same_place(culprit, current):
        culprit.ticks += current.ticks
    if culprit.ticks > current.ticks:
        thread.work.culprit = culprit


@cython.cfunc
@cython.inline
def begin_work(thread: ThreadRef, now: i64) -> cython.void:
    memset(cython.address(thread.work), 0, cython.sizeof(Work))
    thread.work.start = now


@cython.cfunc
def end_work(thread: ThreadRef, now: i64) -> cython.void:
    """A short wait or compile does not explain a long computation around it."""
    work: WorkRef = cython.address(thread.work)
    work.end = now
    if work.culprit.cause != CAUSE_PYTHON and work.culprit.ticks < (now - work.start) // 8:
        work.culprit = new_culprit(0, 0, 0)


@cython.cfunc
def running_function(thread: ThreadRef, cause: u32, ticks: i64) -> Culprit:
    """The top of the shadow stack. If that is not the user's, it is named along with its caller that is."""
    culprit: Culprit = new_culprit(cause, ticks, 0)
    call: CallRef = thread.top
    lowest: CallRef = thread.top - min(thread.top - thread.stack, MAX_FRAMES_SEARCHED)
    while call != lowest and call.edge.callee and call.edge.callee.origin != ORIGIN_USER:
        call -= 1
    if call != thread.top and call.edge.callee and call.edge.callee.origin == ORIGIN_USER:
        culprit.what = thread.top.edge.callee_name
    else:
        call = thread.top
    if call.edge.callee:
        culprit.function = call.edge.callee_name
        culprit.line = call.edge.callee.line
    if culprit.what and thread == this_thread.thread:  # The user's frame is still at the line of that call.
        site: Site = user_site()
        if site.function == call.edge.callee:
            culprit.line = site.line
    return culprit


@cython.cfunc
def blame_blocking(thread: ThreadRef, ticks: i64) -> cython.void:
    thread.work.blocking += ticks
    running: NameRef = thread.top.edge.callee
    native: NameRef = thread.blocked_in or (running if running and not running.file_length else cython.NULL)
    if native:
        blame(thread, placed_at(new_culprit(CAUSE_BLOCKING, ticks, published(native)), user_site()))
    else:
        blame(thread, running_function(thread, CAUSE_BLOCKING, ticks))


@cython.cfunc
def blame_library_call(thread: ThreadRef, ticks: i64) -> cython.void:
    """Note which of the user's functions made this long call, in case it turns out to be the hottest."""
    culprit: Culprit = running_function(thread, CAUSE_PYTHON, ticks)
    if culprit.what and can_be_python_culprit(thread.top.edge.callee):
        keep_if_largest(thread.tally, culprit)
