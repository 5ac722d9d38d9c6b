"""Each thread joins the recording when a hook first sees it. Its tables are reused once it is gone."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    FrameRef,
    PyThread_get_thread_native_id,
    PyThreadState_Get,
    current_frame,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_THREAD,
    CAUSE_PYTHON,
    KIND_OUTSIDE,
    KIND_STARTUP,
    NAME_EXECUTION,
    BlockRef,
    Thread,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import (
    Address,
    free,
    i64,
    memset,
    order_writes,
    own_cpu_clock,
    pthread_setspecific,
    rarely,
    this_thread,
    u32,
)

from vmtrace.recorder.core.blocks import new_block
from vmtrace.recorder.core.booking import book, run_queue_ns, sample_scheduler
from vmtrace.recorder.core.calls import grow_stack, pop_all_calls, rebuild_stack
from vmtrace.recorder.core.culprits import begin_work
from vmtrace.recorder.core.dumps import block_data
from vmtrace.recorder.core.edges import grow_edge_slots, touch_edge
from vmtrace.recorder.core.lifecycle import reopen_after_fork
from vmtrace.recorder.core.places import close_background, move, nowhere
from vmtrace.recorder.core.state import (
    MILLISECOND,
    give_up,
    lock,
    read_clock,
    spool,
    state,
    ticks_now,
    unlock,
)
from vmtrace.recorder.core.tables import add_count
from vmtrace.recorder.core.tallies import close_tally, new_tally
from vmtrace.recorder.core.text import free_text


@cython.cfunc
def unused_thread() -> ThreadRef:
    thread: ThreadRef = spool.threads
    while thread and thread.alive:
        thread = thread.next
    if thread:
        return thread
    block: BlockRef = new_block(BLOCK_THREAD, cython.sizeof(Thread), 0)
    if not block:
        return cython.NULL
    thread = cython.cast(ThreadRef, block_data(block))
    memset(thread, 0, cython.sizeof(Thread))
    if not (grow_stack(thread) and grow_edge_slots(thread)):
        free(thread.stack)
        return cython.NULL
    thread.root.depth = cython.address(thread.root.own_depth)
    thread.top.edge = cython.address(thread.root)
    thread.top.token = thread.top.code = cython.NULL
    thread.top.start = 0
    thread.epoch = 1
    touch_edge(thread, thread.top.edge)
    thread.serial = spool.threads.serial + 1 if spool.threads else 1
    thread.next = spool.threads
    spool.threads = thread
    order_writes()
    block.used = cython.sizeof(Thread)
    return thread


@cython.cfunc
def begin_thread(thread: ThreadRef, now: i64) -> cython.bint:
    thread.tid = PyThread_get_thread_native_id()
    thread.base = new_tally(thread, KIND_OUTSIDE if spool.header.has_events else KIND_STARTUP, now)
    if not thread.base:
        return False
    add_count(cython.address(thread.base.counters), NAME_EXECUTION, 1)
    thread.tally = thread.base
    thread.tally_serial = thread.base.serial
    thread.place = nowhere(CAUSE_PYTHON)
    thread.counter_name = NAME_EXECUTION
    thread.since = thread.sampled_at = thread.noted_at = now
    thread.last = now - thread.skipped
    thread.cpu_clock = own_cpu_clock()
    thread.cpu_ns = thread.noted_cpu_ns = read_clock(thread.cpu_clock)
    thread.burst_count = thread.gil_waits.end = 0
    thread.queued_ns = run_queue_ns() if thread.cpu_ns > MILLISECOND else 0  # A new thread has hardly queued.
    thread.off_cpu_since_queue_sample = 0
    thread.queue_sampled_at = now
    sample_scheduler(thread, now)
    thread.loop_event = thread.place.event
    thread.joined_loop = thread.follows_greenlets = thread.in_step = thread.too_deep = False
    thread.epoch_is_aside = False
    thread.blocked_in = cython.NULL
    thread.track = 0
    begin_work(thread, now)
    thread.alive = True
    return True


@cython.cfunc
def join_recording(innermost: FrameRef) -> ThreadRef:
    if this_thread.muted:
        return cython.NULL
    if state.forked:
        reopen_after_fork()
    if not state.active:
        return cython.NULL
    thread: ThreadRef = cython.cast(ThreadRef, this_thread.thread)
    if this_thread.joined != state.session:
        lock()
        thread = unused_thread()
        joined: cython.bint = thread != cython.NULL and begin_thread(thread, ticks_now())
        unlock()
        if not joined:
            give_up()
            return cython.NULL
        this_thread.thread = thread
        this_thread.joined = state.session
        pthread_setspecific(state.exit_key, thread)
        if state.functions:
            rebuild_stack(thread, innermost, thread.since)
    this_thread.session = this_thread.joined
    return thread


@cython.cfunc
@cython.inline
def joined_thread() -> ThreadRef:
    """This thread's tables if it is recording and has them, else NULL."""
    if rarely(this_thread.session != state.session):
        return cython.NULL
    return cython.cast(ThreadRef, this_thread.thread)


@cython.cfunc
@cython.inline
def current_thread() -> ThreadRef:
    """This thread's tables, or NULL when nothing is recording it."""
    if this_thread.session == state.session:
        return cython.cast(ThreadRef, this_thread.thread)
    if not (state.active or state.forked):
        return cython.NULL
    return join_recording(current_frame(PyThreadState_Get()))


@cython.cfunc
def thread_even_if_muted() -> ThreadRef:
    muted: u32 = this_thread.muted
    this_thread.muted = 0
    thread: ThreadRef = current_thread()
    this_thread.muted = muted
    if muted:
        this_thread.session = 0
    return thread


@cython.cfunc
def retire_thread(unused: Address) -> cython.void:
    """Runs as the system thread ends, without the GIL."""
    lock()
    if state.active and this_thread.joined == state.session:
        thread: ThreadRef = cython.cast(ThreadRef, this_thread.thread)
        now: i64 = ticks_now()
        this_thread.thread = cython.NULL  # From here on nothing looks at its Python frames.
        book(thread, now)
        pop_all_calls(thread, now)
        move(thread, nowhere(CAUSE_PYTHON), now)
        close_background(thread)
        thread.alive = False
        close_tally(thread, thread.base, now)
    this_thread.session = this_thread.joined = 0
    unlock()


@cython.cfunc
def free_thread(thread: ThreadRef) -> cython.void:
    free(thread.stack)
    free(thread.slots)
    free(thread.first_edges)
    free(thread.natives)
    free_text(cython.address(thread.text))


@cython.final
@cython.cclass
class unrecorded:
    """Hides vmtrace's own work on this thread: its calls, imports and compiles count nowhere."""

    def __enter__(self) -> None:
        this_thread.muted += 1
        this_thread.session = 0

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        this_thread.muted -= 1
