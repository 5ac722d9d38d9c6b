"""A recording inside another."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    start_the_world,
    stop_the_world,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_PYTHON,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import (
    i64,
    u32,
)

from vmtrace.recorder.core.api import Region
from vmtrace.recorder.core.events import begin_nesting, begin_scope, end_nesting, ends_in_order
from vmtrace.recorder.core.lifecycle import checkpoint
from vmtrace.recorder.core.places import cut_outside_time, home_tally, move, nowhere
from vmtrace.recorder.core.scopes import Scope, current_scope
from vmtrace.recorder.core.state import (
    lock,
    spool,
    ticks_now,
    unlock,
)
from vmtrace.recorder.core.threads import current_thread

if TYPE_CHECKING:
    pass


@cython.final
@cython.no_gc
@cython.cclass
class Stretch(Region):
    """It steps out of the open event, so that its own spans are top-level."""

    start = cython.declare(i64, visibility="readonly")
    end = cython.declare(i64, visibility="readonly")
    tid = cython.declare(u32, visibility="readonly")

    @cython.cfunc
    def open(self, scope: Scope) -> cython.bint:
        scope.displaced = current_scope()
        stop_the_world()
        lock()
        thread: ThreadRef = current_thread()
        if thread:
            self.start = ticks_now()
            self.tid = thread.tid
            begin_scope(thread, scope, self.start)
            scope.is_event = True
            scope.place = nowhere(CAUSE_PYTHON)
            move(thread, scope.place, self.start)
            if home_tally(thread, scope.before.event):
                begin_nesting(thread, home_tally(thread, scope.before.event), self.start)
            other: ThreadRef = spool.threads
            while other:
                if other.alive:
                    cut_outside_time(other, other.base.summary.kind, self.start)
                other = other.next
        unlock()
        start_the_world()
        return thread != cython.NULL

    @cython.cfunc
    def close(self, thread: ThreadRef, scope: Scope, is_own: cython.bint) -> cython.void:
        now: i64 = ticks_now()
        ends_in_order(thread, scope)
        end_nesting(thread, home_tally(thread, scope.before.event), now)
        move(thread, scope.before, now)

    def catch_up(self) -> None:
        self.end = checkpoint()
