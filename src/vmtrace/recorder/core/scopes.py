"""Scopes carry a place from a task to its children and to its next step, in a context variable."""

from __future__ import annotations

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    PY_VERSION_HEX,
    Py_XDECREF,
    PyContext_CopyCurrent,
    PyContextVar_Get,
    PyContextVar_New,
    PyContextVar_Set,
    PyErr_Clear,
    PyGC_Disable,
    PyGC_Enable,
    Raw,
)
from cython.cimports.vmtrace.recorder.core.layout import CAUSE_PYTHON, Place, ThreadRef
from cython.cimports.vmtrace.recorder.core.system import i64, u32, u64

from vmtrace.recorder.core.places import nowhere
from vmtrace.recorder.core.state import spool

scope_variable = cython.declare(object, PyContextVar_New(b"vmtrace", cython.NULL))
interrupted_contexts: list[object] = cython.declare(list, [])
interrupted_at = cython.declare(i64, 0)


@cython.final
@cython.no_gc
@cython.freelist(16)
@cython.cclass
class Scope:
    """One entry into a span or a timer."""

    place: Place
    before: Place
    parent: Scope
    """The scope whose place is `before`, if that has one."""
    displaced: Scope
    """What the variable held."""
    owner: object
    thread: ThreadRef
    tid: u32
    session: u32
    start: i64
    serial: u64
    outer_span: u64
    stint: u64
    call_start: i64
    is_event: cython.bint
    is_shared: cython.bint
    closed: cython.bint


@cython.cfunc
def current_scope() -> Scope:
    """None outside every scope."""
    found: Raw = cython.NULL
    PyContextVar_Get(cython.cast(Raw, scope_variable), cython.NULL, cython.address(found))
    if not found:
        return None  # type: ignore[return-value]
    scope: object = cython.cast(object, found)
    Py_XDECREF(found)
    return scope if isinstance(scope, Scope) else None  # type: ignore[return-value]


@cython.cfunc
def outlast_interrupted_set() -> cython.void:
    """A finalizer may run in the middle of the program's own `ContextVar.set`, which goes on to use the
    context's old mapping. A copy keeps that mapping alive.
    """
    global interrupted_at  # noqa: PLW0603
    if not spool.pausing_since:
        interrupted_contexts.clear()
    elif spool.pausing_since != interrupted_at:
        interrupted_at = spool.pausing_since
        interrupted_contexts.append(PyContext_CopyCurrent())
        del interrupted_contexts[:-8]


@cython.cfunc
def set_scope(scope: Scope | None) -> cython.void:
    """On 3.11 any allocation can run finalizers, and setting a context within a set corrupts it."""
    collecting: cython.bint = False
    if PY_VERSION_HEX < 0x030C0000:
        outlast_interrupted_set()
        collecting = PyGC_Disable()
    token: Raw = PyContextVar_Set(cython.cast(Raw, scope_variable), cython.cast(Raw, scope))
    if collecting:
        PyGC_Enable()
    if not token:
        PyErr_Clear()
    Py_XDECREF(token)


@cython.cfunc
def place_of(scope: Scope | None) -> Place:
    """Where work in `scope` goes now. It falls out of a timer that has ended, but not out of an event."""
    while scope is not None and scope.closed and not scope.is_event:
        if scope.parent is None:
            return scope.before
        scope = scope.parent
    if scope is None or scope.session != spool.session:
        return nowhere(CAUSE_PYTHON)
    return scope.place


@cython.cfunc
@cython.inline
def close_scope(scope: Scope) -> cython.void:
    """Also skip ancestors that have ended, so that tasks which start tasks build no endless chain."""
    scope.closed = True
    scope.owner = None
    while scope.parent is not None and scope.parent.closed and (scope.is_event or not scope.parent.is_event):
        scope.before = scope.parent.before
        scope.parent = scope.parent.parent
    scope.displaced = None  # type: ignore[assignment]
