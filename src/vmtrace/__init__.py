"""Where the Python runtime spends its time, request by request."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # Importing `typing` for it would take longer than the rest of this package.
if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from IPython.core.interactiveshell import InteractiveShell

    from vmtrace.report.sql.tables import Tables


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
