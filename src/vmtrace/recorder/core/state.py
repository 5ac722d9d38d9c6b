"""The process's recording state, its clock, and the lock for what threads share."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import LOST_STOPPED
from cython.cimports.vmtrace.recorder.core.process import CYCLE_CLOCK, FAKE_CLOCK, Spool, State
from cython.cimports.vmtrace.recorder.core.system import (
    CLOCK_MONOTONIC,
    Timespec,
    clock_gettime,
    cycle_counter,
    i64,
    load_word,
    pthread_mutex_init,
    pthread_mutex_lock,
    pthread_mutex_unlock,
    store_word,
    thread_token,
)

state = cython.declare(State)
spool = cython.declare(Spool)

MILLISECOND = cython.declare(i64, 1_000_000)


@cython.cfunc
def read_clock(clock: cython.int) -> i64:
    time = cython.declare(Timespec)
    if state.clock == FAKE_CLOCK:
        return state.fake_ns
    if clock_gettime(clock, cython.address(time)):
        return 0
    return time.tv_sec * 1_000_000_000 + time.tv_nsec


@cython.cfunc
@cython.inline
def ticks_now() -> i64:
    return cycle_counter() if state.clock == CYCLE_CLOCK else read_clock(CLOCK_MONOTONIC)


@cython.cfunc
@cython.inline
def to_ticks(ns: i64) -> i64:
    return cython.cast(i64, ns * state.ticks_per_ns)


@cython.cfunc
@cython.inline
def to_ns(ticks: i64) -> i64:
    return cython.cast(i64, ticks / state.ticks_per_ns)


@cython.cfunc
def calibrate() -> cython.void:
    """Pair the two clocks again. The longer the recording, the more exact their ratio."""
    before: i64 = ticks_now()
    ns: i64 = read_clock(CLOCK_MONOTONIC)
    after: i64 = ticks_now()
    if state.clock != CYCLE_CLOCK:
        before = after = ns
    elif after - before > 4000:
        return  # Interrupted between the readings.
    spool.header.last_ticks = before + (after - before) // 2
    spool.header.last_ns = ns
    if not spool.header.first_ticks:
        spool.header.first_ticks = spool.header.last_ticks
        spool.header.first_ns = ns
    elif ns - spool.header.first_ns > 50_000:
        elapsed: cython.double = spool.header.last_ticks - spool.header.first_ticks
        state.ticks_per_ns = elapsed / (ns - spool.header.first_ns)


@cython.cfunc
def lock() -> cython.void:
    """Re-entrant, and never held while Python runs. Under a GIL only an exiting thread can contend."""
    if load_word(cython.address(state.lock)) != thread_token():
        pthread_mutex_lock(cython.address(state.mutex))
        store_word(cython.address(state.lock), thread_token())
    state.lock_depth += 1


@cython.cfunc
def unlock() -> cython.void:
    state.lock_depth -= 1
    if not state.lock_depth:
        store_word(cython.address(state.lock), 0)
        pthread_mutex_unlock(cython.address(state.mutex))


@cython.cfunc
def reset_lock() -> cython.void:
    pthread_mutex_init(cython.address(state.mutex), cython.NULL)
    state.lock = state.lock_depth = 0


reset_lock()


@cython.cfunc
def give_up() -> cython.void:
    """Stop recording after a fault. The spool stays mapped, so the operation in progress can finish."""
    lock()
    if state.active:
        state.active = False
        state.session += 1
        spool.header.ended = ticks_now()
        if spool.lost.length:
            spool.lost.rows[0].name = LOST_STOPPED
            spool.lost.rows[0].count = 1
    unlock()


def set_fake_clock(ns: int) -> None:
    """For tests: from now on, every clock reads `ns`, and threads are always on the CPU."""
    state.clock = FAKE_CLOCK
    state.fake_ns = ns
