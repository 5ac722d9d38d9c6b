"""The spool file: mapped segments, cut into blocks whose sizes are powers of two."""

import cython
from cython.cimports.vmtrace.recorder.core.layout import BLOCK_FREE, CHUNK_BYTES, Block, BlockRef
from cython.cimports.vmtrace.recorder.core.process import Segment, SegmentRef
from cython.cimports.vmtrace.recorder.core.system import (
    MADV_DONTNEED,
    MAP_FAILED,
    MAP_SHARED,
    O_CLOEXEC,
    O_NOFOLLOW,
    O_RDWR,
    PROT_READ,
    PROT_WRITE,
    Address,
    Chars,
    calloc,
    close_file,
    free,
    i64,
    madvise,
    malloc,
    mmap,
    munmap,
    open_file,
    order_writes,
    u32,
    u64,
    write_whole,
)

from vmtrace.recorder.core.retention import evict_chunk
from vmtrace.recorder.core.state import MILLISECOND, lock, spool, state, ticks_now, to_ticks, unlock

# A multiple of every page size.
GRAIN = cython.declare(i64, 65536)


@cython.cfunc
def extend_file(size: i64) -> Address:
    """Real zeros are written, because a store into a hole of a full disk kills the process."""
    memory: Address = MAP_FAILED
    descriptor: cython.int = open_file(spool.path, O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0)
    if descriptor < 0:
        return memory
    zeros: Address = calloc(1, GRAIN)
    written: i64 = 0
    while zeros and written < size and write_whole(descriptor, zeros, GRAIN, spool.bytes + written):
        written += GRAIN
    if written == size:
        memory = mmap(cython.NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, spool.bytes)
    free(zeros)
    close_file(descriptor)
    return memory


@cython.cfunc
def add_segment(needed: i64, limit: i64) -> cython.bint:
    needed = (needed + GRAIN - 1) // GRAIN * GRAIN
    # The first has room for a few chunks, so that if it can never grow, the oldest can still make way.
    size: i64 = max(needed, min(spool.bytes or 2 * GRAIN, 16 * GRAIN, (limit - spool.bytes) // GRAIN * GRAIN))
    if spool.bytes + size > limit:
        return False
    if spool.failed_at and ticks_now() - spool.failed_at < to_ticks(100 * MILLISECOND):
        return False
    segment: SegmentRef = cython.cast(SegmentRef, malloc(cython.sizeof(Segment)))
    memory: Address = extend_file(size) if segment else MAP_FAILED
    if memory == MAP_FAILED:
        free(segment)
        spool.failed_at = ticks_now()
        return False
    segment.memory = memory
    segment.size = size
    segment.next = spool.segments
    spool.segments = segment
    spool.bytes += size
    block: BlockRef = cython.cast(BlockRef, memory)
    block.size = size
    block.kind = BLOCK_FREE
    carve_from(block)
    return True


@cython.cfunc
def split_block(block: BlockRef, size: u32) -> BlockRef:
    """Shrink a free block and return the rest, if any. The file can be scanned at every moment."""
    if block.size == size:
        return cython.NULL
    rest: BlockRef = cython.cast(BlockRef, cython.cast(Chars, block) + size)
    rest.size = block.size - size
    rest.kind = BLOCK_FREE
    order_writes()
    block.size = size
    return rest


@cython.cfunc
def carve_from(block: BlockRef) -> cython.void:
    """Make `block` the source of new blocks, and put what is left of the last one on the free lists."""
    while spool.unused:
        piece: BlockRef = spool.unused
        spool.unused = split_block(piece, min(piece.size & -piece.size, CHUNK_BYTES))
        free_block(piece)
    spool.unused = block


@cython.cfunc
@cython.inline
def size_class(size: u64) -> u32:
    power: u32 = 8
    while cython.cast(u64, 1) << power < size:
        power += 1
    return power


@cython.cfunc
def take_block(power: u32) -> BlockRef:
    block: BlockRef = spool.free_blocks[power]
    if block:
        spool.free_blocks[power] = block.next
    elif spool.unused and spool.unused.size >> power:
        block = spool.unused
        spool.unused = split_block(block, 1 << power)
    return block


@cython.cfunc
def new_block(kind: u32, payload: u64, owner: u64) -> BlockRef:
    """A block with room for `payload` bytes, or NULL. At the size cap the oldest records make way."""
    power: u32 = size_class(payload + cython.sizeof(Block))
    if power > 30:
        return cython.NULL
    lock()
    # Evicting needs a little room of its own, and so do blocks larger than what it frees.
    evicting_helps: cython.bint = not spool.evicting and 1 << power <= CHUNK_BYTES
    limit: i64 = state.max_bytes - state.max_bytes // 8 if evicting_helps else state.max_bytes
    block: BlockRef = take_block(power)
    while not block:
        chunks: BlockRef = spool.free_blocks[size_class(CHUNK_BYTES)]
        if chunks and 1 << power < CHUNK_BYTES:
            carve_from(take_block(size_class(CHUNK_BYTES)))
        elif not (add_segment(1 << power, limit) or (evicting_helps and evict_chunk())):
            if limit == state.max_bytes:
                break
            limit = state.max_bytes
        block = take_block(power)
    if block:
        spool.sequence += 1
        block.sequence = spool.sequence
        block.used = 0
        block.owner = owner
        block.next = cython.NULL
        order_writes()
        block.kind = kind
    unlock()
    return block


@cython.cfunc
def free_block(block: BlockRef) -> cython.void:
    if block:
        lock()
        power: u32 = size_class(block.size)
        block.kind = BLOCK_FREE
        block.next = spool.free_blocks[power]
        spool.free_blocks[power] = block
        unlock()


@cython.cfunc
@cython.inline
def block_room(block: BlockRef) -> u64:
    return block.size - cython.sizeof(Block) - block.used if block else 0


@cython.cfunc
def release_pages(block: BlockRef) -> cython.void:
    """Take a full block out of the program's resident set. The file keeps its content."""
    start: u64 = cython.cast(u64, block) & ~4095
    madvise(
        cython.cast(Address, start), (cython.cast(u64, block) + block.size - start) & ~4095, MADV_DONTNEED
    )


@cython.cfunc
def unmap_spool() -> cython.void:
    while spool.segments:
        segment: SegmentRef = spool.segments
        spool.segments = segment.next
        munmap(segment.memory, segment.size)
        free(segment)
    spool.header = cython.NULL
