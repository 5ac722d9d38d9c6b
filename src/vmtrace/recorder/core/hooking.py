"""The hooks that `vmtrace.recorder.hooks` installs, and those that belong to no other file."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    Py_TYPE,
    PyCode_Check,
    PyFloat_AS_DOUBLE,
    PyFloat_CheckExact,
    PyMethodDescr_Type,
    PyVectorcall_NARGS,
    Raw,
    RawArray,
    Vectorcall,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_COMPILE,
    NAME_COMPILE_SOURCE,
    NAME_UNMARSHAL,
    NameRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.process import (
    STEP_AT,
    STEP_FROM_THREAD,
    STEP_HANDOFF,
    STEP_LATER,
    STEP_SOON,
)
from cython.cimports.vmtrace.recorder.core.system import i64

from vmtrace.recorder.core.blocking import blocking_call, blocking_function, patch_lock
from vmtrace.recorder.core.call_hooks import definition_of
from vmtrace.recorder.core.compiling import (
    noted_class,
    timed_builtin,
    timed_evaluation,
    timed_import,
    timed_regex,
)
from vmtrace.recorder.core.lifecycle import checkpoint
from vmtrace.recorder.core.marks import count_lost, name_track
from vmtrace.recorder.core.names import name_of_code, name_of_native
from vmtrace.recorder.core.proxies import (
    BuiltinPatch,
    Hook,
    call_original,
    new_hook,
    new_patch,
    patch_of,
)
from vmtrace.recorder.core.state import state
from vmtrace.recorder.core.steps import keep_place, run_loop, schedule_step
from vmtrace.recorder.core.threads import current_thread, unrecorded

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

import_listeners: "dict[str, Callable[[str, Any], None]]" = cython.declare(dict, {})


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


def patch_builtin(builtin: object, role: str) -> BuiltinPatch | None:
    if role == "compile":
        return new_patch(builtin, timed_builtin, state.fixed[NAME_COMPILE_SOURCE], CAUSE_COMPILE)
    if role == "unmarshal":
        return new_patch(builtin, timed_builtin, state.fixed[NAME_UNMARSHAL], CAUSE_COMPILE)
    raw: Raw = cython.cast(Raw, builtin)
    name: NameRef = name_of_native(raw, definition_of(raw)) if definition_of(raw) else cython.NULL
    if name and role in ("acquire", "lock"):
        name.takes_lock = True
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
