"""An event that waits for its own work on another thread is slow for that work's reasons."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    CAUSE_AWAIT,
    CAUSE_BLOCKING,
    CAUSE_GC,
    CAUSE_PYTHON,
    CAUSE_REGEX,
    CAUSE_STALLED,
    CAUSES,
    NAME_GIL,
    Culprit,
    CulpritRef,
    RowRef,
    TableRef,
    TallyRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, u32

from vmtrace.recorder.core.culprits import is_same_place, keep_if_largest
from vmtrace.recorder.core.state import lock, unlock
from vmtrace.recorder.core.tables import add_rows, add_time, table_row, time_in
from vmtrace.recorder.core.tallies import blame_hottest_function, live_tally


@cython.cfunc
def add_helped_culprits(event: TallyRef, culprits: CulpritRef) -> cython.void:
    """Like jobs add up. A pause or a stall is one that several helpers can have met."""
    slot: u32
    for slot in range(CAUSES):
        known: CulpritRef = event.helped_culprits + slot
        if slot not in (CAUSE_GC, CAUSE_STALLED) and is_same_place(culprits[slot], known[0]):
            known.ticks += culprits[slot].ticks
        elif culprits[slot].ticks > known.ticks:
            known[0] = culprits[slot]


@cython.cfunc
def report_help(background: TallyRef) -> cython.bint:
    """Tell the event what its work on this thread was spent on. False if it has ended."""
    lock()
    event: TallyRef = live_tally(background.parent)
    if event:
        blame_hottest_function(background)
        add_rows(cython.address(event.helped), background.causes.rows, background.causes.length)
        add_helped_culprits(event, background.culprits)
        event.helpers_no_cpu += background.summary.no_cpu
        event.last_helped_at = max(event.last_helped_at, background.suspended_at)
    unlock()
    return event != cython.NULL


@cython.cfunc
def move_help(tally: TallyRef, offer: RowRef, wait: u32, moved: i64) -> cython.void:
    share: cython.double = moved / cython.cast(cython.double, offer.ticks)
    offer.ticks -= moved
    add_time(cython.address(tally.causes), offer.name, moved)
    row: RowRef = table_row(cython.address(tally.causes), wait)
    row.ticks -= moved
    if offer.name == CAUSE_PYTHON:
        no_cpu: i64 = cython.cast(i64, tally.helpers_no_cpu * share)
        tally.helpers_no_cpu -= no_cpu
        tally.summary.no_cpu += no_cpu


@cython.cfunc
def replace_wait(tally: TallyRef, wait: u32, most_urgent_only: cython.bint) -> cython.void:
    """Move time from `wait` to the causes that the event's helpers met, in proportion."""
    helped: TableRef = cython.address(tally.helped)
    offered: i64 = 0
    position: u32
    for position in range(helped.length):
        if not most_urgent_only or helped.rows[position].name <= CAUSE_REGEX:
            offered += helped.rows[position].ticks
    available: i64 = time_in(cython.address(tally.causes), wait)
    if not offered or not available:
        return
    share: cython.double = min(1.0, available / cython.cast(cython.double, offered))
    for position in range(helped.length):
        if not most_urgent_only or helped.rows[position].name <= CAUSE_REGEX:
            moved: i64 = min(available, cython.cast(i64, helped.rows[position].ticks * share))
            if moved > 0:
                available -= moved
                move_help(tally, helped.rows + position, wait, moved)
    if wait == CAUSE_BLOCKING:  # The call that waited for them is to blame only for what is left.
        tally.culprits[wait].ticks = min(tally.culprits[wait].ticks, available)


@cython.cfunc
def settle_help(tally: TallyRef) -> cython.void:
    lock()
    if tally.helped.length:
        offered = cython.declare(i64[10])  # type: ignore[misc,valid-type]
        slot: u32
        for slot in range(CAUSES):
            offered[slot] = time_in(cython.address(tally.helped), tally.helped_culprits[slot].cause)
        replace_wait(tally, CAUSE_AWAIT, False)
        position: u32
        for position in range(tally.causes.length):
            if tally.causes.rows[position].name > CAUSES:
                replace_wait(tally, tally.causes.rows[position].name, True)
        replace_wait(tally, CAUSE_BLOCKING, False)
        stall: CulpritRef = tally.culprits + CAUSE_STALLED
        if stall.what == NAME_GIL and stall.event == tally.summary.id:
            stall.ticks = 0  # The GIL was held by its own helper.
            replace_wait(tally, CAUSE_STALLED, False)
        for slot in range(CAUSES):
            culprit: Culprit = tally.helped_culprits[slot]
            if offered[slot] and slot not in (CAUSE_GC, CAUSE_STALLED):
                # Helpers that ran side by side took more time than the event waited for them.
                taken: cython.double = offered[slot] - time_in(cython.address(tally.helped), culprit.cause)
                culprit.ticks = cython.cast(i64, culprit.ticks * taken / offered[slot])
            keep_if_largest(tally, culprit)
    unlock()
