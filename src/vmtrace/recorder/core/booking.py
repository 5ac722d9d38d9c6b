"""Book each moment of a thread to one counter and one cause.

A stretch is the time since the thread's place last changed. A short one counts as running. For a long
one the scheduler is asked how much of it was spent off the CPU, and why.
"""

import cython
from cython.cimports.vmtrace.recorder.core.gc_state import strtoll
from cython.cimports.vmtrace.recorder.core.interpreter import (
    FREE_THREADED,
    PyInterpreterState_ThreadHead,
    PyThreadState_Get,
    PyThreadState_Next,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_AWAIT,
    CAUSE_BLOCKING,
    CAUSE_GC,
    CAUSE_NESTED,
    CAUSE_PYTHON,
    CAUSE_STALLED,
    NAME_AWAIT,
    NAME_IDLE,
    NAME_NESTED,
    EdgeRef,
    NameRef,
    RowRef,
    TallyRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import (
    CLOCK_PROCESS_CPUTIME_ID,
    CLOCK_THREAD_CPUTIME_ID,
    O_CLOEXEC,
    O_RDONLY,
    Chars,
    close_file,
    i64,
    open_file,
    rarely,
    read_file,
    this_thread,
    u32,
    voluntary_switches,
)

from vmtrace.recorder.core.culprits import blame_blocking, blame_library_call
from vmtrace.recorder.core.edges import may_be_script
from vmtrace.recorder.core.pauses import blame_pauses, paused_between, start_of_last_pauses
from vmtrace.recorder.core.slices import current_track, write_slice
from vmtrace.recorder.core.stalls import blame_gil, blame_loop, note_cpu_use
from vmtrace.recorder.core.state import (
    MILLISECOND,
    calibrate,
    lock,
    read_clock,
    spool,
    state,
    ticks_now,
    to_ns,
    to_ticks,
    unlock,
)
from vmtrace.recorder.core.tables import add_time, table_row

# Less than this off the CPU is an interrupt, or the error of the two clocks.
NOISE_NS = cython.declare(i64, 30_000)
# Where a sample seldom changes anything, it waits for this many long stretches.
PATIENCE = cython.declare(i64, 8)


@cython.cfunc
def has_rivals() -> cython.bint:
    """Whether another thread can have held the GIL: one that was recorded, or one that is there now."""
    if FREE_THREADED or spool.threads.next:
        return not FREE_THREADED
    return PyThreadState_Next(PyInterpreterState_ThreadHead(PyThreadState_Get().interp)) != cython.NULL


@cython.cfunc
def sample_scheduler(thread: ThreadRef, now: i64) -> cython.void:
    """Take the figures that only matter when the thread has been off the CPU. Only it can ask for them."""
    thread.others_sampled_at = now
    if has_rivals():
        thread.others_cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - thread.cpu_ns
    thread.switches = voluntary_switches()
    if now - spool.header.last_ticks > spool.header.last_ticks - spool.header.first_ticks >> 3:
        lock()
        calibrate()
        unlock()


@cython.cfunc
def run_queue_ns() -> i64:
    """How long this thread has been ready to run with no CPU to run on. 0 if the system does not say."""
    descriptor: cython.int = open_file(b"/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC, 0)
    if descriptor < 0:
        return 0
    content = cython.declare(cython.char[80])  # type: ignore[misc,valid-type]
    content[max(0, read_file(descriptor, content, 79))] = 0
    close_file(descriptor)
    rest: Chars = content
    strtoll(rest, cython.address(rest), 10)
    return strtoll(rest, cython.address(rest), 10)


@cython.cfunc
def queued_part(thread: ThreadRef, now: i64, off_cpu: i64) -> i64:
    """How much of `off_cpu` was certainly the lack of a CPU. Asking is costly, so short waits get 0."""
    matters: cython.bint = thread.tally != thread.base and off_cpu > to_ticks(2 * MILLISECOND)
    if not matters and now - thread.queue_sampled_at < to_ticks(50 * MILLISECOND):
        thread.off_cpu_since_queue_sample += off_cpu
        return 0
    total_ns: i64 = run_queue_ns()
    queued: i64 = to_ticks(total_ns - thread.queued_ns) - thread.off_cpu_since_queue_sample
    thread.queued_ns = total_ns or thread.queued_ns
    thread.queue_sampled_at = now
    thread.off_cpu_since_queue_sample = 0
    return max(0, min(queued, off_cpu))


@cython.cfunc
def gil_wait(off_cpu: i64, others: i64, switches: i64, in_known_call: cython.bint) -> i64:
    """An upper bound. A thread that waits for the GIL wakes once every switch interval, and only
    waits while another runs. A call that blocks sleeps through, so it shows as a single switch.
    """
    interval: i64 = to_ticks(state.switch_interval_ns)
    if (
        switches >= 4
        and 8 * others > off_cpu
        and switches * interval // 2 < off_cpu < 2 * switches * interval
    ):
        # It woke like clockwork, so the holder was merely short of a CPU itself.
        if not in_known_call:
            return off_cpu
        others = off_cpu
    return max(0, min(off_cpu, others, switches * (interval + interval // 8)))


@cython.cfunc
def skip_calls(thread: ThreadRef, now: i64, ticks: i64) -> cython.void:
    """Take time that was not theirs away from the running functions."""
    ticks = min(ticks, now - thread.skipped - thread.last)
    if state.functions and ticks > 0:
        thread.skipped += ticks
        if state.timers:
            write_slice(thread, NAME_IDLE, current_track(thread), now - ticks, now)


@cython.cfunc
def split_off_cpu(thread: ThreadRef, now: i64, off_cpu: cython.pointer[i64]) -> i64:
    """Return the longest wait for the interpreter that fits. Take the mere lack of a CPU out of `off_cpu`.

    That, on a busy machine or in a throttled container, counts toward whatever it held up.
    """
    others: i64 = -thread.others_cpu_ns
    switches: i64 = -thread.switches
    sample_scheduler(thread, now)
    others = to_ticks(others + thread.others_cpu_ns)
    switches = switches + thread.switches if thread.switches >= 0 else 1
    queued: i64 = queued_part(thread, now, off_cpu[0])
    if not switches:
        off_cpu[0] = 0  # It never gave up the CPU: the kernel took it away.
        return 0
    if FREE_THREADED:
        # The waiter for a lock yields many times first. It went on to sleep, so the lock was held.
        if not (thread.blocked_in and thread.blocked_in.takes_lock):
            off_cpu[0] -= queued
        # A thread whose call returns during a collection goes to sleep again, until that is over.
        return now - start_of_last_pauses(now - queued, switches - 1)
    ran: i64 = now - thread.since - off_cpu[0]
    in_known_call: cython.bint = thread.blocked_in != cython.NULL
    if queued and not in_known_call:
        # The other threads were as short of a CPU as this one, so they held the GIL for longer than they ran.
        others = cython.cast(i64, others * min(8.0, 1.0 + queued / (1.0 + ran)))
    others = max(others, paused_between(thread.since, now, thread.tid))
    stalled: i64 = gil_wait(off_cpu[0] - queued, others, switches - in_known_call, in_known_call)
    # Each time that it wakes to try for the GIL, it queues for a CPU again.
    queued_for_gil: i64 = cython.cast(i64, queued * (stalled / (1.0 + stalled + ran)))
    off_cpu[0] -= queued - queued_for_gil
    return stalled + queued_for_gil


@cython.cfunc
def book_off_cpu(thread: ThreadRef, now: i64, cause: u32) -> i64:
    """Book the stretch's time off the CPU to its causes, and return what is left for `cause`."""
    tally: TallyRef = thread.tally
    elapsed: i64 = now - thread.since
    is_own: cython.bint = this_thread.thread == thread
    cpu_ns: i64 = read_clock(CLOCK_THREAD_CPUTIME_ID if is_own else thread.cpu_clock)  # The quicker name.
    off_cpu: i64 = min(elapsed, now - thread.sampled_at - to_ticks(cpu_ns - thread.cpu_ns))
    thread.sampled_at = now
    thread.in_known_calls = 0
    thread.cpu_ns = cpu_ns
    if not FREE_THREADED:
        note_cpu_use(thread, now, cpu_ns)
    if off_cpu < to_ticks(NOISE_NS) or cause == CAUSE_GC or not cpu_ns:
        if is_own and now - thread.others_sampled_at > to_ticks(5 * MILLISECOND):
            sample_scheduler(thread, now)
        return elapsed
    no_cpu: i64 = off_cpu
    stalled: i64 = split_off_cpu(thread, now, cython.address(off_cpu)) if is_own else 0
    if cause in (CAUSE_PYTHON, CAUSE_AWAIT):
        tally.summary.no_cpu += no_cpu - off_cpu
    if not off_cpu:
        return elapsed
    # A collection that ended while a known call still blocked held nothing up.
    since: i64 = thread.since
    was_asleep: cython.bint = thread.blocked_in != cython.NULL or cause == CAUSE_AWAIT
    if was_asleep:
        since = max(since, now - stalled - (0 if FREE_THREADED else to_ticks(MILLISECOND)))
    paused: i64 = min(paused_between(since, now, thread.tid), off_cpu if FREE_THREADED else stalled)
    stalled = 0 if FREE_THREADED else max(0, stalled - paused)
    blocked: i64 = off_cpu - stalled - paused
    add_time(cython.address(tally.causes), CAUSE_GC, paused)
    add_time(cython.address(tally.causes), CAUSE_STALLED, stalled)
    if paused:
        blame_pauses(thread, since, now, FREE_THREADED and was_asleep)
    if stalled > to_ticks(MILLISECOND):
        blame_gil(thread, since, now, stalled)
    idles: cython.bint = tally == thread.base and (
        cause == CAUSE_AWAIT or (cause == CAUSE_PYTHON and spool.header.has_events)
    )
    skip_calls(thread, now, off_cpu if idles else paused)  # In one go, or the two slices would overlap.
    if cause not in (CAUSE_PYTHON, CAUSE_AWAIT):
        return elapsed - stalled - paused
    add_time(cython.address(tally.causes), CAUSE_BLOCKING if cause == CAUSE_PYTHON else CAUSE_AWAIT, blocked)
    if cause == CAUSE_PYTHON and is_own:
        blame_blocking(thread, blocked)
    if tally == thread.base:
        tally.summary.idle += off_cpu
        if cause == CAUSE_AWAIT:
            tally.summary.awaited += off_cpu
    return elapsed - off_cpu


@cython.cfunc
def book_long_stretch(thread: ThreadRef, now: i64, counter: u32, cause: u32) -> cython.void:
    tally: TallyRef = thread.tally
    elapsed: i64 = now - thread.since
    idle: i64 = tally.summary.idle
    unsampled: i64 = now - thread.sampled_at
    cpu_before_ns: i64 = thread.cpu_ns
    left: i64 = book_off_cpu(thread, now, cause)
    add_time(cython.address(tally.counters), counter, elapsed - (tally.summary.idle - idle))
    add_time(cython.address(tally.causes), CAUSE_PYTHON if cause == CAUSE_AWAIT else cause, left)
    if cause == CAUSE_PYTHON:
        thread.work.python += left
    if elapsed > thread.work.longest and cause != CAUSE_AWAIT:
        thread.work.longest = elapsed
        thread.work.event = tally.summary.id
    if cause == CAUSE_PYTHON and thread.top.edge.callee:
        if tally != thread.base or may_be_script(thread):
            # Also the lack of a CPU, which falls on whichever function follows a system call.
            off_cpu: i64 = unsampled - to_ticks(thread.cpu_ns - cpu_before_ns)
            split_function_time(thread, now - thread.skipped - thread.last, min(elapsed, off_cpu))


@cython.cfunc
def split_function_time(thread: ThreadRef, gap: i64, off_cpu: i64) -> cython.void:
    """The running function has called no other for `gap`. Only time on the CPU makes it the hottest."""
    aside: i64 = min(gap, off_cpu)
    if aside > state.long_ticks and thread.tally == thread.base:
        add_time(cython.address(spool.aside), thread.top.edge.callee_name, aside)
    elif aside > state.long_ticks:
        row: RowRef = table_row(cython.address(thread.tally.functions), thread.top.edge.callee_name)
        row.aside += aside
    if gap - aside > max(thread.tally.culprits[CAUSE_PYTHON].ticks, state.long_ticks):
        blame_library_call(thread, gap - aside)


@cython.cfunc
@cython.inline
def book(thread: ThreadRef, now: i64) -> cython.void:
    book_sampling(thread, now, state.long_ticks)


@cython.cfunc
@cython.inline
def slice_boundary(thread: ThreadRef) -> i64:
    """The time, for one end of a slice. An `Idle` slice is written afterwards, and must not reach across."""
    now: i64 = ticks_now()
    if rarely(state.timers) and thread:
        book(thread, now)
    return now


@cython.cfunc
def book_known_call(thread: ThreadRef, now: i64, name: NameRef) -> cython.void:
    thread.blocked_in = name
    book(thread, now)
    thread.blocked_in = cython.NULL


@cython.cfunc
def book_gap(thread: ThreadRef, now: i64) -> cython.void:
    """Python code can begin or end inside a known call: a driver runs a codec on the reply, say."""
    edge: EdgeRef = thread.top.edge
    is_inside: cython.bint = edge == thread.known_caller or edge.callee == thread.known_call
    book_known_call(thread, now, thread.known_call if is_inside else cython.NULL)


@cython.cfunc
def book_sampling(thread: ThreadRef, now: i64, interval: i64) -> cython.void:
    """Ask the scheduler if it was last asked over `interval` ago."""
    elapsed: i64 = now - thread.since
    if elapsed <= 0:
        return
    tally: TallyRef = thread.tally
    counter: u32 = thread.counter_name
    cause: u32 = thread.place.cause
    if cause == CAUSE_AWAIT and tally.waiting_timer:
        counter = cause = tally.waiting_timer
    if rarely(now - thread.sampled_at > interval or thread.blocked_in != cython.NULL):
        book_long_stretch(thread, now, counter, cause)
    else:
        add_time(cython.address(tally.counters), counter, elapsed)
        add_time(cython.address(tally.causes), CAUSE_PYTHON if cause == CAUSE_AWAIT else cause, elapsed)
    thread.since = now


@cython.cfunc
def book_wait(thread: ThreadRef, tally: TallyRef, now: i64, ready: i64) -> cython.void:
    """Book the time since an event was suspended. From `ready` on, it could have been running."""
    start: i64 = tally.suspended_at
    if now <= start:
        return
    tally.suspended_at = now
    counter: u32 = NAME_NESTED if tally.children else tally.waiting_timer or NAME_AWAIT
    row: RowRef = table_row(cython.address(tally.counters), counter)
    row.ticks += now - start
    if tally.children:
        tally.summary.nested += now - start
        add_time(cython.address(tally.causes), CAUSE_NESTED, now - start)
        return
    row.count += counter == NAME_AWAIT
    ready = min(max(ready, start), now) if ready else now
    if now > ready:
        tally.behind_loop += now - ready
    paused: i64 = paused_between(ready, now, 0)
    add_time(cython.address(tally.causes), tally.waiting_timer or CAUSE_AWAIT, ready - start)
    add_time(cython.address(tally.causes), CAUSE_GC, paused)
    add_time(cython.address(tally.causes), CAUSE_STALLED, now - ready - paused)
    if not tally.waiting_timer:
        tally.longest_wait = max(tally.longest_wait, ready - start)
    if paused:
        blame_pauses(thread, ready, now, False)
    if to_ns(now - ready - paused) > MILLISECOND // 4:
        blame_loop(thread, ready, now, now - ready - paused)
