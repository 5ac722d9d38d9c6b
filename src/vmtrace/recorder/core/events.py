"""Opening and closing top-level events, nested spans and timers."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import start_the_world, stop_the_world
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_PYTHON,
    KIND_SPAN,
    KIND_STARTUP,
    NAME_EXECUTION,
    NAME_NESTED,
    PHASE_ASYNC,
    PHASE_COMPLETE,
    NameRef,
    Place,
    RowRef,
    TallyRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, u32

from vmtrace.recorder.core.booking import book, book_wait
from vmtrace.recorder.core.culprits import add_up, begin_work, new_culprit, placed_at
from vmtrace.recorder.core.edges import note_startup_of_edges
from vmtrace.recorder.core.names import published, user_site
from vmtrace.recorder.core.places import cut_outside_time, home_tally, inner_place, move, new_serial, nowhere
from vmtrace.recorder.core.retention import write_mark
from vmtrace.recorder.core.scopes import Scope
from vmtrace.recorder.core.slices import current_track, passes_filters, write_slice
from vmtrace.recorder.core.state import lock, spool, state, ticks_now, unlock
from vmtrace.recorder.core.tables import add_count, table_row
from vmtrace.recorder.core.tallies import key_of, new_tally, set_label
from vmtrace.recorder.core.text import clear_text, put, put_name
from vmtrace.recorder.core.threads import current_thread


@cython.cfunc
def end_startup() -> cython.void:
    """The process's first event is about to open."""
    stop_the_world()
    lock()
    if current_thread() and not spool.header.has_events:
        now: i64 = ticks_now()
        thread: ThreadRef = spool.threads
        while thread:
            if thread.alive:
                cut_outside_time(thread, KIND_STARTUP, now)
            note_startup_of_edges(thread)
            thread = thread.next
        spool.header.has_events = True
    unlock()
    start_the_world()


@cython.cfunc
@cython.inline
def begin_scope(thread: ThreadRef, scope: Scope, now: i64) -> cython.void:
    scope.thread = thread
    scope.tid = thread.tid
    scope.session = spool.session
    scope.start = now
    scope.before = thread.place
    scope.serial = new_serial(thread)
    scope.outer_span = thread.open_span
    thread.open_span = scope.serial
    scope.stint = thread.stint
    scope.call_start = thread.top.start
    if scope.displaced is not None and scope.displaced.place.serial == thread.place.serial:
        scope.parent = scope.displaced


@cython.cfunc
@cython.inline
def ends_in_order(thread: ThreadRef, scope: Scope) -> cython.bint:
    """Whether its slice nests with every other on the thread. If not, it must be an async event."""
    if thread.open_span != scope.serial:
        return False
    thread.open_span = scope.outer_span
    return thread.stint == scope.stint and (not state.timers or thread.top.start == scope.call_start)


@cython.cfunc
def open_event(thread: ThreadRef, scope: Scope, kind: u32) -> TallyRef:
    """The event's JSON is in the thread's text."""
    now: i64 = ticks_now()
    tally: TallyRef = new_tally(thread, kind, now)
    if not tally:
        return tally
    if kind != KIND_SPAN and not spool.header.serves:
        spool.header.serves = True
    set_label(tally, cython.address(thread.text), thread.label_length)
    add_count(cython.address(tally.counters), NAME_EXECUTION, 1)
    begin_scope(thread, scope, now)
    scope.is_event = True
    scope.place = nowhere(CAUSE_PYTHON)
    scope.place.event = key_of(tally)
    scope.place.serial = scope.serial
    move(thread, scope.place, now)
    outer: TallyRef = home_tally(thread, scope.before.event) or home_tally(thread, thread.loop_event)
    if outer:
        tally.parent = key_of(outer)
        begin_nesting(thread, outer, now)
    if not thread.in_step:
        begin_work(thread, now)
    return tally


@cython.cfunc
def begin_nesting(thread: ThreadRef, outer: TallyRef, now: i64) -> cython.void:
    book_wait(thread, outer, now, 0)
    outer.children += 1
    add_count(cython.address(outer.counters), NAME_NESTED, 1)


@cython.cfunc
def end_nesting(thread: ThreadRef, outer: TallyRef, now: i64) -> cython.void:
    if outer:
        if not outer.running:
            book_wait(thread, outer, now, 0)
        outer.children -= 1


@cython.cfunc
def leave_event(thread: ThreadRef, scope: Scope, tally: TallyRef, now: i64) -> cython.void:
    """Book the event's last moments and move the thread out of it. The caller closes the tally."""
    tally.summary.overlaps = not ends_in_order(thread, scope)
    end_nesting(thread, home_tally(thread, tally.parent), now)
    if thread.tally == tally:
        move(thread, scope.before, now)
    else:
        book_wait(thread, tally, now, 0)


@cython.cfunc
def write_span(thread: ThreadRef, scope: Scope, now: i64) -> cython.void:
    """The span's JSON is in the thread's text."""
    phase: cython.char = PHASE_COMPLETE if ends_in_order(thread, scope) else PHASE_ASYNC
    write_mark(thread, phase, current_track(thread), scope.start, now)


@cython.cfunc
def open_timer(thread: ThreadRef, scope: Scope, name: NameRef) -> cython.void:
    now: i64 = ticks_now()
    begin_scope(thread, scope, now)
    scope.place = inner_place(thread, name, published(name))
    move(thread, scope.place, now)
    tally: TallyRef = thread.tally
    row: RowRef = table_row(cython.address(tally.counters), name.id)
    row.count += 1
    if tally != thread.background:
        row.open += 1
        tally.open_timers += 1
        tally.waiting_timer = name.id


@cython.cfunc
def stop_waiting_in(tally: TallyRef, name: u32, outer: u32) -> cython.void:
    """Choose the timer that the event's waits go to, now that one has ended."""
    row: RowRef = table_row(cython.address(tally.counters), name)
    if not row.open:
        return
    row.open -= 1
    tally.open_timers -= 1
    if row.open or tally.waiting_timer != name:
        return
    tally.waiting_timer = 0
    position: u32
    for position in range(tally.counters.length if tally.open_timers else 0):
        if tally.counters.rows[position].open and tally.waiting_timer != outer:
            tally.waiting_timer = tally.counters.rows[position].name


@cython.cfunc
def close_timer(thread: ThreadRef, scope: Scope, is_own: cython.bint) -> cython.void:
    now: i64 = ticks_now()
    place: Place = scope.place
    name: NameRef = place.counter
    book(thread, now)
    tally: TallyRef = home_tally(thread, place.event) if place.event.id else thread.base
    if tally != cython.NULL and place.event.id != 0 and not tally.running:
        book_wait(thread, tally, now, 0)
    if tally:
        stop_waiting_in(tally, name.id, scope.before.counter.id)
    if thread.place.serial == place.serial:
        if is_own and now - scope.start > state.long_ticks:
            add_up(thread.tally, placed_at(new_culprit(name.id, now - scope.start, 0), user_site()))
        move(thread, scope.before, now)
    in_order: cython.bint = ends_in_order(thread, scope)
    if state.timers and passes_filters(thread, name, now - scope.start):
        if in_order:
            write_slice(thread, name.id, current_track(thread), scope.start, now)
        else:
            text: TextRef = clear_text(cython.address(thread.text))
            put(text, b'"cat":"timers","name":')
            put_name(text, name)
            thread.label_length = text.length
            write_mark(thread, PHASE_ASYNC, current_track(thread), scope.start, now)
