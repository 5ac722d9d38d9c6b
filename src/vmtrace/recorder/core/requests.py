"""Requests and tests: top-level events that an integration opens, describes and asks about."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import PyCode_Check, Raw
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSES,
    KIND_REQUEST,
    KIND_TEST,
    Culprit,
    Row,
    RowRef,
    Site,
    TallyRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import Chars, u32

from vmtrace.recorder.core.api import Span
from vmtrace.recorder.core.arguments import plain_name, put_label, put_value
from vmtrace.recorder.core.booking import book
from vmtrace.recorder.core.helpers import settle_help
from vmtrace.recorder.core.names import name_by_id, name_of_code
from vmtrace.recorder.core.places import home_tally
from vmtrace.recorder.core.queueing import put_queued, time_in_queue
from vmtrace.recorder.core.scopes import Scope, current_scope
from vmtrace.recorder.core.state import lock, state, ticks_now, to_ns, unlock
from vmtrace.recorder.core.tallies import live_tally, set_label
from vmtrace.recorder.core.text import name_text, put, put_site
from vmtrace.recorder.core.threads import current_thread

if TYPE_CHECKING:
    from typing import Any


@cython.final
@cython.no_gc
@cython.cclass
class TopLevel(Span):
    """Always a top-level event, even inside another."""

    request_id: object
    status: object
    handler: Site
    queued: Culprit
    causes: bytes

    def __init__(self, name: "str | Any", kind: str) -> None:
        self.name = plain_name(name)
        self.kind = KIND_TEST if kind == "test" else KIND_REQUEST
        self.top_level = True
        self.causes = b""

    @cython.cfunc
    def describe_to(self, thread: ThreadRef, is_event: cython.bint) -> cython.void:
        text: TextRef = cython.address(thread.text)
        put_label(text, cython.cast(Raw, None), b'"runtime_stats"', cython.cast(Raw, self.name))
        thread.label_length = text.length
        if self.request_id is not None:
            put(text, b',"request_id":')
            put_value(text, cython.cast(Raw, self.request_id))
        if self.status is not None:
            put(text, b',"status":')
            put_value(text, cython.cast(Raw, self.status))
        put_site(text, b',"handler":', self.handler)
        put_queued(text, self.queued)

    @cython.cfunc
    def note_result(self, tally: TallyRef) -> cython.void:
        tally.queued = self.queued.ticks
        if tally.causes.length:
            self.causes = cython.cast(Chars, tally.causes.rows)[: tally.causes.length * cython.sizeof(Row)]

    def came_from(self, socket: int) -> None:
        """Before `begin`: the descriptor of the connection that the request was read from."""
        thread: ThreadRef = current_thread()
        if thread:
            self.queued = time_in_queue(thread, socket)

    def begin(self) -> None:
        if self.scope is None and (state.active or state.forked):
            self.enter()

    def end(self) -> None:
        """Only the first call has an effect."""
        self.exit()

    def describe(
        self,
        name: "str | Any" = None,
        request_id: "str | Any" = None,
        status: "int | str | Any" = None,
        handler: object = None,
    ) -> None:
        """Set what has become known, before or after `begin`. `handler` is a code object."""
        if name is not None:
            self.name = plain_name(name)
        if request_id is not None:
            self.request_id = plain_name(request_id)
        if status is not None:
            self.status = int.__int__(status) if isinstance(status, int) else plain_name(status)
        scope: Scope = self.scope
        thread: ThreadRef = current_thread()
        if thread and PyCode_Check(cython.cast(Raw, handler)):
            self.handler.function = name_of_code(cython.cast(Raw, handler))
            self.handler.line = self.handler.function.line
        if thread and scope is not None:
            lock()
            tally: TallyRef = live_tally(scope.place.event)
            if tally:
                self.describe_to(thread, True)
                set_label(tally, cython.address(thread.text), thread.label_length)
            unlock()

    def breakdown(self) -> dict[str, float]:
        """Cause to microseconds: final once the event has ended, and so far on its own thread."""
        scope: Scope = self.scope
        thread: ThreadRef = current_thread()
        tally: TallyRef = (
            home_tally(thread, scope.place.event) if thread and scope is not None else cython.NULL
        )
        if tally:
            book(thread, ticks_now())
            settle_help(tally)
            self.note_result(tally)
        causes: bytes = self.causes
        rows: RowRef = cython.cast(RowRef, cython.cast(Chars, causes))
        result = {}
        position: u32
        for position in range(len(causes) // cython.sizeof(Row)):
            if rows[position].ticks > 0:
                cause = name_text(name_by_id(rows[position].name)).decode()
                key = cause if rows[position].name < CAUSES else f"timer:{cause}"
                result[key] = to_ns(rows[position].ticks) / 1000.0
        return result


def current_event() -> "TopLevel | None":
    """The open request or test that this task or thread is working for."""
    scope: Scope = current_scope()
    while scope is not None and not isinstance(scope.owner, TopLevel):
        scope = scope.parent if scope.closed else scope.displaced
    return None if scope is None else scope.owner
