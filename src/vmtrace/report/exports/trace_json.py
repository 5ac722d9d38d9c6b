"""Trace-event JSON as it is, unpacked or packed. This is how a spool folder becomes a file."""

from collections.abc import Iterator
from typing import BinaryIO

from vmtrace.errors import VmtraceError
from vmtrace.model.records import Thread
from vmtrace.model.trace import Trace


def is_whole_json(trace: Trace, head: bytes) -> bool:
    """Whether other tools can read the file as it is. Ours reads damaged files too, and notes the damage."""
    if not head.lstrip().startswith((b"{", b"[")) or not (b'"traceEvents"' in head or b'"ph"' in head):
        return False
    known = dict(trace.info.lost)
    for _ in trace.scan(Thread):
        pass
    return trace.info.lost == known and "file cut short" not in known


def write_json(trace: Trace, blocks: Iterator[bytes], file: BinaryIO) -> None:
    head = next(blocks, b"")
    if not is_whole_json(trace, head):
        raise VmtraceError(
            f"{trace.info.source} is damaged, or is neither spools nor a trace in JSON. "
            "For a timeline of what it holds, export to .pftrace."
        )
    file.write(head)
    file.writelines(blocks)
