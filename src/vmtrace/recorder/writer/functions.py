"""Whole-run function totals, from every thread's edges."""

from typing import TYPE_CHECKING

import cython
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_EDGES,
    ORIGIN_NATIVE,
    Edge,
    EdgeRef,
    NameRef,
    TextRef,
    ThreadRef,
)
from cython.cimports.vmtrace.recorder.core.system import Literal, i64, u32, u64

from vmtrace.recorder.core.text import name_file, put, put_bytes, put_field, put_microseconds, put_name
from vmtrace.recorder.writer.lines import Output
from vmtrace.recorder.writer.spools import SpoolFile, address_of
from vmtrace.recorder.writer.unfinished import thread_blocks

if TYPE_CHECKING:
    from typing import Any

# The columns of an edge's figures.
COUNT, RESUMES, RECURSIVE, SELF, TOTAL, STARTUP_COUNT, STARTUP_SELF = range(7)


@cython.cfunc
def add_edges(spool_file: SpoolFile, sums: "dict[Any, list[int]]", sign: int, only_tid: u32) -> None:
    """Sum the figures by (callee, caller). A call that is in progress counts up to its thread's last hook."""
    clocks = {}
    content: bytes
    for content in thread_blocks(spool_file):
        thread: ThreadRef = cython.cast(ThreadRef, address_of(content))
        if only_tid in (0, thread.tid):
            clocks[thread.serial] = thread.last
    for owner, content in spool_file.blocks.get(BLOCK_EDGES, ()):
        if owner not in clocks:
            continue
        last: i64 = clocks[owner]
        edges: EdgeRef = cython.cast(EdgeRef, address_of(content))
        position: u64
        for position in range(len(content) // cython.sizeof(Edge)):
            edge: EdgeRef = edges + position
            total: i64 = edge.total_ticks + (last - edge.entered if edge.entered else 0)
            figures = [
                edge.count,
                edge.resumes,
                edge.recursive,
                edge.self_ticks,
                total,
                edge.startup_count,
                edge.startup_ticks,
            ]
            add_columns(sums, (edge.callee_name, edge.caller_name), figures, sign)


@cython.cfunc
def add_columns(sums: "dict[Any, list[int]]", key: object, figures: list, sign: int) -> None:  # type: ignore[type-arg]
    known = sums.get(key)
    if known is None and sign == 1:
        sums[key] = figures[:]
    elif known is not None:
        sums[key] = [left + sign * right for left, right in zip(known, figures)]  # noqa: B905


@cython.cfunc
def edge_totals(spool_file: SpoolFile, earlier: SpoolFile | None, only_tid: u32) -> dict:  # type: ignore[type-arg]
    sums: dict[Any, list[int]] = {}
    add_edges(spool_file, sums, 1, only_tid)
    if earlier is not None:
        add_edges(earlier, sums, -1, only_tid)
    return sums


@cython.cfunc
def bounded(number: int) -> i64:
    return max(0, min(number, 2**56))


@cython.cfunc
def put_ticks(text: TextRef, key: Literal, spool_file: SpoolFile, ticks: int) -> None:
    put(text, key)
    put_microseconds(text, spool_file.span_ns(bounded(ticks)))


@cython.cfunc
def put_function(text: TextRef, spool_file: SpoolFile, function: u32, figures: list, callers: list) -> None:  # type: ignore[type-arg]
    name: NameRef = spool_file.name(function)
    put_field(text, b'{"ph":"M","cat":"functions","name":"function_stats","pid":', spool_file.header.pid)
    put_field(text, b',"tid":', spool_file.header.main_tid)
    put_field(text, b',"ts":0,"args":{"id":', function)
    put(text, b',"name":')
    put_name(text, name)
    if name.origin < ORIGIN_NATIVE:
        put(text, b',"file":"')
        put_bytes(text, name_file(name), name.file_length)
        put_field(text, b'","line":', name.line)
    put_field(text, b',"count":', bounded(figures[COUNT]))
    put_field(text, b',"calls":', bounded(figures[COUNT] - figures[RESUMES]))
    put_field(text, b',"recursive":', bounded(figures[RECURSIVE]))
    put_ticks(text, b',"self_us":', spool_file, figures[SELF])
    put_ticks(text, b',"total_us":', spool_file, max(figures[SELF], figures[TOTAL]))
    put_field(text, b',"startup_count":', bounded(min(figures[COUNT], figures[STARTUP_COUNT])))
    put_ticks(text, b',"startup_self_us":', spool_file, min(figures[SELF], figures[STARTUP_SELF]))
    put(text, b',"callers":[')
    opening: Literal = b"["
    for caller, edge in callers:
        put_field(text, opening, caller)
        put_field(text, b",", bounded(edge[COUNT]))
        put_field(text, b",", bounded(edge[RECURSIVE]))
        put_ticks(text, b",", spool_file, edge[SELF])
        put_ticks(text, b",", spool_file, max(edge[SELF], edge[TOTAL]))
        put(text, b"]")
        opening = b",["
    put(text, b"]}}")


@cython.cfunc
def write_functions(output: Output, spool_file: SpoolFile, earlier: SpoolFile | None) -> None:
    functions: dict[int, list[int]] = {}
    callers: dict[int, list[tuple[int, list[int]]]] = {}
    for (function, caller), figures in edge_totals(spool_file, earlier, 0).items():
        if figures[COUNT] or figures[SELF] or figures[TOTAL]:
            add_columns(functions, function, figures, 1)
            if caller:
                callers.setdefault(function, []).append((caller, figures))
    for function, figures in functions.items():
        known_callers = [entry for entry in callers.get(function, ()) if entry[0] in functions]
        put_function(output.next_line(), spool_file, function, figures, known_callers)
