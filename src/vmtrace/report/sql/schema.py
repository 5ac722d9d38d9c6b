"""The tables of docs/sql.md: which records feed each, and how a record becomes its rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from vmtrace.model.groups import group_of
from vmtrace.model.records import (
    TOP_LEVEL_KINDS,
    Collection,
    Compile,
    Culprit,
    Dump,
    Function,
    IcRecord,
    Mark,
    Optimization,
    Site,
    Slice,
    Thread,
)
from vmtrace.model.trace import Info, Process


class EventRow(Struct, gc=False):
    pid: int
    tid: int
    event: int | None
    kind: str
    name: str
    start_us: float
    wall_us: float
    queued_us: float | None
    no_cpu_us: float | None
    cause: str | None
    request_id: str | None
    status: int | None
    outcome: str | None
    handler: Site | None
    unfinished: bool
    args: dict[str, Any] | None


class CounterRow(Struct, gc=False):
    pid: int
    tid: int
    event: int | None
    kind: str
    name: str
    group_name: str
    count: int
    self_us: float


class CauseRow(Struct, gc=False):
    pid: int
    event: int | None
    cause: str
    cause_us: float
    culprit: str | None
    culprit_us: float | None
    culprit_event: int | None
    site: Site | None
    bound: bool


class EventFunctionRow(Struct, gc=False):
    pid: int
    event: int | None
    kind: str
    name: str
    count: int
    self_us: float


class FunctionRow(Struct, gc=False):
    pid: int
    id: int
    name: str
    file: str | None
    line: int | None
    calls: int
    count: int
    recursive: int
    self_us: float
    total_us: float
    startup_count: int
    startup_self_us: float


class CallerRow(Struct, gc=False):
    pid: int
    callee: int
    caller: int
    count: int
    recursive: int
    self_us: float
    total_us: float


class TraceRow(Struct):
    runtime: str
    categories: list[str] | None
    keep_slower_than_us: float | None
    lost: dict[str, int]
    notes: list[str]


def _events(dump: Dump, info: Info) -> Iterator[EventRow]:
    if dump.kind in TOP_LEVEL_KINDS:
        yield EventRow(
            dump.pid,
            dump.tid,
            dump.id,
            dump.kind,
            dump.name,
            dump.start_us,
            dump.wall_us,
            dump.queued.us if dump.queued else None,
            dump.no_cpu_us,
            max(dump.breakdown, key=dump.breakdown.__getitem__) if dump.breakdown else None,
            dump.request_id,
            dump.status if isinstance(dump.status, int) else None,
            dump.status if isinstance(dump.status, str) else None,
            dump.handler,
            dump.unfinished,
            dump.args,
        )


def _counters(dump: Dump, info: Info) -> Iterator[CounterRow]:
    for name, (count, self_us) in dump.counters.items():
        group = group_of(name, info.runtime)
        yield CounterRow(dump.pid, dump.tid, dump.id, dump.kind, name, group, count, self_us)


def _causes(dump: Dump, info: Info) -> Iterator[CauseRow]:
    culprits = dump.culprits or {}
    for cause, cause_us in (dump.breakdown or {}).items():
        blamed = culprits.get(cause, Culprit())
        blamed_us = blamed.us if cause in culprits else None
        yield CauseRow(
            dump.pid,
            dump.id,
            cause,
            cause_us,
            blamed.what,
            blamed_us,
            blamed.event,
            blamed.site,
            blamed.bound,
        )


def _event_functions(dump: Dump, info: Info) -> Iterator[EventFunctionRow]:
    for name, (count, self_us) in (dump.functions or {}).items():
        yield EventFunctionRow(dump.pid, dump.id, dump.kind, name, count, self_us)


def _functions(function: Function, info: Info) -> Iterator[FunctionRow]:
    row = FunctionRow(*(getattr(function, field) for field in FunctionRow.__struct_fields__))
    if not function.file:
        row.file = row.line = None
    yield row


def _callers(function: Function, info: Info) -> Iterator[CallerRow]:
    for call in function.callers:
        yield CallerRow(
            function.pid, function.id, call.caller, call.count, call.recursive, call.self_us, call.total_us
        )


def _traces(_: Info, info: Info) -> Iterator[TraceRow]:
    yield TraceRow(info.runtime, info.categories, info.keep_slower_than_us, info.lost, info.notes)


MakeRows = Callable[[Any, Info], Iterable[Struct]]


class Table(NamedTuple):
    row_type: type[Struct]
    source: type[Any] | None = None
    """The kind of record that the rows are made from. Without one, the records are the rows."""
    rows: MakeRows | None = None


TABLES = {
    "events": Table(EventRow, Dump, _events),
    "counters": Table(CounterRow, Dump, _counters),
    "causes": Table(CauseRow, Dump, _causes),
    "event_functions": Table(EventFunctionRow, Dump, _event_functions),
    "functions": Table(FunctionRow, Function, _functions),
    "callers": Table(CallerRow, Function, _callers),
    "collections": Table(Collection),
    "compiles": Table(Compile),
    "slices": Table(Slice),
    "marks": Table(Mark),
    "ic_records": Table(IcRecord),
    "optimizations": Table(Optimization),
    "threads": Table(Thread),
    "processes": Table(Process),
    "traces": Table(TraceRow, Info, _traces),
}

_CATEGORY_NEEDED = {
    "counters": "runtime_stats",
    "event_functions": "functions",
    "functions": "functions",
    "callers": "functions",
    "collections": "gc",
    "compiles": "compile",
    "ic_records": "ic_stats",
    "optimizations": "ic_stats",
}


def why_empty(table: str, infos: Sequence[Info]) -> str | None:
    """A sentence, if no trace was recorded with the category that fills this table."""
    category = _CATEGORY_NEEDED.get(table)
    if category is None or any(
        info.runtime != "cpython" or info.categories is None or category in info.categories for info in infos
    ):
        return None
    return f"The table {table} is empty, because its category was off. Record with `--enable {category}`."
