"""How long a request waited for its server before it began. The kernel knows when its last bytes came."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import NAME_LOOP, Culprit, Site, TextRef, ThreadRef
from cython.cimports.vmtrace.recorder.core.system import i64, milliseconds_since_data

from vmtrace.recorder.core.culprits import new_culprit
from vmtrace.recorder.core.names import name_by_id
from vmtrace.recorder.core.stalls import what_held_up
from vmtrace.recorder.core.state import MILLISECOND, ticks_now, to_ns, to_ticks
from vmtrace.recorder.core.text import put, put_field, put_microseconds, put_site
from vmtrace.recorder.core.threads import joined_thread

# The kernel's figure moves in steps of up to this long. A wait is kept from twice that.
KERNEL_TICK_NS = cython.declare(i64, 10_000_000)


def queue_may_be_long() -> bool:
    """Requests are served in turn, so one that follows right after a short wait had a short one too."""
    thread: ThreadRef = joined_thread()
    now: i64 = ticks_now()
    if not thread or now - thread.short_queue_at < to_ticks(KERNEL_TICK_NS):
        return False
    thread.short_queue_at = now
    return True


@cython.cfunc
def time_in_queue(thread: ThreadRef, socket: cython.int) -> Culprit:
    waited_ns: i64 = milliseconds_since_data(socket) * MILLISECOND
    if waited_ns >= KERNEL_TICK_NS:
        thread.short_queue_at = 0
    if waited_ns < 2 * KERNEL_TICK_NS:
        return new_culprit(0, 0, 0)
    now: i64 = ticks_now()
    return what_held_up(thread, now - to_ticks(waited_ns), now, to_ticks(waited_ns), NAME_LOOP)


@cython.cfunc
def put_queued(text: TextRef, queued: Culprit) -> cython.void:
    if queued.ticks:
        put(text, b',"queued":{"us":')
        put_microseconds(text, (to_ns(queued.ticks) + MILLISECOND // 2) // MILLISECOND * MILLISECOND)
        site = cython.declare(Site)
        site.function = name_by_id(queued.function)
        site.line = queued.line
        put_site(text, b',"site":', site)
        if queued.event:
            put_field(text, b',"event":', queued.event)
        put(text, b"}")
