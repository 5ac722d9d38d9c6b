"""Traces loaded into the tables of docs/sql.md."""

import itertools
import re
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import duckdb
import msgspec

from vmtrace.errors import VmtraceError
from vmtrace.model.records import TOP_LEVEL_KINDS, Dump
from vmtrace.model.trace import Info, Process, Trace
from vmtrace.report.sql.database import TableWriter, connect, sql_errors
from vmtrace.report.sql.schema import TABLES, MakeRows
from vmtrace.report.terminal import plain


def tables_named_in(statement: str) -> list[str]:
    """A trace may hold millions of slices, so a query loads only the tables that it names."""
    words = set(re.findall(r"\w+", statement.lower()))
    return [name for name in TABLES if name in words]


class Tables:
    """The tables of one or more traces. Each is an attribute, and a DuckDB relation.

    A relation gives `.df()` for pandas, `.pl()` for Polars, `.arrow()` or `.fetchall()`.
    """

    def __init__(
        self, traces: Sequence[Trace], names: Iterable[str] | None = None, memory_limit: str | None = None
    ) -> None:
        self.names = list(dict.fromkeys(TABLES if names is None else names))
        for name in self.names:
            if name not in TABLES:
                raise VmtraceError(f"There is no table {name!r}. The tables are {', '.join(TABLES)}.")
        self.infos = [trace.info for trace in traces]
        self.connection = connect(memory_limit)
        with sql_errors():
            for trace in traces:
                self._load(trace)

    def sql(self, statement: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Run SQL. `params` fill its `?` or `$name` placeholders."""
        return self._keeping_open(self.connection.sql(statement, params=params))

    def __getitem__(self, name: str) -> duckdb.DuckDBPyRelation:
        if name not in self.names:
            raise KeyError(name)
        return self._keeping_open(self.connection.table(name))

    def _keeping_open(self, relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
        """Before DuckDB 2, a relation does not keep its connection alive."""
        if relation is not None:  # A statement such as CREATE has none.
            weakref.finalize(relation, id, self.connection)
        return relation

    def __getattr__(self, name: str) -> duckdb.DuckDBPyRelation:
        if name not in vars(self).get("names", ()):
            raise AttributeError(f"No table {name!r} is loaded.", name=name, obj=self)
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.names]

    def __repr__(self) -> str:
        return f"<Tables of {', '.join(info.source for info in self.infos)}: {', '.join(self.names)}>"

    def _load(self, trace: Trace) -> None:
        info = trace.info
        feeds: dict[type[Any], list[tuple[TableWriter, MakeRows | None]]] = defaultdict(list)
        for name in self.names:
            table = TABLES[name]
            writer = TableWriter(self.connection, name, table.row_type, trace=plain(info.source))
            feeds[table.source or table.row_type].append((writer, table.rows))

        def feed(records: Iterable[Any]) -> None:
            for record in records:
                for writer, rows in feeds.get(type(record), ()):
                    for row in rows(record, info) if rows else (record,):
                        writer.add(row)

        scanned = trace.scan(*(kind for kind in feeds if kind not in (Info, Process)))
        feed(_with_event_ids(scanned) if Dump in feeds else scanned)
        feed([info, *info.processes])  # Last, because a scan adds to them.
        for writer, _ in itertools.chain(*feeds.values()):
            writer.flush()


def _with_event_ids(records: Iterable[object]) -> Iterable[object]:
    """V8's events have no id, and joins need one. Ours count down, clear of any real id."""
    ids = itertools.count(-1, -1)
    for record in records:
        if type(record) is Dump and record.id is None and record.kind in TOP_LEVEL_KINDS:
            yield msgspec.structs.replace(record, id=next(ids))
        else:
            yield record
