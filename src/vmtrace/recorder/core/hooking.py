"""The hooks that `vmtrace.recorder.hooks` installs, and those that belong to no other file."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    METH_KEYWORDS,
    METH_VARARGS,
    MethodEntry,
    Py_NewRef,
    Py_None,
    Py_TYPE,
    PyCode_Check,
    PyDescr_TYPE,
    PyFloat_AS_DOUBLE,
    PyFloat_CheckExact,
    PyMethodDescr_Type,
    PyObject_TypeCheck,
    PyThreadState_Get,
    PyVectorcall_NARGS,
    Raw,
    RawArray,
    TupleCall,
    Vectorcall,
    current_frame,
    start_the_world,
    stop_the_world,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_COMPILE,
    CAUSE_PYTHON,
    NAME_COMPILE_SOURCE,
    NAME_UNMARSHAL,
    NameRef,
    Place,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.process import (
    STEP_AT,
    STEP_FROM_THREAD,
    STEP_HANDOFF,
    STEP_LATER,
    STEP_SOON,
    PatchRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, u64

from vmtrace.recorder.core.booking import PATIENCE, book
from vmtrace.recorder.core.call_hooks import definition_of
from vmtrace.recorder.core.calls import rebuild_stack
from vmtrace.recorder.core.compiling import (
    noted_class,
    timed_builtin,
    timed_evaluation,
    timed_import,
    timed_regex,
)
from vmtrace.recorder.core.culprits import begin_work
from vmtrace.recorder.core.lifecycle import checkpoint
from vmtrace.recorder.core.marks import count_lost, name_track
from vmtrace.recorder.core.names import name_of_code, name_of_native
from vmtrace.recorder.core.places import move, nowhere
from vmtrace.recorder.core.proxies import (
    BuiltinPatch,
    Hook,
    Proxy,
    call_original,
    callback,
    new_hook,
    new_patch,
    patch_of,
)
from vmtrace.recorder.core.scopes import Scope, current_scope, place_of
from vmtrace.recorder.core.stalls import ready_behind_turn, remember_turn
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.steps import keep_place, run_loop, schedule_step
from vmtrace.recorder.core.threads import current_thread, joined_thread, unrecorded

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

import_listeners: "dict[str, Callable[[str, Any], None]]" = cython.declare(dict, {})
greenlet_modules: "list[Any]" = cython.declare(list, [])


def listen_for_imports(listeners: "dict[str, Callable[[str, Any], None]]") -> None:
    """Each listener is called with the name and the module, once that has been imported."""
    import_listeners.clear()
    import_listeners.update(listeners)


@cython.ccall
def announce_module(name: "Any", module: object) -> None:
    listener = import_listeners.get(name) if type(name) is str else None
    if listener is not None:
        with unrecorded():
            try:
                listener(name, module)
            except Exception:
                count_lost(f"hooks_for_{name}", 1)


@cython.cfunc
@cython.inline
def begin_blocking() -> i64:
    thread: ThreadRef = joined_thread()
    if not thread:
        return 0
    start: i64 = ticks_now()
    # Most calls return at once, so a sample before each would mostly be wasted.
    if start - thread.sampled_at > PATIENCE * state.long_ticks:
        book(thread, start)
    thread.may_block = True
    return start


@cython.cfunc
@cython.inline
def end_blocking(name: NameRef, start: i64) -> cython.void:
    """Names the line that blocked, with or without function stats."""
    thread: ThreadRef = joined_thread()
    if thread and start:
        thread.may_block = False
        now: i64 = ticks_now()
        thread.in_known_calls += now - max(start, thread.sampled_at)
        # Short calls count too, when they fill most of a long stretch. The last stands for them all.
        unsampled: i64 = now - thread.sampled_at
        if now - start > state.long_ticks or state.long_ticks < unsampled < 2 * thread.in_known_calls:
            thread.blocked_in = name
            book(thread, now)
            thread.blocked_in = cython.NULL


@cython.cfunc
def blocking_call(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    patch: PatchRef = patch_of(builtin)
    start: i64 = begin_blocking()
    result: Raw = patch.original(builtin, arguments, count, keywords)
    end_blocking(patch.name, start)
    return result


@cython.cfunc
def blocking_function(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    start: i64 = begin_blocking()
    result: Raw = call_original(hook, arguments, count, keywords)
    end_blocking(cython.cast(Hook, hook).name, start)
    return result


@cython.cfunc
def entering_lock(lock: Raw, arguments: Raw, keywords: Raw) -> Raw:
    """`with` binds `__enter__` before it calls it, and a bound method goes straight to the C function."""
    patch: PatchRef = state.lock_patches
    while patch.next and not PyObject_TypeCheck(lock, patch.owner):
        patch = patch.next
    start: i64 = begin_blocking()
    result: Raw = cython.cast(TupleCall, patch.original_definition.ml_meth)(lock, arguments, keywords)
    end_blocking(patch.name, start)
    return result


@cython.cfunc
def patch_lock(method: object, name: NameRef) -> BuiltinPatch:
    raw: Raw = cython.cast(Raw, method)
    result: BuiltinPatch = new_patch(method, blocking_call, name, 0)
    if result is not None and definition_of(raw).ml_flags == METH_VARARGS | METH_KEYWORDS:
        result.entry = result.patch.original
        result.patch.definition.ml_meth = cython.cast(MethodEntry, entering_lock)
        result.patch.owner = PyDescr_TYPE(raw)
        result.patch.next = state.lock_patches
        stop_the_world()
        state.lock_patches = result.patch
        start_the_world()
    return result


@cython.cfunc
def last_call(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """`os._exit` and `exec` end the process's recording with no other notice."""
    checkpoint()
    return patch_of(builtin).original(builtin, arguments, count, keywords)


@cython.cfunc
def changed_switch_interval(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    result: Raw = patch_of(builtin).original(builtin, arguments, count, keywords)
    if result != cython.NULL and PyVectorcall_NARGS(count) > 0 and PyFloat_CheckExact(arguments[0]):
        state.switch_interval_ns = cython.cast(i64, min(PyFloat_AS_DOUBLE(arguments[0]), 1e3) * 1e9)
    return result


@cython.cfunc
def run_thread(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """Every thread is seen from its start, whether or not function stats are on."""
    name: object = None
    if PyVectorcall_NARGS(count):
        try:
            name = object.__getattribute__(cython.cast(object, arguments[0]), "_name")
        except Exception:
            name = None
    thread: ThreadRef = current_thread()
    if thread and name is not None:
        name_track(thread, thread.tid, cython.cast(Raw, name))
    return call_original(hook, arguments, count, keywords)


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


def patch_builtin(builtin: object, role: str) -> BuiltinPatch | None:
    if role == "compile":
        return new_patch(builtin, timed_builtin, state.fixed[NAME_COMPILE_SOURCE], CAUSE_COMPILE)
    if role == "unmarshal":
        return new_patch(builtin, timed_builtin, state.fixed[NAME_UNMARSHAL], CAUSE_COMPILE)
    raw: Raw = cython.cast(Raw, builtin)
    name: NameRef = name_of_native(raw, definition_of(raw)) if definition_of(raw) else cython.NULL
    if role == "lock" and Py_TYPE(raw) == cython.address(PyMethodDescr_Type):
        return patch_lock(builtin, name)
    entry: Vectorcall = blocking_call
    if role == "evaluate":
        entry = timed_evaluation
    elif role == "class":
        entry = noted_class
    elif role == "exit":
        entry = last_call
    elif role == "switch interval":
        entry = changed_switch_interval
    return new_patch(builtin, entry, name, 0)


def hook_function(function: object, role: str, position: cython.Py_ssize_t) -> object:
    """A stand-in for `function`. If it schedules work, `position` is that of the callable it is given."""
    entry: Vectorcall = schedule_step
    if role == "block":
        code: object = getattr(function, "__code__", None)
        if not PyCode_Check(cython.cast(Raw, code)):
            return function
        hook: Hook = new_hook(function, blocking_function, 0, 0)
        hook.name = name_of_code(cython.cast(Raw, code))
        return hook
    if role == "import":
        entry = timed_import
    elif role == "regex":
        entry = timed_regex
    elif role == "thread":
        entry = run_thread
    elif role == "loop":
        entry = run_loop
    elif role == "task":
        entry = keep_place
    kinds = {
        "soon": STEP_SOON,
        "from thread": STEP_FROM_THREAD,
        "at": STEP_AT,
        "later": STEP_LATER,
        "handoff": STEP_HANDOFF,
    }
    return new_hook(function, entry, kinds.get(role, 0), position)
