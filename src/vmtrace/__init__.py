"""Where the Python runtime spends its time, request by request.

PYTEST_DONT_REWRITE (or pytest warns whenever a recording has imported this package before it).
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # Importing `typing` for it would take longer than the rest of this package.
if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike
    from typing import Unpack

    from IPython.core.interactiveshell import InteractiveShell

    from vmtrace.recorder.recording import Options, Recording
    from vmtrace.report.sql.tables import Tables

__all__ = ["counter", "gc_stats", "instant", "load", "record", "span", "start", "stop", "timer"]

try:
    from vmtrace.recorder._core import counter, gc_stats, instant, span, timer
except ImportError as error:  # Reading traces needs no compiled module.
    _not_compiled = str(error)

    def __getattr__(name: str) -> object:
        if name in __all__:
            raise ImportError(f"vmtrace.{name} needs the compiled module: {_not_compiled}")
        raise AttributeError(f"module 'vmtrace' has no attribute {name!r}")


def record(path: "str | PathLike[str]" = "vmtrace.json.gz", **options: "Unpack[Options]") -> "Recording":
    """A context manager that records its block, in every thread, and saves the trace to `path`."""
    from vmtrace.recorder._core import unrecorded

    with unrecorded():
        from vmtrace.recorder.recording import Recording

        return Recording(path, **options)


def start(path: "str | PathLike[str]" = "vmtrace.json.gz", **options: "Unpack[Options]") -> "Recording":
    """Record until `stop()` or exit. If `path` is a folder, it can be read while the program runs."""
    return record(path, **options).start()


def stop() -> str | None:
    """Save the latest recording that the program started. Returns its path, or None if there is none."""
    from vmtrace.recorder._core import unrecorded

    with unrecorded():
        from vmtrace.recorder.recording import stop_latest

    return stop_latest()


def load(
    path: "str | PathLike[str]", *more_paths: "str | PathLike[str]", tables: "Iterable[str] | None" = None
) -> "Tables":
    """Read traces into the tables of `vmtrace query`: all of them, or those named in `tables`.

    trace = vmtrace.load("vmtrace.json.gz")
    trace.functions.df()
    trace.sql("SELECT name, max(wall_us) FROM events GROUP BY name").pl()
    """
    from vmtrace.readers import open_traces
    from vmtrace.report.sql.tables import Tables

    return Tables(open_traces([path, *more_paths]), [tables] if isinstance(tables, str) else tables)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """`%load_ext vmtrace` calls this, to add the cell magic `%%vmtrace`."""
    from vmtrace.cli.magic import VmtraceMagics

    shell.register_magics(VmtraceMagics)
