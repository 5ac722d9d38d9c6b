"""The `timers` category: a compact record for each call and timer."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_SLICES,
    CHUNK_BYTES,
    NAME_TASK,
    Block,
    CallRef,
    NameRef,
    Slice,
    SliceRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import i64, order_writes, rarely, u32

from vmtrace.recorder.core.blocks import block_room, new_block, release_pages
from vmtrace.recorder.core.dumps import block_data
from vmtrace.recorder.core.state import lock, spool, state, to_ticks, unlock


@cython.cfunc
def replace_slices(thread: ThreadRef) -> cython.bint:
    """Slices may fill three quarters of the spool, so that they never push out the tables."""
    if spool.slice_bytes >= state.max_bytes // 4 * 3:
        return False
    lock()
    if thread.slices:
        release_pages(thread.slices)
    spool.evicting = True
    thread.slices = new_block(BLOCK_SLICES, CHUNK_BYTES - cython.sizeof(Block), 0)
    spool.evicting = False
    spool.slice_bytes += CHUNK_BYTES if thread.slices else state.max_bytes
    unlock()
    return thread.slices != cython.NULL


@cython.cfunc
@cython.inline
def write_slice(thread: ThreadRef, name: u32, track: u32, start: i64, end: i64) -> cython.void:
    if rarely(block_room(thread.slices) < cython.sizeof(Slice)) and not replace_slices(thread):
        thread.lost_slices += 1
        return
    entry: SliceRef = cython.cast(SliceRef, block_data(thread.slices) + thread.slices.used)
    entry.start = start
    entry.end = end
    entry.name = name
    entry.tid = track
    order_writes()
    thread.slices.used += cython.sizeof(Slice)


@cython.cfunc
@cython.inline
def current_track(thread: ThreadRef) -> u32:
    """A task's own track while its frames run, else the thread's."""
    return thread.track if thread.track and thread.top - thread.stack > thread.track_depth else thread.tid


@cython.cfunc
@cython.inline
def passes_filters(thread: ThreadRef, name: NameRef, ticks: i64) -> cython.bint:
    if (
        name.filtered
        or thread.top - thread.stack > state.max_depth
        or (state.min_slice_ns and ticks < to_ticks(state.min_slice_ns))
    ):
        thread.filtered_slices += 1
        return False
    return True


@cython.cfunc
def write_call_slice(thread: ThreadRef, now: i64) -> cython.void:
    call: CallRef = thread.top
    if call.edge.callee and passes_filters(thread, call.edge.callee, now - call.start):
        write_slice(thread, call.edge.callee_name, current_track(thread), call.start, now)
        if rarely(thread.track) and call - thread.stack == thread.track_depth + 1:
            write_slice(thread, NAME_TASK, thread.tid, call.start, now)
