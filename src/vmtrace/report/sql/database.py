"""A DuckDB database that is filled from msgspec Structs, whose annotations give the columns' types."""

import contextlib
import itertools
import re
import signal
import tempfile
import typing
import weakref
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any

import duckdb
import msgspec

from vmtrace.errors import VmtraceError
from vmtrace.model.records import Site

STREAMING_MEMORY = "300MB"
"""Enough for work that only sorts or copies rows. DuckDB keeps what does not fit on disk."""

Row = tuple[Any, ...]

_BATCH_ROWS = 50_000
_NUMBER_TYPE = re.compile(r"\w*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)")
_SQL_TYPES: dict[object, str] = {
    str: "VARCHAR",
    int: "BIGINT",
    float: "DOUBLE",
    bool: "BOOLEAN",
    dict[str, float]: "MAP(VARCHAR, DOUBLE)",
    dict[str, int]: "MAP(VARCHAR, BIGINT)",
    list[str]: "VARCHAR[]",
    Site: "VARCHAR[]",
}


@contextlib.contextmanager
def sql_errors() -> Iterator[None]:
    """Report what DuckDB refuses, such as a misspelt column or a full disk, as bad input."""
    try:
        yield
    except duckdb.Error as error:
        raise VmtraceError(" ".join(str(error).split("\n\nLINE ")[0].split())) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        raise


def stop_on_ctrl_c(connection: duckdb.DuckDBPyConnection) -> None:
    """Left to itself, DuckDB may first wait for its threads to finish the query."""

    def stop(*_: object) -> None:
        connection.interrupt()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)


class Result:
    """The outcome of a statement. Its rows are streamed, until the connection runs another."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, statement: str) -> None:
        if not connection.extract_statements(statement):
            raise VmtraceError("The SQL holds no statement. Try SHOW TABLES.")
        description = connection.execute(statement).description or []
        self.columns = [name for name, *_ in description]
        types = [str(column[1]) for column in description]
        self.is_number = [bool(_NUMBER_TYPE.fullmatch(sql_type)) for sql_type in types]
        self.is_json = [sql_type == "JSON" for sql_type in types]
        batches = iter(lambda: connection.fetchmany(10_000), []) if description else ()
        self.rows: Iterator[Row] = itertools.chain.from_iterable(batches)


def connect(memory_limit: str | None = None) -> duckdb.DuckDBPyConnection:
    """Open an empty database. It spills into a private folder, which goes when the connection does."""
    scratch = tempfile.TemporaryDirectory(prefix="vmtrace-")
    config: dict[str, Any] = {
        "temp_directory": scratch.name,
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
    }
    if memory_limit:
        config |= {"memory_limit": memory_limit, "threads": 2}  # Each thread needs buffers of its own.
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    weakref.finalize(connection, scratch.cleanup)
    return connection


class TableWriter:
    """Creates a table with a column for each field of `row_type`, and three for each `Site`.

    Rows travel as batches of JSON lines: both ends are compiled, and neither needs NumPy or Arrow.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        name: str,
        row_type: type[msgspec.Struct],
        **constants: str,
    ) -> None:
        """`constants` are text columns that come first, and have one value in all of this writer's rows."""
        self._connection = connection
        self._rows: list[msgspec.Struct] = []
        self._constants = constants
        json_types: dict[str, str] = {}
        columns = dict.fromkeys(constants, "VARCHAR")
        values = [f"${constant}" for constant in constants]
        for field in msgspec.structs.fields(row_type):
            field_type = _without_none(field.type)
            json_types[field.name] = _SQL_TYPES.get(field_type, "JSON")
            if field_type is Site:
                for index, (part, sql_type) in enumerate(_column_types(Site).items(), 1):
                    columns[f"{field.name}_{part}"] = sql_type
                    values.append(f'"{field.name}"[{index}]')
            else:
                columns[field.name] = json_types[field.name]
                values.append(f'"{field.name}"')
        definitions = ", ".join(f'"{column}" {sql_type}' for column, sql_type in columns.items())
        connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({definitions})")
        self._insert = (
            f"INSERT INTO {name} SELECT {', '.join(values)} FROM read_json($path, columns = {json_types},"
            " format = 'newline_delimited', hive_partitioning = false)"
        )

    def add(self, row: msgspec.Struct) -> None:
        self._rows.append(row)
        if len(self._rows) >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        lines = msgspec.json.Encoder().encode_lines(self._rows)
        self._rows.clear()
        with tempfile.NamedTemporaryFile(prefix="vmtrace-", suffix=".json") as batch:
            batch.write(lines)
            batch.flush()
            self._connection.execute(self._insert, {"path": batch.name, **self._constants})


def _column_types(row_type: type[msgspec.Struct]) -> dict[str, str]:
    return {field.name: _SQL_TYPES[field.type] for field in msgspec.structs.fields(row_type)}


def _without_none(annotation: object) -> object:
    if typing.get_origin(annotation) in (UnionType, typing.Union):
        choices = [choice for choice in typing.get_args(annotation) if choice is not NoneType]
        annotation = choices[0] if len(choices) == 1 else Any
    return str if typing.get_origin(annotation) is typing.Literal else annotation
