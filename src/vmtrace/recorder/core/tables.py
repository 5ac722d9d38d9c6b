"""Sparse tables of (count, ticks) by name. Rows lie in the spool, so that a crash loses none."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import BlockRef, Row, RowRef, TableRef
from cython.cimports.vmtrace.recorder.core.system import Indexes, calloc, free, i64, memcpy, order_writes, u32

from vmtrace.recorder.core.blocks import block_room, free_block, new_block
from vmtrace.recorder.core.dumps import block_data
from vmtrace.recorder.core.state import give_up, lock, spool, state, unlock

# The rows of the smallest block. Up to here a search needs no index.
SMALL_TABLE = cython.declare(u32, 6)


@cython.cfunc
@cython.inline
def index_slot(table: TableRef, name: u32) -> u32:
    """The slot that holds `name`, or the empty one where it belongs. The index is at most half full."""
    mask: u32 = 2 * table.capacity + 3
    slot: u32 = (name * cython.cast(u32, 0x9E3779B1) >> 8) & mask
    while table.index[slot] and table.rows[table.index[slot] - 1].name != name:
        slot = (slot + 1) & mask
    return slot


@cython.cfunc
def grow_table(table: TableRef) -> cython.bint:
    # Two rows' worth of each block is its header, so capacities are two short of a power of two.
    capacity: u32 = 4 * table.capacity + 6
    block: BlockRef = new_block(table.kind, capacity * cython.sizeof(Row), table.owner)
    index: Indexes = cython.NULL
    if block and capacity > SMALL_TABLE:
        index = cython.cast(Indexes, calloc(2 * capacity + 4, cython.sizeof(u32)))
    if block_room(block) == 0 or (capacity > SMALL_TABLE and not index):
        free_block(block)
        return False
    if table.block:
        memcpy(block_data(block), table.rows, table.block.used)
        block.used = table.block.used
        free_block(table.block)
        free(table.index)
    table.block = block
    table.rows = cython.cast(RowRef, block_data(block))
    table.capacity = capacity
    table.index = index
    position: u32
    for position in range(table.length):
        table.index[index_slot(table, table.rows[position].name)] = position + 1
    return True


@cython.cfunc
def add_row(table: TableRef, name: u32) -> RowRef:
    if table.length == table.capacity and not grow_table(table):
        give_up()
        return cython.address(state.spare_row)
    row: RowRef = table.rows + table.length
    row.name = name
    row.open = 0
    row.count = row.ticks = row.aside = 0
    if table.index:
        table.index[index_slot(table, name)] = table.length + 1
    table.length += 1
    order_writes()
    table.block.used += cython.sizeof(Row)
    return row


@cython.cfunc
@cython.inline
def table_row(table: TableRef, name: u32) -> RowRef:
    """The row is valid until the table gains another."""
    position: u32
    if table.index:
        position = table.index[index_slot(table, name)]
        if position:
            return table.rows + position - 1
    else:
        for position in range(table.length):
            if table.rows[position].name == name:
                return table.rows + position
    return add_row(table, name)


@cython.cfunc
@cython.inline
def add_time(table: TableRef, name: u32, ticks: i64) -> cython.void:
    if ticks > 0:
        row: RowRef = table_row(table, name)
        row.ticks += ticks


@cython.cfunc
@cython.inline
def add_count(table: TableRef, name: u32, count: i64) -> cython.void:
    row: RowRef = table_row(table, name)
    row.count += count


@cython.cfunc
def add_rows(table: TableRef, rows: RowRef, length: u32) -> cython.void:
    position: u32
    for position in range(length):
        row: RowRef = table_row(table, rows[position].name)
        row.count += rows[position].count
        row.ticks += rows[position].ticks


@cython.cfunc
def time_in(table: TableRef, name: u32) -> i64:
    position: u32
    for position in range(table.length):
        if table.rows[position].name == name:
            return table.rows[position].ticks
    return 0


@cython.cfunc
def free_table(table: TableRef) -> cython.void:
    if table.block:
        free_block(table.block)
        free(table.index)


@cython.cfunc
def add_lost(reason: u32, count: i64) -> cython.void:
    lock()
    add_count(cython.address(spool.lost), reason, count)
    unlock()
