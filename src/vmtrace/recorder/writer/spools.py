"""Read a spool, which may be cut short, damaged, or still growing. Every size in it is checked."""

import os
from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_DROPPED,
    BLOCK_FREE,
    BLOCK_HEADER,
    BLOCK_NAMES,
    BLOCK_RECORDS,
    BLOCK_SLICES,
    KIND_DROPPED,
    KIND_SPAN,
    NAME_OTHER,
    PHASE_ASYNC,
    PHASE_COMPILE,
    PHASE_DUMP,
    SPOOL_VERSION,
    Block,
    BlockRef,
    Compiled,
    Header,
    HeaderRef,
    Name,
    NameRef,
    NameSlots,
    Record,
    RecordRef,
    Summary,
)
from cython.cimports.vmtrace.recorder.core.system import Chars, calloc, free, i64, u32, u64

from vmtrace.recorder.core.dumps import dump_size, dump_summary
from vmtrace.recorder.core.text import name_size, name_text

if TYPE_CHECKING:
    from collections.abc import Iterator

# Chunks of a running process may be reused at any moment, so this much is copied at first sight.
COPIED_BYTES = cython.declare(i64, 32 << 20)
MAX_NAMES = cython.declare(u32, 1 << 22)


@cython.cfunc
@cython.inline
def address_of(data: bytes) -> Chars:
    return cython.cast(Chars, data)


@cython.cfunc
def is_sound(record: RecordRef, room: u64) -> cython.bint:
    if room < cython.sizeof(Record) or not cython.sizeof(Record) <= record.size <= room or record.size % 8:
        return False
    before_text: u64 = cython.sizeof(Record)
    if record.phase == PHASE_DUMP:
        if record.size < cython.sizeof(Record) + cython.sizeof(Summary):
            return False
        if not KIND_SPAN <= dump_summary(record).kind <= KIND_DROPPED:
            return False
        before_text = dump_size(dump_summary(record))
    if record.phase == PHASE_COMPILE and record.text_length < cython.sizeof(Compiled):
        return False
    if record.phase in (PHASE_DUMP, PHASE_ASYNC) and record.label_length > record.text_length:
        return False
    return before_text + record.text_length <= record.size and 0 <= record.start <= record.end


@cython.final
@cython.cclass
class SpoolFile:
    """The small blocks of one spool, in memory, and the places of the large ones."""

    path = cython.declare(str, visibility="readonly")
    description = cython.declare(bytes, visibility="readonly")
    damaged = cython.declare(i64, visibility="readonly")
    header: Header
    ns_per_tick: cython.double
    names: NameSlots
    name_count: u32
    blocks: "dict[int, list[tuple[int, bytes]]]"
    """By kind: owner and content."""
    chunks: "list[tuple[int, int, int, int, bytes | None]]"
    """Sequence, kind, offset, length, and the content if it was copied."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.blocks = {}
        self.chunks = []
        with open(path, "rb", buffering=0) as file:
            self.scan(file.fileno())
        self.chunks.sort()
        headers = self.blocks.get(BLOCK_HEADER)
        content: bytes = headers[0][1] if headers else b""
        if len(content) < cython.sizeof(Header) or not content.startswith(b"vmtrace\0"):
            raise ValueError("it has no header")
        self.header = cython.cast(HeaderRef, address_of(content))[0]
        if self.header.version != SPOOL_VERSION:
            raise ValueError("another version of vmtrace wrote it")
        self.description = content[cython.sizeof(Header) :]
        ticks: cython.double = cython.cast(cython.double, self.header.last_ticks) - self.header.first_ticks
        ns: cython.double = cython.cast(cython.double, self.header.last_ns) - self.header.first_ns
        self.ns_per_tick = ns / ticks if ticks else 1
        if not (
            0.01 < self.ns_per_tick < 1000 and self.header.first_ticks >= 0 and self.header.first_ns >= 0
        ):
            raise ValueError("its clock is damaged")
        self.index_names()

    def __dealloc__(self) -> None:
        free(self.names)

    @cython.cfunc
    def scan(self, descriptor: cython.int) -> None:
        offset: i64 = 0
        copied: i64 = 0
        while True:
            head: bytes = os.pread(descriptor, cython.sizeof(Block), offset)
            if len(head) < cython.sizeof(Block):
                return
            block: Block = cython.cast(BlockRef, address_of(head))[0]
            if not block.kind and not block.size:
                return
            if block.size < 256 or block.size % 256 or block.kind > BLOCK_DROPPED:
                self.damaged += 1
                return
            start: i64 = offset + cython.sizeof(Block)
            offset += block.size
            if block.kind == BLOCK_FREE or not block.used:
                continue
            if block.used > block.size - cython.sizeof(Block):
                self.damaged += 1
            elif block.kind in (BLOCK_RECORDS, BLOCK_SLICES):
                content = None
                if block.kind == BLOCK_RECORDS and copied < COPIED_BYTES:
                    content = read_chunk(descriptor, block.sequence, start, block.used)
                    copied += block.used
                self.chunks.append((block.sequence, block.kind, start, block.used, content))
            else:
                self.blocks.setdefault(block.kind, []).append(
                    (block.owner, os.pread(descriptor, block.used, start))
                )

    @cython.cfunc
    def index_names(self) -> None:
        found: list[int] = []
        content: bytes
        name: NameRef
        for _, content in self.blocks.get(BLOCK_NAMES, ()):
            offset: u64 = 0
            while offset + cython.sizeof(Name) <= len(content):
                name = cython.cast(NameRef, address_of(content) + offset)
                offset += name_size(name)
                if offset > len(content) or name.id >= MAX_NAMES:
                    self.damaged += 1
                    break
                found.append(cython.cast(u64, name))
                self.name_count = max(self.name_count, name.id + 1)
        self.names = cython.cast(NameSlots, calloc(self.name_count + 1, cython.sizeof(NameRef)))
        if not self.names:
            raise MemoryError
        for address in found:
            name = cython.cast(NameRef, cython.cast(u64, address))
            self.names[name.id] = name
        if self.name_count <= NAME_OTHER or not self.names[NAME_OTHER]:
            raise ValueError("it has no names")

    @cython.cfunc
    @cython.inline
    def name(self, identity: u32) -> NameRef:
        known: cython.bint = identity < self.name_count and self.names[identity] != cython.NULL
        return self.names[identity if known else NAME_OTHER]

    @cython.cfunc
    def name_string(self, identity: u32) -> str:
        name: NameRef = self.name(identity)
        return name_text(name)[: name.length].decode(errors="replace")

    @cython.cfunc
    @cython.inline
    def span_ns(self, ticks: i64) -> i64:
        return cython.cast(i64, max(-1e18, min(1e18, ticks * self.ns_per_tick + 0.5)))

    @cython.cfunc
    @cython.inline
    def time_ns(self, ticks: i64) -> i64:
        return self.header.first_ns + self.span_ns(ticks - self.header.first_ticks)

    @cython.cfunc
    def ticks_in(self, ns: i64) -> i64:
        return cython.cast(i64, max(-1e18, min(1e18, ns / self.ns_per_tick)))

    @property
    def pid(self) -> int:
        return self.header.pid

    @property
    def start_ns(self) -> int:
        return self.header.first_ns

    @property
    def is_complete(self) -> bool:
        return self.header.ended != 0

    @property
    def size(self) -> int:
        return sum([chunk[3] for chunk in self.chunks])

    def contents(self, kind: int) -> "Iterator[bytes]":
        with open(self.path, "rb", buffering=0) as file:
            for sequence, chunk_kind, start, length, content in self.chunks:
                if chunk_kind == kind:
                    yield read_chunk(file.fileno(), sequence, start, length) if content is None else content


@cython.cfunc
def read_chunk(descriptor: cython.int, sequence: u64, start: i64, length: i64) -> bytes:
    """Empty if the process has reused the block since it was seen."""
    content: bytes = os.pread(descriptor, length, start)
    head: bytes = os.pread(descriptor, cython.sizeof(Block), start - cython.sizeof(Block))
    unchanged: cython.bint = (
        len(head) == cython.sizeof(Block) and cython.cast(BlockRef, address_of(head)).sequence == sequence
    )
    return content if unchanged else b""
