"""`vmtrace export`: a trace in another tool's format."""

import contextlib
import enum
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from vmtrace.cli.common import Inputs
from vmtrace.cli.destination import output_file, refuse_to_replace_input
from vmtrace.cli.parameters import Option
from vmtrace.errors import VmtraceError
from vmtrace.outputs import whole_file
from vmtrace.report.progress import progress
from vmtrace.report.terminal import Terminal, size

if TYPE_CHECKING:
    from vmtrace.model.trace import Info


class Format(enum.StrEnum):
    perfetto = "perfetto"
    pstats = "pstats"
    speedscope = "speedscope"
    folded = "folded"
    parquet = "parquet"
    csv = "csv"
    json = "json"


_ENDINGS = {
    Format.perfetto: (".pftrace", ".perfetto-trace", ".perfetto", ".pb"),
    Format.pstats: (".pstats", ".prof"),
    Format.speedscope: (".speedscope.json", ".speedscope"),
    Format.folded: (".folded", ".collapsed"),
    Format.parquet: (".parquet",),
    Format.csv: (".csv",),
    Format.json: (".json",),
}


def command(
    inputs: Inputs,
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A file, - for standard output, or a folder for all tables. Add .gz to compress.",
        ),
    ],
    format: Annotated[
        Format | None, Option("--format", "-f", help="By default, taken from the extension.")
    ] = None,
    table: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For Parquet and CSV. By default the one that FILE is named for, or counters.",
        ),
    ] = None,
) -> None:
    """Convert a trace for Perfetto, snakeviz, speedscope, a flame graph, a warehouse or a spreadsheet.

    \b
    Examples:
      vmtrace export vmtrace.json.gz -o run.pftrace
      vmtrace export vmtrace.json.gz -o run.pstats
      vmtrace export vmtrace.json.gz -o run.speedscope.json
      vmtrace export vmtrace.json.gz -o - --format folded
      vmtrace export vmtrace.json.gz -o functions.csv
      vmtrace export runs/ -o tables/ --format parquet
      vmtrace export spools/ -o trace.json.gz
    """
    format = format or _format_of(output)
    if not output:
        raise VmtraceError("Give -o the name of a file.")
    if output.lower().endswith(".gz") and format in (Format.parquet, Format.pstats):
        raise VmtraceError(f"Tools that read {format} do not read it gzipped. Leave .gz off the name.")
    if output == "-" and format is Format.parquet:
        raise VmtraceError("Parquet needs a file or a folder, not standard output.")
    refuse_to_replace_input(output, inputs)

    with progress(f"Writing {output}"):
        if format in (Format.parquet, Format.csv):
            written, infos = _export_tables(inputs, output, format, table)
        elif table or len(inputs) > 1:
            raise VmtraceError(f"--table and several inputs are for Parquet and CSV, not for {format}.")
        else:
            infos = [_export_trace(inputs[0], output, format)]
            written = f"{output} ({size(os.path.getsize(output))})" if os.path.isfile(output) else output
    terminal = Terminal(stderr=True)
    if output != "-":
        terminal.line(f"Wrote {written}.")
    terminal.footer(*infos)


def _format_of(output: str) -> Format:
    name = "." + os.path.basename(output).lower().removesuffix(".gz")
    for format, endings in _ENDINGS.items():
        if name.endswith(endings):
            return format
    known = ", ".join(endings[0] for endings in _ENDINGS.values())
    raise VmtraceError(f"Cannot tell the format from the name {output}. Add --format, or end it in {known}.")


def _export_trace(path: str, output: str, format: Format) -> "Info":
    from vmtrace.readers import open_source, read_source
    from vmtrace.report.sql.database import sql_errors

    with output_file(output) as file, sql_errors():
        source = open_source(path)
        trace = read_source(source)
        if format is Format.perfetto:
            from vmtrace.report.exports.perfetto import write_perfetto

            write_perfetto(trace, file)
        elif format is Format.json:
            from vmtrace.report.exports.trace_json import write_json

            write_json(trace, source.blocks(), file)
        else:
            from vmtrace.report.exports import pstats, stacks

            writers = {
                Format.pstats: pstats.write_pstats,
                Format.speedscope: stacks.write_speedscope,
                Format.folded: stacks.write_folded,
            }
            writers[format](trace, file)
    return trace.info


def _export_tables(
    inputs: list[str], output: str, format: Format, table: str | None
) -> "tuple[str, list[Info]]":
    from vmtrace.readers import open_traces
    from vmtrace.report.sql.database import STREAMING_MEMORY, Result, sql_errors
    from vmtrace.report.sql.results import write_csv
    from vmtrace.report.sql.schema import TABLES, why_empty
    from vmtrace.report.sql.tables import Tables

    to_folder = os.path.isdir(output) or output.endswith(os.sep)
    to_folder |= output != "-" and not (table or Path(output).suffix or os.path.exists(output))
    if to_folder:
        paths = {name: os.path.join(output, f"{name}.{format}") for name in ([table] if table else TABLES)}
        for path in paths.values():
            refuse_to_replace_input(path, inputs)
    else:
        stem = os.path.basename(output).partition(".")[0]
        paths = {table or (stem if stem in TABLES else "counters"): output}

    tables = Tables(open_traces(inputs), paths, STREAMING_MEMORY)
    with contextlib.ExitStack() as finish_together, sql_errors():
        if to_folder:
            _make_folder(output)
        for name, path in paths.items():
            if not to_folder and (reason := why_empty(name, tables.infos)):
                raise VmtraceError(reason)
            if format is Format.csv:
                result = Result(tables.connection, f"FROM {name}")
                write_csv(result, result.rows, finish_together.enter_context(output_file(path)))
            else:
                scratch = finish_together.enter_context(whole_file(path))
                tables[name].write_parquet(str(scratch), compression="zstd", use_tmp_file=False)
    if to_folder:
        return f"{', '.join(paths)} into {output}", tables.infos
    others = "" if table else " (--table chooses another, and a folder gets them all)"
    return f"the table {name} to {output}{others}", tables.infos


def _make_folder(path: str) -> None:
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
    except OSError as error:
        raise VmtraceError(f"Cannot write {path}: {error.strerror}.") from error
