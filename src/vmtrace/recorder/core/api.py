"""`span`, `timer`, `instant` and `counter`, and what the integrations use."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    FREE_THREADED,
    MethodDefRef,
    MethodEntry,
    Py_NewRef,
    Py_REFCNT,
    PyUnicode_CheckExact,
    Raw,
    RawArray,
    Vectorcall,
    start_the_world,
    stop_the_world,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    KIND_SPAN,
    ORIGIN_TIMER,
    NameRef,
    TallyRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import Literal, i64, u32

from vmtrace.recorder.core.arguments import plain_arguments, plain_name, put_arguments, put_label, put_string
from vmtrace.recorder.core.booking import slice_boundary
from vmtrace.recorder.core.call_hooks import definition_of
from vmtrace.recorder.core.events import (
    begin_scope,
    close_timer,
    end_startup,
    leave_event,
    open_event,
    open_timer,
    write_span,
)
from vmtrace.recorder.core.greenlets import follow_greenlets
from vmtrace.recorder.core.helpers import settle_help
from vmtrace.recorder.core.marks import category_is_on, plain_category
from vmtrace.recorder.core.names import MAX_NAME_CHARACTERS, counter_name
from vmtrace.recorder.core.scopes import Scope, close_scope, current_scope, set_scope
from vmtrace.recorder.core.stalls import remember_turn
from vmtrace.recorder.core.state import lock, spool, unlock
from vmtrace.recorder.core.tallies import close_tally, live_tally
from vmtrace.recorder.core.text import clear_text, put
from vmtrace.recorder.core.threads import current_thread
from vmtrace.recorder.core.with_statement import call_bound, decorate_with, enter_region, exit_region

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self, TypeVar

    Decorated = TypeVar("Decorated", bound=Callable[..., Any])


@cython.no_gc
@cython.cclass
class Region:
    """A context manager and decorator. One may be entered again while open, by any thread or task."""

    entry: Vectorcall
    name: object
    scope: Scope
    reentries: cython.int

    def __cinit__(self) -> None:
        self.entry = cython.cast(Vectorcall, call_bound)

    @cython.cfunc
    def open(self, scope: Scope) -> cython.bint:
        """Returns whether work that starts within should inherit the scope."""
        return False

    @cython.cfunc
    def close(self, thread: ThreadRef, scope: Scope, is_own: cython.bint) -> cython.void:
        pass

    @cython.final
    @cython.cfunc
    @cython.inline
    def enter(self) -> Scope:
        scope: Scope = Scope.__new__(Scope)
        scope.owner = self
        with cython.critical_section(self):
            is_first: cython.bint = self.scope is None
            if is_first:
                self.scope = scope
            else:
                self.reentries += 1
        if self.open(scope) or not is_first:
            if scope.displaced is None:
                scope.displaced = current_scope()
            scope.is_shared = True
            set_scope(scope)
        return scope

    @cython.final
    @cython.cfunc
    @cython.inline
    def take_scope(self) -> Scope:
        scope: Scope = current_scope() if self.reentries else None  # type: ignore[assignment]
        while scope is not None and scope.owner is not self:
            scope = scope.displaced
        with cython.critical_section(self):
            if scope is None or scope is self.scope:
                scope = self.scope
                self.scope = None  # type: ignore[assignment]
            else:
                self.reentries -= 1
        return scope

    @cython.final
    @cython.cfunc
    @cython.inline
    def exit(self) -> Scope:
        scope: Scope = self.take_scope()
        if scope is None:
            return scope
        displaced: Scope = scope.displaced
        close_scope(scope)
        thread: ThreadRef = current_thread()
        if thread and scope.session == spool.session:
            if scope.thread == thread and scope.tid == thread.tid:
                self.close(thread, scope, True)
            else:
                self.close_elsewhere(scope)
        if scope.is_shared and current_scope() is scope:
            set_scope(displaced)
        return scope

    @cython.cfunc
    def close_elsewhere(self, scope: Scope) -> cython.void:
        """A generator took it to another thread. Its own thread stands still while it is closed there."""
        stop_the_world()
        lock()
        if current_thread() and scope.session == spool.session:
            at_home: cython.bint = scope.thread.alive and scope.thread.tid == scope.tid
            self.close(scope.thread if at_home else current_thread(), scope, False)
        unlock()
        start_the_world()

    # These three give the signatures. The calls themselves take the short way, in with_statement.py.

    def __enter__(self) -> Self:
        return enter_region(self)  # type: ignore[return-value]

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None:
        exit_region(self)

    def __call__(self, function: Decorated, /) -> Decorated:
        return decorate_with(self, function)

    def copy(self) -> Region:
        raise NotImplementedError


@cython.no_gc
@cython.cclass
class Span(Region):
    category: object
    arguments: object
    kind: u32
    top_level: cython.bint

    @cython.cfunc
    def describe_to(self, thread: ThreadRef, is_event: cython.bint) -> cython.void:
        text: TextRef = cython.address(thread.text)
        if is_event or self.category is not None:
            put_label(text, cython.cast(Raw, self.category), b'"runtime_stats"', cython.cast(Raw, self.name))
        else:
            put(clear_text(text), b":")  # The writer adds the rest. Fresh pages are most of a record's cost.
            put_string(text, cython.cast(Raw, self.name), MAX_NAME_CHARACTERS)
        thread.label_length = text.length
        put_arguments(text, cython.cast(Raw, self.arguments))

    @cython.cfunc
    def open(self, scope: Scope) -> cython.bint:
        if self.category is not None and not category_is_on(self.category):
            return False
        thread: ThreadRef = current_thread()
        if thread and not self.top_level and is_within_event(thread):
            begin_scope(thread, scope, slice_boundary(thread))
            return False
        if thread and not spool.header.has_events:
            end_startup()
        follow_greenlets()
        scope.displaced = current_scope()
        thread = current_thread()
        if not thread:
            return False
        self.describe_to(thread, True)
        return open_event(thread, scope, self.kind) != cython.NULL

    @cython.cfunc
    def close(self, thread: ThreadRef, scope: Scope, is_own: cython.bint) -> cython.void:
        now: i64 = slice_boundary(thread)
        if not scope.is_event:
            self.describe_to(thread, False)
            write_span(thread, scope, now)
            return
        tally: TallyRef = live_tally(scope.place.event)
        if tally:
            leave_event(thread, scope, tally, now)
            if is_own and not thread.in_step:
                remember_turn(thread, tally.summary.id, now)
            settle_help(tally)
            self.note_result(tally)
            close_tally(thread, tally, now)

    @cython.cfunc
    def note_result(self, tally: TallyRef) -> cython.void:
        pass

    def copy(self) -> Span:
        return new_span(self.name, self.top_level, self.category, self.arguments)


@cython.cfunc
def is_within_event(thread: ThreadRef) -> cython.bint:
    """A span is nested on its event's own thread, and in the work that a request hands to others."""
    if thread.tally != thread.background:
        return thread.tally != thread.base
    lock()
    event: TallyRef = live_tally(thread.place.event)
    serves_request: cython.bint = event != cython.NULL and event.summary.kind != KIND_SPAN
    unlock()
    return serves_request


@cython.cfunc
@cython.inline
def new_span(name: object, top_level: cython.bint, category: object, arguments: object) -> Span:
    result: Span = Span.__new__(Span)
    result.name = name
    result.top_level = top_level
    result.category = category
    result.arguments = arguments
    result.kind = KIND_SPAN
    return result


def span(
    name: str | Any, /, *, top_level: bool | Any = False, category: str | Any = None, **args: object
) -> Span:
    """A named slice of time. The outermost one of a thread or task is a top-level event."""
    arguments: object = plain_arguments(args) if args else None
    return new_span(plain_name(name), top_level, plain_category(category), arguments)


general_span = cython.declare(Vectorcall)
# Handed out again whenever nobody else holds it.
spare_span = cython.declare(Span, new_span("", False, None, None))


@cython.cfunc
def quick_span(module: Raw, arguments: RawArray, count: cython.size_t, keywords: Raw) -> Raw:
    """A span with only a name needs no dict for its arguments, which would be a quarter of its cost."""
    if keywords or count != 1 or not PyUnicode_CheckExact(arguments[0]):
        return general_span(module, arguments, count, keywords)
    spare: Raw = cython.cast(Raw, spare_span)
    if not FREE_THREADED and Py_REFCNT(spare) == 1 and spare_span.scope is None and spare_span.reentries == 0:
        spare_span.name = cython.cast(object, arguments[0])
        return Py_NewRef(spare)
    result: Span = new_span(cython.cast(object, arguments[0]), False, None, None)
    return Py_NewRef(cython.cast(Raw, result))


@cython.cfunc
def take_shortcut(function: object) -> Vectorcall:
    definition: MethodDefRef = definition_of(cython.cast(Raw, function))
    general: Vectorcall = cython.cast(Vectorcall, definition.ml_meth)
    definition.ml_meth = cython.cast(MethodEntry, quick_span)
    return general


general_span = take_shortcut(span)


@cython.final
@cython.no_gc
@cython.cclass
class Timer(Region):
    counter: NameRef

    @cython.cfunc
    def open(self, scope: Scope) -> cython.bint:
        if not self.counter:
            prefix: Literal = b"User:" if is_reserved(self.name) else b""
            self.counter = counter_name(prefix, cython.cast(Raw, self.name), ORIGIN_TIMER)
        follow_greenlets()
        scope.displaced = current_scope()
        thread: ThreadRef = current_thread()
        if thread:
            open_timer(thread, scope, self.counter)
        return thread != cython.NULL

    @cython.cfunc
    def close(self, thread: ThreadRef, scope: Scope, is_own: cython.bint) -> cython.void:
        close_timer(thread, scope, is_own)

    def copy(self) -> Timer:
        result: Timer = timer(self.name)
        result.counter = self.counter
        return result


RESERVED_NAMES = cython.declare(
    frozenset,
    frozenset(
        "Python_Execution Await Nested Idle GC_Minor GC_Major Regex_Compile "  # noqa: SIM905
        "Compile_Source Compile_Eval Compile_Unmarshal".split()
    ),
)


@cython.cfunc
def is_reserved(name: object) -> cython.bint:
    text: str = str.__str__(name)
    return text in RESERVED_NAMES or text.startswith(("Import:", "User:"))


def timer(name: str | Any, /) -> Timer:
    """Charge the time within to the counter `name`, also while a task awaits."""
    result: Timer = Timer.__new__(Timer)
    result.name = plain_name(name)
    return result
