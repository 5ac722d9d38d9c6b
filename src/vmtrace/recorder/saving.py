"""Turn spools into one trace file."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from isal import isal_zlib

import vmtrace
from vmtrace.errors import TraceFormatError, VmtraceError
from vmtrace.outputs import whole_file
from vmtrace.recorder._writer import Conversion, Output, SpoolFile
from vmtrace.recorder.pruning import removed_spools
from vmtrace.recorder.settings import CATEGORIES

if TYPE_CHECKING:
    from vmtrace.recorder._core import Stretch
    from vmtrace.recorder.settings import Settings

FORMAT = 1
Progress = Callable[[int, int], object]


class _Part:
    """One process's spool, and what it says about itself."""

    def __init__(self, spool: SpoolFile) -> None:
        self.spool = spool
        description = json.loads(spool.description)
        try:
            self.process: dict[str, Any] = {"pid": spool.pid, **description["process"]}
            self.name = str(self.process["name"])
            self.categories = [name for name in CATEGORIES if name in description["categories"]]
            self.keep_slower_than_us = description["keep_slower_than_us"]
        except (KeyError, TypeError) as error:
            raise ValueError("its description is damaged") from error
        self.is_running = not spool.is_complete and _has_mapped(spool.pid, spool.path)

    def convert(self, end_ns: int | None) -> Conversion:
        self.conversion = Conversion(self.spool, self.categories, end_ns)
        return self.conversion


def _has_mapped(pid: int, path: str) -> bool:
    """A live process with that pid could be another, or the same one after `exec`."""
    try:
        with open(f"/proc/{pid}/maps", "rb") as maps:
            return os.fsencode(os.path.basename(path)) in maps.read()
    except OSError:
        return False


def spool_files(folder: str | os.PathLike[str]) -> list[str]:
    return sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".spool"))


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _metadata(parts: Sequence[_Part], origin_ns: int, missing: Mapping[str, int]) -> dict[str, object]:
    lost = Counter(missing)
    processes = []
    for part in parts:
        lost.update(part.conversion.lost)
        start_us, end_us = ((ns - origin_ns) / 1000 for ns in part.conversion.bounds_ns)
        processes.append({**part.process, "start_us": start_us, "end_us": end_us})
    running = any(part.is_running for part in parts)
    return {
        "format": FORMAT,
        "version": vmtrace.__version__,
        "categories": [name for name in CATEGORIES if any(name in part.categories for part in parts)],
        "keep_slower_than_us": parts[0].keep_slower_than_us,
        "serving": any(part.conversion.serves for part in parts),
        "lost": dict(+lost),
        "notes": ["The program was still running. This is what it had recorded so far."] * running,
        "processes": processes,
    }


def _write(parts: Sequence[_Part], path: str, missing: Mapping[str, int], progress: Progress | None) -> None:
    for part in parts:
        part.conversion.survey()
    origin_ns = min(part.conversion.bounds_ns[0] for part in parts)
    metadata = _metadata(parts, origin_ns, missing)
    total = sum(part.spool.size for part in parts)
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(min(done, total), total)

    packer = isal_zlib.compressobj(1, wbits=31) if path.endswith(".gz") else None
    with whole_file(path) as scratch, open(scratch, "wb") as file:

        def write(data: bytes) -> None:
            file.write(packer.compress(data) if packer else data)

        write(b'{"metadata":%s,"traceEvents":[\n' % _compact({"vmtrace": metadata}))
        output = Output(write, origin_ns)
        for part in parts:
            place = {"pid": part.spool.pid, "tid": part.spool.pid, "ts": 0, "args": {"name": part.name}}
            output.add(_compact({"ph": "M", "cat": "__metadata", "name": "process_name", **place}))
            script_label = b'"cat":"runtime_stats","name":' + _compact(part.name)
            part.conversion.write(output, script_label, bool(metadata["serving"]), advance)
        output.flush()
        write(b"\n]}\n")
        if packer:
            file.write(packer.flush())


def save_trace(
    spools: Sequence[str],
    path: str | os.PathLike[str],
    *,
    exit_times_ns: Mapping[int, int] | None = None,
    progress: Progress | None = None,
) -> None:
    """`exit_times_ns` says, by pid and on the monotonic clock, when processes are known to have died."""
    parts = []
    fault = "There is no spool to read."
    for spool in spools:
        try:
            parts.append(_Part(SpoolFile(spool)))
        except (OSError, ValueError) as error:
            fault = f"Cannot read the spool {spool}: {error}."
    if not parts:
        raise TraceFormatError(fault)
    parts.sort(key=lambda part: part.spool.start_ns)
    # After `exec`, one pid has several spools, and only the last was there at its exit.
    exits = dict(exit_times_ns or {})
    for part in reversed(parts):
        part.convert(time.monotonic_ns() if part.is_running else exits.pop(part.spool.pid, None))
    missing = {
        "unreadable_spools": len(spools) - len(parts),
        "oldest_processes": removed_spools(os.path.dirname(spools[0])),
    }
    _write(parts, os.fspath(path), missing, progress)


def snapshot(spool: bytes) -> SpoolFile:
    try:
        return SpoolFile(os.fsdecode(spool))
    except (OSError, ValueError) as error:
        raise VmtraceError(f"The recording that is already running cannot be read: {error}.") from error


def save_stretch(earlier: SpoolFile, stretch: "Stretch", settings: "Settings", path: str) -> None:
    """Save what this process has recorded since `earlier` was read."""
    part = _Part(snapshot(os.fsencode(earlier.path)))
    part.is_running = False
    part.categories = list(settings.categories)
    part.keep_slower_than_us = settings.keep_slower_than_ns / 1000 or None
    part.convert(None).narrow(earlier, stretch.start, stretch.end, stretch.tid, settings.keep_slower_than_ns)
    _write([part], path, {}, None)
