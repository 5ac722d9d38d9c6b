"""Remember, for each cause of an event's time, its largest single contributor."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    PyInterpreterState_ThreadHead,
    PyThreadState_Get,
    PyThreadState_Next,
    ThreadStateRef,
    current_frame,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_BLOCKING,
    CAUSE_GC,
    CAUSE_STALLED,
    NAME_GENERATION_0,
    NAME_GIL,
    NAME_LOOP,
    REMEMBERED_STEPS,
    Culprit,
    CulpritRef,
    Site,
    ThreadRef,
    WorkRef,
)
from cython.cimports.vmtrace.recorder.core.process import REMEMBERED_PAUSES, PauseRef
from cython.cimports.vmtrace.recorder.core.system import i64, memset, u32, u64

from vmtrace.recorder.core.dumps import culprit_slot
from vmtrace.recorder.core.names import published, site_from, user_site
from vmtrace.recorder.core.state import lock, read_clock, spool, state, unlock

MAX_THREADS_PEEKED = cython.declare(cython.int, 128)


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


@cython.cfunc
def blame_loop(thread: ThreadRef, start: i64, end: i64, stalled: i64) -> cython.void:
    """Name the callback that took most of the time between `start` and `end`, if it took a fair part."""
    culprit: Culprit = new_culprit(CAUSE_STALLED, stalled, NAME_LOOP)
    culprit.bound = thread.ready_is_bound
    most: i64 = stalled // 4
    position: u32
    for position in range(min(thread.step_count, REMEMBERED_STEPS)):
        step: WorkRef = thread.steps + position
        since: i64 = max(start, step.start)
        until: i64 = min(end, step.end)
        if until - since > most and until - since - paused_between(since, until, 0) > most:
            most = until - since - paused_between(since, until, 0)
            culprit.event = step.event
            culprit.function = step.culprit.function
            culprit.line = step.culprit.line
    blame(thread, culprit)


@cython.cfunc
def busiest_other_thread(thread: ThreadRef, now: i64) -> ThreadRef:
    busiest: ThreadRef = cython.NULL
    most: cython.double = 0
    peeked: cython.int = 0
    other: ThreadRef = spool.threads
    while other and peeked < MAX_THREADS_PEEKED:
        # A thread that has ended meanwhile may have been the one.
        if other != thread and (other.alive or other.sampled_at > thread.since):
            peeked += 1
            cpu_ns: i64 = read_clock(other.cpu_clock) if other.alive else other.cpu_ns
            # A sample from before the stall is the best baseline, and the latest such is the closest.
            if other.peeked_at < other.sampled_at <= thread.since:
                other.peeked_at = other.sampled_at
                other.peeked_cpu_ns = other.cpu_ns
            window: cython.double = max(now - other.peeked_at, now - thread.since)
            if (cpu_ns - other.peeked_cpu_ns) / window > most:
                most = (cpu_ns - other.peeked_cpu_ns) / window
                busiest = other
            other.peeked_at = now
            other.peeked_cpu_ns = cpu_ns
        other = other.next
    return busiest


@cython.cfunc
def blame_gil(thread: ThreadRef, now: i64, stalled: i64) -> cython.void:
    """The caller holds the GIL, so the other threads' frames stand still."""
    if stalled <= thread.tally.culprits[CAUSE_STALLED].ticks:
        return
    culprit: Culprit = new_culprit(CAUSE_STALLED, stalled, NAME_GIL)
    culprit.bound = True
    lock()
    other: ThreadRef = busiest_other_thread(thread, now) if thread.tally != thread.base else cython.NULL
    if other:
        culprit.tid = other.tid
        culprit.event = other.tally.summary.id if other.alive else 0
        if not culprit.event and other.work.event:
            culprit.event = other.work.event
            culprit.function = other.work.culprit.function
            culprit.line = other.work.culprit.line
        else:
            frames: ThreadStateRef = PyInterpreterState_ThreadHead(PyThreadState_Get().interp)
            while frames and frames.native_thread_id != other.tid:
                frames = PyThreadState_Next(frames)
            if frames:
                culprit = placed_at(culprit, site_from(current_frame(frames)))
    unlock()
    blame(thread, culprit)
