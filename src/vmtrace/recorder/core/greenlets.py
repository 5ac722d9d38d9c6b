"""Follow a thread from one greenlet to the next."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    Py_NewRef,
    Py_None,
    PyThreadState_Get,
    Raw,
    RawArray,
    current_frame,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_PYTHON,
    Place,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, u64

from vmtrace.recorder.core.calls import rebuild_stack
from vmtrace.recorder.core.culprits import begin_work
from vmtrace.recorder.core.places import move, nowhere
from vmtrace.recorder.core.proxies import (
    Proxy,
    call_original,
    callback,
)
from vmtrace.recorder.core.scopes import Scope, current_scope, place_of
from vmtrace.recorder.core.stalls import ready_behind_turn, remember_turn
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.threads import current_thread

if TYPE_CHECKING:
    from typing import Any

greenlet_modules: "list[Any]" = cython.declare(list, [])


@cython.cfunc
def take_turn(thread: ThreadRef, place: Place, now: i64) -> cython.void:
    """Nothing says since when a greenlet has been ready, so its stall is a bound."""
    event: u64 = thread.place.event.id
    if place.event.id == event:
        move(thread, place, now)
        return
    move(thread, nowhere(CAUSE_PYTHON), now)
    remember_turn(thread, event, now)
    thread.ready = ready_behind_turn(thread, now)
    thread.ready_is_bound = True
    move(thread, place, now)
    thread.ready = 0
    begin_work(thread, now)


@cython.cfunc
def on_greenlet_switch(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """Runs in the greenlet that is switched to, which has its own frames and its own context."""
    scope: Scope = current_scope()
    thread: ThreadRef = current_thread()
    if thread:
        now: i64 = ticks_now()
        thread.stint += 1
        if thread.in_step:
            move(thread, place_of(scope), now)
        else:
            take_turn(thread, place_of(scope), now)
        if state.functions:
            rebuild_stack(thread, current_frame(PyThreadState_Get()), now)
    if cython.cast(Proxy, hook).original is not None:
        return call_original(hook, arguments, count, keywords)
    return Py_NewRef(Py_None)


@cython.cfunc
def follow_greenlets() -> cython.void:
    """Greenlet keeps a tracer for each thread."""
    thread: ThreadRef = current_thread() if greenlet_modules else cython.NULL
    if thread and not thread.follows_greenlets:
        thread.follows_greenlets = True
        trace_greenlets(greenlet_modules[0])


def trace_greenlets(module: "Any") -> None:
    greenlet_modules[:] = [module]
    previous = module.gettrace()
    if type(previous) is not Proxy:
        tracer: Proxy = callback(on_greenlet_switch)
        tracer.original = previous
        module.settrace(tracer)


def stop_tracing_greenlets() -> None:
    while greenlet_modules:
        module = greenlet_modules.pop()
        tracer = module.gettrace()
        if type(tracer) is Proxy:
            module.settrace(cython.cast(Proxy, tracer).original)
