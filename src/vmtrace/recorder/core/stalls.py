"""Name the other work that held a thread up: a callback of its event loop, or a thread with the GIL."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    PyInterpreterState_ThreadHead,
    PyThreadState_Get,
    PyThreadState_Next,
    ThreadStateRef,
    current_frame,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_AWAIT,
    CAUSE_STALLED,
    NAME_GIL,
    NAME_LOOP,
    REMEMBERED_BURSTS,
    REMEMBERED_STEPS,
    BurstRef,
    Culprit,
    ThreadRef,
    WorkRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, u32, u64

from vmtrace.recorder.core.culprits import end_work, keep_if_largest, new_culprit, placed_at
from vmtrace.recorder.core.names import site_from
from vmtrace.recorder.core.pauses import paused_between
from vmtrace.recorder.core.state import MILLISECOND, lock, read_clock, spool, to_ticks, unlock

MAX_THREADS_PEEKED = cython.declare(cython.int, 128)


@cython.cfunc
def remember_work(thread: ThreadRef) -> cython.void:
    """Take the next place, but spare work that fills much of the time since it began: others still wait."""
    step: WorkRef = thread.steps
    _tried: u32
    for _tried in range(REMEMBERED_STEPS):
        thread.step_count += 1
        step = thread.steps + thread.step_count % REMEMBERED_STEPS
        if 8 * (step.end - step.start) < thread.work.end - step.start:
            break
    step[0] = thread.work


@cython.cfunc
def remember_turn(thread: ThreadRef, event: u64, now: i64) -> cython.void:
    """An event has had the thread to itself, with no event loop: as a request, a job or a greenlet."""
    if event and now - thread.work.start > to_ticks(5 * MILLISECOND):
        end_work(thread, now)
        thread.work.event = event
        remember_work(thread)
        thread.long_turn_start = thread.work.start
        thread.long_turn_end = now
        thread.work.start = now


@cython.cfunc
def ready_behind_turn(thread: ThreadRef, now: i64) -> i64:
    """A greenlet that runs soon after another's long turn may have been ready all through it. Else 0."""
    is_soon: cython.bint = 8 * (now - thread.long_turn_end) < thread.long_turn_end - thread.long_turn_start
    return thread.long_turn_start if is_soon else 0


@cython.cfunc
def what_held_up(thread: ThreadRef, start: i64, end: i64, stalled: i64, what: u32) -> Culprit:
    """What kept the thread busy for most of the time between `start` and `end`.

    On a loop it must have had a fair part. In a pool, one worker's longest job stands for all the others.
    """
    culprit: Culprit = new_culprit(CAUSE_STALLED, stalled, what)
    waits: WorkRef = cython.address(thread.gil_waits)
    overlap: cython.double = min(end, waits.end) - max(start, waits.start)
    if overlap > 0 and overlap * waits.blocking / (waits.end - waits.start) > stalled // 2:
        culprit = waits.culprit
        culprit.ticks = stalled
        return culprit
    most: i64 = stalled // 4 if what == NAME_LOOP else 0
    position: u32
    for position in range(REMEMBERED_STEPS):
        step: WorkRef = thread.steps + position
        since: i64 = max(start, step.start)
        until: i64 = min(end, step.end)
        if until - since > most and until - since - paused_between(since, until, 0) > most:
            most = until - since - paused_between(since, until, 0)
            culprit.event = step.event
            culprit.function = step.culprit.function
            culprit.line = step.culprit.line
    return culprit


@cython.cfunc
def blame_loop(thread: ThreadRef, start: i64, end: i64, stalled: i64) -> cython.void:
    culprit: Culprit = what_held_up(thread, start, end, stalled, NAME_LOOP)
    culprit.bound = thread.ready_is_bound
    keep_if_largest(thread.tally, culprit)


@cython.cfunc
def note_cpu_use(thread: ThreadRef, now: i64, cpu_ns: i64) -> cython.void:
    """Keep a short history of when the thread ran, from each reading of its CPU clock."""
    used: i64 = to_ticks(cpu_ns - thread.noted_cpu_ns)
    if used < 0 or now <= thread.noted_at:
        return  # The clock could not be read, or another thread has read it since.
    burst: BurstRef = thread.bursts + (thread.burst_count - 1) % REMEMBERED_BURSTS
    if thread.burst_count and now - burst.start < to_ticks(16 * MILLISECOND):
        burst.end = now
        burst.used += used
    elif used > to_ticks(MILLISECOND // 10):
        burst = thread.bursts + thread.burst_count % REMEMBERED_BURSTS
        burst.start = thread.noted_at
        burst.end = now
        burst.used = used
        thread.burst_count += 1
    thread.noted_at = now
    thread.noted_cpu_ns = cpu_ns


@cython.cfunc
def cpu_used_since(thread: ThreadRef, since: i64) -> cython.double:
    """For a burst that began earlier, halfway between its even share and the most that it could have been."""
    total: cython.double = 0
    position: u32
    for position in range(min(thread.burst_count, REMEMBERED_BURSTS)):
        burst: BurstRef = thread.bursts + position
        overlap: cython.double = burst.end - max(since, burst.start)
        if overlap > 0:
            total += (min(overlap, burst.used) + burst.used * overlap / (burst.end - burst.start)) / 2
    return total


@cython.cfunc
def busiest_other_thread(thread: ThreadRef, since: i64, now: i64) -> ThreadRef:
    busiest: ThreadRef = cython.NULL
    most: cython.double = 0
    peeked: cython.int = 0
    other: ThreadRef = spool.threads
    while other and peeked < MAX_THREADS_PEEKED:
        # A thread that has ended meanwhile may have been the one.
        if other != thread and (other.alive or other.noted_at > since):
            peeked += 1
            if other.alive:
                note_cpu_use(other, now, read_clock(other.cpu_clock))
            used: cython.double = cpu_used_since(other, since)
            if used > most:
                most = used
                busiest = other
        other = other.next
    return busiest


@cython.cfunc
def with_gil_holder(culprit: Culprit, thread: ThreadRef, since: i64, now: i64) -> Culprit:
    """The caller holds the GIL, so the other threads' frames stand still."""
    lock()
    other: ThreadRef = busiest_other_thread(thread, since, now)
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
    return culprit


@cython.cfunc
def blame_gil(thread: ThreadRef, since: i64, now: i64, stalled: i64) -> cython.void:
    """When a loop's thread waits, so does every task that is ready. A run of such waits is kept for them."""
    waits: WorkRef = cython.address(thread.gil_waits)
    on_loop: cython.bint = thread.in_step or thread.place.cause == CAUSE_AWAIT
    if on_loop:
        began: i64 = now - stalled - paused_between(since, now, thread.tid)
        if began - waits.end > stalled:
            waits.start = began
            waits.blocking = waits.culprit.ticks = 0
        waits.end = now
        waits.blocking += stalled
    is_longest_of_run: cython.bint = on_loop and stalled > waits.culprit.ticks
    is_longest_of_event: cython.bint = stalled > thread.tally.culprits[CAUSE_STALLED].ticks
    culprit: Culprit = new_culprit(CAUSE_STALLED, stalled, NAME_GIL)
    culprit.bound = True
    if is_longest_of_run or (is_longest_of_event and thread.tally != thread.base):
        culprit = with_gil_holder(culprit, thread, since, now)
    if is_longest_of_run:
        waits.culprit = culprit
    keep_if_largest(thread.tally, culprit)
