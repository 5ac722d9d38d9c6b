"""`vmtrace query`: SQL over the tables of one trace or many."""

import itertools
import sys
from typing import Annotated

from vmtrace.cli.common import Inputs, Json, Limit, row_limit
from vmtrace.cli.parameters import Argument, Option
from vmtrace.errors import VmtraceError
from vmtrace.report.progress import progress
from vmtrace.report.terminal import Terminal


def command(
    inputs: Inputs,
    sql: Annotated[str, Argument(metavar="SQL", help="In DuckDB's dialect.")],
    as_json: Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    limit: Limit = None,
) -> None:
    """Ask a question in SQL.

    The tables are events, counters, causes, event_functions, functions, callers, collections, compiles, slices, marks, ic_records, optimizations, threads, processes and traces.

    \b
    Examples:
      vmtrace query vmtrace.json.gz "DESCRIBE events"
      vmtrace query vmtrace.json.gz "SELECT name, quantile(wall_us, 0.99) FROM events GROUP BY name"
      vmtrace query runs/ "SELECT trace, sum(pause_us) FROM collections GROUP BY trace" --csv
    """  # noqa: E501  The help is wrapped to the terminal, but only where this text is not.
    from vmtrace.readers import open_traces
    from vmtrace.report.sql import results
    from vmtrace.report.sql.database import Result, sql_errors, stop_on_ctrl_c
    from vmtrace.report.sql.schema import why_empty
    from vmtrace.report.sql.tables import Tables, tables_named_in

    if as_json and as_csv:
        raise VmtraceError("Choose one of --json and --csv.")
    most = row_limit(limit, as_json=as_json or as_csv, default=200)
    with sql_errors():
        with progress("Running the query"):
            names = tables_named_in(sql)
            tables = Tables(open_traces(inputs), names or None)
            stop_on_ctrl_c(tables.connection)
            result = Result(tables.connection, sql)
        notes = [reason for name in names if (reason := why_empty(name, tables.infos))]
        shown = itertools.islice(result.rows, most)
        terminal = Terminal(stderr=as_csv)
        if as_json:
            results.write_json(result, shown, tables.infos, notes, sys.stdout.buffer)
            return
        if as_csv:
            results.write_csv(result, shown, sys.stdout.buffer)
        else:
            results.print_table(result, shown, terminal)
            if next(result.rows, None) is not None:
                terminal.line(f"These are the first {most:,} rows. --limit 0 shows all.", style="dim")
    for note in notes:
        terminal.line(note, style="yellow")
    terminal.footer(*tables.infos)
