"""Turn files into the model. Nothing here analyses or prints."""

import importlib
import os
import tempfile
import weakref
from collections.abc import Iterable

from vmtrace.errors import TraceFormatError, VmtraceError
from vmtrace.model import watching
from vmtrace.model.trace import Trace
from vmtrace.readers.sources import Source

# Modules of this package, tried in order and imported only if those before them decline.
# Each has `read(source: Source) -> Trace | None`, which gives None for content that is not its own.
READERS = [
    "trace_json",
    "chrome.protobuf",
    "chrome.json_file",
    "v8_log",
    "call_stats_table",  # It tries gc_log too. Last, because they search the whole file.
]


def open_trace(path: str | os.PathLike[str]) -> Trace:
    """Open a trace, a log or a spool, whatever it is called. "-" is standard input."""
    return read_source(open_source(path))


def open_source(path: str | os.PathLike[str]) -> Source:
    """The content of an input. Spools are saved as a trace first."""
    path = os.fspath(path)
    return _saved_spools(path) if os.path.isdir(path) or path.endswith(".spool") else Source(path)


def read_source(source: Source) -> Trace:
    for name in READERS:
        trace: Trace | None = importlib.import_module(f"vmtrace.readers.{name}").read(source)
        if trace is not None:
            return trace
    if not source.head.strip():
        raise TraceFormatError(f"{source.name} is {', '.join(source.lost) or 'empty'}: it holds no trace.")
    raise TraceFormatError(
        f"{source.name} is not something that vmtrace reads: a trace in JSON or Perfetto's format, "
        "a v8.log, a GC log or a table of runtime call stats. Record one with `vmtrace run`. "
        "(Current builds of Node have call stats compiled out: --runtime-call-stats prints nothing.)"
    )


def open_traces(paths: Iterable[str | os.PathLike[str]]) -> list[Trace]:
    """Open every input. A folder without spools stands for the files in it."""
    traces = [open_trace(file) for path in paths for file in _expand(os.fspath(path))]
    if sum(trace.info.runtime != "cpython" for trace in traces) < 2:
        return traces
    from vmtrace.readers.chrome.trace import join_rotated

    return join_rotated(traces)


def _expand(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        files = sorted(e.path for e in os.scandir(path) if e.is_file() and not e.name.startswith("."))
    except OSError as error:
        raise VmtraceError(f"Cannot read {path}: {error.strerror}.") from error
    return [path] if not files or any(file.endswith(".spool") for file in files) else files


def _saved_spools(path: str) -> Source:
    from vmtrace.recorder.saving import save_trace, spool_files

    if not os.path.exists(path):
        raise VmtraceError(f"Cannot read {path}: No such file or directory.")
    spools = spool_files(path) if os.path.isdir(path) else [path]
    if not spools:
        raise VmtraceError(
            f"The folder {path} holds no recording (*.spool). "
            "Name a trace file, or run the program with VMTRACE_DIR set to this folder."
        )
    folder = tempfile.TemporaryDirectory(prefix="vmtrace-")
    saved = os.path.join(folder.name, "trace.json")
    with watching.progress(f"Saving {path}") as advance_to:
        save_trace(spools, saved, progress=advance_to)
    source = Source(saved, name=path)
    weakref.finalize(source, folder.cleanup)
    return source
