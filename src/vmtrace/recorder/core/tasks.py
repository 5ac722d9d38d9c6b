"""What can be learnt from the asyncio task behind a callback: where it waits, and its own track."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    BuiltinRef,
    FrameRef,
    Py_TYPE,
    PyCFunction_Check,
    PyCoro_CheckExact,
    PyObject_TypeCheck,
    Raw,
    TypeRef,
    coroutine_frame,
    coroutine_is_waiting,
    frame_code,
    frame_line,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_AWAIT,
    ORIGIN_MACHINERY,
    PHASE_FLOW_END,
    PHASE_FLOW_START,
    NameRef,
    Site,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, strstr, u32

from vmtrace.recorder.core.culprits import add_up, new_culprit, placed_at
from vmtrace.recorder.core.marks import name_track
from vmtrace.recorder.core.names import name_of_code
from vmtrace.recorder.core.retention import write_mark
from vmtrace.recorder.core.slices import current_track
from vmtrace.recorder.core.state import lock, spool, state, ticks_now, unlock
from vmtrace.recorder.core.text import clear_text, put_field
from vmtrace.recorder.core.threads import current_thread

if TYPE_CHECKING:
    from typing import Any

# Above every thread id that Linux gives out.
FIRST_TRACK = cython.declare(u32, 1 << 23)
MAX_TRACKED_TASKS = cython.declare(cython.Py_ssize_t, 100_000)

task_types: "list[Any]" = cython.declare(list, [])
# By the task's id(), which a later task may reuse. Its first step then replaces the entry.
task_tracks: dict[int, int] = cython.declare(dict, {})


def follow_tasks(task_type: object) -> None:
    task_types[:] = [task_type]


@cython.cfunc
def task_of(function: object) -> object:
    """The task that `function` steps or wakes, or None."""
    raw: Raw = cython.cast(Raw, function)
    owner: object = None
    if PyCFunction_Check(raw):
        if cython.cast(BuiltinRef, raw).m_self:
            owner = cython.cast(object, cython.cast(BuiltinRef, raw).m_self)
    elif strstr(Py_TYPE(raw).tp_name, b"TaskStepMethWrapper"):
        owner = function.__self__  # type: ignore[attr-defined]
    if task_types and PyObject_TypeCheck(cython.cast(Raw, owner), cython.cast(TypeRef, task_types[0])):
        return owner
    return None


@cython.cfunc
def task_site(function: object) -> Site:
    """The innermost line of the user's code at which the task is suspended."""
    best = cython.declare(Site)
    best.function = cython.NULL
    best.line = 0
    task: object = task_of(function)
    coroutine: Any = None if task is None else task_types[0].get_coro(task)
    chosen: FrameRef = cython.NULL
    while PyCoro_CheckExact(cython.cast(Raw, coroutine)) and coroutine_is_waiting(
        cython.cast(Raw, coroutine)
    ):
        frame: FrameRef = coroutine_frame(cython.cast(Raw, coroutine))
        name: NameRef = name_of_code(frame_code(frame))
        if name.origin <= (best.function.origin if best.function else ORIGIN_MACHINERY):
            best.function = name
            chosen = frame
        coroutine = coroutine.cr_await
    if chosen:
        best.line = max(frame_line(chosen), best.function.line)
    return best


@cython.cfunc
def blame_await(thread: ThreadRef, site: Site) -> cython.void:
    if site.function:
        waited: i64 = thread.tally.longest_wait
        thread.tally.longest_wait = 0
        if waited:
            add_up(thread.tally, placed_at(new_culprit(CAUSE_AWAIT, waited, 0), site))


@cython.cfunc
def write_flow(thread: ThreadRef, phase: cython.char, tid: u32, track: u32) -> cython.void:
    text: TextRef = clear_text(cython.address(thread.text))
    put_field(text, b'"cat":"timers","name":"Task","id":', spool.salt + track)
    now: i64 = ticks_now()
    write_mark(thread, phase, tid, now, now)


@cython.cfunc
def note_task(function: object) -> cython.void:
    """A task is scheduled for the first time by whoever starts it. Its entry is negative until it runs."""
    task: object = task_of(function)
    if task is None or not state.functions:
        return
    coroutine: Any = task_types[0].get_coro(task)
    if not PyCoro_CheckExact(cython.cast(Raw, coroutine)) or coroutine.cr_suspended or coroutine.cr_running:
        return
    name: str = f"Task {coroutine.__qualname__}"
    thread: ThreadRef = current_thread()
    if not thread:
        return
    lock()
    spool.tracks += 1
    track: u32 = FIRST_TRACK + spool.tracks
    unlock()
    name_track(thread, track, cython.cast(Raw, name))
    write_flow(thread, PHASE_FLOW_START, current_track(thread), track)
    if len(task_tracks) >= MAX_TRACKED_TASKS:
        task_tracks.clear()
    task_tracks[cython.cast(i64, cython.cast(Raw, task))] = -cython.cast(i64, track)


@cython.cfunc
def task_track(function: object) -> i64:
    """The task's track, negative on its first step; or 0."""
    task: object = task_of(function)
    key: int = cython.cast(i64, cython.cast(Raw, task))
    track: i64 = task_tracks.get(key, 0)
    if track < 0:
        task_tracks[key] = -track
    return track


@cython.cfunc
def enter_task_track(thread: ThreadRef, track: i64) -> cython.void:
    thread.track = max(track, -track)
    thread.track_depth = thread.top - thread.stack
    if track < 0:
        write_flow(thread, PHASE_FLOW_END, thread.track, thread.track)
