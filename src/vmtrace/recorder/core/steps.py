"""Follow work across an event loop's callbacks and into thread pools.

Whatever is scheduled is wrapped in a Step, which knows since when it could have run.
"""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    PyCallable_Check,
    PyErr_Fetch,
    PyErr_Restore,
    PyFloat_AS_DOUBLE,
    PyFloat_CheckExact,
    PyLong_AsLongLongAndOverflow,
    PyLong_CheckExact,
    PyTuple_GET_SIZE,
    PyVectorcall_NARGS,
    Raw,
    RawArray,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_AWAIT,
    CAUSE_GC,
    CAUSE_PYTHON,
    CAUSE_STALLED,
    NAME_POOL,
    ORIGIN_USER,
    PHASE_INSTANT,
    EventKey,
    Place,
    Site,
    TallyRef,
    TextRef,
    ThreadRef,
    WorkRef,
)
from cython.cimports.vmtrace.recorder.core.process import STEP_AT, STEP_HANDOFF, STEP_LATER, STEP_SOON
from cython.cimports.vmtrace.recorder.core.system import (
    CLOCK_MONOTONIC,
    free,
    i64,
    malloc,
    memcpy,
    u32,
)

from vmtrace.recorder.core.calls import charge_top
from vmtrace.recorder.core.culprits import begin_work, end_work, keep_if_largest, placed_at
from vmtrace.recorder.core.edges import end_epoch
from vmtrace.recorder.core.names import name_by_id
from vmtrace.recorder.core.pauses import blame_pauses, paused_between
from vmtrace.recorder.core.places import end_stint, move, move_between_callbacks, nowhere
from vmtrace.recorder.core.proxies import Hook, Proxy, call_original
from vmtrace.recorder.core.retention import write_lasting_mark
from vmtrace.recorder.core.scopes import Scope, current_scope, place_of, set_scope
from vmtrace.recorder.core.stalls import remember_turn, remember_work, what_held_up
from vmtrace.recorder.core.state import (
    MILLISECOND,
    lock,
    read_clock,
    state,
    ticks_now,
    to_ns,
    to_ticks,
    unlock,
)
from vmtrace.recorder.core.tables import add_time
from vmtrace.recorder.core.tallies import live_tally
from vmtrace.recorder.core.tasks import blame_await, enter_task_track, note_task, task_site, task_track
from vmtrace.recorder.core.text import clear_text, put, put_field, put_microseconds, put_name, put_site
from vmtrace.recorder.core.threads import current_thread

BLOCKED_LOOP_NS = cython.declare(i64, 10_000_000)


@cython.final
@cython.cclass
class Step(Proxy):
    kind: u32
    scheduled: i64
    ready: i64
    behind_loop: i64
    ready_is_bound: cython.bint
    place: Place
    scope: Scope


@cython.cfunc
def date_readiness(thread: ThreadRef, step: Step, delay: Raw) -> cython.void:
    now: i64 = ticks_now()
    step.scheduled = step.ready = now
    overflow: cython.int = 0
    seconds: cython.double = 0
    if step.kind in (STEP_AT, STEP_LATER):
        if PyFloat_CheckExact(delay):
            seconds = PyFloat_AS_DOUBLE(delay)
        elif PyLong_CheckExact(delay):
            seconds = PyLong_AsLongLongAndOverflow(delay, cython.address(overflow))
        if step.kind == STEP_AT:
            seconds -= read_clock(CLOCK_MONOTONIC) / 1e9
        if seconds > 0:
            step.ready += to_ticks(cython.cast(i64, min(seconds, 1e8) * 1e9))
    elif step.kind == STEP_SOON and thread.inherited_ready:
        step.ready = thread.inherited_ready
    elif step.kind == STEP_SOON and not thread.in_step and thread.place.cause == CAUSE_AWAIT:
        # The loop's poll found input. Unless the loop was idle, that came at any time since the poll before.
        if now - thread.step_end - paused_between(thread.step_end, now, 0) < to_ticks(MILLISECOND):
            step.ready = thread.batch_start
            step.ready_is_bound = True


@cython.cfunc
def new_step(function: Raw, kind: u32, delay: Raw) -> Step:
    """None if there is nothing to follow."""
    step: Step = Step.__new__(Step)
    step.entry = run_handoff if kind == STEP_HANDOFF else run_step
    step.original = cython.cast(object, function)
    step.kind = kind
    if kind == STEP_HANDOFF:
        step.scope = current_scope()
    elif state.timers:
        note_task(step.original)
    thread: ThreadRef = current_thread()
    if not thread or (kind == STEP_HANDOFF and not thread.place.event.id):
        return None  # type: ignore[return-value]
    step.place = thread.place
    step.behind_loop = thread.tally.behind_loop
    date_readiness(thread, step, delay)
    return step


@cython.cfunc
def schedule_step(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    position: cython.Py_ssize_t = cython.cast(Hook, hook).position
    positional: cython.Py_ssize_t = PyVectorcall_NARGS(count)
    if (
        position >= positional
        or not (state.active or state.forked)
        or not PyCallable_Check(arguments[position])
        or type(cython.cast(object, arguments[position])) is Step
    ):
        return call_original(hook, arguments, count, keywords)
    step: Step = new_step(arguments[position], cython.cast(Hook, hook).kind, arguments[max(position - 1, 0)])
    size: cython.size_t = (positional + (PyTuple_GET_SIZE(keywords) if keywords else 0)) * cython.sizeof(Raw)
    changed: RawArray = cython.cast(RawArray, malloc(size)) if step is not None else cython.NULL
    if not changed:
        return call_original(hook, arguments, count, keywords)
    memcpy(changed, arguments, size)
    changed[position] = cython.cast(Raw, step)
    result: Raw = call_original(hook, changed, positional, keywords)
    free(changed)
    return result


@cython.cfunc
def begin_step(thread: ThreadRef, step: Step, place: Place) -> cython.void:
    now: i64 = ticks_now()
    thread.ready = step.ready
    thread.ready_is_bound = step.ready_is_bound
    if step.kind in (STEP_AT, STEP_LATER):
        # A loop that was idle wakes up a little late. Nothing was in the way.
        if thread.step_end <= step.ready and now - step.ready < to_ticks(2 * MILLISECOND):
            thread.ready = now
    if step.kind != STEP_SOON:
        thread.inherited_ready = min(thread.ready, now)
    if step.ready >= thread.batch_start and step.scheduled >= thread.batch_start:
        thread.batch_start = now
    thread.stint += 1
    move(thread, place, now)
    thread.ready = 0
    thread.in_step = True
    begin_work(thread, now)


@cython.cfunc
def report_blocked_loop(thread: ThreadRef, work: WorkRef) -> cython.void:
    text: TextRef = clear_text(cython.address(thread.text))
    put(text, b'"cat":"runtime_stats","name":"LoopBlocked","args":{"wall_us":')
    put_microseconds(text, to_ns(work.end - work.start))
    put(text, b',"blocking_us":')
    put_microseconds(text, to_ns(work.blocking))
    put(text, b',"python_us":')
    put_microseconds(text, to_ns(work.python))
    if work.culprit.what:
        put(text, b',"what":')
        put_name(text, name_by_id(work.culprit.what))
    site = cython.declare(Site)
    site.function = name_by_id(work.culprit.function)
    site.line = work.culprit.line
    put_site(text, b',"site":', site)
    if work.event:
        put_field(text, b',"event":', work.event)
    put(text, b"}")
    write_lasting_mark(thread, PHASE_INSTANT, thread.tid, work.start)


@cython.cfunc
def end_step(thread: ThreadRef, before: Place) -> cython.void:
    now: i64 = ticks_now()
    was_outside: cython.bint = thread.tally == thread.base
    thread.stint += 1
    if thread.joined_loop:
        move_between_callbacks(thread, now)
    else:
        move(thread, before, now)
    thread.in_step = False
    thread.inherited_ready = 0
    thread.step_end = now
    if now - thread.work.start > state.long_ticks:
        if was_outside:
            end_stint(thread, now)
        end_work(thread, now)
        # A task's first step begins in the server's code, which is not what held the loop.
        if (
            not thread.work.culprit.function
            and thread.task_site.function != cython.NULL
            and thread.task_site.function.origin == ORIGIN_USER
        ):
            thread.work.culprit = placed_at(thread.work.culprit, thread.task_site)
        remember_work(thread)
        if to_ns(now - thread.work.start) > BLOCKED_LOOP_NS:
            report_blocked_loop(thread, cython.address(thread.work))


@cython.cfunc
def run_step(proxy: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """The loop has entered the callback's context, so its scope is the current one."""
    step: Step = cython.cast(Step, proxy)
    scope: Scope = current_scope()
    site: Site = task_site(step.original)
    track: i64 = task_track(step.original) if state.timers else 0
    thread: ThreadRef = current_thread()
    if not thread:
        return call_original(proxy, arguments, count, keywords)
    before: Place = thread.place
    if before.event.id == 0 and state.functions:
        charge_top(thread, ticks_now())
        end_epoch(thread, cython.NULL)
    begin_step(thread, step, place_of(scope))
    thread.task_site = site
    blame_await(thread, site)
    enter_task_track(thread, track)
    result: Raw = call_original(proxy, arguments, count, keywords)
    thread = current_thread()
    if thread:
        thread.track = 0
        end_step(thread, before)
    return result


@cython.cfunc
def queued_since(step: Step, now: i64) -> i64:
    """Since when other work has kept this job waiting. The event's own earlier jobs are not other work."""
    since: i64 = step.scheduled
    lock()
    event: TallyRef = live_tally(step.place.event)
    if event:
        # anyio yields to the loop before it queues work. The event has booked that stall already.
        since = max(since + event.behind_loop - step.behind_loop, event.last_helped_at)
    unlock()
    return min(since, now)


@cython.cfunc
def run_handoff(proxy: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    step: Step = cython.cast(Step, proxy)
    displaced: Scope = current_scope()
    set_scope(step.scope)
    thread: ThreadRef = current_thread()
    before: Place = thread.place if thread else step.place
    if thread:
        now: i64 = ticks_now()
        move(thread, step.place, now)
        begin_work(thread, now)
        if thread.tally == thread.background:
            since: i64 = queued_since(step, now)
            paused: i64 = paused_between(since, now, 0)
            add_time(cython.address(thread.tally.causes), CAUSE_GC, paused)
            blame_pauses(thread, since, now, False)
            add_time(cython.address(thread.tally.causes), CAUSE_STALLED, now - since - paused)
            keep_if_largest(thread.tally, what_held_up(thread, since, now, now - since - paused, NAME_POOL))
    result: Raw = call_original(proxy, arguments, count, keywords)
    thread = current_thread()
    if thread:
        now = ticks_now()
        move(thread, before, now)
        remember_turn(thread, step.place.event.id, now)
    kind: Raw = cython.NULL
    error: Raw = cython.NULL
    traceback: Raw = cython.NULL
    PyErr_Fetch(cython.address(kind), cython.address(error), cython.address(traceback))
    set_scope(displaced)
    PyErr_Restore(kind, error, traceback)
    return result


@cython.cfunc
def run_loop(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """An event that runs a loop is suspended, except in the steps of its own tasks."""
    thread: ThreadRef = current_thread()
    before: Place = thread.place if thread else nowhere(CAUSE_PYTHON)
    outer_event: EventKey = thread.loop_event if thread else before.event
    if thread:
        thread.loop_event = before.event
        thread.joined_loop = False
        move_between_callbacks(thread, ticks_now())
    result: Raw = call_original(hook, arguments, count, keywords)
    thread = current_thread()
    if thread:
        thread.loop_event = outer_event
        move(thread, before, ticks_now())
    return result


@cython.cfunc
def keep_place(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """An eager task takes its first step inside `create_task`, and may suspend within a span."""
    thread: ThreadRef = current_thread()
    before: Place = thread.place if thread else nowhere(CAUSE_PYTHON)
    result: Raw = call_original(hook, arguments, count, keywords)
    thread = current_thread()
    if thread and thread.place.serial != before.serial:
        thread.stint += 1
        move(thread, before, ticks_now())
    return result


def join_running_loop() -> None:
    """Recording began inside a callback. From the next step on, the time between steps is the loop's."""
    thread: ThreadRef = current_thread()
    if thread:
        thread.joined_loop = True
