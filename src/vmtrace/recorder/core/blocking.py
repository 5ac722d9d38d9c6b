"""Calls that are known to block. They name the line that waited, with or without function stats."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    METH_KEYWORDS,
    METH_VARARGS,
    MethodEntry,
    PyDescr_TYPE,
    PyObject_TypeCheck,
    Raw,
    RawArray,
    TupleCall,
    start_the_world,
    stop_the_world,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    NameRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.process import (
    PatchRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64

from vmtrace.recorder.core.booking import PATIENCE, book, book_known_call
from vmtrace.recorder.core.call_hooks import definition_of
from vmtrace.recorder.core.proxies import (
    BuiltinPatch,
    Hook,
    call_original,
    new_patch,
    patch_of,
)
from vmtrace.recorder.core.state import state, ticks_now
from vmtrace.recorder.core.threads import joined_thread


@cython.cfunc
@cython.inline
def begin_blocking(name: NameRef) -> i64:
    thread: ThreadRef = joined_thread()
    if not thread:
        return 0
    start: i64 = ticks_now()
    # Most calls return at once, so a sample before each would mostly be wasted.
    if start - thread.sampled_at > PATIENCE * state.long_ticks:
        book(thread, start)
    thread.known_call = name
    thread.known_caller = thread.top.edge
    return start


@cython.cfunc
@cython.inline
def end_blocking(name: NameRef, start: i64) -> cython.void:
    thread: ThreadRef = joined_thread()
    if thread and start:
        thread.known_call = cython.NULL
        now: i64 = ticks_now()
        thread.in_known_calls += now - max(start, thread.sampled_at)
        # Short calls count too, when they fill most of a long stretch. The last stands for them all.
        unsampled: i64 = now - thread.sampled_at
        if now - start > state.long_ticks or state.long_ticks < unsampled < 2 * thread.in_known_calls:
            book_known_call(thread, now, name)


@cython.cfunc
def blocking_call(builtin: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    patch: PatchRef = patch_of(builtin)
    start: i64 = begin_blocking(patch.name)
    result: Raw = patch.original(builtin, arguments, count, keywords)
    end_blocking(patch.name, start)
    return result


@cython.cfunc
def blocking_function(hook: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    start: i64 = begin_blocking(cython.cast(Hook, hook).name)
    result: Raw = call_original(hook, arguments, count, keywords)
    end_blocking(cython.cast(Hook, hook).name, start)
    return result


@cython.cfunc
def entering_lock(lock: Raw, arguments: Raw, keywords: Raw) -> Raw:
    """`with` binds `__enter__` before it calls it, and a bound method goes straight to the C function."""
    patch: PatchRef = state.lock_patches
    while patch.next and not PyObject_TypeCheck(lock, patch.owner):
        patch = patch.next
    start: i64 = begin_blocking(patch.name)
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
