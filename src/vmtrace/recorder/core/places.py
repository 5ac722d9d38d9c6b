"""Moving a thread from one place to another: into a timer, an event, a task's step, and back."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_AWAIT,
    CAUSE_GC,
    CAUSE_IMPORT,
    CAUSE_PYTHON,
    CAUSE_REGEX,
    CAUSES,
    KIND_BACKGROUND,
    KIND_OUTSIDE,
    NAME_EXECUTION,
    Culprit,
    EdgeRef,
    EventKey,
    NameRef,
    Place,
    TableRef,
    TallyRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, memset, u32, u64

from vmtrace.recorder.core.booking import PATIENCE, book, book_sampling, book_wait
from vmtrace.recorder.core.calls import charge_top
from vmtrace.recorder.core.culprits import is_same_place, new_culprit
from vmtrace.recorder.core.edges import end_epoch
from vmtrace.recorder.core.helpers import report_help
from vmtrace.recorder.core.state import lock, spool, state, unlock
from vmtrace.recorder.core.tables import add_count, table_row
from vmtrace.recorder.core.tallies import close_tally, live_tally, new_tally


@cython.cfunc
def nowhere(cause: u32) -> Place:
    """Outside every event and timer: running, or with CAUSE_AWAIT between a loop's callbacks."""
    place = cython.declare(Place)
    memset(cython.address(place), 0, cython.sizeof(Place))
    place.event.session = spool.session
    place.counter = state.fixed[NAME_EXECUTION]
    place.cause = cause
    return place


@cython.cfunc
@cython.inline
def new_serial(thread: ThreadRef) -> u64:
    thread.serials += 1
    return (thread.serial << 44) + thread.serials


@cython.cfunc
def inner_place(thread: ThreadRef, counter: NameRef, cause: u32) -> Place:
    """The place of a timer that starts now. A cause that takes precedence stays in force."""
    place: Place = thread.place
    place.serial = new_serial(thread)
    place.counter = counter
    if place.cause > CAUSE_REGEX or cause < place.cause:
        place.cause = cause
    return place


@cython.cfunc
@cython.inline
def home_tally(thread: ThreadRef, key: EventKey) -> TallyRef:
    """The event's tally, if it is open and this is its own thread."""
    tally: TallyRef = live_tally(key) if key.tid == thread.tid else cython.NULL
    return tally if tally and tally.home == thread else cython.NULL


@cython.cfunc
def close_background(thread: ThreadRef) -> cython.void:
    if thread.background:
        close_tally(thread, thread.background, thread.background.suspended_at)
        thread.background = cython.NULL


@cython.cfunc
def hand_over_functions(thread: ThreadRef, now: i64) -> cython.void:
    """Give the function stats since the last time to the current tally."""
    charge_top(thread, now)
    tally: TallyRef = thread.tally
    functions: TableRef = cython.address(tally.functions) if tally != thread.base else cython.NULL
    hottest: EdgeRef = end_epoch(thread, functions)
    if hottest:
        culprit: Culprit = new_culprit(CAUSE_PYTHON, thread.hottest_ticks, 0)
        culprit.function = hottest.callee_name
        culprit.line = hottest.callee.line
        current: Culprit = thread.work.culprit
        if is_same_place(culprit, current):
            thread.work.culprit.ticks += culprit.ticks
        elif culprit.ticks > current.ticks * 5 // 4:
            # A blocking call or an import is the better name for the same time, since it has a line.
            thread.work.culprit = culprit


@cython.cfunc
def end_stint(thread: ThreadRef, now: i64) -> cython.void:
    if state.functions:
        hand_over_functions(thread, now)
    thread.tally.running = False
    thread.tally.suspended_at = now


@cython.cfunc
def background_tally(thread: ThreadRef, event: EventKey, now: i64) -> TallyRef:
    if thread.background and thread.background.parent.id != event.id:
        close_background(thread)
    if not thread.background:
        thread.background = new_tally(thread, KIND_BACKGROUND, now)
        if not thread.background:
            return thread.base
        thread.background.parent = event
        thread.background.summary.id = event.id
        add_count(cython.address(thread.background.counters), NAME_EXECUTION, 1)
    return thread.background


@cython.cfunc
def switch_tally(thread: ThreadRef, event: EventKey, now: i64) -> cython.void:
    end_stint(thread, now)
    if thread.tally == thread.background and report_help(thread.background):
        close_background(thread)
    tally: TallyRef = home_tally(thread, event) if event.id else thread.base
    thread.tally = tally or background_tally(thread, event, now)
    thread.tally.running = True
    thread.tally_serial = thread.tally.serial
    if tally and event.id:
        book_wait(thread, tally, now, thread.ready)


@cython.cfunc
def move(thread: ThreadRef, place: Place, now: i64) -> cython.void:
    # Within an import, time on the CPU and off it have the same cause.
    within_import: cython.bint = max(thread.place.cause, place.cause) == CAUSE_IMPORT
    book_sampling(thread, now, state.long_ticks * (PATIENCE if within_import else 1))
    if place.event.session != spool.session:
        place = nowhere(CAUSE_PYTHON)  # From before a fork, or from an earlier recording.
    if place.event.id != thread.place.event.id:
        switch_tally(thread, place.event, now)
    is_aside: cython.bint = CAUSE_IMPORT <= place.cause <= CAUSE_REGEX or place.cause > CAUSES
    if is_aside != thread.epoch_is_aside and place.cause != CAUSE_GC:  # A collection stops their clock.
        if state.functions:
            hand_over_functions(thread, now)
        thread.epoch_is_aside = is_aside
    thread.place = place
    thread.counter_name = place.counter.id


@cython.cfunc
def move_between_callbacks(thread: ThreadRef, now: i64) -> cython.void:
    move(thread, nowhere(CAUSE_AWAIT), now)


@cython.cfunc
def cut_outside_time(thread: ThreadRef, kind: u32, now: i64) -> cython.void:
    """Dump the thread's time outside events so far as `kind`, and start afresh."""
    book(thread, now)
    charge_top(thread, now)
    lock()
    old: TallyRef = thread.base
    fresh: TallyRef = new_tally(thread, KIND_OUTSIDE, now)
    if fresh:
        position: u32
        for position in range(old.counters.length):
            if old.counters.rows[position].open:
                open_count: u32 = old.counters.rows[position].open
                table_row(cython.address(fresh.counters), old.counters.rows[position].name).open = open_count
        fresh.open_timers = old.open_timers
        fresh.waiting_timer = old.waiting_timer
        thread.base = fresh
        if thread.tally == old:
            thread.tally = fresh
            thread.tally_serial = fresh.serial
        old.summary.kind = kind
        close_tally(thread, old, now)
    unlock()
