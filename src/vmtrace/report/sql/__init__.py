"""A trace as SQL tables, in DuckDB."""

from importlib.util import find_spec

from vmtrace.errors import VmtraceError

if find_spec("duckdb") is None:
    raise VmtraceError(
        "This needs DuckDB, which vmtrace does not install on free-threaded Python. "
        "Read the trace with vmtrace on another Python, or run: pip install --only-binary duckdb duckdb"
    )
