"""A thread's function stats: one edge for each caller and callee.

An epoch is one stint of the thread in one dump. An edge notes its figures when it is first touched in
an epoch, so the stint's share costs in proportion to the edges touched.
"""

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_EDGES,
    BlockRef,
    Edge,
    EdgeRef,
    EdgeSlots,
    NameRef,
    RowRef,
    TableRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import (
    calloc,
    free,
    i64,
    memset,
    order_writes,
    rarely,
    realloc,
    u32,
    u64,
)

from vmtrace.recorder.core.blocks import block_room, new_block
from vmtrace.recorder.core.dumps import block_data
from vmtrace.recorder.core.names import published
from vmtrace.recorder.core.state import give_up, spool
from vmtrace.recorder.core.tables import add_time, table_row


@cython.cfunc
@cython.inline
def edge_slot(thread: ThreadRef, caller: NameRef, callee: NameRef) -> EdgeSlots:
    key: u64 = cython.cast(u64, caller) * 31 + cython.cast(u64, callee)
    slot: u64 = (key * cython.cast(u64, 0x61C8864680B583EB) >> 32) & thread.slot_mask
    while thread.slots[slot] and rarely(
        thread.slots[slot].callee != callee or thread.slots[slot].caller != caller
    ):
        slot = (slot + 1) & thread.slot_mask
    return thread.slots + slot


@cython.cfunc
def grow_edge_slots(thread: ThreadRef) -> cython.bint:
    old: EdgeSlots = thread.slots
    old_count: u64 = thread.slot_mask + 1 if old else 0
    count: u64 = 4 * old_count or 256
    slots: EdgeSlots = cython.cast(EdgeSlots, calloc(count, cython.sizeof(EdgeRef)))
    if not slots:
        return False
    thread.slots = slots
    thread.slot_mask = count - 1
    position: u64
    for position in range(old_count):
        if old[position]:
            edge_slot(thread, old[position].caller, old[position].callee)[0] = old[position]
    free(old)
    return True


@cython.cfunc
def make_room_for_edge(thread: ThreadRef, callee: u32) -> cython.bint:
    if 3 * thread.edge_count >= thread.slot_mask and not grow_edge_slots(thread):
        return False
    if callee >= thread.first_edges_length:
        length: u32 = 2 * callee
        size: u64 = cython.sizeof(EdgeRef)
        edges: EdgeSlots = cython.cast(EdgeSlots, realloc(thread.first_edges, length * size))
        if not edges:
            return False
        memset(edges + thread.first_edges_length, 0, (length - thread.first_edges_length) * size)
        thread.first_edges = edges
        thread.first_edges_length = length
    if block_room(thread.edges) < cython.sizeof(Edge):
        block: BlockRef = new_block(BLOCK_EDGES, 16000, thread.serial)
        if not block:
            return False
        block.next = thread.edges
        thread.edges = block
    return True


@cython.cfunc
def new_edge(thread: ThreadRef, caller: NameRef, callee: NameRef) -> EdgeRef:
    if not make_room_for_edge(thread, callee.id):
        give_up()
        return cython.address(thread.root)
    edge: EdgeRef = cython.cast(EdgeRef, block_data(thread.edges) + thread.edges.used)
    memset(edge, 0, cython.sizeof(Edge))
    edge.caller = caller
    edge.callee = callee
    edge.caller_name = published(caller)
    edge.callee_name = published(callee)
    # Recursion is a property of the function, so its edges share the first one's depth.
    if not thread.first_edges[callee.id]:
        thread.first_edges[callee.id] = edge
    edge.depth = cython.address(thread.first_edges[callee.id].own_depth)
    edge_slot(thread, caller, callee)[0] = edge
    thread.edge_count += 1
    order_writes()
    thread.edges.used += cython.sizeof(Edge)
    return edge


@cython.cfunc
@cython.inline
def touch_edge(thread: ThreadRef, edge: EdgeRef) -> cython.void:
    if edge.epoch != thread.epoch:
        edge.epoch_count = edge.count
        edge.epoch_ticks = edge.self_ticks
        edge.epoch = thread.epoch
        edge.next_touched = thread.touched
        thread.touched = edge


@cython.cfunc
@cython.inline
def may_be_script(thread: ThreadRef) -> cython.bint:
    """The main thread of a process that opens no span is reported as one event."""
    return thread.tid == spool.header.main_tid and not spool.header.has_events


@cython.cfunc
def end_epoch(thread: ThreadRef, functions: TableRef) -> EdgeRef:
    """Add the epoch's figures to `functions`, if given, and return the edge with the most time in it."""
    hottest: EdgeRef = cython.NULL
    most: i64 = 0
    edge: EdgeRef = thread.touched
    while edge:
        ticks: i64 = edge.self_ticks - edge.epoch_ticks
        if edge.callee != cython.NULL and (ticks != 0 or edge.count != edge.epoch_count):
            if functions:
                row: RowRef = table_row(functions, edge.callee_name)
                row.count += edge.count - edge.epoch_count
                row.ticks += ticks
                row.aside += ticks if thread.epoch_is_aside else 0
            elif thread.epoch_is_aside and may_be_script(thread):
                add_time(cython.address(spool.aside), edge.callee_name, ticks)
            if ticks > most:
                hottest = edge
                most = ticks
        edge = edge.next_touched
    thread.hottest_ticks = most
    thread.touched = cython.NULL
    thread.epoch += 1
    touch_edge(thread, thread.top.edge)
    return hottest


@cython.cfunc
def note_startup_of_edges(thread: ThreadRef) -> cython.void:
    block: BlockRef = thread.edges
    while block:
        edges: EdgeRef = cython.cast(EdgeRef, block_data(block))
        position: u32
        for position in range(block.used // cython.sizeof(Edge)):
            edges[position].startup_count = edges[position].count
            edges[position].startup_ticks = edges[position].self_ticks
        block = block.next
